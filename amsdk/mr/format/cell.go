package format

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// appendCell encodes the text of a cell as a column's kind. Its error goes on
// from the column's name.
func (t *table) appendCell(dst []byte, column abi.Field, cell []byte, last bool) ([]byte, error) {
	if column.Kind <= abi.Bytes {
		return appendText(dst, cell, last), nil
	}
	cell = bytes.TrimSpace(cell)
	switch {
	case len(cell) == 0 && column.Optional:
		return appendZero(dst, column.Kind, last), nil
	case len(cell) == 0:
		return dst, errors.New("is empty: to read that as zero, tag its field `csv:\",optional\"`")
	case column.Kind == abi.Bool:
		return appendBool(dst, cell)
	case t.DecimalComma || bytes.ContainsFunc(cell, func(r rune) bool { return r == ',' || r == ' ' || r >= utf8.RuneSelf }):
		number, err := plainNumber(string(cell), t.DecimalComma)
		if err != nil {
			return dst, fmt.Errorf("holds %s, %w", quote(cell), err)
		}
		cell = []byte(number)
	}
	return appendNumber(dst, column, cell)
}

// plainNumber drops the marks between thousands, and makes the decimal mark a point.
func plainNumber(text string, decimalComma bool) (string, error) {
	text = strings.Replace(text, "\u2212", "-", 1)
	for _, space := range []string{" ", "\u00a0", "\u202f"} {
		if whole := text[:strings.IndexAny(text+".", ",.")]; strings.Contains(whole, space) && grouped(whole, space) {
			decimalComma = decimalComma || strings.Contains(text, ",") // commas are not for thousands here
			text = strings.ReplaceAll(whole, space, "") + text[len(whole):]
		}
	}
	if !decimalComma && strings.Contains(text, ",") {
		before, after, _ := strings.Cut(text, ",")
		onlyMark := !strings.ContainsAny(after, ",.")
		if onlyMark && grouped(text, ",") {
			return "", fmt.Errorf("which may be %s%s or %s.%s: remove the separators of thousands, or read the file WithDecimalComma()", before, after, before, after)
		}
		decimalComma = onlyMark
	}
	point, thousands := ".", ","
	if decimalComma {
		point, thousands = ",", "."
	}
	whole, fraction, hasFraction := strings.Cut(text, point)
	if strings.Contains(whole, thousands) && !grouped(whole, thousands) || strings.ContainsAny(fraction, ",.") {
		return "", errors.New("which is not a number")
	}
	whole = strings.ReplaceAll(whole, thousands, "")
	if hasFraction {
		return whole + "." + fraction, nil
	}
	return whole, nil
}

// grouped reports whether mark could be separating the thousands of a whole number.
func grouped(text, mark string) bool {
	for i, group := range strings.Split(strings.TrimLeft(text, "+-"), mark) {
		if group == "" || len(group) > 3 || i > 0 && len(group) < 3 || i == 0 && group[0] == '0' || strings.Trim(group, "0123456789") != "" {
			return false
		}
	}
	return true
}

func appendText(dst, text []byte, last bool) []byte {
	if last {
		return append(dst, text...)
	}
	return abi.AppendEscaped(dst, text)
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
	return binary.BigEndian.AppendUint64(dst, abi.SignBit) // as an Int and as a float
}

func appendBool(dst, text []byte) ([]byte, error) {
	switch string(bytes.ToLower(text)) {
	case "true", "t", "yes", "y", "1":
		return append(dst, 1), nil
	case "false", "f", "no", "n", "0":
		return append(dst, 0), nil
	}
	return dst, fmt.Errorf("holds %s, which is not true or false", quote(text))
}

func appendNumber(dst []byte, column abi.Field, text []byte) (_ []byte, err error) {
	var bits uint64
	what := "a whole number"
	switch size := cmp.Or(column.Bits, 64); column.Kind {
	case abi.Int:
		var n int64
		n, err = strconv.ParseInt(string(withoutZeroFraction(text)), 10, size)
		bits = uint64(n) ^ abi.SignBit
	case abi.Uint:
		what = "a whole number from zero up"
		bits, err = strconv.ParseUint(string(withoutZeroFraction(bytes.TrimPrefix(text, []byte{'+'}))), 10, size)
	default:
		var f float64
		f, err = strconv.ParseFloat(string(text), 64)
		what, bits = "a number", abi.FloatBits(f)
		if column.Kind == abi.Float32 && math.Abs(f) > math.MaxFloat32*(1+0x1p-25) && !math.IsInf(f, 0) {
			err = strconv.ErrRange
		}
	}
	if errors.Is(err, strconv.ErrRange) {
		return dst, fmt.Errorf("holds %s, which is too large for its field", quote(text))
	} else if err != nil {
		return dst, fmt.Errorf("holds %s, which is not %s", quote(text), what)
	}
	return binary.BigEndian.AppendUint64(dst, bits), nil
}

// withoutZeroFraction makes 12 of 12.0, as programs write a column with gaps.
// It leaves 12.000, which is twelve thousand in much of the world.
func withoutZeroFraction(text []byte) []byte {
	whole, fraction, _ := bytes.Cut(text, []byte{'.'})
	if len(fraction) != 3 && len(bytes.TrimLeft(fraction, "0")) == 0 {
		return whole
	}
	return text
}
