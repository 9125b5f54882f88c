package parquet

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/amsdk/mr/decimal"
	"github.com/bobbin-run/bobbin/amsdk/mr/engine/rows"
	"github.com/bobbin-run/bobbin/amsdk/mr/parquet/internal/decode"
)

// FillRows makes b about size bytes of a guest's rows, or none if the section is finished. They are those
// that [Reader.Fill] and [rows.Batch.Convert] would give, but flat columns go into them without being encoded.
func (r *Reader) FillRows(b *rows.Batch, layout *rows.Layout, size int) (err error) {
	b.Reset(layout)
	r.places.clear()
	isDirect := r.scan != nil && len(r.scan.nested) == 0 && r.hasFieldsOf(layout)
	for isDirect && r.scan != nil && err == nil {
		s, room := r.scan, size-len(b.Rows)-len(b.Texts)-len(b.Encoded)
		if room <= 0 {
			break
		}
		if r.taken == len(s.selection) {
			err = r.advance()
			continue
		}
		// Rows that may be long go the other way, which measures each.
		longest := s.prepareSlots(layout.Value)
		isDirect = longest < min(size, r.MaxRecord/4)
		if isDirect {
			count := min(len(s.selection)-r.taken, room/(layout.Size+longest)+1)
			s.putRows(b, r.taken, count)
			r.places.add(s.first, s.selection[r.taken:][:count])
			r.taken += count
		}
	}
	if isDirect || b.Count > 0 || err != nil {
		return r.explain(err)
	}
	if r.records, _, err = r.Fill(r.records[:0], size); err != nil {
		return err
	}
	return b.Convert(layout, r.records)
}

// hasFieldsOf reports whether a layout is for the source's columns, as any that package mr declares is.
func (r *Reader) hasFieldsOf(layout *rows.Layout) bool {
	isFor := func(slot abi.Slot, column abi.Field) bool {
		return abi.Schema{slot.Field}.EncodesAs(abi.Schema{column})
	}
	return len(layout.Key) == 0 && layout.NewKey == abi.None && slices.EqualFunc(layout.Value, r.Source.Columns, isFor)
}

// prepareSlots readies the block's fields for putRows. It returns a bound on what a row takes outside itself.
func (s *scan) prepareSlots(slots []abi.Slot) (longest int) {
	for i := range slots {
		f := &s.fields[i]
		f.pick(s.selection)
		switch c := f.column; {
		case slots[i].Form == abi.Encoded || c == nil:
			f.encode()
			longest += 4 + f.cells.longest
		case slots[i].Form == abi.InText:
			longest += c.longestText(f.picks)
		}
	}
	return longest
}

func (c *inputColumn) longestText(picks []int32) (longest int) {
	spans := c.values.spans
	if len(spans) < len(picks) {
		picks = counting(len(spans))
	}
	for _, i := range picks {
		if int(i) < len(spans) {
			longest = max(longest, int(spans[i].End-spans[i].Start))
		}
	}
	return longest
}

// putRows adds some rows of the selection to b. They start as zeros, which is what a null leaves.
func (s *scan) putRows(b *rows.Batch, from, count int) {
	to, stride := b.AddRows(count), b.Layout.Size
	var encoded []*inputField
	for i := range s.fields {
		f, slot := &s.fields[i], &b.Layout.Value[i]
		picks := f.picks[from:][:count]
		var values *typed
		switch {
		case slot.Form == abi.Encoded:
			encoded = append(encoded, f)
			continue
		case f.column == nil:
			values = constantOf(slot.Field.Kind, f.cells.at(0), i == len(s.fields)-1)
		default:
			values = &f.column.values
		}
		if slot.Form == abi.InText {
			b.Texts = values.putTexts(to[slot.Offset:], stride, picks, slot, b.Texts)
		} else {
			values.putNumbers(to[slot.Offset:], stride, picks, slot)
		}
	}
	for row := from; row < from+count && len(encoded) > 0; row++ {
		for _, f := range encoded {
			cell := f.cells.at(f.picks[row])
			b.Encoded = append(binary.LittleEndian.AppendUint32(b.Encoded, uint32(len(cell))), cell...)
		}
	}
}

