package wasm

import (
	"fmt"
	"sync/atomic"

	"github.com/tetratelabs/wazero/experimental"
	"golang.org/x/sys/unix"

	"github.com/bobbin-run/bobbin/internal/hugepages"
	"github.com/bobbin-run/bobbin/internal/resource"
)

const (
	pageSize = 64 * resource.KiB
	// addressable is one page short of 4 GiB. Code that wazero compiles loads the
	// memory's length as 32 bits, so at exactly 4 GiB every access would trap.
	addressable = 4*resource.GiB - pageSize
	// smallHeap is how far a guest grows before it gets huge pages.
	smallHeap = 1 << 20
)

// linearMemory backs one guest with a reservation of address space, so that it
// grows in place. Growing by copying would need twice the guest's size.
type linearMemory struct {
	limit    resource.Bytes
	reserved []byte
	size     atomic.Uint64
	refused  atomic.Bool
}

// allocationError is the panic by which Allocate fails: wazero gives it no
// other way. Instantiate recovers it.
type allocationError struct{ error }

func newLinearMemory(limit resource.Bytes) *linearMemory {
	if limit <= 0 || limit > addressable {
		limit = addressable
	}
	return &linearMemory{limit: max(limit/pageSize, 1) * pageSize}
}

func (m *linearMemory) Allocate(initial, _ uint64) experimental.LinearMemory {
	if initial > uint64(m.limit) {
		panic(allocationError{fmt.Errorf("%w: it starts with %v, and its limit is %v", ErrOutOfMemory, resource.Bytes(initial), m.limit)})
	}
	var err error
	if m.reserved, err = unix.Mmap(-1, 0, int(m.limit), unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANON); err != nil {
		panic(allocationError{fmt.Errorf("reserve %v for the wasm guest: %w", m.limit, err)})
	}
	hugepages.Prefer(m.reserved, int(initial)+smallHeap, 0)
	if m.Reallocate(initial) == nil {
		panic(allocationError{fmt.Errorf("%w: the system refused its first %v", ErrOutOfMemory, resource.Bytes(initial))})
	}
	return m
}

func (m *linearMemory) Reallocate(size uint64) []byte {
	if old := m.size.Load(); size > old {
		end := hugepages.Boundary(m.reserved, int(size)) // A huge page must be writable as a whole.
		if size > uint64(len(m.reserved)) || unix.Mprotect(m.reserved[old:end], unix.PROT_READ|unix.PROT_WRITE) != nil {
			m.refused.Store(true)
			return nil
		}
		m.size.Store(size)
	}
	return m.reserved[:size:size]
}

func (m *linearMemory) Free() {
	if m.reserved != nil {
		_ = unix.Munmap(m.reserved) // Fails only for a range that Mmap did not return.
		m.reserved = nil
	}
}
