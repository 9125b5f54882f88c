package format

import (
	"bytes"
	"slices"
)

// Files that were joined, as by cat, have headers further down. Those may be spelled
// in another way than the first, or have their columns in another order.

// A nameSet has the names in a header. It quickly rules out nearly all cells of data.
type nameSet struct {
	lengths uint64          // a bit for the length of each name, modulo 64
	lower   map[string]bool // the names in lower case
}

func (s *nameSet) add(name []byte) {
	if s.lower == nil {
		s.lower = map[string]bool{}
	}
	s.lengths |= 1 << (len(name) % 64)
	s.lower[string(bytes.ToLower(name))] = true
}

func (s *nameSet) has(cell []byte) bool {
	return s.lengths&(1<<(len(cell)%64)) != 0 && s.lower[string(bytes.ToLower(cell))]
}

// holdsOnlyNames reports whether a row, just split, is made of the header's names. One name
// proves nothing, and WriteCSV marks such a row as data by quoting only its first cell.
func (t *table) holdsOnlyNames(row []byte) bool {
	for _, cell := range t.cells[:t.width] {
		if !t.names.has(cell) {
			return false
		}
	}
	isMarked := row[0] == '"' && row[len(row)-1] != '"'
	return t.width > 1 && !isMarked
}

// asHeader reports whether a row names all the columns that the header gave the job,
// and if so, whether the rows after it have the header's layout.
func (r *Reader) asHeader(row []byte) (isHeader, sameLayout bool) {
	t := &r.table
	later := table{Dialect: t.Dialect, maxCells: t.maxCells}
	if c, ambiguous := later.match(row, r.Source.Columns); c.missing != nil || ambiguous != nil {
		return false, false
	}
	for i, place := range t.places {
		if place >= 0 && later.places[i] < 0 {
			return false, false
		}
	}
	return true, slices.Equal(later.places, t.places) && filled(later.cells) == t.width
}

// checkLaterHeader returns nil for a row that is no header, errNoRecord for a header that
// is passed over, and otherwise what is wrong. The row has just been through encodeRow.
func (r *Reader) checkLaterHeader(row []byte, isMalformed, hadByteOrderMark bool) error {
	t := &r.table
	cannotBeData := isMalformed || hadByteOrderMark
	if t.header == nil || t.OneHeader && !cannotBeData {
		return nil
	}
	if !bytes.Equal(row, t.header) {
		if !cannotBeData && !t.holdsOnlyNames(row) {
			return nil
		}
		isHeader, sameLayout := r.asHeader(row)
		if !isHeader {
			return nil
		}
		if !sameLayout {
			problem := "the row is a header whose columns differ from those of the first, " + quote(t.header) +
				": if files were joined, give them to the job one by one"
			if !cannotBeData {
				problem += "; if the row is data, read the file WithOneHeader()"
			}
			return unskippable(problem)
		}
	}
	if !cannotBeData && !t.ManyHeaders {
		return malformed("the row repeats the header, but could be data: " +
			"read the file WithRepeatedHeaders() to pass over such rows, or WithOneHeader() to keep them")
	}
	r.Passed.Headers++
	return errNoRecord
}

// cutByteOrderMark takes off the mark that a line has where another file was joined on.
func cutByteOrderMark(line []byte) (rest []byte, found bool) {
	if len(line) >= len(byteOrderMark) && string(line[:len(byteOrderMark)]) == byteOrderMark {
		return line[len(byteOrderMark):], true
	}
	return line, false
}
