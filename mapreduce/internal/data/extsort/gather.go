package extsort

import (
	"math"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/mapreduce/internal/data/segment"
)

// Gather combines runs that sorters with a combiner have left unordered, and returns sorted runs in their place.
// It needs the arena only until it returns. If there is just one, a later call can take that as a run too.
//
// Where many runs have the same keys, that is several times cheaper than to sort each and merge them.
func (m *Merger) Gather(arena *Arena, runs []Run, partition int) ([]Run, error) {
	own := *m
	own.Folder = &stateFolder{Folder: m.Folder}
	s := NewSorter(arena, &own, 1, math.MaxInt)
	s.first = partition
	var batch []byte
	var err error
	for i := 0; i < len(runs) && err == nil; i++ {
		batch, err = s.addRecords(runs[i], batch)
	}
	if err == nil {
		err = s.Add(batch)
	}
	if err != nil {
		return nil, err
	}
	m.Spills = own.Spills // The last run is no sign of too little memory.
	err = s.spill()
	return s.runs, err
}

// addRecords passes a run through a batch, and returns what is left in that.
func (s *Sorter) addRecords(run Run, batch []byte) ([]byte, error) {
	const batchSize = 16 << 10 // It stays in the processor's cache.
	source, err := run.Open()
	if err != nil {
		return nil, run.Blame(err)
	}
	defer source.Close()
	for reader := segment.NewReader(source, s.first, run.Widest); ; {
		more, err := reader.Next()
		if err != nil {
			return nil, run.Blame(err)
		} else if !more {
			return batch, nil
		}
		batch = abi.AppendRecord(batch, reader.Key, reader.Value)
		if len(batch) >= batchSize {
			if err := s.Add(batch); err != nil {
				return nil, err
			}
			s.merger.Tick()
			batch = batch[:0]
		}
	}
}

// A stateFolder folds what are states already.
type stateFolder struct {
	Folder
	scratch []byte
}

func (*stateFolder) Start(dst, state []byte) ([]byte, error) { return append(dst, state...), nil }

func (f *stateFolder) Fold(state, other []byte) (bool, error) {
	f.scratch = append(f.scratch[:0], state...)
	merged, err := f.Merge(f.scratch, other)
	if err != nil || len(merged) != len(state) {
		return false, err
	}
	copy(state, merged)
	return true, nil
}
