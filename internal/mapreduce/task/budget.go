package task

import (
	"cmp"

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

// fixedCost is the worker's program, its Go runtime and a typical compiled module.
const fixedCost = 36 * resource.MiB

// NewBudget divides a container. A sortBuffer of zero takes the usual share.
func NewBudget(container, sortBuffer resource.Bytes) Budget {
	free := container - fixedCost
	buffers := min(free/4, 512*resource.MiB)
	b := Budget{
		Sort:   cmp.Or(sortBuffer, min(free*5/16, 1*resource.GiB)),
		Merge:  buffers / 8,
		Record: floorPowerOfTwo(buffers / 6),
		Heap:   fixedCost/2 + buffers,
	}
	b.Sort = min(b.Sort, free/2)
	b.Guest = min(free-buffers-b.Sort, 4*resource.GiB) / resource.MiB * resource.MiB
	return b
}

func floorPowerOfTwo(n resource.Bytes) resource.Bytes {
	for n&(n-1) != 0 {
		n &= n - 1
	}
	return n
}
