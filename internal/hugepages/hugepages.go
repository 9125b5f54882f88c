// Package hugepages asks the system to back mapped memory with large pages. Those spare a
// large hash table most of its misses in the TLB, which are costly in a virtual machine.
package hugepages

import "unsafe"

const size = 2 << 20

// Prefer advises huge pages for all of a mapping but so many bytes at its start and at its end.
// Those keep small pages, so that a program that uses little of the memory makes little of it resident.
func Prefer(mapped []byte, start, end int) {
	start = Boundary(mapped, start)
	end = Boundary(mapped, max(len(mapped)-end-size, 0))
	if start < end {
		advise(mapped[start:end])
	}
}

// Boundary returns the first offset, from a given one on, at which a huge page of a mapping starts or the mapping ends.
func Boundary(mapped []byte, offset int) int {
	address := uintptr(unsafe.Pointer(unsafe.SliceData(mapped))) + uintptr(offset)
	return min(offset+int(-address%size), len(mapped))
}
