package decimal

import "math/bits"

type uint128 struct{ high, low uint64 }

// powersOfTen and inversesOfFive are indexed by the exponent. The inverses are modulo 2^128.
var powersOfTen, inversesOfFive = func() (tens, inverses [MaxDigits + 1]uint128) {
	inverseOfFive := uint128{0xCCCCCCCCCCCCCCCC, 0xCCCCCCCCCCCCCCCD}
	tens[0].low, inverses[0].low = 1, 1
	for i := range MaxDigits {
		tens[i+1], inverses[i+1] = tens[i].mul(uint128{low: 10}), inverses[i].mul(inverseOfFive)
	}
	return tens, inverses
}()

// mul wraps, so it also multiplies numbers in two's complement.
func (a uint128) mul(b uint128) uint128 {
	high, low := bits.Mul64(a.low, b.low)
	return uint128{high + a.high*b.low + a.low*b.high, low}
}

func (a uint128) less(b uint128) bool { return a.high < b.high || a.high == b.high && a.low < b.low }

// digits is for a number below 10^38.
func (a uint128) digits() int {
	length := bits.Len64(a.low)
	if a.high != 0 {
		length = 64 + bits.Len64(a.high)
	}
	const log2 = 1233 // log10(2), in 4096ths
	n := length * log2 >> 12
	if !a.less(powersOfTen[n]) {
		n++
	}
	return n
}

// dropZeros divides by 10^n, which a must be a multiple of. Such a division is a
// shift and a multiplication, and much faster than a general one.
func (a uint128) dropZeros(n uint) uint128 {
	return uint128{a.high >> n, a.low>>n | a.high<<(64-n)}.mul(inversesOfFive[n])
}
