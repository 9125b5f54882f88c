package columns

import (
	"bytes"
	"encoding/binary"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/amsdk/mr/decimal"
)

// putColumns adds the buffers of finished vectors to the block.
func (b builder) putColumns(all []column) {
	for i := range all {
		col := &all[i]
		v := &b.vectors[col.number]
		v.own = v.data
		if col.Nullable && bytes.IndexByte(v.present, 0) < 0 {
			b.putBuffer(nil)
		} else if col.Nullable {
			b.putFlags(v.present)
		}
		switch kind := col.Kind; {
		case kind == abi.Struct:
		case kind.IsNested():
			b.putBounds(v.bounds, 0)
		case kind.IsText(), kind == abi.Decimal && b.compact:
			b.putTexts(v)
		case kind == abi.Decimal:
			b.putDecimals(col, v.data)
		case kind == abi.Bool:
			b.putFlags(v.data)
		default:
			b.putBuffer(v.data)
		}
		b.putColumns(col.inner)
	}
}

// newBuffer adds a buffer of zeros to the block, and returns it.
func (b builder) newBuffer(size int) []byte {
	start := len(b.block) + 8
	b.block = append(binary.LittleEndian.AppendUint64(b.block, uint64(size)), make([]byte, padded(size))...)
	return b.block[start : start+size]
}

func (b builder) putBuffer(data []byte) { copy(b.newBuffer(len(data)), data) }

func (b builder) putFlags(flags []byte) {
	if b.compact {
		b.putBuffer(flags)
		return
	}
	bitmap := b.newBuffer((len(flags) + 7) / 8)
	for i, flag := range flags {
		bitmap[i/8] |= flag << (i % 8)
	}
}

func (b builder) putTexts(v *vector) {
	if b.compact && bytes.Count(v.data, []byte{0}) == len(v.bounds)-1 {
		b.putBuffer(nil) // The zero bytes show where the texts end.
	} else {
		b.putBounds(v.bounds, 1)
	}
	b.putBuffer(v.data)
}

// putBounds adds Arrow's offsets, or the lengths of a compact column.
func (b builder) putBounds(bounds []uint32, gap uint32) {
	if b.compact {
		lengths := b.newBuffer(4 * (len(bounds) - 1))
		for i, end := range bounds[1:] {
			binary.LittleEndian.PutUint32(lengths[4*i:], end-bounds[i]-gap)
		}
		return
	}
	offsets := b.newBuffer(4 * len(bounds))
	for i, bound := range bounds {
		binary.LittleEndian.PutUint32(offsets[4*i:], bound)
	}
}

// putDecimals gives all the numbers one scale, as Arrow needs: that of their field, unless one of them has a larger.
func (b builder) putDecimals(col *column, encoded []byte) {
	count, scale := len(encoded)/decimal.EncodedSize, col.Scale
	for i := range count {
		scale = max(scale, int(encoded[i*decimal.EncodedSize+decimal.OrderSize]))
	}
	b.putBuffer([]byte{byte(scale)})
	words := b.newBuffer(16 * count)
	for i := range count {
		d := decodeDecimal(encoded[i*decimal.EncodedSize:])
		scaled, ok := d.Rescale(scale)
		if !ok {
			col.refuse("%v has more than 38 digits at the scale %d, which another number of its batch has", d, scale)
		}
		high, low, _ := scaled.Parts()
		binary.LittleEndian.PutUint64(words[16*i:], low)
		binary.LittleEndian.PutUint64(words[16*i+8:], uint64(high))
	}
}
