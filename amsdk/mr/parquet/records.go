package parquet

import (
	"encoding/binary"
	"errors"
	"slices"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/amsdk/mr/parquet/internal/decode"
)

var errLongRow = errors.New("the row is too long")

var zeros [blockRows]int32

// pick sets f's picks for a selection of the block.
func (f *inputField) pick(selection []int32) {
	f.picks = zeros[:]
	if f.column != nil {
		f.picks = f.column.pick(selection)
	}
}

// encode makes sure that f has cells for its picks.
func (f *inputField) encode() {
	if c := f.column; c != nil {
		c.encode(f.picks)
		f.cells = c.cells
		if len(c.vector.Defined) > 0 {
			f.cells = c.cells.withNull()
		}
	}
}

// encodeBlock makes the cells of the selected rows, unless it has.
func (s *scan) encodeBlock() {
	for i := 0; i < len(s.fields) && len(s.selection) > 0 && !s.isEncoded; i++ {
		s.fields[i].pick(s.selection)
		s.fields[i].encode()
	}
	s.isEncoded = true
}

// appendFlat adds records for the rest of the selection, until batch holds size bytes. There are no nested fields.
//
// It writes a column at a time, in whole words. What spills past a cell falls on later
// columns of the same record, or on the next record's header, which is written last.
func (r *Reader) appendFlat(batch []byte, size int) ([]byte, error) {
	s, start := r.scan, len(batch)
	s.encodeBlock()
	least := abi.HeaderSize
	for i := range s.fields {
		least += s.fields[i].cells.shortest
	}
	rows := min(len(s.selection)-r.taken, (size-start)/least+1)
	lengths := s.measure(r.taken, rows)
	places, end := s.offsets[:rows], start
	for i, length := range lengths {
		if end >= size {
			rows = i
			break
		}
		if length > r.MaxRecord {
			return nil, r.longRow(s.selection[r.taken+i])
		}
		places[i], end = end+abi.HeaderSize, end+abi.HeaderSize+length
	}
	batch = slices.Grow(batch, end-start+abi.HeaderSize)[:end+abi.HeaderSize]
	shift, slack := 0, least
	for i := range s.fields {
		f := &s.fields[i]
		shift += f.cells.scatter(batch[shift:], places[:rows], f.picks[r.taken:], slack)
		slack -= f.cells.shortest
	}
	for _, length := range lengths[:rows] {
		*(*[abi.HeaderSize]byte)(batch[start:]) = [abi.HeaderSize]byte{}
		binary.LittleEndian.PutUint32(batch[start+4:], uint32(length))
		start += abi.HeaderSize + length
	}
	r.places.add(s.first, s.selection[r.taken:][:rows])
	r.taken += rows
	return batch[:end], nil
}

// measure returns the lengths of the records for some rows of the selection.
func (s *scan) measure(from, rows int) []int {
	lengths, even := s.lengths[:rows], 0
	for i := range s.fields {
		if c := &s.fields[i].cells; c.shortest == c.longest {
			even += c.longest
		}
	}
	for i := range lengths {
		lengths[i] = even
	}
	for i := range s.fields {
		if f := &s.fields[i]; f.cells.shortest != f.cells.longest {
			spans := f.cells.spans
			for row, pick := range f.picks[from:][:rows] {
				lengths[row] += int(spans[pick].End - spans[pick].Start)
			}
		}
	}
	return lengths
}

// scatter copies the cell of each pick to its place. Up to slack bytes from each place on may be overwritten.
// If the cells are of one length it returns that, and else it moves the places past them.
func (c *cells) scatter(to []byte, places []int, picks []int32, slack int) (shift int) {
	data, spans, picks := c.data[:cap(c.data)], c.spans, picks[:len(places)]
	switch {
	case c.longest <= 8:
		scatter8(to, data, spans, places, picks)
	case c.longest <= 16 && slack >= 16:
		scatter16(to, data, spans, places, picks)
	case c.longest <= 24 && slack >= 24:
		scatter16(to, data, spans, places, picks)
		scatter8(to[16:], data[16:], spans, places, picks)
	default:
		for i, at := range places {
			copy(to[at:], c.at(picks[i]))
		}
	}
	if c.shortest == c.longest {
		return c.longest
	}
	for i, pick := range picks {
		places[i] += int(spans[pick].End - spans[pick].Start)
	}
	return 0
}

// scatter8 and scatter16 copy arrays that are small enough for the compiler to move them without a call.
func scatter8(to, data []byte, spans []decode.Span, places []int, picks []int32) {
	picks = picks[:len(places)]
	for i, at := range places {
		from := int(spans[picks[i]].Start)
		*(*[8]byte)(to[at : at+8 : at+8]) = [8]byte(data[from : from+8 : from+8])
	}
}

func scatter16(to, data []byte, spans []decode.Span, places []int, picks []int32) {
	picks = picks[:len(places)]
	for i, at := range places {
		from := int(spans[picks[i]].Start)
		*(*[16]byte)(to[at : at+16 : at+16]) = [16]byte(data[from : from+16 : from+16])
	}
}

// appendNested is appendFlat for a source with nested fields. It goes through every row, to pass over those that are not selected.
func (r *Reader) appendNested(batch []byte, size int) (_ []byte, err error) {
	s, a := r.scan, &r.assembler
	s.encodeBlock()
	for ; int64(r.passed) < s.rows && len(batch) < size && err == nil; r.passed++ {
		isSelected := r.taken < len(s.selection) && s.selection[r.taken] == r.passed
		for _, p := range s.nested {
			a.expect(p, 0)
			if !isSelected {
				a.skipPart(p)
			}
		}
		if isSelected {
			batch, err = r.appendRow(batch)
			r.taken++
		} else {
			err = a.err
		}
	}
	return batch, err
}

func (r *Reader) appendRow(batch []byte) ([]byte, error) {
	s, a, start := r.scan, &r.assembler, len(batch)
	batch = abi.AppendRecord(batch, nil, nil)
	a.limit, a.misfit = len(batch)+r.MaxRecord, ""
	matches := true
	for i := range s.fields {
		f, at := &s.fields[i], len(batch)
		if f.part == nil {
			batch = append(batch, f.cells.at(f.picks[r.taken])...)
			continue
		}
		batch = a.append(batch, f.part)
		isNull := f.part.field.Nullable && len(batch) > at && batch[at] == abi.Null
		for _, c := range f.filter.conditions {
			matches = matches && isNull == (c.Test == abi.IsNull)
		}
	}
	switch {
	case errors.Is(a.err, errLongRow) || len(batch) > a.limit:
		return nil, r.longRow(r.passed)
	case a.err != nil || !matches:
		return batch[:start], a.err
	case a.misfit != "":
		return batch[:start], r.reject(r.passed, a.misfit)
	}
	binary.LittleEndian.PutUint64(batch[start:], uint64(len(batch)-start-abi.HeaderSize)<<32)
	r.places.add(s.first, s.selection[r.taken:][:1])
	return batch, nil
}
