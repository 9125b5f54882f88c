// Package hashjoin matches records by the bytes of their keys, as in
//
//	SELECT * FROM orders JOIN customer ON o_custkey = c_custkey
//
// A [Table] holds one side. A guest looks its own records up in it through a [Probe], so those
// need no shuffle. Where neither side fits in memory, a [Join] runs on one partition of both.
// The package does no I/O, and works in the memory that it is given.
package hashjoin

import (
	"bytes"
	"encoding/binary"
	"hash/maphash"
	"unsafe"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// An entry is a record in a table's memory:
//
//	next:u32  key length:u32  value length:u32  marks:u8  key  value
//
// While the table is filled, next holds the key's hash. Then it is the offset of the next entry with the same key, or zero.
const (
	entryHeader = 13
	marksAt     = 12
	firstEntry  = 8 // so that no entry has the offset zero
	// Each record has two slots of eight bytes. A slot holds a key's hash and the offset of its first entry.
	slotsSize = 16
	lookahead = 64 // keys whose cache misses are overlapped
)

// MaxMemory is the most that a table can use, since its offsets have 32 bits.
const MaxMemory = 1 << 31

// Size is the memory that a table needs for records whose keys and values have so many bytes in all.
func Size(records, bytes int64) int64 { return 64 + records*(entryHeader+slotsSize) + bytes }

// A Table is filled with Add, and can be searched after Index.
type Table struct {
	memory  []byte
	used    int
	count   int
	slots   []slot
	seed    maphash.Seed // random, so that no input makes all keys collide
	touched uint32       // keeps the compiler from dropping loads that only warm the cache
}

type slot struct{ hash, offset uint32 }

// NewTable returns an empty table in memory that is aligned to eight bytes.
func NewTable(memory []byte) *Table {
	return &Table{memory: memory[:min(len(memory), MaxMemory)], used: firstEntry, seed: maphash.MakeSeed()}
}

// Add reports false if the table is full.
func (t *Table) Add(key, value []byte) bool { return t.add(key, value, 0) }

func (t *Table) add(key, value []byte, marks byte) bool {
	end := t.used + entryHeader + len(key) + len(value)
	if end+(t.count+2)*slotsSize > len(t.memory) {
		return false
	}
	e := t.memory[t.used:end]
	binary.LittleEndian.PutUint32(e, t.hash(key))
	binary.LittleEndian.PutUint64(e[4:], uint64(len(key))|uint64(len(value))<<32)
	e[marksAt] = marks
	copy(e[entryHeader+copy(e[entryHeader:], key):], value)
	t.used = end
	t.count++
	return true
}

func (t *Table) hash(key []byte) uint32 { return uint32(maphash.Bytes(t.seed, key)) }

func (t *Table) home(hash uint32) int { return int(uint64(hash) * uint64(len(t.slots)) >> 32) }

func (t *Table) record(offset uint32) (key, value []byte) {
	e := t.memory[offset:]
	lengths := binary.LittleEndian.Uint64(e[4:])
	keyEnd := entryHeader + uint64(uint32(lengths))
	return e[entryHeader:keyEnd], e[keyEnd : keyEnd+lengths>>32]
}

func (t *Table) next(offset uint32) uint32 { return binary.LittleEndian.Uint32(t.memory[offset:]) }

// after returns the offset of the entry that was added after the given one.
func (t *Table) after(offset uint32) uint32 {
	key, value := t.record(offset)
	return offset + entryHeader + uint32(len(key)+len(value))
}

// Index makes the table searchable. A key's entries are then found from the last that was added to the first.
func (t *Table) Index() {
	start := (t.used + 7) &^ 7
	t.slots = unsafe.Slice((*slot)(unsafe.Pointer(&t.memory[start])), 2*t.count+1)
	clear(t.slots)
	group := make([]uint32, 0, lookahead)
	for offset := uint32(firstEntry); int(offset) < t.used; {
		for group = group[:0]; int(offset) < t.used && len(group) < lookahead; offset = t.after(offset) {
			group = append(group, offset)
			t.touched += t.slots[t.home(t.next(offset))].hash
		}
		for _, entry := range group {
			key, _ := t.record(entry)
			hash := t.next(entry)
			s := t.find(hash, key)
			binary.LittleEndian.PutUint32(t.memory[entry:], s.offset)
			*s = slot{hash, entry}
		}
	}
}

// find returns the key's slot, or else the empty slot where it belongs.
func (t *Table) find(hash uint32, key []byte) *slot {
	for i := t.home(hash); ; i++ {
		if i == len(t.slots) {
			i = 0
		}
		s := &t.slots[i]
		if s.offset == 0 {
			return s
		}
		if s.hash == hash {
			if held, _ := t.record(s.offset); bytes.Equal(held, key) {
				return s
			}
		}
	}
}

// findAll appends the offset of the first entry of each key in a batch, or zero if it has none.
// It reports false if the batch is malformed.
//
// A large table misses the cache on a key's slot, and again on its entry. So each group
// of keys is passed over three times, and the first two passes start those loads without waiting for them.
func (t *Table) findAll(found []uint32, batch []byte) ([]uint32, bool) {
	var keys [lookahead][]byte
	var hashes [lookahead]uint32
	for len(batch) > 0 {
		n, touched := 0, uint32(0)
		for ; n < lookahead && len(batch) > 0; n++ {
			var ok bool
			if keys[n], _, batch, ok = abi.CutRecord(batch); !ok {
				return nil, false
			}
			hashes[n] = t.hash(keys[n])
			touched += t.slots[t.home(hashes[n])].hash
		}
		for _, hash := range hashes[:n] {
			if s := t.slots[t.home(hash)]; s.hash == hash {
				touched += uint32(t.memory[s.offset+entryHeader])
			}
		}
		for i, hash := range hashes[:n] {
			found = append(found, t.find(hash, keys[i]).offset)
		}
		t.touched = touched
	}
	return found, true
}

// A Scan reads a table's records in the order in which they were added.
type Scan struct {
	Table *Table
	done  uint32 // bytes of entries
}

// Fill appends records to batch until it holds size bytes. After an empty batch the scan starts over.
func (s *Scan) Fill(batch []byte, size int) []byte {
	offset := firstEntry + s.done
	for ; int(offset) < s.Table.used && len(batch) < size; offset = s.Table.after(offset) {
		key, value := s.Table.record(offset)
		batch = abi.AppendRecord(batch, key, value)
	}
	s.done = offset - firstEntry
	if len(batch) == 0 {
		s.done = 0
	}
	return batch
}

// NullTest returns a function that reports whether a key of the given fields holds a null, and so matches nothing.
func NullTest(fields abi.Schema) func(key []byte) bool {
	for len(fields) > 0 && !fields[len(fields)-1].Nullable {
		fields = fields[:len(fields)-1]
	}
	return func(key []byte) bool {
		for i := range fields {
			if fields[i].Nullable && len(key) > 0 && key[0] == abi.Null {
				return true
			}
			key, _ = fields[i].Skip(key, false)
		}
		return false
	}
}

// ZeroOf returns the value that stands for no match, on a side whose values have the given fields.
func ZeroOf(fields abi.Schema) []byte {
	return (&abi.Field{Kind: abi.Struct, Fields: fields}).AppendZero(nil, true)
}
