package format

import (
	"cmp"
	"encoding/binary"
	"errors"
	"strconv"
	"strings"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/amsdk/mr/decimal"
)

var (
	errNotNumber = errors.New("is not a number")
	errTooLarge  = errors.New("is too large for its field")
)

var powersOfTen = [...]uint64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18}

// appendNumber encodes a number that is written as in a program: with a decimal
// point, and nothing between its thousands.
func appendNumber(dst []byte, column *abi.Field, text []byte) ([]byte, error) {
	if column.Kind == abi.Decimal {
		d, err := decimal.Parse(text)
		if err != nil {
			return dst, errors.Unwrap(err)
		}
		return abi.AppendDecimal(dst, d), nil
	}
	bits, err := parseNumber(column, string(text))
	if err != nil && !isFloat(column.Kind) {
		var digits string
		if digits, err = wholeDigits(string(text)); err == nil {
			bits, err = parseNumber(column, digits)
		}
	}
	switch {
	case err == nil:
		return binary.BigEndian.AppendUint64(dst, bits), nil
	case errors.Is(err, strconv.ErrRange):
		return dst, errTooLarge
	case column.Kind == abi.Int:
		return dst, errors.New("is not a whole number")
	case column.Kind == abi.Uint:
		return dst, errors.New("is not a whole number from zero up")
	}
	return dst, errNotNumber
}

// parseNumber returns the encoded bits of a number.
func parseNumber(column *abi.Field, text string) (uint64, error) {
	size := cmp.Or(column.Bits, 64)
	switch column.Kind {
	case abi.Int:
		n, err := strconv.ParseInt(text, 10, size)
		return uint64(n) ^ abi.SignBit, err
	case abi.Uint:
		return strconv.ParseUint(text, 10, size)
	case abi.Float32:
		size = 32
	default:
		size = 64
	}
	f, err := strconv.ParseFloat(text, size)
	return abi.FloatBits(f), err
}

// wholeDigits rewrites a whole number such as 12.0 or 1e+05 in plain digits. It
// moves the decimal point in the text, since a float would round.
func wholeDigits(text string) (string, error) {
	const mostDigits = 20 // of a uint64
	sign, text := cutSign(text)
	mantissa, exponentText, hasExponent := strings.Cut(strings.ToLower(text), "e")
	whole, fraction, _ := strings.Cut(mantissa, ".")
	if !allDigits(whole + fraction) {
		return "", strconv.ErrSyntax
	}
	var exponent int64
	if hasExponent {
		var err error
		if exponent, err = strconv.ParseInt(exponentText, 10, 32); err != nil {
			return "", err
		}
	}
	digits := strings.TrimLeft(whole+fraction, "0")
	significant := strings.TrimRight(digits, "0")
	zeros := int64(len(digits)-len(significant)-len(fraction)) + exponent
	switch {
	case significant == "":
		return "0", nil
	case zeros < 0:
		return "", strconv.ErrSyntax
	case zeros > mostDigits:
		return "", strconv.ErrRange
	}
	return sign + significant + strings.Repeat("0", int(zeros)), nil
}

// cutSign returns "-" or nothing, and the text after the sign.
func cutSign(text string) (sign, rest string) {
	if rest, negative := strings.CutPrefix(text, "-"); negative {
		return "-", rest
	}
	return "", strings.TrimPrefix(text, "+")
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func allDigits(text string) bool { return text != "" && strings.Trim(text, "0123456789") == "" }
