package extsort

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math/bits"
	"slices"
)

// An entry stands for a record while it is sorted. Most of the work is done on
// prefixes, without following the offset into memory that is not cached.
type entry struct {
	prefix    uint64 // the bytes that are being sorted on
	offset    uint32
	partition uint32
}

const (
	entrySize = 16
	fewSorted = 48  // up to this many entries, insertion beats a radix pass
	maxDepth  = 256 // bytes of a key or value that are sorted by prefixes
)

// prefixOf returns eight bytes from depth on, padded with zeros. Unequal
// prefixes order as their data does; equal ones decide nothing.
func prefixOf(data []byte, depth int) uint64 {
	if len(data) >= depth+8 {
		return binary.BigEndian.Uint64(data[depth:])
	}
	var padded [8]byte
	copy(padded[:], data[min(depth, len(data)):])
	return binary.BigEndian.Uint64(padded[:])
}

// sort returns the buffer's records in order of partition, key and value.
func (b *buffer) sort(partitions int, partition func(key []byte) uint32) []entry {
	// The first prefix is the partition, and as much of the key as fits after it.
	partitionBytes := (bits.Len(uint(partitions-1)) + 7) / 8
	shift, shared := 8*partitionBytes, b.sharedBytes()
	entries := top[entry](b.memory, b.count)[:0]
	for offset, key := range b.all {
		p := partition(key)
		prefix := uint64(p)<<(64-shift) | prefixOf(key, shared)>>shift
		entries = append(entries, entry{prefix, offset, p})
	}
	b.refine(entries, false, shared+8-partitionBytes)
	return entries
}

// sharedBytes returns how many of their first eight bytes all keys have in common, as small numbers have many.
func (b *buffer) sharedBytes() int {
	var ones, zeros uint64
	for _, key := range b.all {
		prefix := prefixOf(key, 0)
		ones, zeros = ones|prefix, zeros|^prefix
		if (ones&zeros)>>56 != 0 {
			break
		}
	}
	return bits.LeadingZeros64(ones&zeros) / 8
}

// group returns the buffer's records in order of partition, and within each in the order that they came.
func (b *buffer) group(partitions int, partition func(key []byte) uint32) []entry {
	// Each entry's prefix first notes one record, and its other fields then take the record that belongs there.
	entries, starts := top[entry](b.memory, b.count)[:0], make([]int, partitions+1)
	for offset, key := range b.all {
		p := partition(key)
		entries = append(entries, entry{prefix: uint64(p)<<32 | uint64(offset)})
		starts[p+1]++
	}
	for p := range partitions {
		starts[p+1] += starts[p]
	}
	for i := range entries {
		p, offset := uint32(entries[i].prefix>>32), uint32(entries[i].prefix)
		entries[starts[p]].partition, entries[starts[p]].offset = p, offset
		starts[p]++
	}
	return entries
}

// refine sorts entries whose prefixes hold the bytes just before depth, of
// their keys or, when the keys are all equal, of their values.
func (b *buffer) refine(entries []entry, byValue bool, depth int) {
	sortPrefixes(entries)
	for len(entries) > 1 {
		n := 1
		for n < len(entries) && entries[n].prefix == entries[0].prefix {
			n++
		}
		if n > 1 {
			b.breakTie(entries[:n], byValue, depth)
		}
		entries = entries[n:]
	}
}

// breakTie sorts entries whose first depth bytes are equal, when short ones are padded with zeros.
func (b *buffer) breakTie(tied []entry, byValue bool, depth int) {
	shortest, longest := len(b.memory), 0
	for i := range tied {
		if i%lookahead == 0 {
			b.warm(tied[i:min(i+lookahead, len(tied))])
		}
		data, value := b.record(tied[i].offset)
		if byValue {
			data = value
		}
		shortest, longest = min(shortest, len(data)), max(longest, len(data))
		tied[i].prefix = prefixOf(data, depth)
	}
	switch {
	case longest > depth && depth < maxDepth:
		b.refine(tied, byValue, depth+8)
	case longest > depth || shortest < longest:
		slices.SortFunc(tied, b.compare)
	case !byValue:
		b.breakTie(tied, true, 0)
	}
}

func (b *buffer) compare(x, y entry) int {
	xKey, xValue := b.record(x.offset)
	yKey, yValue := b.record(y.offset)
	return cmp.Or(bytes.Compare(xKey, yKey), bytes.Compare(xValue, yValue))
}

// sortPrefixes is a radix sort in place, from the first byte that differs.
func sortPrefixes(entries []entry) {
	if len(entries) <= fewSorted {
		insertionSort(entries)
		return
	}
	var differing uint64
	for i := range entries {
		differing |= entries[i].prefix ^ entries[0].prefix
	}
	if differing == 0 {
		return
	}
	shift := uint(max(bits.Len64(differing)-8, 0))
	var next, end [256]int32
	for i := range entries {
		end[byte(entries[i].prefix>>shift)]++
	}
	for digit := 1; digit < len(end); digit++ {
		next[digit] = end[digit-1]
		end[digit] += end[digit-1]
	}
	for digit := range next {
		for next[digit] < end[digit] {
			// Each swap puts one entry in its bucket for good. The loop moves on to
			// the next entry and not to the one swapped in, so no swap waits for the one before.
			for i := next[digit]; i < end[digit]; i++ {
				home := &next[byte(entries[i].prefix>>shift)]
				entries[i], entries[*home] = entries[*home], entries[i]
				*home++
			}
		}
	}
	start := int32(0)
	for _, stop := range &end {
		if stop-start > 1 {
			sortPrefixes(entries[start:stop])
		}
		start = stop
	}
}

func insertionSort(entries []entry) {
	for i := 1; i < len(entries); i++ {
		e, j := entries[i], i
		for ; j > 0 && entries[j-1].prefix > e.prefix; j-- {
			entries[j] = entries[j-1]
		}
		entries[j] = e
	}
}
