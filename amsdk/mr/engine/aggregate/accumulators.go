package aggregate

import (
	"bytes"
	"encoding/binary"
	"math/bits"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/amsdk/mr/decimal"
)

// An op is a kind of accumulator. Each starts as zeros.
type op uint8

const (
	count        op = iota + 1 // 64 bits
	sumInts                    // an int128
	sumUints                   // an int128
	sumFloats                  // a floatSum
	sumDecimals                // a decimal.Sum
	least                      // a byte that is 1 once there is a value, and the value's encoding
	greatest                   // as least
	leastText                  // see [Program]
	greatestText               // as leastText
)

func opOf(f abi.Function, kind abi.Kind) op {
	switch {
	case f == abi.MinOf && kind.IsText():
		return leastText
	case f == abi.MaxOf && kind.IsText():
		return greatestText
	case f == abi.MinOf:
		return least
	case f == abi.MaxOf:
		return greatest
	case kind == abi.Int:
		return sumInts
	case kind == abi.Uint:
		return sumUints
	case kind == abi.Decimal:
		return sumDecimals
	}
	return sumFloats
}

func (o op) isForText() bool { return o >= leastText }

func (o op) size(kind abi.Kind) int {
	return [greatestText + 1]int{
		count: 8, sumInts: len(int128{}), sumUints: len(int128{}), sumFloats: len(floatSum{}), sumDecimals: len(decimal.Sum{}),
		least: 1 + kind.Size(), greatest: 1 + kind.Size(),
	}[o]
}

// foldFixed adds a value to all accumulators but the texts.
func (p *Program) foldFixed(state, value []byte) error {
	for _, offset := range p.counts {
		addWord(state[offset:], 1)
	}
	for i := range p.columns {
		c := &p.columns[i]
		size := c.size
		if size == 0 || c.Nullable || c.Descending {
			rest, ok := c.Skip(value, i == len(p.columns)-1)
			if !ok {
				return ErrMalformed
			}
			if c.Nullable && value[0] == abi.Null {
				value = rest
				continue
			}
			value = value[len(value)-len(rest)-size:]
		}
		if len(value) < size || !c.feed(state, value[:size]) {
			return ErrMalformed
		}
		value = value[size:]
	}
	return nil
}

// feed takes the encoding of a value that is not null, if that has a fixed size.
func (c *column) feed(state, value []byte) bool {
	for i := range c.feeds {
		switch a := &c.feeds[i]; a.op {
		case count:
			addWord(state[a.offset:], 1)
		case sumInts:
			n := binary.BigEndian.Uint64(value) ^ abi.SignBit
			(*int128)(state[a.offset:]).add(uint64(int64(n)>>63), n)
		case sumUints:
			(*int128)(state[a.offset:]).add(0, binary.BigEndian.Uint64(value))
		case sumFloats:
			(*floatSum)(state[a.offset:]).add(abi.FloatFromBits(binary.BigEndian.Uint64(value)))
		case sumDecimals:
			d, ok := decimal.Decode(value)
			if !ok {
				return false
			}
			(*decimal.Sum)(state[a.offset:]).Add(d)
		case least, greatest:
			a.op.keepBetter(a.in(state), value)
		}
	}
	return true
}

func (o op) merge(into, other []byte) {
	switch o {
	case count:
		addWord(into, binary.LittleEndian.Uint64(other))
	case sumInts, sumUints:
		(*int128)(into).add((*int128)(other).parts())
	case sumFloats:
		(*floatSum)(into).merge((*floatSum)(other))
	case sumDecimals:
		(*decimal.Sum)(into).Merge((*decimal.Sum)(other))
	default:
		if other[0] != 0 {
			o.keepBetter(into, other[1:])
		}
	}
}

// prefers reports whether o would replace held with value.
func (o op) prefers(value, held []byte) bool {
	if o == least || o == leastText {
		return bytes.Compare(value, held) < 0
	}
	return bytes.Compare(value, held) > 0
}

func (o op) keepBetter(held, value []byte) {
	if held[0] == 0 || o.prefers(value, held[1:]) {
		held[0] = 1
		copy(held[1:], value)
	}
}

func addWord(to []byte, n uint64) {
	binary.LittleEndian.PutUint64(to, binary.LittleEndian.Uint64(to)+n)
}

// An int128 is little-endian, in two's complement.
type int128 [16]byte

func (n *int128) parts() (high, low uint64) {
	return binary.LittleEndian.Uint64(n[8:]), binary.LittleEndian.Uint64(n[:])
}

func (n *int128) add(high, low uint64) {
	low, carry := bits.Add64(binary.LittleEndian.Uint64(n[:]), low, 0)
	binary.LittleEndian.PutUint64(n[:], low)
	addWord(n[8:], high+carry)
}
