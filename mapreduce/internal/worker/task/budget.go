package task

import (
	"cmp"
	"fmt"

	"github.com/bobbin-run/bobbin/internal/resource"
)

// A Budget divides a worker's container among all that a task keeps in memory.
// No share depends on the size of the input.
type Budget struct {
	Sort  resource.Bytes // the arena of records on their way to a shuffle
	Guest resource.Bytes // the job's linear memory
	Merge resource.Bytes // blocks of the runs that one merge reads
	// Record bounds a line, or a key with its value. A few copies of one are
	// alive at a time, on the host's heap.
	Record resource.Bytes
	Heap   resource.Bytes // what the host's garbage collector should stay under
}

const (
	hostCost = 18 * resource.MiB // the worker's own program and its Go runtime
	// A loaded module takes several times the size of its file, mostly as machine code.
	moduleFactor, moduleHeapFactor = 6, 2
	// Modules up to this size all get the same shares.
	usualModule = 3 * resource.MiB
	leastFree   = 20 * resource.MiB
)

// ModuleCost is what a budget sets aside for the engine that runs a module of the given size.
func ModuleCost(module resource.Bytes) resource.Bytes { return moduleFactor * max(module, usualModule) }

// NewBudget divides a container that runs a wasm module of the given size. A
// sortBuffer of zero takes the usual share.
func NewBudget(container, module, sortBuffer resource.Bytes) (Budget, error) {
	module = max(module, usualModule)
	free := container - hostCost - ModuleCost(module)
	if free < leastFree {
		return Budget{}, fmt.Errorf("the job's module of %v needs a worker of at least %v: raise --memory",
			module, wholeMiB(container-free+leastFree)+resource.MiB)
	}
	buffers := min(free/4, 512*resource.MiB)
	b := Budget{
		Sort:   cmp.Or(sortBuffer, min(free*5/16, 1*resource.GiB)),
		Merge:  buffers / 8,
		Record: floorPowerOfTwo(buffers / 6),
		Heap:   hostCost*2/3 + moduleHeapFactor*module + buffers,
	}
	b.Sort = min(b.Sort, free/2)
	b.Guest = wholeMiB(min(free-buffers-b.Sort, 4*resource.GiB))
	return b, nil
}

func wholeMiB(n resource.Bytes) resource.Bytes { return n / resource.MiB * resource.MiB }

func floorPowerOfTwo(n resource.Bytes) resource.Bytes {
	for n&(n-1) != 0 {
		n &= n - 1
	}
	return n
}
