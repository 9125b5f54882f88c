package decimal

import (
	"encoding/binary"
	"math/bits"
)

// A Sum is an exact total at the largest scale of its terms. Its partial sums may be of
// any size. It is plain bytes, so that it can lie in a table: a little-endian number in
// two's complement, and then the scale.
type Sum [8*len(magnitude{}) + 1]byte

const sumScale = len(Sum{}) - 1

// Add adds a term.
func (s *Sum) Add(d Decimal) {
	if int64(s[sumScale]) != d.scale {
		s.store(s.load().add(widen(d)))
		return
	}
	low, carry := bits.Add64(s.word(0), d.low, 0)
	high, carry := bits.Add64(s.word(1), uint64(d.high), carry)
	s.setWord(0, low)
	s.setWord(1, high)
	// The rest of a term is all zeros or all ones, and adding it changes nothing once the carry matches.
	rest := uint64(d.high >> 63)
	for i := 2; i < len(magnitude{}) && carry != rest&1; i++ {
		var word uint64
		word, carry = bits.Add64(s.word(i), rest, carry)
		s.setWord(i, word)
	}
}

// Merge adds the terms of another sum.
func (s *Sum) Merge(other *Sum) { s.store(s.load().add(other.load())) }

// Total reports false if the sum has more digits than a Decimal.
func (s *Sum) Total() (Decimal, bool) { return s.load().fit() }

// Float64 returns the sum to about 15 digits, whatever its size.
func (s *Sum) Float64() float64 {
	if total, ok := s.Total(); ok {
		return total.Float64()
	}
	w, f := s.load(), 0.0
	for i := range w.magnitude {
		f = f*(1<<64) + float64(w.magnitude[len(w.magnitude)-1-i])
	}
	return f * float64(w.sign()) * New(1, w.scale).Float64()
}

func (s *Sum) word(i int) uint64          { return binary.LittleEndian.Uint64(s[8*i:]) }
func (s *Sum) setWord(i int, word uint64) { binary.LittleEndian.PutUint64(s[8*i:], word) }

func (s *Sum) load() wide {
	w := wide{scale: min(int(s[sumScale]), MaxDigits), negative: int8(s[sumScale-1]) < 0}
	for i := range w.magnitude {
		w.magnitude[i] = s.word(i)
	}
	if w.negative {
		w.magnitude = magnitude{}.minus(w.magnitude)
	}
	return w
}

func (s *Sum) store(w wide) {
	if w.negative {
		w.magnitude = magnitude{}.minus(w.magnitude)
	}
	for i, word := range w.magnitude {
		s.setWord(i, word)
	}
	s[sumScale] = byte(w.scale)
}
