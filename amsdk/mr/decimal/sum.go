package decimal

import (
	"encoding/binary"
	"math/bits"
)

// A Sum is an exact total at the largest scale of its terms. Its partial sums may have 57 digits.
// It is plain bytes, so that it can lie in a table: a little-endian number in two's
// complement, and then the scale.
type Sum [sumScale + 1]byte

const (
	sumWords = 3
	sumScale = 8 * sumWords
	// overflowed in place of the scale marks a sum that is lost.
	overflowed = 0xFF
)

// Add adds a term.
func (s *Sum) Add(d Decimal) {
	if s[sumScale] == 0 && s.word(0)|s.word(1)|s.word(2) == 0 {
		s[sumScale] = byte(d.scale)
	}
	top := s.word(2)
	const roomy = 1 << 62
	if int64(s[sumScale]) != d.scale || top+roomy >= 2*roomy {
		s.add(widen(d))
		return
	}
	low, carry := bits.Add64(s.word(0), d.low, 0)
	high, carry := bits.Add64(s.word(1), uint64(d.high), carry)
	s.setWord(0, low)
	s.setWord(1, high)
	s.setWord(2, top+uint64(d.high>>63)+carry)
}

// Merge adds the terms of another sum.
func (s *Sum) Merge(other *Sum) {
	if other[sumScale] > MaxDigits {
		s[sumScale] = overflowed
	} else {
		s.add(other.load())
	}
}

// Total reports false if the sum has more digits than a Decimal.
func (s *Sum) Total() (Decimal, bool) {
	if s[sumScale] > MaxDigits {
		return Decimal{}, false
	}
	if low := s.word(0); s.word(1) == uint64(int64(low)>>63) && s.word(2) == s.word(1) {
		return New(int64(low), int(s[sumScale])), true
	}
	return s.load().fit()
}

// Float64 returns the sum to about 15 digits. It reports false if a partial sum was too long.
func (s *Sum) Float64() (float64, bool) {
	if total, ok := s.Total(); ok || s[sumScale] > MaxDigits {
		return total.Float64(), ok
	}
	w, f := s.load(), 0.0
	for i := sumWords - 1; i >= 0; i-- {
		f = f*(1<<64) + float64(w.magnitude[i])
	}
	return f * float64(w.sign()) * New(1, w.scale).Float64(), true
}

func (s *Sum) word(i int) uint64          { return binary.LittleEndian.Uint64(s[8*i:]) }
func (s *Sum) setWord(i int, word uint64) { binary.LittleEndian.PutUint64(s[8*i:], word) }

func (s *Sum) load() wide {
	w := wide{scale: int(s[sumScale]), negative: int64(s.word(2)) < 0}
	sign := uint64(int64(s.word(2)) >> 63)
	w.magnitude = magnitude{s.word(0), s.word(1), s.word(2), sign, sign, sign}
	if w.negative {
		w.magnitude = magnitude{}.minus(w.magnitude)
	}
	return w
}

func (s *Sum) add(term wide) {
	if s[sumScale] > MaxDigits {
		return
	}
	w := s.load().add(term)
	s[sumScale] = byte(w.scale)
	if !w.less(magnitude{0, 0, 1 << 63}) {
		s[sumScale] = overflowed
	}
	if w.negative {
		w.magnitude = magnitude{}.minus(w.magnitude)
	}
	for i := range sumWords {
		s.setWord(i, w.magnitude[i])
	}
}
