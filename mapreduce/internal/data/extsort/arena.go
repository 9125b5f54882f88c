package extsort

import (
	"encoding/binary"
	"fmt"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/internal/hugepages"
)

// MaxArena is the largest arena. Offsets into one have 32 bits.
const MaxArena = 1 << 31

// An Arena is the memory that one sorter after another works in. It lies
// outside Go's heap, where it would let as much garbage again pile up, and only
// the pages that are used become resident.
type Arena struct {
	mapped []byte
	memory []byte // the part that may be used
}

// NewArena maps an arena of at least 4 KiB and at most [MaxArena].
func NewArena(size int) (*Arena, error) {
	memory, err := unix.Mmap(
		-1,
		0,
		min(size+entrySize-1, MaxArena)&^(entrySize-1),
		unix.PROT_READ|unix.PROT_WRITE,
		unix.MAP_PRIVATE|unix.MAP_ANON,
	)
	if err != nil {
		return nil, fmt.Errorf("reserve memory for records: %w", err)
	}
	const small = 512 << 10 // at each end, since a sorter fills it from both
	hugepages.Prefer(memory, small, small)
	return &Arena{memory, memory}, nil
}

// Spare has later sorters leave about so much of the arena unused, up to three quarters, and gives that back to the system.
func (a *Arena) Spare(size int) error {
	page := os.Getpagesize()
	before, keep := len(a.memory), max(len(a.mapped)-size, len(a.mapped)/4)
	a.memory = a.mapped[:min((keep+page-1)/page*page, len(a.mapped))]
	if len(a.memory) >= before {
		return nil
	}
	return unix.Madvise(a.mapped[len(a.memory):], unix.MADV_DONTNEED)
}

// Bytes returns all of the arena, for another use than a sorter's.
func (a *Arena) Bytes() []byte { return a.memory }

// Close unmaps the arena.
func (a *Arena) Close() error { return unix.Munmap(a.mapped) }

// A buffer holds records, framed as in a batch, from the bottom of an arena
// upwards. Their index lies at the top: first the table's slots if there are
// any, and then in their place the entries that are sorted.
type buffer struct {
	memory []byte
	used   int
	count  int

	touched uint64 // keeps the compiler from dropping loads that only warm the cache
}

// add reports false if the record would not leave room for an index of the given size.
func (b *buffer) add(key, value []byte, index int) bool {
	end := b.used + abi.HeaderSize + len(key) + len(value)
	if end+index > len(b.memory) {
		return false
	}
	abi.AppendRecord(b.memory[:b.used], key, value)
	b.used = end
	b.count++
	return true
}

func (b *buffer) record(offset uint32) (key, value []byte) {
	data := b.memory[offset:]
	header := binary.LittleEndian.Uint64(data)
	keyEnd := abi.HeaderSize + uint64(uint32(header))
	return data[abi.HeaderSize:keyEnd], data[keyEnd : keyEnd+header>>32]
}

// warm starts to load the entries' records, so that their cache misses overlap.
func (b *buffer) warm(entries []entry) {
	var touched uint64
	for i := range entries {
		touched += uint64(b.memory[entries[i].offset])
	}
	b.touched = touched
}

// all yields every record's offset and key.
func (b *buffer) all(yield func(offset uint32, key []byte) bool) {
	for offset := 0; offset < b.used; {
		key, value := b.record(uint32(offset))
		if !yield(uint32(offset), key) {
			return
		}
		offset += abi.HeaderSize + len(key) + len(value)
	}
}

// top returns the end of memory as n values of a type without pointers.
func top[T any](memory []byte, n int) []T {
	if n == 0 {
		return nil
	}
	var zero T
	return unsafe.Slice((*T)(unsafe.Pointer(&memory[len(memory)-n*int(unsafe.Sizeof(zero))])), n)
}
