package writer

import (
	"bytes"
	"encoding/binary"
	"math"
	"unicode/utf8"

	"github.com/parquet-go/parquet-go/format"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// maxBound is the longest text in a chunk's statistics.
const maxBound = 64

// bounds are the least and the greatest value of a chunk, by which readers skip it.
type bounds struct {
	signed          bool // texts are big-endian numbers with a sign
	any             bool
	least, greatest bound
}

type bound struct {
	stored, rank uint64 // of a number
	text         []byte // its first maxBound+1 bytes
}

func (b *bounds) addNumber(stored, rank uint64) {
	if rank < b.least.rank || !b.any {
		b.least.stored, b.least.rank = stored, rank
	}
	if rank >= b.greatest.rank {
		b.greatest.stored, b.greatest.rank = stored, rank
	}
	b.any = true
}

func (b *bounds) addText(text []byte) {
	text = text[:min(len(text), maxBound+1)]
	if !b.any || b.less(text, b.least.text) {
		b.least.text = append(b.least.text[:0], text...)
	}
	if !b.any || b.less(b.greatest.text, text) {
		b.greatest.text = append(b.greatest.text[:0], text...)
	}
	b.any = true
}

func (b *bounds) less(x, y []byte) bool {
	if b.signed && x[0] != y[0] {
		return int8(x[0]) < int8(y[0])
	}
	return bytes.Compare(x, y) < 0
}

func (c *column) statistics() format.Statistics {
	s := format.Statistics{NullCount: c.chunk.nulls}
	least, greatest := c.bounds.least, c.bounds.greatest
	switch kind := c.field.Kind; {
	case !c.bounds.any, c.width > maxBound:
		return s
	case c.isText():
		s.MinValue, s.MaxValue = append([]byte{}, least.text...), append([]byte{}, greatest.text...)
		if len(least.text) > maxBound {
			s.MinValue = shorten(s.MinValue, kind == abi.String)
		}
		if len(greatest.text) > maxBound {
			s.MaxValue = successor(shorten(s.MaxValue, kind == abi.String), kind == abi.String)
		}
		if s.MaxValue == nil {
			return format.Statistics{NullCount: s.NullCount}
		}
		s.IsMinValueExact.Set(len(least.text) <= maxBound)
		s.IsMaxValueExact.Set(len(greatest.text) <= maxBound)
		return s
	case kind == abi.Float32, kind == abi.Float64:
		low, high := abi.FloatFromBits(least.rank), abi.FloatFromBits(greatest.rank)
		if math.IsNaN(low) || math.IsNaN(high) {
			return s // Readers disagree on where a NaN sorts, and with any bounds some would skip it.
		}
		// The format wants a zero as -0 in the lower bound, and as +0 in the upper.
		if low == 0 {
			least.stored = 1 << (8*c.width - 1)
		}
		if high == 0 {
			greatest.stored = 0
		}
	}
	s.MinValue = binary.LittleEndian.AppendUint64(nil, least.stored)[:c.width]
	s.MaxValue = binary.LittleEndian.AppendUint64(nil, greatest.stored)[:c.width]
	s.IsMinValueExact.Set(true)
	s.IsMaxValueExact.Set(true)
	return s
}

// shorten cuts a text that is longer than maxBound.
func shorten(text []byte, isUTF8 bool) []byte {
	end := maxBound
	for isUTF8 && !utf8.RuneStart(text[end]) {
		end--
	}
	return text[:end]
}

// successor returns a text above all that start with prefix, or nil if there is none. It overwrites prefix.
func successor(prefix []byte, isUTF8 bool) []byte {
	for len(prefix) > 0 {
		last, size := rune(prefix[len(prefix)-1]), 1
		if isUTF8 {
			last, size = utf8.DecodeLastRune(prefix)
		}
		prefix = prefix[:len(prefix)-size]
		switch {
		case isUTF8 && utf8.ValidRune(last+1):
			return utf8.AppendRune(prefix, last+1)
		case !isUTF8 && last < math.MaxUint8:
			return append(prefix, byte(last+1))
		}
	}
	return nil
}
