package format

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// appendCell encodes the text of a cell as a column's kind. Its error is a
// sentence that lacks only its subject, the column.
func (t *table) appendCell(dst []byte, column *abi.Field, cell []byte, last bool) (_ []byte, err error) {
	if isText(column.Kind) {
		return appendText(dst, cell, last), nil
	}
	const advice = "to read that as zero, tag its field `csv:\",optional\"`"
	cell = bytes.TrimSpace(cell)
	switch missing := isMissing(cell, column.Kind); {
	case missing && column.Optional:
		return appendZero(dst, column.Kind, last), nil
	case len(cell) == 0:
		return dst, errors.New("is empty: " + advice)
	case missing:
		return dst, fmt.Errorf("holds %s, which stands for no value: %s", quote(cell), advice)
	case column.Kind == abi.Bool:
		dst, err = appendBool(dst, cell)
	default:
		var number []byte
		if number, err = t.plainNumber(cell, column); err == nil {
			dst, err = appendNumber(dst, column, number)
		}
	}
	return dst, holds(cell, err)
}

// holds puts a value before the error that says what is wrong with it, if there is one.
func holds(text []byte, err error) error {
	if err != nil {
		return fmt.Errorf("holds %s, which %w", quote(text), err)
	}
	return nil
}

func isText(kind abi.Kind) bool   { return kind == abi.String || kind == abi.Bytes }
func isFloat(kind abi.Kind) bool  { return kind == abi.Float64 || kind == abi.Float32 }
func isMoment(kind abi.Kind) bool { return kind == abi.Date || kind == abi.Time }

// missingWords are what R, SQL, Hive, spreadsheets and Python write for no value.
var missingWords = []string{"NA", "NULL", `\N`, "N/A", "#N/A", "None", "<NA>"}

// isMissing reports whether text stands for the lack of a number or a boolean.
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

func appendZero(dst []byte, kind abi.Kind, last bool) []byte {
	switch kind {
	case abi.String, abi.Bytes:
		return appendText(dst, nil, last)
	case abi.Bool:
		return append(dst, 0)
	case abi.Uint:
		return binary.BigEndian.AppendUint64(dst, 0)
	}
	return binary.BigEndian.AppendUint64(dst, abi.SignBit) // the zero of an Int and of a float
}
