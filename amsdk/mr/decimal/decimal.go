// Package decimal has exact decimal numbers of up to 38 digits, which jobs know as mr.Decimal.
//
// It is compiled into guests. A library would bring math/big, fmt and os into every
// job's module, and a job made by "bobbin new" could no longer be built without a network.
package decimal

import (
	"cmp"
	"math/bits"
)

// MaxDigits is how many digits a number can have, and how many of them can follow its point.
const MaxDigits = 38

// A Decimal is an exact number. The zero value is 0.
//
// It keeps its scale, the count of digits after its point, so 1.50 prints as it was
// read. Since 1.5 is the same number, == does not compile: use [Decimal.Equal].
//
// Arithmetic never rounds unless it is given a scale. A result of more than
// [MaxDigits] digits panics, which fails a job and names the line.
type Decimal struct {
	_ [0]func()
	// The number is (high * 2^64 + low) / 10^scale.
	low   uint64
	high  int64
	scale int64
}

// New returns unscaled / 10^scale, so New(1999, 2) is 19.99. It panics unless scale is from 0 to [MaxDigits].
func New(unscaled int64, scale int) Decimal {
	if uint(scale) > MaxDigits {
		panic(errScale)
	}
	return Decimal{low: uint64(unscaled), high: unscaled >> 63, scale: int64(scale)}
}

// FromParts is [New] for an unscaled number of 128 bits. It reports false if that or the scale is out of range.
func FromParts(high int64, low uint64, scale int) (Decimal, bool) {
	d := Decimal{low: low, high: high, scale: int64(scale)}
	return d, uint(scale) <= MaxDigits && (d.isShort() || d.magnitude().less(powersOfTen[MaxDigits]))
}

// Parts undoes [FromParts].
func (d Decimal) Parts() (high int64, low uint64, scale int) { return d.high, d.low, int(d.scale) }

// Scale returns how many digits follow the point.
func (d Decimal) Scale() int { return int(d.scale) }

// Digits returns how many digits the unscaled number has. Zero has none.
func (d Decimal) Digits() int { return d.magnitude().digits() }

// Sign returns -1, 0 or 1.
func (d Decimal) Sign() int {
	if d.high == 0 && d.low == 0 {
		return 0
	}
	return int(d.high>>63) | 1
}

// IsZero reports whether d is zero, at any scale.
func (d Decimal) IsZero() bool { return d.Sign() == 0 }

// Neg returns -d.
func (d Decimal) Neg() Decimal {
	low, borrow := bits.Sub64(0, d.low, 0)
	return Decimal{low: low, high: -d.high - int64(borrow), scale: d.scale}
}

// Abs returns d without its sign.
func (d Decimal) Abs() Decimal {
	if d.high < 0 {
		return d.Neg()
	}
	return d
}

func (d Decimal) isShort() bool { return d.high == int64(d.low)>>63 }

func (d Decimal) magnitude() uint128 {
	d = d.Abs()
	return uint128{uint64(d.high), d.low}
}

// The arithmetic below starts with the usual case, in which all numbers fit in 64 bits.
// That part calls nothing, since a call is costly in wasm.

// align returns the unscaled numbers of d and e at the larger of their scales, if it is sure that they fit in 63 bits.
func align(d, e *Decimal) (a, b int64, ok bool) {
	a, b = int64(d.low), int64(e.low)
	small := uint64(d.high^a>>63) | uint64(e.high^b>>63) | uint64(a+1<<40)>>41 | uint64(b+1<<40)>>41
	shift := d.scale - e.scale + mostQuickShift
	factors := &quickFactors[shift&15]
	return a * factors[0], b * factors[1], small|uint64(shift)>>4 == 0 && factors[0] != 0
}

const mostQuickShift = 6

