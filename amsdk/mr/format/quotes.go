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
			row := withoutCRs(r.unread[:end])
			r.skipLine(end)
			return row, nil
		}
		from = end + 1
		if from > len(r.unread) {
			return nil, errOpenQuote
		}
	}
}

// withoutCRs drops all that end a row. A CRLF that is written in text mode on Windows has two.
func withoutCRs(row []byte) []byte {
	for len(row) > 0 && row[len(row)-1] == '\r' {
		row = row[:len(row)-1]
	}
	return row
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
