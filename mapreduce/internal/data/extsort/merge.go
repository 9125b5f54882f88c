package extsort

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/mapreduce/internal/data/segment"
)

// MaxFanIn bounds the files or connections that one merge holds open.
const MaxFanIn = 48

// A Run is a sequence of sorted segments, on this disk or on another node.
type Run struct {
	Open   func() (io.ReadCloser, error)
	Widest int // its largest block
	// Blame says which run an error came from.
	Blame func(error) error
}

// A Merger merges any number of runs.
type Merger struct {
	Dir     string // for the runs that it writes; the caller removes what a failure leaves
	Memory  int    // for the blocks of open runs; two are opened even if they need more
	Combine abi.Combiner
	Folder  Folder // if Combine is abi.Aggregated
	Tick    func() // called now and then while runs are merged into a file

	Spills int64 // runs written so far
}

// Open returns the merged records of runs, which each hold count segments from
// the partition first on. Where they are too many to read at once, it first
// merges some into files.
func (m *Merger) Open(runs []Run, first, count int) (*Stream, error) {
	runs = slices.Clone(runs)
	for {
		n := m.fanIn(runs)
		if n == len(runs) {
			return m.open(runs, first, count)
		}
		// Merge no more runs than it takes to leave n of them, which can then be open together.
		n = min(n, len(runs)-n+1)
		stream, err := m.open(runs[:n], first, count)
		if err != nil {
			return nil, err
		}
		merged, err := m.writeRun(first, stream.copyTo)
		stream.Close()
		if err != nil {
			return nil, err
		}
		runs = append(runs[n:], merged)
	}
}

// fanIn is how many runs from the front can be open together.
func (m *Merger) fanIn(runs []Run) int {
	memory := 0
	for n, run := range runs {
		memory += run.Widest
		if n == MaxFanIn || n >= 2 && memory > m.Memory {
			return n
		}
	}
	return len(runs)
}

// writeRun makes a scratch file that can be read once.
func (m *Merger) writeRun(first int, write func(*segment.Writer) error) (Run, error) {
	blame := func(err error) error { return fmt.Errorf("sort on scratch disk: %w", err) }
	file, err := os.CreateTemp(m.Dir, "run-")
	if err != nil {
		return Run{}, blame(err)
	}
	w := segment.NewWriter(file, first)
	if err := write(w); err != nil {
		return Run{}, errors.Join(err, file.Close())
	}
	stats, err := w.Finish()
	if err := errors.Join(err, file.Close()); err != nil {
		return Run{}, blame(err)
	}
	m.Spills++
	name := file.Name()
	open := func() (io.ReadCloser, error) {
		file, err := os.Open(name)
		return scratchFile{file}, err
	}
	return Run{Open: open, Widest: stats.Widest, Blame: blame}, nil
}

type scratchFile struct{ *os.File }

func (f scratchFile) Close() error { return errors.Join(f.File.Close(), os.Remove(f.Name())) }
