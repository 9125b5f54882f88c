package decimal

import "encoding/binary"

// An encoded number sorts as bytes in the order of its value, and then of its scale:
//
//	exponent:u8  mantissa:u128  scale:u8
//
// The mantissa is big-endian: the number's digits, with zeros added to make 38. The
// exponent is 0xC0 plus the count of digits before the point, which is negative if zeros
// follow the point. Both have all their bits flipped in a negative number. Zero has
// the exponent 0x80.
const (
	EncodedSize = OrderSize + 1
	// OrderSize is the part that is the same for equal numbers.
	OrderSize = 1 + 16

	zeroExponent, exponentBias = 0x80, 0xC0
)

// Encode writes d to the start of dst.
func (d Decimal) Encode(dst []byte) {
	to, flip := (*[EncodedSize]byte)(dst), uint64(d.high>>63)
	m := d.magnitude()
	digits := m.digits()
	m = m.mul(powersOfTen[MaxDigits-digits])
	to[0] = byte(exponentBias+digits-d.Scale()) ^ byte(flip)
	if digits == 0 {
		to[0] = zeroExponent
	}
	binary.BigEndian.PutUint64(to[1:], m.high^flip)
	binary.BigEndian.PutUint64(to[9:], m.low^flip)
	to[OrderSize] = byte(d.scale)
}

// Decode undoes [Decimal.Encode]. It reports false if data does not start with a number.
func Decode(data []byte) (Decimal, bool) {
	if len(data) < EncodedSize {
		return Decimal{}, false
	}
	scale := int(data[OrderSize])
	if data[0] == zeroExponent {
		return Decimal{scale: int64(scale)}, scale <= MaxDigits
	}
	flip := uint64(data[0]>>7) - 1
	zeros := uint(MaxDigits - scale - (int(data[0]^byte(flip)) - exponentBias))
	if zeros >= MaxDigits || scale > MaxDigits {
		return Decimal{}, false
	}
	m := uint128{binary.BigEndian.Uint64(data[1:]) ^ flip, binary.BigEndian.Uint64(data[9:]) ^ flip}.dropZeros(zeros)
	d := Decimal{low: m.low, high: int64(m.high), scale: int64(scale)}
	if flip != 0 {
		d = d.Neg()
	}
	return d, m.less(powersOfTen[MaxDigits-zeros])
}
