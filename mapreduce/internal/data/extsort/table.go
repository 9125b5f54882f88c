package extsort

import (
	"bytes"
	"encoding/binary"
	"hash/maphash"
	"math/bits"
	"math/rand/v2"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

const (
	shortKey   = 16 // the longest key that is handled as two words
	lookahead  = 64 // records whose cache misses are overlapped
	firstSlots = 64
	slotSize   = 8
	cacheLine  = 64
)

// A table keeps one record for each key in a buffer, and combines later values
// into it. When a sum would pass 64 bits, or a state would change its size, the
// key gets a further record, and merging combines them.
//
// The table is open-addressed with linear probing, and at most half full, so
// its slots take at least the room that the sort's entries will need.
type table struct {
	buffer  *buffer
	combine abi.Combiner
	slots   []slot
	// The seeds are random, so that no input makes all keys collide.
	seed  maphash.Seed
	seeds [3]uint64
}

// A slot holds a key's hash, which is never zero, and its record's offset.
type slot struct{ hash, offset uint32 }

func newTable(b *buffer, combine abi.Combiner) *table {
	t := &table{buffer: b, combine: combine, seed: maphash.MakeSeed(), seeds: [3]uint64{rand.Uint64(), rand.Uint64(), rand.Uint64() | 1}}
	t.rebuild(firstSlots)
	return t
}

// rebuild indexes the buffer anew. It needs nothing from the old slots, so the
// new ones can lie over them.
func (t *table) rebuild(size int) {
	t.slots = top[slot](t.buffer.memory, size)
	clear(t.slots)
	var group [lookahead]probe
	waiting := group[:0]
	index := func() {
		t.warm(waiting)
		for _, p := range waiting {
			key, _ := t.buffer.record(uint32(p.value))
			*t.find(p.hash, key) = slot{p.hash, uint32(p.value)} // a key's latest record is the one to add to
		}
		waiting = waiting[:0]
	}
	for offset, key := range t.buffer.all {
		if len(waiting) == lookahead {
			index()
		}
		waiting = append(waiting, probe{hash: t.hash(key), value: uint64(offset)})
	}
	index()
}

// find returns the key's slot, or else the empty slot where it belongs.
func (t *table) find(hash uint32, key []byte) *slot {
	mask := uint32(len(t.slots) - 1)
	for i := hash & mask; ; i = (i + 1) & mask {
		s := &t.slots[i]
		if s.hash == 0 {
			return s
		}
		if s.hash == hash {
			if held, _ := t.buffer.record(s.offset); bytes.Equal(held, key) {
				return s
			}
		}
	}
}

// occupied is set in every hash, so that zero marks an empty slot.
const occupied = 1 << 31

func (t *table) hash(key []byte) uint32 {
	if len(key) > shortKey || t.combine == abi.Aggregated {
		return uint32(maphash.Bytes(t.seed, key)) | occupied
	}
	var padded [shortKey]byte
	copy(padded[:], key)
	return t.hashShort(binary.LittleEndian.Uint64(padded[:]), binary.LittleEndian.Uint64(padded[8:]), uint64(len(key)))
}

func (t *table) hashShort(low, high, size uint64) uint32 {
	a, b := bits.Mul64(low^t.seeds[0], high^t.seeds[1])
	a, b = bits.Mul64(a^b^size, t.seeds[2])
	return uint32(a^b) | occupied
}

// add takes any record with a value of eight bytes, or else with a new state. It
// reports false if the arena is full.
func (t *table) add(key, value []byte) bool {
	return t.addHashed(t.hash(key), key, value)
}

func (t *table) addHashed(hash uint32, key, value []byte) bool {
	b, s := t.buffer, t.find(hash, key)
	if s.hash != 0 && t.combine != abi.Aggregated {
		if _, total := b.record(s.offset); t.fold(total, binary.BigEndian.Uint64(value)) {
			return true
		}
	}
	size, offset := len(t.slots), b.used
	if 2*(b.count+1) > size {
		size *= 2
	}
	if !b.add(key, value, size*slotSize) {
		return false
	}
	if size > len(t.slots) {
		t.rebuild(size)
	} else {
		*s = slot{hash, uint32(offset)}
	}
	return true
}

// fold combines value into total. It reports false, and leaves total alone, if the result would pass 64 bits.
func (t *table) fold(total []byte, value uint64) bool {
	result, carry := t.combine.Combine(binary.BigEndian.Uint64(total), value)
	if carry != 0 {
		return false
	}
	binary.BigEndian.PutUint64(total, result)
	return true
}

// A probe is a record with a short key, taken apart.
type probe struct {
	low, high uint64 // the key, padded with zeros
	value     uint64
	hash      uint32
	size      uint32
}

// keyMasks keeps the first n bytes of two words.
var keyMasks = func() (masks [shortKey + 1][2]uint64) {
	for n := range masks {
		masks[n] = [2]uint64{1<<(8*n) - 1, 1<<(8*max(n-8, 0)) - 1}
	}
	return masks
}()

// shortRecord is the most that is read of a record with a short key.
type shortRecord = [abi.HeaderSize + shortKey + 8]byte

// addShort is the fast way in. It takes records off batch until it meets one
// that it leaves to add: a long key, the batch's very end, or a full arena.
//
// A large table misses the cache twice for a record, on its slot and on the key
// that the slot points to. So each group of records is passed over three times,
// and the first two passes start those loads without waiting for them.
func (t *table) addShort(batch []byte) (rest []byte, added int) {
	var probes [lookahead]probe
	for {
		group := probes[:t.parse(batch, &probes)]
		if len(group) == 0 {
			return batch, added
		}
		t.warm(group)
		for i := range group {
			p := &group[i]
			keyEnd := abi.HeaderSize + p.size
			if !t.foldAtHome(p) && !t.addHashed(p.hash, batch[abi.HeaderSize:keyEnd], batch[keyEnd:keyEnd+8]) {
				return batch, added + i
			}
			batch = batch[keyEnd+8:]
		}
		added += len(group)
	}
}

// parse fills probes from the start of batch, and returns how many.
func (t *table) parse(batch []byte, probes *[lookahead]probe) int {
	for n := range probes {
		if len(batch) < len(shortRecord{}) {
			return n
		}
		record := (*shortRecord)(batch)
		// The upper half of the header is the value's length. If that is 8, size is the key's length, and else it is huge.
		size := binary.LittleEndian.Uint64(record[:]) - 8<<32
		if size > shortKey {
			return n
		}
		low := binary.LittleEndian.Uint64(record[abi.HeaderSize:]) & keyMasks[size][0]
		high := binary.LittleEndian.Uint64(record[abi.HeaderSize+8:]) & keyMasks[size][1]
		value := binary.BigEndian.Uint64(record[abi.HeaderSize+size:])
		probes[n] = probe{low, high, value, t.hashShort(low, high, size), uint32(size)}
		batch = batch[abi.HeaderSize+size+8:]
	}
	return lookahead
}

// warm starts to load the slots of a group of probes, and then the records that those point to.
func (t *table) warm(group []probe) {
	var touched uint64
	slots, memory, mask := t.slots, t.buffer.memory, uint32(len(t.slots)-1)
	for i := range group {
		touched += uint64(slots[group[i].hash&mask].offset)
	}
	for i := range group {
		touched += uint64(memory[slots[group[i].hash&mask].offset+abi.HeaderSize])
	}
	for i := 0; i < len(group) && t.combine == abi.Aggregated; i++ { // A state reaches into the next line of the cache.
		touched += uint64(memory[min(int(slots[group[i].hash&mask].offset)+cacheLine, len(memory)-1)])
	}
	t.buffer.touched = touched
}

// foldAtHome handles the usual case, a key that is in the first slot tried.
func (t *table) foldAtHome(p *probe) bool {
	s := t.slots[p.hash&uint32(len(t.slots)-1)]
	if s.hash != p.hash {
		return false
	}
	// This may read past a short record, but not past the arena, since the slots follow the last record.
	record := (*shortRecord)(t.buffer.memory[s.offset:])
	mask := &keyMasks[p.size]
	sizeDiff := uint64(binary.LittleEndian.Uint32(record[:]) ^ p.size)
	lowDiff := binary.LittleEndian.Uint64(record[abi.HeaderSize:])&mask[0] ^ p.low
	highDiff := binary.LittleEndian.Uint64(record[abi.HeaderSize+8:])&mask[1] ^ p.high
	sameKey := sizeDiff|lowDiff|highDiff == 0 // one branch in place of three
	return sameKey && t.fold(record[abi.HeaderSize+p.size:], p.value)
}