// quickFactors align two scales. They are indexed by the difference of those, plus mostQuickShift.
var quickFactors = [16][2]int64{
	{1e6, 1}, {1e5, 1}, {1e4, 1}, {1e3, 1}, {100, 1}, {10, 1}, {1, 1}, {1, 10}, {1, 100}, {1, 1e3}, {1, 1e4}, {1, 1e5}, {1, 1e6},
}

// Add returns d + e, at the larger of their scales.
func (d Decimal) Add(e Decimal) Decimal {
	a, b := int64(d.low), int64(e.low)
	sum := a + b
	overflow := (a ^ sum) & (b ^ sum) >> 63
	if (d.high^a>>63)|(e.high^b>>63)|(d.scale^e.scale)|overflow == 0 {
		return Decimal{low: uint64(sum), high: sum >> 63, scale: d.scale}
	}
	if a, b, ok := align(&d, &e); ok {
		return Decimal{low: uint64(a + b), high: (a + b) >> 63, scale: max(d.scale, e.scale)}
	}
	return widen(d).add(widen(e)).mustFit()
}

// Sub returns d - e, at the larger of their scales.
func (d Decimal) Sub(e Decimal) Decimal {
	if a, b, ok := align(&d, &e); ok {
		return Decimal{low: uint64(a - b), high: (a - b) >> 63, scale: max(d.scale, e.scale)}
	}
	return d.Add(e.Neg())
}

// Mul returns d * e, at the sum of their scales. It drops zeros from the end if the result is too long with them.
func (d Decimal) Mul(e Decimal) Decimal {
	a, b, scale := int64(d.low), int64(e.low), d.scale+e.scale
	estimate := float64(a) * float64(b)
	if (d.high^a>>63)|(e.high^b>>63) == 0 && estimate*estimate < 1<<124 && scale <= MaxDigits {
		return Decimal{low: uint64(a * b), high: a * b >> 63, scale: scale}
	}
	return widen(d).mul(widen(e)).mustFit()
}

// Div returns d / e at the given scale, with halves rounded away from zero. It panics if e is zero.
func (d Decimal) Div(e Decimal, scale int) Decimal {
	if uint(scale) > MaxDigits {
		panic(errScale)
	}
	if e.IsZero() {
		panic(errDivision)
	}
	return widen(d).div(widen(e), scale).mustFit()
}

// Round returns d at the given scale, with halves rounded away from zero.
func (d Decimal) Round(scale int) Decimal { return d.Div(New(1, 0), scale) }

// Rescale returns the same number at another scale. It reports false if that would drop a digit or need too many.
func (d Decimal) Rescale(scale int) (Decimal, bool) {
	switch more := scale - d.Scale(); {
	case uint(scale) > MaxDigits || !d.IsZero() && d.Digits()+more > MaxDigits:
		return d, false
	case more >= 0:
		scaled := uint128{uint64(d.high), d.low}.mul(powersOfTen[more])
		return Decimal{low: scaled.low, high: int64(scaled.high), scale: int64(scale)}, true
	}
	rounded := d.Round(scale)
	return rounded, rounded.Equal(d)
}

// Trim returns the same number without zeros at the end of its fraction.
func (d Decimal) Trim() Decimal {
	if !d.isShort() {
		return widen(d).trim(func(wide) bool { return true }).mustFit()
	}
	n, scale := int64(d.low), d.scale
	for scale > 0 && n%10 == 0 {
		n, scale = n/10, scale-1
	}
	return Decimal{low: uint64(n), high: n >> 63, scale: scale}
}

// Cmp returns -1, 0 or 1 as d is less than, equal to or greater than e.
func (d Decimal) Cmp(e Decimal) int {
	if a, b, ok := align(&d, &e); ok {
		return cmp.Compare(a, b)
	}
	if d.scale == e.scale {
		return cmp.Or(cmp.Compare(d.high, e.high), cmp.Compare(d.low, e.low))
	}
	return widen(d).add(widen(e.Neg())).sign()
}

// Equal reports whether d and e are the same number, at whatever scales.
func (d Decimal) Equal(e Decimal) bool { return d.Cmp(e) == 0 }
