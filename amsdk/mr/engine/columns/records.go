package columns

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/amsdk/mr/decimal"
)

// Records returns the batch that a guest's block stands for.
func (c *Converter) Records(number int, block []byte) (_ []byte, err error) {
	layout, err := c.layout(number)
	if err != nil {
		return nil, err
	}
	defer catch(&err)
	c.room = 4*len(block) + mostGrowth
	l := loader{c, layout.Compact, block}
	count := l.count(l.number())
	l.load(layout.key, count)
	l.load(layout.value, count)
	require(len(l.rest) == 0 && !layout.Grouped)

	batch := c.records[:0]
	for i := range count {
		start := len(batch) + abi.HeaderSize
		batch = binary.LittleEndian.AppendUint64(batch, 0)
		batch = l.appendFields(batch, layout.key, i)
		keyEnd := len(batch)
		batch = l.appendFields(batch, layout.value, i)
		binary.LittleEndian.PutUint64(batch[start-abi.HeaderSize:], uint64(keyEnd-start)|uint64(len(batch)-keyEnd)<<32)
	}
	c.records = batch
	return batch, nil
}

func (v *vector) word(i int) uint64 { return binary.LittleEndian.Uint64(v.data[8*i:]) }
func (v *vector) text(i int) []byte { return v.data[v.bounds[i] : v.bounds[i+1]-v.gap] }

func (l *loader) isSet(flags []byte, i int) bool {
	if l.compact {
		return flags[i] != 0
	}
	return flags[i/8]>>(i%8)&1 == 1
}

func (l *loader) appendFields(dst []byte, all []column, i int) []byte {
	// An empty struct adds no byte, so the work is counted as well as the size.
	l.room -= len(all)
	if len(dst) > l.room {
		panic(refusal{errTooLarge})
	}
	for j := range all {
		col, start := &all[j], len(dst)
		switch v := &l.vectors[col.number]; {
		case !col.Nullable:
			dst = l.appendValue(dst, col, v, i)
		case len(v.present) > 0 && !l.isSet(v.present, i):
			dst = append(dst, abi.Null)
		case l.compact:
			v.next++
			dst = l.appendValue(append(dst, abi.Present), col, v, v.next-1)
		default:
			dst = l.appendValue(append(dst, abi.Present), col, v, i)
		}
		if col.Descending {
			abi.Flip(dst[start:])
		}
	}
	return dst
}

func (l *loader) appendValue(dst []byte, col *column, v *vector, i int) []byte {
	switch col.Kind {
	case abi.String, abi.Bytes:
		text := v.text(i)
		if col.Length > 0 && len(text) != col.Length {
			col.refuse("it has %d bytes in place of %d", len(text), col.Length)
		}
		if col.last {
			return append(dst, text...)
		}
		return abi.AppendEscaped(dst, text)
	case abi.Int:
		n := int64(v.word(i))
		if spare := 64 - col.Bits; spare < 64 && n<<spare>>spare != n {
			col.refuse("%d does not fit in %d bits", n, col.Bits)
		}
		return binary.BigEndian.AppendUint64(dst, uint64(n)^abi.SignBit)
	case abi.Uint:
		n := v.word(i)
		if col.Bits > 0 && n>>col.Bits != 0 {
			col.refuse("%d does not fit in %d bits", n, col.Bits)
		}
		return binary.BigEndian.AppendUint64(dst, n)
	case abi.Float64, abi.Float32:
		return binary.BigEndian.AppendUint64(dst, col.floatBits(math.Float64frombits(v.word(i))))
	case abi.Bool:
		if l.isSet(v.data, i) {
			return append(dst, 1)
		}
		return append(dst, 0)
	case abi.Date:
		return binary.BigEndian.AppendUint64(dst, uint64(int32(binary.LittleEndian.Uint32(v.data[4*i:])))^abi.SignBit)
	case abi.Time:
		seconds, micros := int64(v.word(i))/microsInSecond, int64(v.word(i))%microsInSecond
		if micros < 0 {
			seconds, micros = seconds-1, micros+microsInSecond
		}
		return abi.AppendTime(dst, seconds, int(micros)*1000)
	case abi.Decimal:
		return abi.AppendDecimal(dst, l.decimal(col, v, i))
	case abi.List:
		for j := v.bounds[i]; j < v.bounds[i+1]; j++ {
			dst = l.appendFields(append(dst, abi.Present), col.inner, int(j))
		}
		return append(dst, abi.Null)
	case abi.Map:
		return append(l.appendEntries(dst, col, int(v.bounds[i]), int(v.bounds[i+1])), abi.Null)
	default:
		return l.appendFields(dst, col.inner, i)
	}
}

func (col *column) floatBits(f float64) uint64 {
	if col.Kind == abi.Float32 {
		f = float64(float32(f))
	}
	if col.normal || math.IsNaN(f) {
		return abi.KeyFloatBits(f)
	}
	return abi.FloatBits(f)
}

func (l *loader) decimal(col *column, v *vector, i int) (d decimal.Decimal) {
	if l.compact {
		var err error
		if d, err = decimal.Parse(v.text(i)); err != nil {
			col.refuse("%v", err)
		}
	} else {
		var ok bool
		if d, ok = decimal.FromParts(int64(v.word(2*i+1)), v.word(2*i), v.scale); !ok {
			col.refuse("it %v", decimal.ErrRange)
		}
	}
	if col.normal {
		return d.Trim()
	}
	return d
}

// appendEntries adds those of a map, in the order of their keys.
func (l *loader) appendEntries(dst []byte, col *column, first, end int) []byte {
	type entry struct{ start, keyEnd, end int }
	var entries []entry
	start := len(dst)
	for i := first; i < end; i++ {
		e := entry{start: len(dst)}
		dst = l.appendFields(append(dst, abi.Present), col.inner[:1], i)
		e.keyEnd = len(dst)
		dst = l.appendFields(dst, col.inner[1:], i)
		e.end = len(dst)
		entries = append(entries, e)
		l.room -= 24 // what an entry takes here
	}
	compare := func(a, b entry) int { return bytes.Compare(dst[a.start:a.keyEnd], dst[b.start:b.keyEnd]) }
	slices.SortFunc(entries, compare)
	unsortedEnd := len(dst)
	for i, e := range entries {
		if i > 0 && compare(entries[i-1], e) == 0 {
			col.refuse("it has a key twice")
		}
		dst = append(dst, dst[e.start:e.end]...)
	}
	return append(dst[:start], dst[unsortedEnd:]...)
}
