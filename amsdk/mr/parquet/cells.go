package parquet

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/amsdk/mr/parquet/internal/decode"
)

// cellPadding is the capacity that follows the last cell, since cells are copied in whole words.
const cellPadding = 24

// cells has values as they are encoded in a record.
type cells struct {
	data  []byte
	spans []decode.Span // by a value's index in its typed. Null comes after the last value
	// These bound the lengths of the cells that are in use.
	shortest, longest int
}

func (c *cells) at(i int32) []byte { return c.data[c.spans[i].Start:c.spans[i].End] }

// oneCell returns cells that have only the index zero.
func oneCell(value []byte) cells {
	return cells{slices.Grow(slices.Clip(value), cellPadding), []decode.Span{{End: uint32(len(value))}}, len(value), len(value)}
}

// encode makes cells for null and for the values that picks names. Null is zero unless the field is Nullable.
func (c *cells) encode(t *typed, picks []int32, field *abi.Field, last bool) {
	c.spans = decode.Resized(c.spans, t.count+1)
	c.data = field.AppendZero(c.data[:0], last)
	c.spans[t.count] = decode.Span{End: uint32(len(c.data))}
	if field.Kind.IsText() {
		c.encodeTexts(t, picks, field.Nullable, last)
	} else {
		c.encodeNumbers(t, picks, field.Kind, field.Nullable)
	}
	c.data = slices.Grow(c.data, cellPadding)
}

// withNull returns the same cells, with bounds that cover null.
func (c cells) withNull() cells {
	length := int(c.spans[len(c.spans)-1].End)
	c.shortest, c.longest = min(c.shortest, length), max(c.longest, length)
	return c
}

func (c *cells) encodeTexts(t *typed, picks []int32, nullable, last bool) {
	data, shortest, longest := c.data, math.MaxInt32, 0
	for _, i := range picks {
		if int(i) == t.count {
			continue
		}
		start, text := len(data), t.text[t.spans[i].Start:t.spans[i].End]
		if nullable {
			data = append(data, abi.Present)
		}
		switch {
		case t.unfit != nil && t.unfit[i] != "": // it may be huge, and is never used
		case last:
			data = append(data, text...)
		case bytes.IndexByte(text, 0) < 0:
			data = append(append(data, text...), 0, 1)
		default:
			data = abi.AppendEscaped(data, text)
		}
		c.spans[i] = decode.Span{Start: uint32(start), End: uint32(len(data))}
		shortest, longest = min(shortest, len(data)-start), max(longest, len(data)-start)
	}
	c.data, c.shortest, c.longest = data, shortest, longest
}

func (c *cells) encodeNumbers(t *typed, picks []int32, kind abi.Kind, nullable bool) {
	mark := 0
	if nullable {
		mark = 1
	}
	at, size := len(c.data), mark+kind.Size()
	c.data = slices.Grow(c.data, len(picks)*size)[:at+len(picks)*size]
	c.shortest, c.longest = size, size
	data, spans, numbers := c.data, c.spans, t.numbers
	if !nullable && (kind == abi.Int || kind == abi.Date) { // the most usual case gets the shortest loop
		for _, i := range picks {
			if int(i) < len(numbers) {
				binary.BigEndian.PutUint64(data[at:at+8:at+8], uint64(numbers[i])^abi.SignBit)
				spans[i], at = decode.Span{Start: uint32(at), End: uint32(at + 8)}, at+8
			}
		}
		return
	}
	for _, i := range picks {
		if int(i) >= len(numbers) {
			continue
		}
		data[at] = abi.Present // the value covers this unless it can be null
		switch to, n := data[at+mark:], numbers[i]; kind {
		case abi.Int, abi.Date:
			binary.BigEndian.PutUint64(to, uint64(n)^abi.SignBit)
		case abi.Float64, abi.Float32:
			binary.BigEndian.PutUint64(to, abi.FloatBits(math.Float64frombits(uint64(n))))
		case abi.Decimal:
			value, _ := t.decimal(i)
			value.Encode(to)
		case abi.Time:
			abi.AppendTime(to[:0], n, int(t.extra[i]))
		case abi.Uint:
			binary.BigEndian.PutUint64(to, uint64(n))
		default:
			to[0] = byte(n)
		}
		spans[i] = decode.Span{Start: uint32(at), End: uint32(at + size)}
		at += size
	}
}
