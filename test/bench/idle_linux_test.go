package main

import (
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"golang.org/x/sys/unix"
)

// Resident memory would count the file four times.
func TestSharedPagesCountOnce(t *testing.T) {
	const size, mappings = 32 << 20, 4
	file, err := os.Create(filepath.Join(t.TempDir(), "shared"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	if err := file.Truncate(size); err != nil {
		t.Fatal(err)
	}
	measure := func() int {
		bytes, err := proportionalMemory(strconv.Itoa(os.Getpid()))
		if err != nil {
			t.Fatal(err)
		}
		return bytes
	}
	before := measure()
	for range mappings {
		memory, err := unix.Mmap(int(file.Fd()), 0, size, unix.PROT_READ, unix.MAP_SHARED|unix.MAP_POPULATE)
		if err != nil {
			t.Fatal(err)
		}
		defer unix.Munmap(memory) //nolint:errcheck // It fails only for a bad mapping.
	}
	if grown := measure() - before; grown < size/2 || grown > size*3/2 {
		t.Errorf("%d mappings of %d bytes count as %d", mappings, size, grown)
	}
}
