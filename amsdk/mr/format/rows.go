package format

import (
	"bytes"
	"fmt"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// A table is the layout of one file of CSV or TSV, and its current row.
type table struct {
	abi.Dialect
	columns []cellColumn
	leaves  abi.Schema // the fields that have a cell each. They are Optional if a folder can stand in
	places  []int      // for each leaf, its cell or -1

	crlf     bool    // the file's first line ends with CRLF
	padded   bool    // a space follows each separator
	nullRows bool    // a row of empty cells is a record of nulls
	header   []byte  // as the file has it, or nil
	width    int     // the cells that a row needs, up to the last with a name
	widest   int     // the cells that may hold something
	names    nameSet // of the header
	// maxCells bounds the memory of a split row, which is many times that of its separators.
	maxCells int

	splitRow
	marked markedCells
}

func (r *Reader) nextRow(dst []byte) (row, _ []byte, err error) {
	t, start := &r.table, r.offset
	row, hadMark, isSplit := r.takeLineAsRow()
	if !isSplit {
		if row, err = r.takeRow(); err != nil {
			return nil, dst, err
		}
		row, hadMark = t.cutByteOrderMark(row)
		err = t.split(row)
	}
	if t.isBlank(row) {
		r.Passed.Blanks++
		return nil, dst, errNoRecord
	}
	if err == nil {
		dst, err = t.appendRow(dst, r.columnStarts)
	}
	if header := r.checkLaterHeader(row, err != nil, hadMark); header != nil {
		return row, dst, header
	}
	if doubt := t.doubtQuotes(row); doubt != nil {
		return row, dst, doubt
	}
	if err != nil {
		return row, dst, t.checkSkippable(row, err)
	}
	if t.marked.comma != nil || t.marked.unclear != nil {
		err = r.noteMarks(start)
	}
	return row, dst, err
}

// takeLineAsRow takes and splits the next line, if it has been read and is a whole row. Nearly all
// are, and then splitting finds their quotation marks, so that [Reader.takeRow] need not.
func (r *Reader) takeLineAsRow() (row []byte, hadMark, ok bool) {
	t, end := &r.table, bytes.IndexByte(r.unread, '\n')
	if end < 0 || end > r.MaxRecord || t.Verbatim && !t.NoQuotes {
		return nil, false, false
	}
	row, hadMark = t.cutByteOrderMark(withoutCRs(r.unread[:end]))
	if t.split(row) != nil {
		return nil, false, false
	}
	r.skip(end + 1)
	return row, hadMark, true
}

func (t *table) cutByteOrderMark(row []byte) (rest []byte, found bool) {
	if t.Verbatim {
		return row, false
	}
	return cutByteOrderMark(row)
}

func (t *table) isBlank(row []byte) bool {
	for _, c := range row {
		if c != t.Separator && c != ' ' && c != '\t' {
			return false
		}
	}
	isRecord := t.nullRows && len(row) == t.widest-1 && bytes.Count(row, []byte{t.Separator}) == len(row)
	return !t.Verbatim && !isRecord
}

// appendRow encodes the job's columns of the current row, or says why the row is malformed.
func (t *table) appendRow(dst []byte, starts []int) ([]byte, error) {
	if t.cellCount() < t.width || t.cellCount() > t.widest && t.filled() > t.widest {
		return dst, t.widthProblem(t.row)
	}
	t.marked = markedCells{}
	return t.appendColumns(dst, t.columns, starts)
}

// isRecord makes row the current one, and reports whether it is well formed.
func (t *table) isRecord(row []byte) bool {
	if t.split(row) != nil {
		return false
	}
	_, err := t.appendRow(nil, nil)
	return err == nil
}

func (t *table) widthProblem(row []byte) error {
	wanted := "the header has"
	if t.NoHeader {
		wanted = "the job reads"
	}
	has := fmt.Sprint(t.cellCount(), " columns between ", separatorName(t.Separator))
	if t.cellCount() == 1 {
		has = "one column"
	}
	problem := fmt.Sprintf("the row has %s, and %s %d", has, wanted, t.width)
	switch {
	case t.suggestsBackslashes(row):
		problem += ": " + t.quoteAdvice(row)
	case t.NoHeader && t.Separator == '\t' && t.cellCount() > t.width:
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
func (t *table) checkSkippable(row []byte, err error) error {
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
		if !t.isBlank(line) && t.isRecord(line) {
			return refuse(fmt.Sprintf("a quotation in it runs over %s, which could be a row of its own", quote(line)))
		}
	}
	return err
}
