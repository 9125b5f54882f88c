package writer

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"math/bits"
	"slices"
)

// A dictionary numbers the different values of a column's chunk. It is a hash
// table with linear probing, which is at most half full.
type dictionary struct {
	limit   int    // of len(values)
	values  []byte // in the plain encoding
	entries []dictionaryEntry
	slots   []uint32 // an entry's number plus one, or zero; their count is a power of two
}

type dictionaryEntry struct {
	key        uint64 // see keyOf
	start, end uint32 // in values
}

const leastSlots = 64

func (d *dictionary) reset() {
	d.values, d.entries = d.values[:0], d.entries[:0]
	d.resize(leastSlots)
}

func (d *dictionary) memory() int { return len(d.values) + 16*len(d.entries) + 4*len(d.slots) }

// keyOf is a value's own bytes if it has at most eight, which then tell it from all others
// in its column, since those have the same width or start with their length. Else it is a hash.
func keyOf(value []byte) (key uint64) {
	switch len(value) {
	case 4:
		return uint64(binary.LittleEndian.Uint32(value))
	case 8:
		return binary.LittleEndian.Uint64(value)
	case 16:
		return binary.BigEndian.Uint64(value)*goldenRatio + binary.BigEndian.Uint64(value[8:])
	}
	if len(value) > 8 {
		return uint64(crc32.Checksum(value, crc32.MakeTable(crc32.Castagnoli)))<<32 | uint64(len(value))
	}
	for i, b := range value {
		key |= uint64(b) << (8 * i)
	}
	return key
}

const goldenRatio = 0x9E3779B97F4A7C15

func (d *dictionary) firstSlot(key uint64) int {
	slot, _ := bits.Mul64((key^key>>29)*goldenRatio, uint64(len(d.slots)))
	return int(slot)
}

func (d *dictionary) resize(slots int) {
	d.slots = slices.Grow(d.slots[:0], slots)[:slots]
	clear(d.slots)
	for i, entry := range d.entries {
		slot := d.firstSlot(entry.key)
		for d.slots[slot] != 0 {
			slot = (slot + 1) & (slots - 1)
		}
		d.slots[slot] = uint32(i + 1)
	}
}

// index adds the numbers of a page's values to dst. It reports false if the dictionary would get too large,
// or if these are its first values and it would save nothing. It then has its earlier entries, and takes no more.
func (d *dictionary) index(dst []int32, values []byte, width int) (_ []int32, ok bool) {
	entriesBefore, bytesBefore, plainSize := len(d.entries), len(d.values), len(values)
	for ok = true; ok && len(values) > 0; {
		var value []byte
		var number int32
		value, values = cutPlain(values, width)
		number, ok = d.find(value)
		dst = append(dst, number)
	}
	if ok && entriesBefore == 0 && plainSize > 0 {
		ok = len(d.values)+len(dst)*bits.Len(uint(len(d.entries)-1))/8 < plainSize
	}
	if !ok {
		d.entries, d.values, d.slots = d.entries[:entriesBefore], d.values[:bytesBefore], d.slots[:0]
	}
	return dst, ok
}

// find returns a value's number, and reports false if it is new and there is no room for it.
func (d *dictionary) find(value []byte) (int32, bool) {
	key := keyOf(value)
	slot := d.firstSlot(key)
	for ; d.slots[slot] != 0; slot = (slot + 1) & (len(d.slots) - 1) {
		number := d.slots[slot] - 1
		entry := &d.entries[number]
		if entry.key != key || int(entry.end-entry.start) != len(value) {
			continue
		}
		if len(value) <= 8 || bytes.Equal(d.values[entry.start:entry.end], value) {
			return int32(number), true
		}
	}
	start := len(d.values)
	if start+len(value) > d.limit {
		return 0, false
	}
	d.values = append(d.values, value...)
	d.entries = append(d.entries, dictionaryEntry{key, uint32(start), uint32(len(d.values))})
	d.slots[slot] = uint32(len(d.entries))
	if 2*len(d.entries) > len(d.slots) {
		d.resize(2 * len(d.slots))
	}
	return int32(len(d.entries) - 1), true
}
