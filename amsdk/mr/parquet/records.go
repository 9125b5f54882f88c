package parquet

import (
	"encoding/binary"
	"errors"
	"slices"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

var errLongRow = errors.New("the row is too long")

var zeros [blockRows]int32

// encodeBlock makes the cells of the selected rows.
func (s *scan) encodeBlock() {
	for i := range s.fields {
		f := &s.fields[i]
		f.picks = zeros[:]
		if c := f.column; c != nil {
			f.picks = c.pick(s.selection)
			c.encode(f.picks)
			f.cells = c.cells
		}
	}
}

// appendFlat adds records for the rest of the selection, until batch holds size bytes. There are no nested fields.
func (r *Reader) appendFlat(batch []byte, size int) ([]byte, error) {
	s := r.scan
	fields, room := s.fields, abi.HeaderSize+shortCell*len(s.fields)
	taken, at := r.taken, len(batch)
	for ; taken < len(s.selection) && at < size; taken++ {
		if at+room > cap(batch) {
			batch = slices.Grow(batch[:at], room)
		}
		batch = batch[:cap(batch)]
		start := at
		at += abi.HeaderSize
		for i := range fields {
			f := &fields[i]
			span := f.cells.spans[f.picks[taken]]
			from, length := int(span.Start), int(span.End-span.Start)
			if length <= shortCell {
				*(*[shortCell]byte)(batch[at : at+shortCell]) = [shortCell]byte(f.cells.data[from : from+shortCell])
			} else {
				batch = slices.Grow(append(batch[:at], f.cells.data[from:from+length]...), room)
				batch = batch[:cap(batch)]
			}
			at += length
		}
		length := at - start - abi.HeaderSize
		if length > r.MaxRecord {
			return nil, r.longRow(s.selection[taken])
		}
		binary.LittleEndian.PutUint64(batch[start:], uint64(length)<<32)
	}
	for _, row := range s.selection[r.taken:taken] {
		r.places = append(r.places, s.first+int64(row))
	}
	r.taken = taken
	return batch[:at], nil
}

// appendNested is appendFlat for a source with nested fields. It goes through every row, to pass over those that are not selected.
func (r *Reader) appendNested(batch []byte, size int) (_ []byte, err error) {
	s, a := r.scan, &r.assembler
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
	r.places = append(r.places, s.first+int64(r.passed))
	return batch, nil
}
