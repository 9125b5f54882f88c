package format

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/amsdk/mr/decimal"
)

// ParseLiteral encodes text as a field of a kind that is not nested. The result is that of
// a last field that cannot be null, as in an [abi.Condition]. A number has a decimal point,
// and nothing between its thousands. The error is a sentence that starts with the text.
func ParseLiteral(field *abi.Field, text string) ([]byte, error) {
	value, err := appendScalar([]byte{}, field, []byte(text), true, &abi.TimeDialect{})
	if err != nil {
		return nil, fmt.Errorf("%s %w", quote([]byte(text)), err)
	}
	return value, nil
}

// AppendLiteral undoes [ParseLiteral]. It adds the text that a cell has for value, without
// quotation marks, and reports false if value is not an encoding of the field's kind.
func AppendLiteral(dst []byte, field *abi.Field, value []byte) (_ []byte, ok bool) {
	s, rest, ok := cutScalar(field.Kind, value, true)
	if !ok || len(rest) > 0 {
		return dst, false
	}
	return s.appendTo(dst, field), true
}

// appendScalar encodes text as a field's kind, without the byte that says that it is
// not null. Its error is a sentence that lacks only its subject, the text.
func appendScalar(dst []byte, field *abi.Field, text []byte, last bool, times *abi.TimeDialect) ([]byte, error) {
	switch field.Kind {
	case abi.String, abi.Bytes:
		if field.Length > 0 {
			return appendFixedBytes(dst, field.Length, text, last)
		}
		return appendText(dst, text, last), nil
	case abi.Bool:
		return appendBool(dst, text)
	case abi.Date, abi.Time:
		return appendMoment(dst, field.Kind, text, times)
	case abi.List, abi.Map, abi.Struct:
		return dst, errors.New("cannot stand for a " + field.Kind.String())
	}
	if dst, _, ok := appendPlainNumber(dst, field, text, '.'); ok {
		return dst, nil
	}
	return appendNumber(dst, field, text)
}

func appendText(dst, text []byte, last bool) []byte {
	if last {
		return append(dst, text...)
	}
	if len(text) <= 8 && cap(text) >= 8 { // a short text is copied as one word, with no call
		word := binary.LittleEndian.Uint64(text[:8])
		if zeroBytes(word)<<(64-8*uint(len(text))) == 0 {
			return append(binary.LittleEndian.AppendUint64(dst, word)[:len(dst)+len(text)], 0, 0x01)
		}
	}
	return abi.AppendEscaped(dst, text)
}

// appendFixedBytes takes the bytes themselves, or their hexadecimal digits, which may have dashes as a UUID does.
func appendFixedBytes(dst []byte, length int, text []byte, last bool) ([]byte, error) {
	if len(text) == length {
		return appendText(dst, text, last), nil
	}
	decoded, err := hex.AppendDecode(nil, bytes.ReplaceAll(text, []byte("-"), nil))
	if err != nil || len(decoded) != length {
		return dst, fmt.Errorf("is neither %d bytes nor %d hexadecimal digits", length, 2*length)
	}
	return appendText(dst, decoded, last), nil
}

func appendBool(dst, text []byte) ([]byte, error) {
	var lower [len("false") + 1]byte // a longer text fills it, and matches nothing
	word := lower[:copy(lower[:], text)]
	for i, c := range word {
		if isLetter(c) {
			word[i] |= 0x20
		}
	}
	switch string(word) {
	case "true", "t", "yes", "y", "1":
		return append(dst, 1), nil
	case "false", "f", "no", "n", "0":
		return append(dst, 0), nil
	}
	return dst, errors.New("is not true or false")
}

// A scalar is a value of a kind that is not nested, as [abi.Kind.Cut] returns it.
type scalar struct {
	text []byte
	bits uint64
}

// cutScalar takes a value off data, and reports false if there is no valid one.
func cutScalar(kind abi.Kind, data []byte, last bool) (s scalar, rest []byte, ok bool) {
	s.text, s.bits, rest, ok = kind.Cut(data, last)
	switch {
	case !ok:
	case kind == abi.Date:
		days := int64(s.bits ^ abi.SignBit)
		ok = math.MinInt32 <= days && days <= math.MaxInt32
	case kind == abi.Time:
		ok = binary.BigEndian.Uint32(s.text[8:]) < 1e9
	case kind == abi.Decimal:
		_, ok = decimal.Decode(s.text)
	}
	return s, rest, ok
}

// appendTo adds the text of s, which is a value of field.
func (s *scalar) appendTo(dst []byte, field *abi.Field) []byte {
	switch field.Kind {
	case abi.Bool:
		return strconv.AppendBool(dst, s.bits != 0)
	case abi.Uint:
		return strconv.AppendUint(dst, s.bits, 10)
	case abi.Int:
		return strconv.AppendInt(dst, int64(s.bits^abi.SignBit), 10)
	case abi.Float64:
		return appendFloat(dst, abi.FloatFromBits(s.bits), 64)
	case abi.Float32:
		return appendFloat(dst, abi.FloatFromBits(s.bits), 32)
	case abi.Date:
		// Package time writes this layout much more quickly than any other.
		dst = time.Unix(int64(s.bits^abi.SignBit)*secondsPerDay, 0).UTC().AppendFormat(dst, time.RFC3339)
		return dst[:len(dst)-len("T00:00:00Z")]
	case abi.Time:
		seconds, nanoseconds := abi.DecodeTime(s.text)
		return time.Unix(seconds, int64(nanoseconds)).UTC().AppendFormat(dst, time.RFC3339Nano)
	case abi.Decimal:
		d, _ := decimal.Decode(s.text)
		return d.Append(dst)
	}
	if field.Length > 0 {
		return hex.AppendEncode(dst, s.text)
	}
	return append(dst, s.text...)
}

// appendFloat writes the shortest digits that read back as f. Like JSON, it
// keeps exponents for the very large and the very small.
func appendFloat(dst []byte, f float64, size int) []byte {
	format := byte('f')
	if abs := max(f, -f); abs >= 1e21 || abs < 1e-6 && abs != 0 {
		format = 'e'
	}
	return strconv.AppendFloat(dst, f, format, -1, size)
}
