package format

import (
	"bytes"
	"errors"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// Where a quotation does not end, nothing after it can be trusted to be a row.
// So these two cannot be skipped.
var (
	errOpenQuote = errors.New("open quote")
	errLongQuote = errors.New("long quote")
)

// A table is the layout of one file of CSV or TSV.
//
// Quoting is that of RFC 4180, and lenient as spreadsheets are: a quotation
// mark is special only at the start of a cell, where spaces may come before it.
type table struct {
	abi.Dialect
	padded  bool   // a space follows each separator
	header  []byte // as the file has it
	width   int    // the cells that a row needs, up to the last with a name
	widest  int    // the cells that may hold something
	places  []int  // for each column of the job, its cell or -1
	cells   [][]byte
	escaped []byte // holds the cells that differ from their text
}

// endsQuoted reports whether a quotation is open at the end of a line, given
// whether one was at its start.
func (t *table) endsQuoted(line []byte, quoted bool) bool {
	for i := 0; !t.NoQuotes; {
		quote := bytes.IndexByte(line[i:], '"')
		if quote < 0 {
			break
		}
		quote += i
		i = quote + 1
		switch {
		case !quoted:
			for quote > 0 && t.isPadding(line[quote-1]) {
				quote--
			}
			quoted = quote == 0 || line[quote-1] == t.Separator
		case i < len(line) && line[i] == '"':
			i++
		default:
			quoted = false
		}
	}
	return quoted
}

func (t *table) isPadding(c byte) bool { return c == ' ' && t.Separator != ' ' }

func (t *table) withoutPadding(text []byte) []byte {
	for len(text) > 0 && t.isPadding(text[0]) {
		text = text[1:]
	}
	return text
}

func (t *table) isBlank(row []byte) bool {
	for _, c := range row {
		if c != t.Separator && c != ' ' && c != '\t' {
			return false
		}
	}
	return true
}

// takeRow takes lines off the file until no quotation is open.
func (r *Reader) takeRow() ([]byte, error) {
	for from, quoted := 0, false; ; {
		end, err := r.lineEnd(from)
		if quoted && errors.Is(err, errTooLong) {
			return nil, errLongQuote
		} else if err != nil {
			return nil, err
		}
		quoted = r.table.endsQuoted(r.unread[from:end], quoted)
		if !quoted {
			row := withoutCR(r.unread[:end])
			r.skipLine(end)
			return row, nil
		}
		from = end + 1
		if from > len(r.unread) {
			return nil, errOpenQuote
		}
	}
}

// split sets t.cells from a row whose quotations are all closed.
func (t *table) split(row []byte) error {
	t.cells, t.escaped = t.cells[:0], t.escaped[:0]
	for {
		var cell []byte
		if text := t.withoutPadding(row); len(text) > 0 && text[0] == '"' && !t.NoQuotes {
			cell, row = t.unquote(text[1:])
			row = t.withoutPadding(row)
			if len(row) > 0 && row[0] != t.Separator {
				return problemf("column %d goes on after its closing quotation mark: double a mark inside a quoted cell, or read the file WithoutQuotes()", len(t.cells)+1)
			}
		} else {
			end := bytes.IndexByte(row, t.Separator)
			if end < 0 {
				end = len(row)
			}
			cell, row = row[:end], row[end:]
			if t.padded && len(t.cells) > 0 {
				cell = bytes.TrimPrefix(cell, []byte{' '})
			}
		}
		t.cells = append(t.cells, cell)
		if len(row) == 0 {
			return nil
		}
		row = row[1:]
	}
}

// unquote takes the text after an opening quotation mark. It reads CRLF as LF.
func (t *table) unquote(text []byte) (cell, rest []byte) {
	start := len(t.escaped)
	for {
		part, after, _ := bytes.Cut(text, []byte{'"'})
		if bytes.IndexByte(part, '\r') >= 0 {
			part = bytes.ReplaceAll(part, []byte("\r\n"), []byte("\n"))
		}
		t.escaped = append(t.escaped, part...)
		if len(after) == 0 || after[0] != '"' {
			return t.escaped[start:], after
		}
		t.escaped, text = append(t.escaped, '"'), after[1:]
	}
}

func (r *Reader) nextRow() (text, value []byte, err error) {
	t := &r.table
	if text, err = r.takeRow(); err != nil {
		return nil, nil, err
	}
	switch {
	case t.isBlank(text):
		r.Passed.Blanks++
		return nil, nil, errNoRecord
	case t.width > 1 && bytes.Equal(bytes.TrimPrefix(text, []byte(byteOrderMark)), t.header): // files were joined
		r.Passed.Headers++
		return nil, nil, errNoRecord
	}
	if err := t.split(text); err != nil {
		return text, nil, err
	}
	if n := len(t.cells); n < t.width || filled(t.cells) > t.widest {
		if t.NoHeader {
			return text, nil, problemf("the row has %d columns between %s, and the job reads %d", n, separatorName(t.Separator), t.width)
		}
		return text, nil, problemf("the row has %d columns between %s, and the header has %d", n, separatorName(t.Separator), t.width)
	}
	r.value = r.value[:0]
	for i, column := range r.Source.Columns {
		var cell []byte
		if t.places[i] >= 0 {
			cell = t.cells[t.places[i]]
		}
		if r.value, err = t.appendCell(r.value, column, cell, i == len(t.places)-1); err != nil {
			return text, nil, problemf("column %q %v", column.Name, err)
		}
	}
	return text, r.value, nil
}

// filled is the number of cells up to the last one that holds something.
func filled(cells [][]byte) int {
	n := len(cells)
	for n > 0 && len(bytes.TrimSpace(cells[n-1])) == 0 {
		n--
	}
	return n
}

// seekRow moves to the first row that starts at or after the section does.
//
// A line may start a row or go on with a quoted cell, and only the file before
// it can tell which. So this follows both readings from a little way back. They
// soon agree, or one has a row above the limit, which would fail the job in any
// case. If neither happens it goes further back, at worst to the first row.
func (r *Reader) seekRow(firstRow int64) error {
	start := r.section.Start
	for back := max(int64(r.MaxRecord)/256, 1); ; back *= 4 {
		readings := []reading{{}, {quoted: true}}
		if start-back <= firstRow {
			r.seek(firstRow)
			readings = readings[:1]
		} else if err := r.seekLine(start-back, r.end); err != nil {
			return err
		}
		for r.offset < r.end && (r.offset < start || len(readings) == 1 && readings[0].quoted) {
			end, err := r.lineEnd(0)
			if err != nil || r.atEnd() {
				return err
			}
			readings = r.follow(readings, r.unread[:end])
			r.skipLine(end)
		}
		if len(readings) == 1 || r.offset >= r.end {
			return nil
		}
	}
}

// A reading is a guess at the state of a file between two lines.
type reading struct {
	quoted bool
	length int // of the open row, as far as it was seen
}

// follow returns the readings that are still possible after a line.
func (r *Reader) follow(readings []reading, line []byte) []reading {
	for i := range readings {
		at := &readings[i]
		at.quoted, at.length = r.table.endsQuoted(line, at.quoted), at.length+len(line)+1
		if !at.quoted {
			at.length = 0
		}
	}
	switch {
	case len(readings) == 1:
		return readings
	case readings[0].length > r.MaxRecord:
		return readings[1:]
	case readings[1].length > r.MaxRecord, readings[0].quoted == readings[1].quoted:
		return readings[:1]
	}
	return readings
}
