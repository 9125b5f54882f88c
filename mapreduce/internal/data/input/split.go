package input

import (
	"fmt"
	"strings"

	"github.com/bobbin-run/bobbin/amsdk/mr/format"
	"github.com/bobbin-run/bobbin/internal/resource"
)

// MaxSplits bounds the map tasks of a job.
const MaxSplits = 100_000

const (
	// openCost is what opening a file is worth in bytes read. It keeps one
	// task from getting all of a great many tiny files.
	openCost = 16 << 10
	// A split smaller than minAutoSize is not worth starting a worker for. One larger than
	// maxAutoSize takes long to retry, and holds its container while other jobs wait.
	minAutoSize = 4 << 20
	maxAutoSize = 128 << 20
	// maxPieces bounds the message that describes a task.
	maxPieces = maxAutoSize / openCost
)

// A Piece stands for the records of a file that start in [Start, End).
type Piece struct {
	File
	Start, End int64
}

// A Split is the input of one map task.
type Split []Piece

// Size is how many bytes s covers.
func (s Split) Size() (size int64) {
	for _, p := range s {
		size += p.End - p.Start
	}
	return size
}

// String describes s for a message.
func (s Split) String() string {
	const shown = 3
	if len(s) == 0 {
		return "an empty input"
	}
	var names []string
	for _, p := range s[:min(len(s), shown)] {
		switch {
		case p.Path == "":
			names = append(names, fmt.Sprintf("the numbers from %d to %d", p.Start, p.End-1))
		case p.End-p.Start == p.Size:
			names = append(names, p.Path)
		default:
			names = append(names, fmt.Sprintf("%s (bytes %d to %d)", p.Path, p.Start, p.End))
		}
	}
	if len(s) > shown {
		names = append(names, fmt.Sprintf("and %d more", len(s)-shown))
	}
	return strings.Join(names, ", ")
}

// AutoSize returns a split size that keeps the given number of workers busy in
// whole waves, with as few tasks as will do: the larger a task, the more its
// combiner saves.
func AutoSize(files []File, workers int) int64 {
	total := cost(files)
	wave := int64(max(workers, 1))
	waves := ceilDiv(total, wave*maxAutoSize)
	tasks := min(wave*waves, total/minAutoSize, MaxSplits)
	return max(ceilDiv(total, max(tasks, 1)), minAutoSize)
}

// AutoCount is how many splits of [AutoSize] the files would make if all could be cut.
func AutoCount(files []File, workers int) int {
	return int(max(ceilDiv(cost(files), AutoSize(files, workers)), 1))
}

// cost is the work of reading the files, in bytes.
func cost(files []File) (total int64) {
	for _, f := range files {
		if f.Size > 0 {
			total += f.Size*f.expansion() + openCost
		}
	}
	return total
}

// expansion is a guess at how much data each byte of f holds.
func (f File) expansion() int64 {
	if format.HasCompressedName(f.Path) {
		return 4
	}
	return 1
}

func ceilDiv(a, b int64) int64 { return (a + b - 1) / b }

// Divide cuts large files and packs small ones into splits of the given size.
// A compressed file is not cut. It returns at least one split.
func Divide(files []File, size int64) ([]Split, error) {
	splits := []Split{nil}
	room := size
	for _, f := range files {
		// Even an empty file gets a piece.
		for start, first := int64(0), true; start < f.Size || first; first = false {
			hasRoom := room > 0 || f.Size == 0
			if !hasRoom || len(splits[len(splits)-1]) == maxPieces {
				if len(splits) == MaxSplits {
					return nil, fmt.Errorf("splits of %v would make more than %d map tasks: raise --split-size",
						resource.Bytes(size), MaxSplits)
				}
				splits, room = append(splits, nil), size
			}
			length := min(f.Size-start, room)
			if f.expansion() > 1 || f.Size == 0 {
				length = f.Size
			}
			last := &splits[len(splits)-1]
			*last = append(*last, Piece{f, start, start + length})
			start += length
			room -= length * f.expansion()
		}
		if f.Size > 0 {
			room -= openCost
		}
	}
	return splits, nil
}

// Thin returns evenly spread parts of s, which are enough to learn how its keys are distributed.
func (s Split) Thin() (thin Split) {
	const windows, window = 64, 16 << 10
	for _, p := range s {
		size := p.End - p.Start
		if size <= windows*window || p.expansion() > 1 {
			thin = append(thin, p)
			continue
		}
		for i := range int64(windows) {
			start := p.Start + size/windows*i
			thin = append(thin, Piece{p.File, start, start + window})
		}
	}
	return thin
}

// Numbers divides the numbers from 0 up to n into at most the given count of splits, and at least one.
func Numbers(n int64, count int) []Split {
	splits := make([]Split, max(min(n, int64(count)), 1))
	each, extra := n/int64(len(splits)), n%int64(len(splits))
	for i := range int64(len(splits)) {
		splits[i] = Split{{Start: i*each + min(i, extra), End: (i+1)*each + min(i+1, extra)}}
	}
	return splits
}
