package extsort

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// A Limiter drops records that cannot be among the first few in order, as in
//
//	SELECT * FROM orders ORDER BY price DESC LIMIT 10
//
// It keeps copies of the records that it lets through. When it has twice as many as
// are wanted, it keeps the first half, and the last of those is the one to beat.
// If the copies outgrow its memory, it keeps no more, and the sorter after it does the rest.
type Limiter struct {
	Limit  int64
	Memory int

	best   []pair
	size   int // of best
	beat   *pair
	passed []byte
}

type pair struct{ key, value []byte }

const pairSize = 64 // what a pair costs beside its data

func comparePairs(a, b pair) int {
	return cmp.Or(bytes.Compare(a.key, b.key), bytes.Compare(a.value, b.value))
}

// Filter returns the records of a batch that could be among the first, and how many it dropped.
// The result is valid until the next call.
func (l *Limiter) Filter(batch []byte) (passed []byte, dropped int64, _ error) {
	l.passed = l.passed[:0]
	for len(batch) > 0 {
		key, value, rest, ok := abi.CutRecord(batch)
		if !ok {
			return nil, 0, ErrMalformed
		}
		batch = rest
		if l.beat != nil && comparePairs(pair{key, value}, *l.beat) >= 0 {
			dropped++
			continue
		}
		l.passed = abi.AppendRecord(l.passed, key, value)
		if l.size < l.Memory {
			l.keep(key, value)
		}
	}
	return l.passed, dropped, nil
}

func (l *Limiter) keep(key, value []byte) {
	l.best = append(l.best, pair{bytes.Clone(key), bytes.Clone(value)})
	l.size += len(key) + len(value) + pairSize
	if int64(len(l.best))/2 < l.Limit {
		return
	}
	slices.SortFunc(l.best, comparePairs)
	for _, p := range l.best[l.Limit:] {
		l.size -= len(p.key) + len(p.value) + pairSize
	}
	l.best = slices.Delete(l.best, int(l.Limit), len(l.best))
	l.beat = new(l.best[l.Limit-1])
}
