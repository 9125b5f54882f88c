// Package extsort partitions, combines and sorts records in bounded memory. It
// fills an arena, spills sorted runs to disk, and merges them in as many passes
// as it takes. Records are ordered by the bytes of their key and then of their
// value; it knows nothing of their types.
package extsort

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/internal/resource"
	"github.com/bobbin-run/bobbin/mapreduce/internal/data/segment"
)

// A RecordError is a record that cannot be sorted, which a retry would meet again.
type RecordError struct{ error }

// ErrMalformed is the error for a batch that is cut short, or has a value that its combiner does not take.
var ErrMalformed = RecordError{errors.New("the job wrote a record that does not have the types in its plan")}

// TooLarge returns the error for a record that is above the limit.
func TooLarge(size, limit int) error {
	return RecordError{fmt.Errorf("the job emitted a record of %v, and the limit at this --memory is %v",
		resource.Bytes(size), resource.Bytes(limit))}
}

// A Sorter turns one task's output into a file of sorted partitions.
type Sorter struct {
	merger     *Merger
	first      int // the number of its first partition
	partitions int
	maxRecord  int
	buffer     buffer
	table      *table // indexes the buffer when there is a combiner
	runs       []Run
	state      []byte // of a key's first value

	// Partition returns a key's partition. It may be replaced before the first Add.
	Partition func(key []byte) uint32
	// Unordered leaves the records of each partition in no particular order, though the same one for the same input.
	// With a combiner, that is a file for [Merger.Gather], and the first spill clears this: merging sorted spills shrinks them.
	Unordered bool
	Records   int64 // added so far
}

// NewSorter returns a sorter that works in arena, spills into the merger's
// folder, combines as the merger does, and refuses records above maxRecord.
func NewSorter(arena *Arena, merger *Merger, partitions, maxRecord int) *Sorter {
	s := &Sorter{merger: merger, partitions: partitions, maxRecord: maxRecord, buffer: buffer{memory: arena.memory}}
	s.Partition = func(key []byte) uint32 { return PartitionOf(key, partitions) }
	if merger.Combine != abi.NoCombiner {
		s.table = newTable(&s.buffer, merger.Combine)
	}
	return s
}

// Add takes a batch of records, which may come from anyone.
func (s *Sorter) Add(batch []byte) error {
	if s.merger.Combine == abi.Aggregated {
		return s.fold(batch)
	}
	for len(batch) > 0 {
		if s.table != nil {
			var added int
			batch, added = s.table.addShort(batch)
			s.Records += int64(added)
			if len(batch) == 0 {
				break
			}
		}
		key, value, rest, ok := abi.CutRecord(batch)
		if !ok || s.table != nil && len(value) != 8 {
			return ErrMalformed
		}
		if err := s.add(key, value); err != nil {
			return err
		}
		s.Records++
		batch = rest
	}
	return nil
}

func (s *Sorter) add(key, value []byte) error {
	if size := len(key) + len(value); size > s.maxRecord {
		return TooLarge(size, s.maxRecord)
	}
	if s.hold(key, value) {
		return nil
	}
	if err := s.spill(); err != nil || s.hold(key, value) {
		return err
	}
	return s.addRun(func(w *segment.Writer) error { // the record is larger than the arena
		home := s.Partition(key)
		for p := range uint32(s.partitions) {
			if p == home {
				if err := w.Add(key, value); err != nil {
					return err
				}
			}
			w.EndSegment()
		}
		return nil
	})
}

// Overflows reports whether the arena holds records, and may have no room for batch as well.
func (s *Sorter) Overflows(batch []byte) bool {
	mostRecords := s.buffer.count + len(batch)/abi.HeaderSize
	needed := s.buffer.used + len(batch) + mostRecords*entrySize
	return s.buffer.count > 0 && needed > len(s.buffer.memory)
}

// hold reports false if the arena is full.
func (s *Sorter) hold(key, value []byte) bool {
	if s.table != nil {
		return s.table.add(key, value)
	}
	return s.buffer.add(key, value, (s.buffer.count+1)*entrySize)
}

func (s *Sorter) spill() error {
	if s.buffer.count == 0 {
		return nil
	}
	err := s.addRun(s.writeBuffer)
	s.buffer.used, s.buffer.count = 0, 0
	if s.table != nil {
		s.table.rebuild(len(s.table.slots))
	}
	return err
}

func (s *Sorter) addRun(write func(*segment.Writer) error) error {
	s.Unordered = s.Unordered && s.table == nil
	run, err := s.merger.writeRun(s.first, write)
	s.runs = append(s.runs, run)
	return err
}

func (s *Sorter) writeBuffer(w *segment.Writer) error {
	arrange := s.buffer.sort
	if s.Unordered {
		arrange = s.buffer.group
	}
	entries := arrange(s.partitions, s.Partition)
	for p := range uint32(s.partitions) {
		for ; len(entries) > 0 && entries[0].partition == p; entries = entries[1:] {
			if len(entries)%lookahead == 0 {
				s.buffer.warm(entries[:lookahead])
			}
			if err := w.Add(s.buffer.record(entries[0].offset)); err != nil {
				return err
			}
		}
		w.EndSegment()
	}
	return nil
}

// Finish writes everything that was added, in the format of package segment. A
// sorter without a combiner then starts afresh.
func (s *Sorter) Finish(to io.Writer) (segment.Stats, error) {
	defer func() { s.runs, s.buffer.used, s.buffer.count = nil, 0, 0 }()
	write := s.writeBuffer
	if len(s.runs) > 0 {
		if err := s.spill(); err != nil {
			return segment.Stats{}, err
		}
		stream, err := s.merger.Open(s.runs, 0, s.partitions)
		if err != nil {
			return segment.Stats{}, err
		}
		defer stream.Close()
		write = stream.copyTo
	}
	w := segment.NewWriter(to, 0)
	if err := write(w); err != nil {
		return segment.Stats{}, err
	}
	return w.Finish()
}

// PartitionOf returns the partition of a key by its hash. It must give the same answer in every worker of a job.
func PartitionOf(key []byte, partitions int) uint32 {
	if partitions == 1 {
		return 0
	}
	// A CRC is linear, so similar keys need the multiplication to spread them.
	const goldenRatio = 0x9E3779B1
	mixed := crc32.Checksum(key, crc32.MakeTable(crc32.Castagnoli)) * goldenRatio
	return uint32(uint64(mixed) * uint64(partitions) >> 32)
}
