package columns

import (
	"bytes"
	"encoding/binary"
	"math"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/amsdk/mr/decimal"
)

// Block returns the block for a batch of records, each of which has its key.
func (c *Converter) Block(number int, records []byte) ([]byte, error) {
	var key []byte
	return c.build(number, records, &key)
}

// InputBlock is Block for one batch after another of a task's input, which may use [abi.SameKey].
func (c *Converter) InputBlock(number int, records []byte) ([]byte, error) {
	key := c.key
	block, err := c.build(number, records, &key)
	c.key = append(c.key[:0], key...)
	return block, err
}

// A builder takes records apart into vectors, in which a flag is a byte and a decimal is still encoded.
type builder struct {
	*Converter
	compact bool
}

func (c *Converter) build(number int, records []byte, key *[]byte) (_ []byte, err error) {
	layout, err := c.layout(number)
	if err != nil {
		return nil, err
	}
	defer catch(&err)
	c.room = 4*len(records) + mostGrowth
	for i := range layout.count {
		v := &c.vectors[i]
		*v = vector{bounds: append(v.bounds[:0], 0), data: v.own[:0]}
	}
	b, count := builder{c, layout.Compact}, 0
	var starts []byte
	for ; len(records) > 0; count++ {
		require(len(records) >= abi.HeaderSize)
		keySize, valueSize := binary.LittleEndian.Uint32(records), binary.LittleEndian.Uint32(records[4:])
		records = records[abi.HeaderSize:]
		isNew := keySize != abi.SameKey
		if isNew {
			require(int(keySize) <= len(records))
			*key, records = records[:keySize], records[keySize:]
		}
		if isNew && layout.Grouped {
			starts = binary.LittleEndian.AppendUint32(starts, uint32(count))
		}
		if isNew || !layout.Grouped {
			require(len(b.takeFields(layout.key, *key)) == 0)
		}
		require(int(valueSize) <= len(records) && len(b.takeFields(layout.value, records[:valueSize])) == 0)
		records = records[valueSize:]
	}
	c.block = binary.LittleEndian.AppendUint64(c.block[:0], uint64(count))
	if layout.Grouped {
		b.putBuffer(starts)
	}
	b.putColumns(layout.key)
	b.putColumns(layout.value)
	return c.block, nil
}

// takeFields returns what follows the fields in data.
func (b builder) takeFields(all []column, data []byte) []byte {
	b.spend(len(all))
	for i := range all {
		col := &all[i]
		if !col.Descending {
			data = b.takeField(col, data)
			continue
		}
		b.spend(len(data) / 64) // The copy is soon garbage, so it is the time that counts.
		rest := b.takeField(col, abi.Flip(bytes.Clone(data)))
		data = data[len(data)-len(rest):]
	}
	return data
}

func (b builder) spend(size int) {
	b.room -= size
	if b.room < 0 {
		panic(refusal{errTooLarge})
	}
}

func (b builder) takeField(col *column, data []byte) []byte {
	v := &b.vectors[col.number]
	if col.Nullable {
		require(len(data) > 0 && data[0] <= abi.Present)
		if data[0] == abi.Null {
			b.addFiller(col)
			return data[1:]
		}
		v.present, data = append(v.present, 1), data[1:]
	}
	switch col.Kind {
	case abi.Struct:
		return b.takeFields(col.inner, data)
	case abi.List, abi.Map:
		end := v.bounds[len(v.bounds)-1]
		for ; len(data) > 0 && data[0] == abi.Present; end++ {
			data = b.takeFields(col.inner, data[1:])
		}
		require(len(data) > 0 && data[0] == abi.Null)
		v.bounds = append(v.bounds, end)
		return data[1:]
	}
	text, bits, rest, ok := col.Kind.Cut(data, col.last)
	require(ok)
	b.addValue(col, v, text, bits)
	return rest
}

func (b builder) addValue(col *column, v *vector, text []byte, bits uint64) {
	switch col.Kind {
	case abi.String, abi.Bytes:
		v.data = append(v.data, text...)
		b.endText(v)
	case abi.Decimal:
		if !b.compact {
			v.data = append(v.data, text...)
			return
		}
		v.data = decodeDecimal(text).Append(v.data)
		b.endText(v)
	case abi.Bool:
		v.data = append(v.data, byte(bits))
	case abi.Date:
		v.data = binary.LittleEndian.AppendUint32(v.data, uint32(bits))
	case abi.Time:
		seconds, nanoseconds := abi.DecodeTime(text)
		if seconds < math.MinInt64/microsInSecond || seconds >= math.MaxInt64/microsInSecond {
			col.refuse("it is more than 290,000 years from 1970")
		}
		v.data = binary.LittleEndian.AppendUint64(v.data, uint64(seconds*microsInSecond+int64(nanoseconds/1000)))
	case abi.Int:
		v.data = binary.LittleEndian.AppendUint64(v.data, bits^abi.SignBit)
	case abi.Uint:
		v.data = binary.LittleEndian.AppendUint64(v.data, bits)
	default:
		v.data = binary.LittleEndian.AppendUint64(v.data, math.Float64bits(abi.FloatFromBits(bits)))
	}
}

func (b builder) endText(v *vector) {
	if b.compact {
		v.data = append(v.data, 0)
	}
	v.bounds = append(v.bounds, uint32(len(v.data)))
}

func decodeDecimal(data []byte) decimal.Decimal {
	d, ok := decimal.Decode(data)
	require(ok)
	return d
}

// addFiller adds a row that is null, or is within a null struct. Only Arrow keeps a place for its value.
func (b builder) addFiller(col *column) {
	v := &b.vectors[col.number]
	if col.Nullable {
		v.present = append(v.present, 0)
	}
	if b.compact {
		return
	}
	b.spend(4)
	switch kind := col.Kind; {
	case kind == abi.Struct:
		for i := range col.inner {
			b.addFiller(&col.inner[i])
		}
	case kind.IsNested(), kind.IsText():
		v.bounds = append(v.bounds, v.bounds[len(v.bounds)-1])
	case kind == abi.Decimal:
		v.data = abi.AppendDecimal(v.data, decimal.Decimal{})
	default:
		v.data = append(v.data, make([]byte, (bitsOf(kind, false)+7)/8)...)
	}
}
