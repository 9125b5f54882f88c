package format

import (
	"encoding/binary"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/amsdk/mr/decimal"
)

// Nearly all numbers and dates have the plainest spelling. The functions here read that quickly,
// and report false for any other, which is left to the code that knows all spellings.

// appendPlainNumber encodes up to 18 digits, which may have a minus before them and a decimal
// mark between them. It also returns how many follow the mark.
func appendPlainNumber(dst []byte, field *abi.Field, text []byte, mark byte) (_ []byte, scale int, ok bool) {
	negative := len(text) > 0 && text[0] == '-'
	if negative {
		text = text[1:]
	}
	if len(text) == 0 || len(text) >= len(powersOfTen) {
		return dst, 0, false
	}
	var n int64
	for i, c := range text {
		if digit := c - '0'; digit <= 9 {
			n = n*10 + int64(digit)
		} else if c == mark && scale == 0 && i > 0 && i < len(text)-1 {
			scale = len(text) - 1 - i
		} else {
			return dst, 0, false
		}
	}
	signed, sign := n, 1.0
	if negative {
		signed, sign = -n, -1
	}
	// The quotient of two floats that are exact is rounded correctly.
	const exactInFloat64, exactInFloat32, exactPowersInFloat32 = 1 << 53, 1 << 24, 10
	var bits uint64
	switch kind := field.Kind; {
	case kind == abi.Decimal:
		return abi.AppendDecimal(dst, decimal.New(signed, scale)), scale, true
	case kind == abi.Float64 && n < exactInFloat64:
		bits = abi.FloatBits(sign * (float64(n) / float64(int64(powersOfTen[scale]))))
	case kind == abi.Float32 && n < exactInFloat32 && scale <= exactPowersInFloat32:
		bits = abi.FloatBits(sign * float64(float32(n)/float32(int64(powersOfTen[scale]))))
	case kind == abi.Int && scale == 0 && (field.Bits == 0 || n>>uint(field.Bits-1) == 0):
		bits = uint64(signed) ^ abi.SignBit
	case kind == abi.Uint && scale == 0 && !negative && (field.Bits == 0 || n>>uint(field.Bits) == 0):
		bits = uint64(n)
	default:
		return dst, 0, false
	}
	return binary.BigEndian.AppendUint64(dst, bits), scale, true
}

// appendPlainDate encodes a Date that is spelled as 2026-03-01.
func appendPlainDate(dst, text []byte) (_ []byte, ok bool) {
	if len(text) != len("2026-03-01") || text[4] != '-' || text[7] != '-' {
		return dst, false
	}
	digit := func(i int) int { return int(text[i] - '0') }
	if max(digit(0), digit(1), digit(2), digit(3), digit(5), digit(6), digit(8), digit(9)) > 9 {
		return dst, false
	}
	d := date{digit(0)*1000 + digit(1)*100 + digit(2)*10 + digit(3), digit(5)*10 + digit(6), digit(8)*10 + digit(9)}
	if !d.isValid() {
		return dst, false
	}
	return binary.BigEndian.AppendUint64(dst, uint64(d.days())^abi.SignBit), true
}
