package format

import "bytes"

// A splitRow is a row with the places of its separators. A cell is cut out only when it is asked for.
type splitRow struct {
	row []byte
	// bounds has -1, the index of each separator outside quotation marks, and the row's length.
	bounds    []int
	unescaped []byte // holds the cells that differ from their text
	hasQuoted bool   // one of the cells is in quotation marks
}

func (s *splitRow) cellCount() int { return len(s.bounds) - 1 }

// split makes row the current one.
func (t *table) split(row []byte) (err error) {
	t.row, t.bounds, t.unescaped, t.hasQuoted = row, append(t.bounds[:0], -1), t.unescaped[:0], false
	for at := 0; at < len(row); {
		mark := len(row)
		if !t.NoQuotes {
			if i := bytes.IndexByte(row[at:], '"'); i >= 0 {
				mark = at + i
			}
		}
		before := len(t.bounds)
		t.bounds = appendIndexes(t.bounds, row, at, mark, t.Separator, t.maxCells)
		if t.Verbatim && before <= t.width && len(t.bounds) > t.width && !t.isQuotedCell(t.width-1) {
			t.bounds = t.bounds[:t.width] // the last cell takes the rest
			break
		}
		if len(t.bounds) > t.maxCells {
			return malformedf("the row has more than %d columns, the limit at this --memory", t.maxCells)
		}
		if mark == len(row) {
			break
		}
		if at, err = t.passQuotationMark(mark); err != nil {
			return err
		}
	}
	t.bounds = append(t.bounds, len(row))
	return nil
}

func (t *table) isQuotedCell(i int) bool {
	return !t.NoQuotes && bytes.HasPrefix(t.withoutPadding(t.row[t.bounds[i]+1:]), []byte{'"'})
}

// passQuotationMark returns where the search for separators goes on: after
// the cell that the mark opens, or just after the mark if it is data.
func (t *table) passQuotationMark(mark int) (int, error) {
	row, column := t.row, len(t.bounds)
	for i := mark - 1; i > t.bounds[column-1]; i-- {
		if !t.isPadding(row[i]) {
			return mark + 1, nil
		}
	}
	length := t.quotedLength(row[mark+1:])
	if length < 0 {
		return 0, malformedf("column %d lacks its closing quotation mark", column)
	}
	rest := t.withoutPadding(row[mark+1+length+1:])
	if len(rest) > 0 && rest[0] != t.Separator {
		return 0, malformedf("column %d goes on after its closing quotation mark: %s", column, t.quoteAdvice(row))
	}
	t.hasQuoted = true
	return len(row) - len(rest), nil
}

// rawCell returns a cell of the current row as the file has it.
func (s *splitRow) rawCell(i int) []byte { return s.row[s.bounds[i]+1 : s.bounds[i+1]] }

// mayBeWrapped reports whether a raw cell could have padding or quotation marks around its text.
func mayBeWrapped(raw []byte) bool { return len(raw) > 0 && raw[0] <= '"' }

// cell returns the text of a cell of the current row.
func (t *table) cell(i int) []byte {
	raw := t.rawCell(i)
	if !mayBeWrapped(raw) {
		return raw
	}
	if text := t.withoutPadding(raw); !t.NoQuotes && len(text) > 0 && text[0] == '"' {
		return t.unescape(text[1:bytes.LastIndexByte(text, '"')])
	}
	if t.padded && i > 0 {
		return bytes.TrimPrefix(raw, []byte{' '})
	}
	return raw
}

// cells returns all of the current row.
func (t *table) cells() [][]byte {
	cells := make([][]byte, t.cellCount())
	for i := range cells {
		cells[i] = t.cell(i)
	}
	return cells
}

// filled is the number of cells up to the last one that holds something.
func (t *table) filled() int {
	n := t.cellCount()
	for n > 0 && len(bytes.TrimSpace(t.cell(n-1))) == 0 {
		n--
	}
	return n
}
