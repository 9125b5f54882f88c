package columns

import (
	"bytes"
	"encoding/binary"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// A loader checks a guest's block and points vectors at its buffers, so that every index below a column's count is safe to use.
type loader struct {
	*Converter
	compact bool
	rest    []byte
}

func (l *loader) number() uint64 {
	require(len(l.rest) >= 8)
	n := binary.LittleEndian.Uint64(l.rest)
	l.rest = l.rest[8:]
	return n
}

func (l *loader) buffer() []byte {
	size := l.number()
	require(size <= uint64(len(l.rest)) && padded(int(size)) <= len(l.rest))
	data := l.rest[:size]
	l.rest = l.rest[padded(int(size)):]
	return data
}

func padded(size int) int { return (size + 7) &^ 7 }

// count takes a number of rows or of elements, each of which becomes at least a byte.
func (l *loader) count(n uint64) int {
	if n > uint64(l.room) {
		panic(refusal{errTooLarge})
	}
	return int(n)
}

func (l *loader) load(all []column, count int) {
	for i := range all {
		l.loadColumn(&all[i], count)
	}
}

func (l *loader) loadColumn(col *column, count int) {
	v := &l.vectors[col.number]
	*v = vector{bounds: v.bounds[:0], own: v.own}
	if col.Nullable {
		count = l.loadPresence(v, count)
	}
	switch kind := col.Kind; {
	case kind == abi.Struct:
		l.load(col.inner, count)
	case kind.IsNested():
		l.loadBounds(v, l.buffer(), count)
		l.load(col.inner, l.count(uint64(v.bounds[count])))
	case kind.IsText(), kind == abi.Decimal && l.compact:
		l.loadTexts(v, count)
	case kind == abi.Decimal:
		scale := l.buffer()
		v.data = l.buffer()
		require(len(scale) == 1 && len(v.data) >= 16*count)
		v.scale = int(scale[0])
	default:
		v.data = l.buffer()
		require(8*len(v.data) >= bitsOf(kind, l.compact)*count)
	}
}

// bitsOf is the size of one value of a kind that is not nested, a text or a decimal.
func bitsOf(kind abi.Kind, compact bool) int {
	switch {
	case kind == abi.Bool && compact:
		return 8
	case kind == abi.Bool:
		return 1
	case kind == abi.Date:
		return 32
	}
	return 64
}

// loadPresence returns how many values the column's other buffers hold.
func (l *loader) loadPresence(v *vector, count int) int {
	v.present = l.buffer()
	switch {
	case len(v.present) == 0:
	case l.compact:
		require(len(v.present) == count)
		return count - bytes.Count(v.present, []byte{0})
	default:
		require(8*len(v.present) >= count)
	}
	return count
}

func (l *loader) loadTexts(v *vector, count int) {
	sizes := l.buffer()
	v.data = l.buffer()
	if l.compact {
		v.gap = 1
	}
	if !l.compact || len(sizes) > 0 {
		l.loadBounds(v, sizes, count)
		require(int(v.bounds[count]) <= len(v.data))
		return
	}
	require(bytes.Count(v.data, []byte{0}) == count)
	bounds := append(v.bounds, 0)
	for at := 0; len(bounds) <= count; {
		at += bytes.IndexByte(v.data[at:], 0) + 1
		bounds = append(bounds, uint32(at))
	}
	v.bounds = bounds
}

// loadBounds takes a compact column's lengths, or Arrow's offsets.
func (l *loader) loadBounds(v *vector, data []byte, count int) {
	if l.compact || count == 0 {
		require(len(data) >= 4*count)
		v.bounds = append(v.bounds, 0)
		for i := range count {
			end := uint64(v.bounds[i]) + uint64(binary.LittleEndian.Uint32(data[4*i:])) + uint64(v.gap)
			require(end < 1<<31)
			v.bounds = append(v.bounds, uint32(end))
		}
		return
	}
	require(len(data) >= 4*(count+1))
	for i := range count + 1 {
		v.bounds = append(v.bounds, binary.LittleEndian.Uint32(data[4*i:]))
		require(v.bounds[i] < 1<<31 && (i == 0 || v.bounds[i-1] <= v.bounds[i]))
	}
}
