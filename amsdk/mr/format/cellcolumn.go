package format

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// A cellColumn is a field of the job's, and the way to read it from a row.
type cellColumn struct {
	abi.Field      // with its whole name, such as "From.City"
	last      bool // no field can follow it
	mayBeNull bool // it or a struct around it is Nullable
	// A Struct has members. A field of any other kind has a cell, whose number is table.places[leaf].
	members []cellColumn
	leaf    int
	absent  []byte      // its encoding, if the file has no cell for it
	json    *jsonColumn // reads the cell of a List or a Map
}

// newColumns returns the columns for the fields of a struct, and adds those that have cells to t.leaves.
func (t *table) newColumns(fields abi.Schema, parent *cellColumn) ([]cellColumn, error) {
	columns := make([]cellColumn, len(fields))
	for i, field := range fields {
		c := &columns[i]
		c.Field, c.last, c.leaf = field, parent.last && i == len(fields)-1, len(t.leaves)
		c.Name, c.Optional = joinNames(parent.Name, c.Name), c.Optional || parent.Optional
		c.mayBeNull, c.absent = c.Nullable || parent.mayBeNull, c.AppendZero(nil, c.last)
		var err error
		switch c.Kind {
		case abi.Struct:
			c.members, err = t.newColumns(c.Fields, c)
		case abi.List, abi.Map:
			c.json, err = newJSONColumn(c.Field, &t.Times)
			fallthrough
		default:
			t.leaves = append(t.leaves, c.Field)
		}
		if err != nil {
			return nil, err
		}
	}
	return columns, nil
}

// useFolders gives the columns that the file lacks the values of its folders.
func (r *Reader) useFolders() (err error) {
	t := &r.table
	for i, folder := range r.folders {
		if c := &t.columns[i]; folder != nil && t.places[c.leaf] < 0 {
			if c.absent, err = folder.encode(c.last); err != nil {
				return err
			}
		}
	}
	return nil
}

// mayAllBeNull reports whether each of the columns that the file has is Nullable.
func (t *table) mayAllBeNull() bool {
	return !slices.ContainsFunc(t.columns, func(c cellColumn) bool {
		return !c.Nullable && (c.Kind == abi.Struct || t.places[c.leaf] >= 0)
	})
}

// appendColumns encodes columns of the current row, or says why it is malformed.
// It sets starts[i] to where column i starts in dst, unless starts is empty.
func (t *table) appendColumns(dst []byte, columns []cellColumn, starts []int) (_ []byte, err error) {
	mark, takesISO := byte('.'), t.Times.Layout == ""
	if t.DecimalComma {
		mark = ','
	}
	for i := range columns {
		c := &columns[i]
		if i < len(starts) {
			starts[i] = len(dst)
		}
		switch {
		case c.Kind != abi.Struct && t.places[c.leaf] < 0:
			dst = append(dst, c.absent...)
			continue
		case !c.Nullable:
		case t.isNull(c):
			dst = append(dst, abi.Null)
			continue
		default:
			dst = append(dst, abi.Present)
		}
		if c.Kind == abi.Struct {
			if dst, err = t.appendColumns(dst, c.members, nil); err != nil {
				return dst, err
			}
			continue
		}
		cell := t.rawCell(t.places[c.leaf])
		if mayBeWrapped(cell) {
			cell = t.cell(t.places[c.leaf])
		}
		done := false
		switch c.Kind {
		case abi.String:
			if t.Verbatim && c.mayBeNull {
				cell = withoutAddedQuotes(cell)
			}
			dst, done = appendText(dst, cell, c.last), true
		case abi.Int, abi.Uint, abi.Float64, abi.Float32, abi.Decimal:
			var scale int
			dst, scale, done = appendPlainNumber(dst, &c.Field, cell, mark)
			if scale == len("000") {
				t.noteUnclear(cell)
			}
		case abi.Date:
			if takesISO {
				dst, done = appendPlainDate(dst, cell)
			}
		}
		if !done {
			if dst, err = t.appendAnyCell(dst, c, cell); err != nil {
				return dst, malformedf("column %q %v", c.Name, err)
			}
		}
	}
	return dst, nil
}

// isNull reports whether a column's cells in the current row stand for no value.
// For text, that is only a cell with nothing in it, not even quotation marks.
func (t *table) isNull(c *cellColumn) bool {
	if c.Kind == abi.Struct {
		for i := range c.members {
			if !t.isNull(&c.members[i]) {
				return false
			}
		}
		return true
	}
	place := t.places[c.leaf]
	if place < 0 {
		return true
	}
	cell := t.cell(place)
	if takesAsItIs(&c.Field, cell) {
		return len(cell) == 0 && bytes.IndexByte(t.rawCell(place), '"') < 0
	}
	return isMissing(bytes.TrimSpace(cell), c.Kind)
}

// appendAnyCell is [table.appendCell], also for a List or a Map.
func (t *table) appendAnyCell(dst []byte, c *cellColumn, cell []byte) ([]byte, error) {
	if c.json == nil {
		return t.appendCell(dst, &c.Field, cell, c.last)
	}
	cell = bytes.TrimSpace(cell)
	switch {
	case isMissing(cell, c.Kind):
		return append(dst, abi.Null), nil // which ends a list that cannot be null
	case len(cell) != valueLength(cell, 0):
		return dst, holds(cell, fmt.Errorf("is not JSON, as the cell of a %v must be", c.Kind))
	}
	return c.json.appendValue(dst, cell, c.last)
}
