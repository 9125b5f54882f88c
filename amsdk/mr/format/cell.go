package format

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// appendCell encodes the text of a cell as a column's kind, which is not nested.
// Its error is a sentence that lacks only its subject, the column.
func (t *table) appendCell(dst []byte, column *abi.Field, cell []byte, last bool) (_ []byte, err error) {
	if takesAsItIs(column, cell) {
		return appendText(dst, cell, last), nil
	}
	const advice = "to read that as zero, tag its field `csv:\",optional\"`, or make it a pointer to read nil"
	cell = bytes.TrimSpace(cell)
	text := cell
	switch missing := isMissing(cell, column.Kind); {
	case missing && column.Optional:
		return column.AppendZero(dst, last), nil
	case len(cell) == 0:
		return dst, errors.New("is empty: " + advice)
	case missing:
		return dst, fmt.Errorf("holds %s, which stands for no value: %s", quote(cell), advice)
	case isNumber(column.Kind):
		text, err = t.plainNumber(cell, column)
	}
	if err == nil {
		dst, err = appendScalar(dst, column, text, last, &t.Times)
	}
	return dst, holds(cell, err)
}

// takesAsItIs reports whether a field's value is just the bytes of text, whatever they spell.
func takesAsItIs(field *abi.Field, text []byte) bool {
	return field.Kind.IsText() && (field.Length == 0 || field.Length == len(text))
}

// TSV has no quoting, but needs a spelling of the empty string that is not that of null. So where
// a string can be null, one with nothing but quotation marks in it is written with two more.
func needsAddedQuotes(text []byte) bool { return len(bytes.TrimLeft(text, `"`)) == 0 }

func withoutAddedQuotes(cell []byte) []byte {
	if len(cell) >= 2 && needsAddedQuotes(cell) {
		return cell[2:]
	}
	return cell
}

// holds puts a value before the error that says what is wrong with it, if there is one.
func holds(text []byte, err error) error {
	if err != nil {
		return fmt.Errorf("holds %s, which %w", quote(text), err)
	}
	return nil
}

func isNumber(kind abi.Kind) bool {
	return abi.Uint <= kind && kind <= abi.Float32 || kind == abi.Decimal
}
func isFloat(kind abi.Kind) bool  { return kind == abi.Float64 || kind == abi.Float32 }
func isMoment(kind abi.Kind) bool { return kind == abi.Date || kind == abi.Time }

// missingWords are what R, SQL, Hive, spreadsheets and Python write for no value.
var missingWords = []string{"NA", "NULL", `\N`, "N/A", "#N/A", "None", "<NA>"}

// isMissing reports whether text stands for the lack of a value, of a kind that is not text.
func isMissing(text []byte, kind abi.Kind) bool {
	if len(text) == 0 {
		return true
	}
	if isDigit(text[0]) {
		return false
	}
	is := func(word string) bool { return bytes.EqualFold(text, []byte(word)) }
	return slices.ContainsFunc(missingWords, is) || !isFloat(kind) && is("NaN") || isMoment(kind) && is("NaT")
}
