package decimal

import (
	"errors"
	"math/bits"
	"slices"
)

var (
	errTooLong  = errors.New("the result has more than 38 digits, which a Decimal cannot hold: Round the numbers first")
	errScale    = errors.New("the scale of a Decimal must be from 0 to 38")
	errDivision = errors.New("a Decimal was divided by zero")
)

// A wide is an intermediate result. It has room for the longest, which is the
// dividend of 38 digits at scale 0, by a divisor at scale 38, for a result at scale 38.
type wide struct {
	magnitude
	negative bool
	scale    int
}

// A magnitude is an unsigned number, with its lowest word first.
type magnitude [6]uint64

func widen(d Decimal) wide {
	m := d.magnitude()
	return wide{magnitude{m.low, m.high}, d.high < 0, d.Scale()}
}

func (w wide) sign() int {
	switch {
	case w.magnitude == magnitude{}:
		return 0
	case w.negative:
		return -1
	}
	return 1
}

// scaled returns the same number at a scale that is no smaller.
func (w wide) scaled(scale int) wide {
	for w.scale < scale {
		step := min(scale-w.scale, 19)
		w.magnitude, w.scale = w.times(powersOfTen[step].low, 0), w.scale+step
	}
	return w
}

func (w wide) add(v wide) wide {
	w, v = w.scaled(v.scale), v.scaled(w.scale)
	if w.less(v.magnitude) {
		w, v = v, w
	}
	if w.negative == v.negative {
		w.magnitude = w.plus(v.magnitude)
	} else {
		w.magnitude = w.minus(v.magnitude)
	}
	return w
}

// mul is for a v of at most two words.
func (w wide) mul(v wide) wide {
	byHigh := w.times(v.magnitude[1], 0)
	var shifted magnitude
	copy(shifted[1:], byHigh[:])
	return wide{w.times(v.magnitude[0], 0).plus(shifted), w.negative != v.negative, w.scale + v.scale}
}

func (w wide) div(v wide, scale int) wide {
	// Bring the two to scales that differ by that of the result.
	w = w.scaled(v.scale + scale)
	v = v.scaled(w.scale - scale)
	quotient, remainder := w.divide(v.magnitude)
	if !remainder.plus(remainder).less(v.magnitude) {
		quotient = quotient.plus(magnitude{1})
	}
	return wide{quotient, w.negative != v.negative, scale}
}

// trim drops zeros from the end of the fraction, for as long as that is wanted.
func (w wide) trim(wanted func(wide) bool) wide {
	for w.scale > 0 && wanted(w) {
		quotient, digit := w.divideByWord(10)
		if digit != 0 {
			break
		}
		w.magnitude, w.scale = quotient, w.scale-1
	}
	return w
}

func (w wide) isTooLong() bool {
	limit := powersOfTen[MaxDigits]
	return w.scale > MaxDigits || !w.less(magnitude{limit.low, limit.high})
}

// fit reports false if w is too long even without the zeros at the end of its fraction.
func (w wide) fit() (Decimal, bool) {
	w = w.trim(wide.isTooLong)
	d := Decimal{low: w.magnitude[0], high: int64(w.magnitude[1]), scale: int64(w.scale)}
	if w.negative {
		d = d.Neg()
	}
	return d, !w.isTooLong()
}

func (w wide) mustFit() Decimal {
	d, ok := w.fit()
	if !ok {
		panic(errTooLong)
	}
	return d
}

func (m magnitude) less(n magnitude) bool {
	for i, word := range slices.Backward(m[:]) {
		if word != n[i] {
			return word < n[i]
		}
	}
	return false
}

func (m magnitude) plus(n magnitude) magnitude {
	var carry uint64
	for i := range m {
		m[i], carry = bits.Add64(m[i], n[i], carry)
	}
	return m
}

func (m magnitude) minus(n magnitude) magnitude {
	var borrow uint64
	for i := range m {
		m[i], borrow = bits.Sub64(m[i], n[i], borrow)
	}
	return m
}

// times returns m * factor + addend.
func (m magnitude) times(factor, addend uint64) magnitude {
	for i := range m {
		high, low := bits.Mul64(m[i], factor)
		var carry uint64
		m[i], carry = bits.Add64(low, addend, 0)
		addend = high + carry
	}
	return m
}

func (m magnitude) divideByWord(divisor uint64) (quotient magnitude, remainder uint64) {
	for i, word := range slices.Backward(m[:]) {
		if remainder == 0 {
			quotient[i], remainder = word/divisor, word%divisor
		} else {
			quotient[i], remainder = bits.Div64(remainder, word, divisor)
		}
	}
	return quotient, remainder
}

func (m magnitude) divide(divisor magnitude) (quotient, remainder magnitude) {
	if divisor == (magnitude{divisor[0]}) {
		quotient, remainder[0] = m.divideByWord(divisor[0])
		return quotient, remainder
	}
	for bit := 64*len(m) - 1; bit >= 0; bit-- {
		remainder = remainder.plus(remainder)
		remainder[0] |= m[bit/64] >> (bit % 64) & 1
		if !remainder.less(divisor) {
			remainder = remainder.minus(divisor)
			quotient[bit/64] |= 1 << (bit % 64)
		}
	}
	return quotient, remainder
}
