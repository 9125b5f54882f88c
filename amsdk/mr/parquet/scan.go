package parquet

import (
	"slices"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/amsdk/mr/format"
	"github.com/bobbin-run/bobbin/amsdk/mr/parquet/internal/decode"
)

// An inputField is where one of a source's columns comes from. It has a column, a part, or neither.
type inputField struct {
	column *inputColumn
	part   *part
	filter filter // of a part

	// Unless there is a part, picks has an index in cells for each row of the selection.
	cells cells
	picks []int32
}

// A scan goes through the rows of a section in blocks. It decodes their flat columns, and selects the rows that
// meet the conditions. Nested fields are left to whoever takes the rows.
type scan struct {
	file    *decode.File
	fields  []inputField
	flat    []*inputColumn
	nested  []*part
	columns []*decode.Column // all that are read
	noMatch bool             // a field that is the same in every row fails a condition

	group       *decode.Group // nil before the first
	groupEnd    int64         // the count of the file's rows up to the end of group
	first, rows int64         // the block's first row in the file, and how many it has
	selection   []int32       // rows of the block, in ascending order
	kept        [blockRows]int32
	isEncoded   bool // the fields have cells for the selection

	lengths, offsets [blockRows]int // of the records that are being written
}

// bind decides where each field comes from.
func (r *Reader) bind(folders [][]byte) error {
	s, columns := r.scan, r.Source.Columns
	b := binder{file: s.file, maxText: r.MaxRecord}
	s.fields = make([]inputField, len(columns))
	for i := range columns {
		f, field, last := &s.fields[i], &columns[i], i == len(columns)-1
		for j := range r.Source.Where {
			if c := &r.Source.Where[j]; c.Column == i {
				f.filter.conditions = append(f.filter.conditions, c)
			}
		}
		if folders[i] != nil {
			f.cells = oneCell(folders[i])
			continue
		}
		node, err := b.find(s.file.Root, field)
		if err == nil {
			err = s.bindField(&b, f, node, field, last)
		}
		if err != nil {
			return err
		}
	}
	s.columns, s.noMatch = b.columns, s.noMatch || format.PassesOver(r.Source, r.section.Path)
	if r.section.Start == 0 {
		r.Counts.addFile(b.lacked)
	}
	return nil
}

func (s *scan) bindField(b *binder, f *inputField, node *decode.Node, field *abi.Field, last bool) (err error) {
	switch {
	case node == nil || isAlwaysNull(node) && takesNull(field):
		f.cells, s.noMatch = oneCell(field.AppendZero(nil, last)), s.noMatch || !f.filter.passesNull(field)
	case field.Kind.IsNested() || isAlwaysNull(node):
		f.part, err = b.part(node, false, field, last)
		s.nested = append(s.nested, f.part)
	default:
		if f.column, err = b.column(node, false, field, last); err == nil {
			f.column.filter, s.flat = f.filter, append(s.flat, f.column)
		}
	}
	return err
}

// nextGroup moves to the section's next row group that may have a matching row, and reports whether there is one.
func (r *Reader) nextGroup() (_ bool, err error) {
	s := r.scan
	for {
		s.first, s.rows = s.groupEnd, 0
		if s.group, err = s.file.NextGroup(); err != nil || s.group == nil {
			return false, err
		}
		s.groupEnd += s.group.Rows
		if middle := (s.group.Start + s.group.End) / 2; middle < r.section.Start || middle >= r.section.End {
			continue
		}
		rulesOut := func(c *inputColumn) bool {
			return len(c.filter.conditions) > 0 && !c.mayMatch(s.file.Summary(s.group, c.Node))
		}
		if s.noMatch || slices.ContainsFunc(s.flat, rulesOut) {
			r.Counts[groupsPruned]++
			continue
		}
		r.Counts[groupsRead]++
		return true, s.file.Start(s.group, s.columns)
	}
}

// nextBlock decodes some rows, of which none may be selected. It reports false at the end of the section.
func (r *Reader) nextBlock() (bool, error) {
	s := r.scan
	s.first, s.rows, s.selection, s.isEncoded = s.first+s.rows, 0, nil, false
	if s.first == s.groupEnd {
		for _, p := range s.nested {
			if s.group != nil {
				r.assembler.expect(p, -1)
			}
		}
		if r.assembler.err != nil {
			return false, r.assembler.err
		}
		if ok, err := r.nextGroup(); !ok || err != nil {
			return false, err
		}
	}
	n := int(min(blockRows, s.groupEnd-s.first))
	for _, c := range s.flat {
		var err error
		if n, err = c.Ready(n); err != nil {
			return false, inColumn(c.Node, err)
		}
	}
	s.rows, s.selection = int64(n), counting(n)
	if r.Sample > 1 {
		s.sample(r.Sample)
	}
	for _, c := range s.flat {
		if err := c.load(n); err != nil {
			return false, inColumn(c.Node, err)
		}
		if len(c.filter.conditions) > 0 {
			s.selection = c.narrow(s.selection, s.kept[:])
		}
	}
	return true, r.dropMisfits()
}

// sample selects about one row in every step. A hash chooses them, since data may repeat with any period.
func (s *scan) sample(step int64) {
	s.selection = s.kept[:0]
	for i := range s.rows {
		const goldenRatio = 0x9E3779B97F4A7C15
		if uint64(s.first+i)*goldenRatio <= (1<<64-1)/uint64(step) {
			s.selection = append(s.selection, int32(i))
		}
	}
}

// dropMisfits rejects the selected rows that have a value that its field cannot hold.
func (r *Reader) dropMisfits() error {
	s := r.scan
	if !slices.ContainsFunc(s.flat, (*inputColumn).mayBeUnfit) {
		return nil
	}
	suspects := slices.DeleteFunc(slices.Clone(s.flat), func(c *inputColumn) bool { return !c.mayBeUnfit() })
	kept := s.kept[:0]
	for _, row := range s.selection {
		problem := ""
		for i := 0; i < len(suspects) && problem == ""; i++ {
			problem = suspects[i].misfit(row)
		}
		if problem == "" {
			kept = append(kept, row)
		} else if err := r.reject(row, problem); err != nil {
			return err
		}
	}
	s.selection = kept
	return nil
}
