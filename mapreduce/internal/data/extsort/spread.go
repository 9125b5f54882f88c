package extsort

import (
	"bytes"
	"hash/crc32"
	"slices"
)

// A Spreader partitions one side of a join by hash, except that it shares the records of
// frequent keys among all partitions. Each of those then needs the other side's records of such keys.
//
// A record leaves its partition only if that has far more than its share, and only if
// it has just kept another with the same key. So a partition has some record of every key that is its own.
type Spreader struct {
	counts     []int64
	total      int64
	next       int // the partition that gets the next record to leave
	overloaded []int32
	recent     [256][]byte // keys that an overloaded partition has kept, by hash
}

// NewSpreader returns a spreader for a number of partitions.
func NewSpreader(partitions int) *Spreader { return &Spreader{counts: make([]int64, partitions)} }

// Partition is a [Sorter.Partition]. It must be called once for each record.
func (s *Spreader) Partition(key []byte) uint32 {
	p := PartitionOf(key, len(s.counts))
	s.total++
	if s.isOverloaded(int(p)) && s.isRecent(key) {
		if !slices.Contains(s.overloaded, int32(p)) {
			s.overloaded = append(s.overloaded, int32(p))
		}
		for s.next = (s.next + 1) % len(s.counts); s.isOverloaded(s.next); {
			s.next = (s.next + 1) % len(s.counts)
		}
		p = uint32(s.next)
	}
	s.counts[p]++
	return p
}

// isOverloaded allows a tenth more than an equal share, and so many records as are not worth moving.
func (s *Spreader) isOverloaded(p int) bool {
	const slack = 2000
	return 10*(s.counts[p]-slack)*int64(len(s.counts)) > 11*s.total
}

// isRecent reports whether the key was in its place among the recent ones, and puts it there.
func (s *Spreader) isRecent(key []byte) bool {
	const longest = 4 << 10
	held := &s.recent[uint8(crc32.ChecksumIEEE(key))]
	if *held != nil && bytes.Equal(*held, key) {
		return true
	}
	if len(key) <= longest {
		*held = append([]byte{}, key...)
	}
	return false
}

// Overloaded returns the partitions that records have left.
func (s *Spreader) Overloaded() []int32 { return s.overloaded }
