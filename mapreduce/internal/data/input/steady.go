package input

import (
	"fmt"
	"hash/fnv"
	"math/bits"

	"github.com/bobbin-run/bobbin/internal/resource"
)

const (
	// SteadySize is the size of the splits of [DivideSteadily], unless the user chooses one.
	SteadySize = 64 << 20
	// maxAlone is how many files can each have a task.
	maxAlone = MaxSplits / 10
)

// DivideSteadily is [Divide] with splits that depend on their own files alone, so that adding, changing or removing
// a file leaves the others' splits as they were. Each file has splits to itself. Where there are too many files for
// that, small ones share a split with their neighbours, and their names say where it ends.
func DivideSteadily(files []File, size int64) ([]Split, error) {
	together := uint32(1) << bits.Len(uint(max(len(files)-1, 0)/maxAlone)) // on average
	var splits []Split
	open := false // whether the last split takes more
	for _, f := range files {
		cuts := int64(1)
		if f.expansion() == 1 {
			cuts = max(ceilDiv(f.Size, size), 1)
		}
		if int64(len(splits))+cuts > MaxSplits {
			return nil, fmt.Errorf("splits of %v would make more than %d map tasks: raise --split-size", resource.Bytes(size), MaxSplits)
		}
		small := together > 1 && f.Size*f.expansion() <= size/int64(together)
		if open && small && len(splits[len(splits)-1]) < maxPieces {
			splits[len(splits)-1] = append(splits[len(splits)-1], Piece{f, 0, f.Size})
		} else {
			each := ceilDiv(f.Size, cuts)
			for i := range cuts {
				splits = append(splits, Split{{f, min(i*each, f.Size), min((i+1)*each, f.Size)}})
			}
		}
		name := fnv.New32a()
		name.Write([]byte(f.Path))
		open = small && name.Sum32()>>8%together != 0
	}
	if len(splits) == 0 {
		return []Split{nil}, nil
	}
	return splits, nil
}
