package format

import (
	"encoding/binary"
	"math/bits"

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
	var n int64
	if len(text) <= 8 && cap(text) >= 8 {
		n, scale, ok = digitsInWord(text, mark)
	} else {
		n, scale, ok = digitsInText(text, mark)
	}
	if !ok {
		return dst, 0, false
	}
	signed, sign := n, 1.0
	if negative {
		signed, sign = -n, -1
	}
	// The quotient of two floats that are exact is rounded correctly.
	const exactInFloat64, exactInFloat32, exactPowersInFloat32 = 1 << 53, 1 << 24, 10
	var encoded uint64
	switch kind := field.Kind; {
	case kind == abi.Decimal:
		return abi.AppendDecimal(dst, decimal.New(signed, scale)), scale, true
	case kind == abi.Float64 && n < exactInFloat64:
		encoded = abi.FloatBits(sign * (float64(n) / float64(int64(powersOfTen[scale]))))
	case kind == abi.Float32 && n < exactInFloat32 && scale <= exactPowersInFloat32:
		encoded = abi.FloatBits(sign * float64(float32(n)/float32(int64(powersOfTen[scale]))))
	case kind == abi.Int && scale == 0 && (field.Bits == 0 || n>>uint(field.Bits-1) == 0):
		encoded = uint64(signed) ^ abi.SignBit
	case kind == abi.Uint && scale == 0 && !negative && (field.Bits == 0 || n>>uint(field.Bits) == 0):
		encoded = uint64(n)
	default:
		return dst, 0, false
	}
	return binary.BigEndian.AppendUint64(dst, encoded), scale, true
}

// digitsInText returns the number that the digits of text make, and how many of them follow the mark.
func digitsInText(text []byte, mark byte) (n int64, scale int, ok bool) {
	if len(text) == 0 || len(text) >= len(powersOfTen) {
		return 0, 0, false
	}
	for i, c := range text {
		switch digit := c - '0'; {
		case digit <= 9:
			n = n*10 + int64(digit)
		case c == mark && scale == 0 && i > 0 && i < len(text)-1:
			scale = len(text) - 1 - i
		default:
			return 0, 0, false
		}
	}
	return n, scale, true
}

// digitsInWord is [digitsInText] for up to eight bytes, in a buffer with room for eight.
// It has no loop, whose end the processor would often predict wrongly.
func digitsInWord(text []byte, mark byte) (n int64, scale int, ok bool) {
	// Each byte becomes a digit's value. The text moves to the top of the word, which gives it leading zeros.
	zeros := 8 - len(text)
	word := (binary.LittleEndian.Uint64(text[:8]) ^ '0'*lowBits) << (8 * uint(zeros))
	if aboveNine := (word + (0x7F-9)*lowBits | word) & highBits; aboveNine != 0 {
		at := bits.TrailingZeros64(aboveNine) / 8
		if aboveNine&(aboveNine-1) != 0 || text[at-zeros] != mark || at == zeros || at == 7 {
			return 0, 0, false
		}
		before := uint64(1)<<(8*at) - 1
		word, scale = word&before<<8|word&(^before<<8), 7-at
	}
	// Neighbours are joined into numbers of two digits, then of four, and then of eight.
	word = (word*10 + word>>8) & 0x00FF00FF00FF00FF
	word = (word*100 + word>>16) & 0x0000FFFF0000FFFF
	return int64(uint32(word*10000 + word>>32)), scale, len(text) > 0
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
