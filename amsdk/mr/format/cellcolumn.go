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
	members   []cellColumn
	leaf      int
	plainCell int         // that number again, if the cell is tried in its plainest spelling first, or else -1
	absent    []byte      // its encoding, if the file has no cell for it
	json      *jsonColumn // reads the cell of a List or a Map
}

// newColumns returns the columns for the fields of a struct, and adds those that have cells to t.leaves.
func (t *table) newColumns(fields abi.Schema, parent *cellColumn) ([]cellColumn, error) {
	columns := make([]cellColumn, len(fields))
	for i, field := range fields {
		c := &columns[i]
		*c = cellColumn{Field: field, last: parent.last && i == len(fields)-1, leaf: len(t.leaves), plainCell: -1}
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

// choosePlainCells finds the columns whose cells are worth trying in their plainest spelling first.
func (t *table) choosePlainCells(columns []cellColumn) {
	for i := range columns {
		c := &columns[i]
		t.choosePlainCells(c.members)
		isPlainText := c.Kind == abi.String && (!t.Verbatim || !c.mayBeNull)
		if isPlainText || isNumber(c.Kind) || c.Kind == abi.Date && t.Times.Layout == "" {
			c.plainCell = t.places[c.leaf]
		}
	}
}

// appendColumns encodes columns of the current row, or says why it is malformed.
// It sets starts[i] to where column i starts in dst, unless starts is empty.
func (t *table) appendColumns(dst []byte, columns []cellColumn, starts []int) (_ []byte, err error) {
	mark := byte('.')
	if t.DecimalComma {
		mark = ','
	}
	for i := range columns {
		c, start := &columns[i], len(dst)
		if i < len(starts) {
			starts[i] = start
		}
		isPlain := false
		if c.plainCell >= 0 {
			cell := t.rawCell(c.plainCell)
			if mayBeWrapped(cell) {
				cell = t.cell(c.plainCell)
			}
			dst = appendPresent(dst, &c.Field)
			switch c.Kind {
			case abi.String:
				dst, isPlain = appendText(dst, cell, c.last), len(cell) > 0 || !c.Nullable
			case abi.Date:
				dst, isPlain = appendPlainDate(dst, cell)
			default:
				var scale int
				dst, scale, isPlain = appendPlainNumber(dst, &c.Field, cell, mark)
				if scale == len("000") {
					t.noteUnclear(cell)
				}
			}
		}
		if !isPlain {
			if dst, err = t.appendColumn(dst[:start], c); err != nil {
				return dst, err
			}
		}
	}
	return dst, nil
}

// appendColumn encodes any column, in any spelling.
func (t *table) appendColumn(dst []byte, c *cellColumn) (_ []byte, err error) {
	switch {
	case c.Kind != abi.Struct && t.places[c.leaf] < 0:
		return append(dst, c.absent...), nil
	case c.Nullable && t.isNull(c):
		return append(dst, abi.Null), nil
	}
	dst = appendPresent(dst, &c.Field)
	if c.Kind == abi.Struct {
		return t.appendColumns(dst, c.members, nil)
	}
	switch cell := t.cell(t.places[c.leaf]); {
	case c.json != nil:
		dst, err = c.appendJSON(dst, bytes.TrimSpace(cell))
	case c.Kind == abi.String && t.Verbatim && c.mayBeNull:
		dst = appendText(dst, withoutAddedQuotes(cell), c.last)
	default:
		dst, err = t.appendCell(dst, &c.Field, cell, c.last)
	}
	if err != nil {
		return dst, malformedf("column %q %v", c.Name, err)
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

// appendJSON encodes the cell of a List or a Map.
func (c *cellColumn) appendJSON(dst, cell []byte) ([]byte, error) {
	switch {
	case isMissing(cell, c.Kind):
		return append(dst, abi.Null), nil // which ends a list that cannot be null
	case len(cell) != valueLength(cell, 0):
		return dst, holds(cell, fmt.Errorf("is not JSON, as the cell of a %v must be", c.Kind))
	}
	return c.json.appendValue(dst, cell, c.last)
}
