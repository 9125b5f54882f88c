package format

import (
	"bytes"
	"fmt"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// A table is the layout of one file of CSV or TSV, and its current row.
type table struct {
	abi.Dialect
	crlf   bool    // the file's first line ends with CRLF
	padded bool    // a space follows each separator
	header []byte  // as the file has it, or nil
	width  int     // the cells that a row needs, up to the last with a name
	widest int     // the cells that may hold something
	places []int   // for each column of the job, its cell or -1
	names  nameSet // of the header
	// maxCells bounds the memory of cells, which is many times that of a row of separators.
	maxCells int

	cells     [][]byte
	unescaped []byte // holds the cells that differ from their text
	hasQuoted bool   // one of the cells is in quotation marks
	marked    markedCells
}

func (r *Reader) nextRow() (row, value []byte, err error) {
	t, start := &r.table, r.offset
	row, err = r.takeRow()
	if err != nil {
		return nil, nil, err
	}
	hadMark := false
	if !t.Verbatim {
		row, hadMark = cutByteOrderMark(row)
	}
	if t.isBlank(row) {
		r.Passed.Blanks++
		return nil, nil, errNoRecord
	}
	err = r.encodeRow(row)
	if header := r.checkLaterHeader(row, err != nil, hadMark); header != nil {
		return row, nil, header
	}
	if doubt := t.doubtQuotes(row); doubt != nil {
		return row, nil, doubt
	}
	if err != nil {
		return row, nil, r.checkSkippable(row, err)
	}
	if t.marked.comma != nil || t.marked.unclear != nil {
		err = r.noteMarks(start)
	}
	return row, r.value, err
}

func (t *table) isBlank(row []byte) bool {
	for _, c := range row {
		if c != t.Separator && c != ' ' && c != '\t' {
			return false
		}
	}
	return !t.Verbatim
}

// encodeRow sets r.value to the job's columns of a row, or says why the row is malformed.
func (r *Reader) encodeRow(row []byte) error {
	t := &r.table
	if err := t.split(row); err != nil {
		return err
	}
	if len(t.cells) < t.width || filled(t.cells) > t.widest {
		return t.widthProblem(row)
	}
	r.value, t.marked = r.value[:0], markedCells{}
	for i, place := range t.places {
		var cell []byte
		if place >= 0 {
			cell = t.cells[place]
		}
		var err error
		column := &r.Source.Columns[i]
		if r.value, err = t.appendCell(r.value, column, cell, i == len(t.places)-1); err != nil {
			return malformedf("column %q %v", column.Name, err)
		}
	}
	return nil
}

// filled is the number of cells up to the last one that holds something.
func filled(cells [][]byte) int {
	n := len(cells)
	for n > 0 && len(bytes.TrimSpace(cells[n-1])) == 0 {
		n--
	}
	return n
}

func (t *table) widthProblem(row []byte) error {
	wanted := "the header has"
	if t.NoHeader {
		wanted = "the job reads"
	}
	has := fmt.Sprint(len(t.cells), " columns between ", separatorName(t.Separator))
	if len(t.cells) == 1 {
		has = "one column"
	}
	problem := fmt.Sprintf("the row has %s, and %s %d", has, wanted, t.width)
	switch {
	case t.suggestsBackslashes(row):
		problem += ": " + t.quoteAdvice(row)
	case t.NoHeader && t.Separator == '\t' && len(t.cells) > t.width:
		problem += ": if the last one holds tabs, as WriteTSV allows, read the file Verbatim()"
	}
	return malformed(problem)
}

// doubtQuotes refuses a row, just split, whose quotation marks could as well be
// data. Commas and semicolons come with a convention of quoting. Files with
// other separators are often written without one.
func (t *table) doubtQuotes(row []byte) error {
	const advice = ": read the file WithoutQuotes() if quotation marks are data, or else WithQuotes()"
	switch {
	case !t.hasQuoted || t.Quotes || t.Backslashes || t.Separator == ',' || t.Separator == ';':
		return nil
	case t.NoHeader && t.Separator == '\t':
		return unskippable("a cell is in quotation marks, which WriteTSV and Hadoop write only as data" + advice)
	}
	fullLines := 0
	for line := range bytes.Lines(row) {
		if bytes.Count(line, []byte{t.Separator}) >= t.width-1 {
			fullLines++
		}
	}
	if fullLines > 1 {
		return unskippable("a quotation in this row runs over lines that could each be a row" + advice)
	}
	return nil
}

// checkSkippable returns the error of a malformed row, as unskippable if the
// row may really end on an earlier line or on a later one.
func (r *Reader) checkSkippable(row []byte, err error) error {
	t := &r.table
	refuse := func(reason string) error {
		return unskippable(fmt.Sprintf("%v\n  the row cannot be skipped, since %s", err, reason))
	}
	if t.suggestsBackslashes(row) {
		escaping := table{Dialect: t.Dialect}
		escaping.Backslashes = true
		if escaping.endsQuoted(row, false) {
			return refuse("its last cell may go on in the next line")
		}
	}
	_, laterLines, _ := bytes.Cut(row, []byte{'\n'})
	for line := range bytes.Lines(laterLines) {
		line = withoutCR(bytes.TrimSuffix(line, []byte{'\n'}))
		if !t.isBlank(line) && r.encodeRow(line) == nil {
			return refuse(fmt.Sprintf("a quotation in it runs over %s, which could be a row of its own", quote(line)))
		}
	}
	return err
}
