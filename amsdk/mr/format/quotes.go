package format

import (
	"bytes"
	"errors"
)

// Quoting is that of RFC 4180, and lenient as spreadsheets are: a quotation mark
// is special only at the start of a cell, where spaces may come before it.

// Where a quotation does not end, nothing after it can be trusted to be a row.
// So these two cannot be skipped.
var (
	errOpenQuote = errors.New("open quote")
	errLongQuote = errors.New("long quote")
)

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
			row := bytes.TrimRight(r.unread[:end], "\r") // a CRLF written in text mode on Windows has two
			r.skipLine(end)
			return row, nil
		}
		from = end + 1
		if from > len(r.unread) {
			return nil, errOpenQuote
		}
	}
}

// endsQuoted reports whether a quotation is open at the end of a line, given
// whether one was at its start.
func (t *table) endsQuoted(line []byte, quoted bool) bool {
	if t.NoQuotes {
		return false
	}
	for at := 0; ; {
		if quoted {
			length := t.quotedLength(line[at:])
			if length < 0 {
				return true
			}
			at += length + 1
		}
		next := bytes.IndexByte(line[at:], '"')
		if next < 0 {
			return false
		}
		quoted = t.startsCell(line, at+next)
		at += next + 1
	}
}

// startsCell reports whether only padding lies between the start of a cell and line[i].
func (t *table) startsCell(line []byte, i int) bool {
	for i > 0 && t.isPadding(line[i-1]) {
		i--
	}
	return i == 0 || line[i-1] == t.Separator || string(line[:i]) == byteOrderMark
}

// quotedLength returns the index of the mark that closes a quotation, in text
// from within it, or else -1.
func (t *table) quotedLength(text []byte) int {
	for at := 0; ; {
		next := t.nextSpecial(text[at:])
		if next < 0 {
			return -1
		}
		at += next
		switch {
		case t.isEscape(text[at:]):
			at += 2
		case text[at] == '"':
			return at
		default:
			at++
		}
	}
}

// nextSpecial finds the next byte that may close a quotation or start an escape, or returns -1.
func (t *table) nextSpecial(text []byte) int {
	if t.Backslashes {
		return bytes.IndexAny(text, `"\`)
	}
	return bytes.IndexByte(text, '"')
}

// isEscape reports whether text, within a quotation, starts with two bytes that stand for the second.
func (t *table) isEscape(text []byte) bool {
	if len(text) < 2 {
		return false
	}
	if text[0] == '\\' {
		return t.Backslashes && (text[1] == '"' || text[1] == '\\')
	}
	return text[0] == '"' && text[1] == '"'
}

// unescape returns the cell that the text between two quotation marks stands
// for. In a file whose lines end with CRLF, it makes that an LF.
func (t *table) unescape(text []byte) []byte {
	if t.crlf && bytes.IndexByte(text, '\r') >= 0 {
		text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
	}
	next := t.nextSpecial(text)
	if next < 0 {
		return text
	}
	start := len(t.unescaped)
	for ; next >= 0; next = t.nextSpecial(text) {
		t.unescaped, text = append(t.unescaped, text[:next]...), text[next:]
		if t.isEscape(text) {
			text = text[1:]
		}
		t.unescaped, text = append(t.unescaped, text[0]), text[1:]
	}
	t.unescaped = append(t.unescaped, text...)
	return t.unescaped[start:]
}

// split sets t.cells from a row.
func (t *table) split(row []byte) error {
	t.cells, t.unescaped, t.hasQuoted = t.cells[:0], t.unescaped[:0], false
	for rest := row; ; rest = rest[1:] {
		var cell []byte
		if text := t.withoutPadding(rest); !t.NoQuotes && len(text) > 0 && text[0] == '"' {
			length := t.quotedLength(text[1:])
			if length < 0 {
				return malformedf("column %d lacks its closing quotation mark", len(t.cells)+1)
			}
			cell, rest = t.unescape(text[1:1+length]), t.withoutPadding(text[1+length+1:])
			if len(rest) > 0 && rest[0] != t.Separator {
				return malformedf("column %d goes on after its closing quotation mark: %s", len(t.cells)+1, t.quoteAdvice(row))
			}
			t.hasQuoted = true
		} else {
			cell, rest = t.cutUnquoted(rest)
		}
		t.cells = append(t.cells, cell)
		if len(rest) == 0 {
			return nil
		}
		if len(t.cells) == t.maxCells {
			return malformedf("the row has more than %d columns, the limit at this --memory", t.maxCells)
		}
	}
}

// cutUnquoted takes the next cell off a row, and leaves the separator after it.
func (t *table) cutUnquoted(row []byte) (cell, rest []byte) {
	end := bytes.IndexByte(row, t.Separator)
	takesRest := t.Verbatim && len(t.cells) == t.width-1
	if end < 0 || takesRest {
		end = len(row)
	}
	cell = row[:end]
	if t.padded && len(t.cells) > 0 {
		cell = bytes.TrimPrefix(cell, []byte{' '})
	}
	return cell, row[end:]
}

func (t *table) isPadding(c byte) bool { return c == ' ' && t.Separator != ' ' }

func (t *table) withoutPadding(text []byte) []byte {
	for len(text) > 0 && t.isPadding(text[0]) {
		text = text[1:]
	}
	return text
}

// suggestsBackslashes reports whether a row that could not be read may have escapes that the job does not expect.
func (t *table) suggestsBackslashes(row []byte) bool {
	return !t.Backslashes && !t.NoQuotes && bytes.Contains(row, []byte(`\"`))
}

// quoteAdvice names the option under which a row's quotation marks may make sense.
func (t *table) quoteAdvice(row []byte) string {
	if t.suggestsBackslashes(row) {
		return `if \" stands for a quotation mark, as Spark writes it, read the file WithBackslashEscapes()`
	}
	return "if quotation marks are data in this file, read it WithoutQuotes()"
}