func (t *typed) putTexts(to []byte, stride int, picks []int32, slot *abi.Slot, texts []byte) []byte {
	// Strings cannot be changed, so rows may share them. All are copied at once, unless few of them are wanted.
	spans, base := t.spans, len(texts)
	const bytesWorthOneCopy = 48
	isShared := slot.Field.Kind == abi.String && len(t.text) <= bytesWorthOneCopy*len(picks)
	if isShared {
		texts = append(texts, t.text...)
	}
	for row, i := range picks {
		if int(i) >= len(spans) {
			continue
		}
		span := spans[i]
		start := base + int(span.Start)
		if !isShared {
			start, texts = len(texts), append(texts, t.text[span.Start:span.End]...)
		}
		rows.PutText(to[row*stride:][:slot.Size], start, int(span.End-span.Start))
	}
	return texts
}

func (t *typed) putNumbers(to []byte, stride int, picks []int32, slot *abi.Slot) {
	numbers, at := t.numbers, 0
	switch kind := slot.Field.Kind; {
	case kind == abi.Decimal && len(t.extra) == 0:
		scale := uint64(t.scale)
		for _, i := range picks {
			if uint(i) < uint(len(numbers)) {
				n, cell := numbers[i], to[at:at+abi.DecimalSlotSize:at+abi.DecimalSlotSize]
				binary.LittleEndian.PutUint64(cell, uint64(n))
				binary.LittleEndian.PutUint64(cell[8:], uint64(n>>63))
				binary.LittleEndian.PutUint64(cell[16:], scale)
			}
			at += stride
		}
	case slot.Size == 8:
		for _, i := range picks {
			if uint(i) < uint(len(numbers)) {
				binary.LittleEndian.PutUint64(to[at:at+8:at+8], uint64(numbers[i]))
			}
			at += stride
		}
	case slot.Size == 4 && kind != abi.Float32:
		for _, i := range picks {
			if uint(i) < uint(len(numbers)) {
				binary.LittleEndian.PutUint32(to[at:at+4:at+4], uint32(numbers[i]))
			}
			at += stride
		}
	default:
		for row, i := range picks {
			if int(i) < len(numbers) {
				t.putNumber(to[row*stride:], i, slot)
			}
		}
	}
}

// putNumber is for the less usual kinds and sizes.
func (t *typed) putNumber(to []byte, i int32, slot *abi.Slot) {
	switch n := t.numbers[i]; {
	case slot.Field.Kind == abi.Decimal:
		value, _ := t.decimal(i)
		rows.PutDecimal(to, value)
	case slot.Field.Kind == abi.Float32:
		binary.LittleEndian.PutUint32(to, math.Float32bits(float32(math.Float64frombits(uint64(n)))))
	case slot.Size == 2:
		binary.LittleEndian.PutUint16(to, uint16(n))
	default:
		to[0] = byte(n)
	}
}

// constantOf returns the one value that a cell holds, of a kind that has a slot of its own.
func constantOf(kind abi.Kind, cell []byte, last bool) *typed {
	text, bits, _, _ := kind.Cut(cell, last)
	t := &typed{count: 1}
	switch kind {
	case abi.String, abi.Bytes:
		t.text, t.spans = text, []decode.Span{{End: uint32(len(text))}}
	case abi.Decimal:
		value, _ := decimal.Decode(text)
		high, low, scale := value.Parts()
		bits, t.extra, t.scale = low, []int64{high}, scale
	case abi.Float64, abi.Float32:
		bits = math.Float64bits(abi.FloatFromBits(bits))
	case abi.Int, abi.Date:
		bits ^= abi.SignBit
	}
	t.numbers = []int64{int64(bits)}
	return t
}
