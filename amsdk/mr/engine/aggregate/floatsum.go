package aggregate

import (
	"math"
	"math/bits"
)

// A floatSum adds floats with the same result in any order, which is that of exact
// arithmetic unless the terms differ by a factor of more than 10^22.
//
// The bits that a float can have, from 2^-1074 up, are divided into fixed bins of 64.
// The sum keeps an integer total for the highest bin that any term has reached, and for
// the two below it. Nothing carries between bins until the end. So each total is that of all terms'
// bits in its bin, whenever they came.
//
// Its bytes are the totals from the highest bin down, that bin's number, and flags.
type floatSum [bins*len(int128{}) + 2]byte

const (
	bins             = 3
	topAt, specialAt = len(floatSum{}) - 2, len(floatSum{}) - 1
	leastExponent    = -1074
)

// The flags of terms that are not finite.
const (
	sawPlusInfinity = 1 << iota
	sawMinusInfinity
	sawNaN = sawPlusInfinity | sawMinusInfinity
)

func (s *floatSum) bin(belowTop int) *int128 { return (*int128)(s[belowTop*len(int128{}):]) }

func (s *floatSum) add(f float64) {
	const fractionBits, infinite = 52, 0x7FF
	word := math.Float64bits(f)
	exponent, mantissa := int(word>>fractionBits&infinite), word&(1<<fractionBits-1)
	switch {
	case exponent == infinite && mantissa != 0:
		s[specialAt] |= sawNaN
		return
	case exponent == infinite:
		s[specialAt] |= sawPlusInfinity << (word >> 63)
		return
	case exponent > 0:
		exponent, mantissa = exponent-1, mantissa|1<<fractionBits
	}
	// The term is mantissa * 2^(exponent + leastExponent). Split it between the bin of its highest bit and the one below.
	top := (exponent + fractionBits) / 64
	var high, low uint64
	if shift := uint(exponent - 64*top + 64); shift >= 64 {
		high = mantissa << (shift - 64)
	} else {
		high, low = mantissa>>(64-shift), mantissa<<shift
	}
	if top > int(s[topAt]) {
		s.raise(top)
	}
	for i, part := range [2]uint64{high, low} {
		switch belowTop := int(s[topAt]) - top + i; {
		case belowTop >= bins || part == 0:
		case f < 0:
			s.bin(belowTop).add(math.MaxUint64, -part)
		default:
			s.bin(belowTop).add(0, part)
		}
	}
}

// raise makes a higher bin the top one, and drops those that are then too low.
func (s *floatSum) raise(top int) {
	shift := min(top-int(s[topAt]), bins) * len(int128{})
	copy(s[shift:topAt], s[:])
	clear(s[:shift])
	s[topAt] = byte(top)
}

func (s *floatSum) merge(other *floatSum) {
	s[specialAt] |= other[specialAt]
	if other[topAt] > s[topAt] {
		s.raise(int(other[topAt]))
	}
	lower := int(s[topAt] - other[topAt])
	for i := lower; i < bins; i++ {
		s.bin(i).add(other.bin(i - lower).parts())
	}
}

// over returns the sum divided by a count. It reports false if the terms were finite and that is not.
func (s *floatSum) over(count float64) (float64, bool) {
	if special := s[specialAt] & sawNaN; special != 0 {
		return [...]float64{sawPlusInfinity: math.Inf(1), sawMinusInfinity: math.Inf(-1), sawNaN: math.NaN()}[special], true
	}
	// Carry from the lowest bin up, into a number in two's complement with its lowest word first.
	var words [bins + 1]uint64
	var carry int128
	for i := range bins {
		carry.add(s.bin(bins - 1 - i).parts())
		high, low := carry.parts()
		words[i], carry = low, int128{}
		carry.add(uint64(int64(high)>>63), high)
	}
	_, words[bins] = carry.parts()
	mantissa, exponent := nearestFloat(words[:])
	f := math.Ldexp(mantissa/count, exponent+64*(int(s[topAt])-bins+1)+leastExponent)
	return f, !math.IsInf(f, 0)
}

// nearestFloat rounds a number in two's complement, with its lowest word first, to mantissa * 2^exponent.
func nearestFloat(words []uint64) (mantissa float64, exponent int) {
	sign := 1.0
	if int64(words[len(words)-1]) < 0 {
		var borrow uint64
		for i := range words {
			words[i], borrow = bits.Sub64(0, words[i], borrow)
		}
		sign = -1
	}
	top := len(words) - 1
	for top > 0 && words[top] == 0 {
		top--
	}
	if top == 0 {
		return sign * float64(words[0]), 0
	}
	spare := bits.LeadingZeros64(words[top])
	leading, dropped := words[top]<<spare|words[top-1]>>(64-spare), words[top-1]<<spare
	for _, word := range words[:top-1] {
		dropped |= word
	}
	if dropped != 0 {
		leading |= 1 // enough to tip a tie
	}
	return sign * float64(leading), 64*top - spare
}
