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
	s, start := r.scan, len(batch)
	rows, end := copyRows(batch[:cap(batch)], start, min(size, start+r.MaxRecord/2), s.fields, r.taken, len(s.selection))
	if rows == 0 || end-start > r.MaxRecord {
		// The batch must grow, or a record may be too long.
		r.passed = s.selection[r.taken]
		batch, err := r.appendRow(batch)
		r.taken++
		return batch, err
	}
	r.places = slices.Grow(r.places, rows)
	places := r.places[len(r.places):][:rows]
	for i, row := range s.selection[r.taken:][:rows] {
		places[i] = s.first + int64(row)
	}
	r.taken, r.places = r.taken+rows, r.places[:len(r.places)+rows]
	return batch[:end], nil
}

// copyRows writes the records for a range of the selection at an offset, until they pass size or the next
// does not fit. This is the reader's inmost loop. It calls nothing, and so copies cells in whole chunks.
func copyRows(to []byte, at, size int, fields []inputField, from, end int) (rows, _ int) {
	for row := from; row < end && at < size; row++ {
		next := at + abi.HeaderSize
		for i := range fields {
			f := &fields[i]
			span := f.cells.spans[f.picks[row]]
			cell, length := f.cells.data[span.Start:cap(f.cells.data)], int(span.End-span.Start)
			if next+length+cellChunk > len(to) {
				return row - from, at
			}
			copyChunk(to[next:], cell)
			for done := cellChunk; done < length; done += cellChunk {
				copyChunk(to[next+done:], cell[done:])
			}
			next += length
		}
		if next > len(to) {
			return row - from, at
		}
		binary.LittleEndian.PutUint64(to[at:], uint64(next-at-abi.HeaderSize)<<32)
		at, rows = next, row+1-from
	}
	return rows, at
}

// copyChunk moves halves, since the compiler would make a call of anything larger.
func copyChunk(to, from []byte) {
	a, b := (*[cellChunk]byte)(to), (*[cellChunk]byte)(from)
	*(*[cellChunk / 2]byte)(a[:]) = [cellChunk / 2]byte(b[:])
	*(*[cellChunk / 2]byte)(a[cellChunk/2:]) = [cellChunk / 2]byte(b[cellChunk/2:])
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
