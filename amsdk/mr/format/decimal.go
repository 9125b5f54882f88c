package format

import (
	"bytes"
	"cmp"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// DecimalMarks holds the first cell of each of two kinds, in an input whose job
// names no decimal mark. Either kind is fine alone. But beside 2,5 the cell
// 1.299 may mean 1299, though it was read as a little more than one.
//
// The two cells may be in different tasks' splits, so whoever sees all the tasks
// merges their marks and checks them.
type DecimalMarks struct {
	Comma   string // describes a cell whose decimal mark is a comma
	Unclear string // describes a cell whose point might separate thousands
}

// Merge adds the marks of another part of the same input.
func (m *DecimalMarks) Merge(other DecimalMarks) {
	m.Comma, m.Unclear = cmp.Or(m.Comma, other.Comma), cmp.Or(m.Unclear, other.Unclear)
}

// Check fails if the input has both kinds of cell.
func (m *DecimalMarks) Check() error {
	if m.Comma == "" || m.Unclear == "" {
		return nil
	}
	return &DataError{m.Unclear, "its point may separate thousands, since the input also has " + m.Comma +
		": read it WithDecimalComma() or WithDecimalPoint()"}
}

// markedCells are the cells of one row that [DecimalMarks] may have to keep.
type markedCells struct{ comma, unclear []byte }

// noteUnclear takes a plain number with three digits after its mark, and marks it if that could separate thousands.
func (t *table) noteUnclear(cell []byte) {
	digits := bytes.TrimPrefix(cell, []byte{'-'})
	if !t.DecimalComma && !t.DecimalPoint && len(digits) <= len("999.000") && digits[0] != '0' {
		t.marked.unclear = cell
	}
}

// noteMarks keeps the marked cells of the record at offset.
func (r *Reader) noteMarks(offset int64) error {
	note := func(mark *string, cell []byte) {
		if *mark == "" && cell != nil {
			*mark = fmt.Sprintf("%s at %s", quote(cell), r.byteAt(offset))
		}
	}
	note(&r.Marks.Comma, r.table.marked.comma)
	note(&r.Marks.Unclear, r.table.marked.unclear)
	return r.Marks.Check()
}

// thousandsMarks separate thousands whatever the decimal mark is.
var thousandsMarks = []string{" ", "\u00a0", "\u202f", "\u2009", "'", "\u2019"}

// plainNumber rewrites a cell with a decimal point, and nothing between its thousands.
func (t *table) plainNumber(cell []byte, column *abi.Field) ([]byte, error) {
	if !t.DecimalComma && isPlain(cell) {
		return cell, nil
	}
	text := strings.Replace(string(cell), "\u2212", "-", 1) // the typographer's minus
	point, err := t.decimalMark(text, cell, column)
	if err != nil {
		return nil, err
	}
	thousands := ","
	if point == "," {
		thousands = "."
	}
	whole, fraction, hasFraction := strings.Cut(text, point)
	for _, mark := range thousandsMarks {
		if strings.Contains(whole, mark) {
			thousands = mark
		}
	}
	if strings.Contains(whole, thousands) {
		if !isGrouped(whole, thousands) {
			return nil, errNotNumber
		}
		whole = strings.ReplaceAll(whole, thousands, "")
	}
	if hasFraction {
		whole += "." + fraction
	}
	if strings.Contains(whole, ",") || !hasFraction && strings.Contains(whole, ".") {
		return nil, errNotNumber
	}
	return []byte(whole), nil
}

// isPlain reports whether a cell has no mark that could separate thousands.
func isPlain(cell []byte) bool {
	for _, c := range cell {
		if c == ',' || c == ' ' || c == '\'' || c >= utf8.RuneSelf {
			return false
		}
	}
	const group, longestLead = len(".000"), len("-000")
	point := bytes.LastIndexByte(cell, '.')
	if point < 0 || len(cell)-point != group {
		return true
	}
	return point > longestLead && bytes.IndexByte(cell, '.') == point
}

// decimalMark returns the one that the job names, or else the one that the number shows.
func (t *table) decimalMark(text string, cell []byte, column *abi.Field) (string, error) {
	switch {
	case t.DecimalComma:
		return ",", nil
	case t.DecimalPoint:
		return ".", nil
	}
	last := strings.LastIndexAny(text, ",.")
	if last < 0 {
		return ".", nil
	}
	mark := text[last : last+1]
	repeats := strings.Count(text, mark) > 1
	switch {
	case repeats && mark == ",": // 1,000,000
		return ".", nil
	case repeats: // 1.000.000
		mark = ","
	case !isGrouped(text, mark): // 2,5 or 1.000,5
	case mark == "." && (isFloat(column.Kind) || column.Kind == abi.Decimal): // 1.299
		t.marked.unclear = cell
	default: // 1,299, or 1.299 for an integer
		before, after := text[:last], text[last+1:]
		return "", fmt.Errorf("may be %s%s or %s.%s: read the file WithDecimalPoint() or WithDecimalComma()",
			before, after, before, after)
	}
	if mark == "," {
		t.marked.comma = cell
	}
	return mark, nil
}

// isGrouped reports whether mark could be separating the thousands of a whole number.
func isGrouped(text, mark string) bool {
	_, text = cutSign(text)
	lead, rest, _ := strings.Cut(text, mark)
	if !allDigits(lead) || len(lead) > 3 || lead[0] == '0' {
		return false
	}
	for group := range strings.SplitSeq(rest, mark) {
		if len(group) != 3 || !allDigits(group) {
			return false
		}
	}
	return true
}
