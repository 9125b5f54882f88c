// Package bounded holds a parser under test to a cap on memory and time.
package bounded

import (
	"runtime"
	"testing"
	"time"
)

const (
	baseMemory    = 1 << 20
	memoryPerByte = 256
	maxTime       = 5 * time.Second
)

// Run calls parse, which reads an input of the given size. It fails the test if
// parse allocates more than 1 MiB and 256 bytes for each byte of that input, or
// takes more than five seconds. No other test may run beside it.
func Run(t *testing.T, size int, parse func()) {
	t.Helper()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	began := time.Now()
	parse()
	took := time.Since(began)
	runtime.ReadMemStats(&after)
	allocated := after.TotalAlloc - before.TotalAlloc
	if allocated > baseMemory+memoryPerByte*uint64(size) || took > maxTime {
		t.Errorf("an input of %d bytes took %v and %d bytes of memory", size, took, allocated)
	}
}
