package task

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/amsdk/mr/engine/aggregate"
	"github.com/bobbin-run/bobbin/amsdk/mr/format"
	"github.com/bobbin-run/bobbin/mapreduce/internal/data/extsort"
	"github.com/bobbin-run/bobbin/mapreduce/internal/data/segment"
	"github.com/bobbin-run/bobbin/mapreduce/internal/data/shuffle"
	mapreducev1 "github.com/bobbin-run/bobbin/proto/bobbin/mapreduce/v1"
)

// mapOutputs keeps the files of one of a task's outputs on its node.
type mapOutputs struct {
	session *session
	number  int // among the stage's outputs
	kept    []segment.Stats
}

func (m *mapOutputs) create() (io.WriteCloser, error) {
	s := m.session
	file, err := s.runner.Keep(shuffle.MapOutputName(s.task.Destination, m.number, len(m.kept)))
	if err != nil {
		return nil, fmt.Errorf("keep the map output: %w", err)
	}
	return file, nil
}

// close has no sync: a map output that a crash damages fails its checksums and is made again.
func (m *mapOutputs) close(file io.Closer, stats segment.Stats, err error) error {
	if err := errors.Join(err, file.Close()); err != nil {
		return fmt.Errorf("write the map output: %w", err)
	}
	m.kept = append(m.kept, stats)
	return nil
}

func (m *mapOutputs) describe(result *mapreducev1.OutputResult) {
	result.MapOutputs = int32(len(m.kept))
	for _, stats := range m.kept {
		result.RecordsWritten += stats.Records
		result.BytesWritten += stats.Bytes
		result.Digest += stats.Digest
		result.WidestBytes = max(result.WidestBytes, int64(stats.Widest))
	}
}

// A keptSink writes records as they come, in one partition.
type keptSink struct {
	mapOutputs
	study  sink // sees the records too, unless it is nil
	file   io.WriteCloser
	writer *segment.Writer
}

func (s *session) newKeptSink(number int, o abi.Output) sink {
	k := &keptSink{mapOutputs: mapOutputs{session: s, number: number}}
	switch o.Sink.For {
	case abi.Shuffle:
		k.study = sampleSink{extsort.NewSampler(int(s.given(number).SampleSize), uint64(s.task.Index)), 1}
	case abi.Parquet:
		k.study = surveySink{format.NewSurveyor(o)}
	}
	return k
}

func (k *keptSink) Add(batch []byte) (err error) {
	if k.file == nil {
		if k.file, err = k.create(); err != nil {
			return err
		}
		k.writer = segment.NewWriter(k.file, 0)
	}
	limit := int(k.session.runner.Budget.Record)
	for rest := batch; len(rest) > 0; {
		key, value, after, ok := abi.CutRecord(rest)
		switch size := len(key) + len(value); {
		case !ok:
			return extsort.ErrMalformed
		case size > limit:
			return extsort.TooLarge(size, limit)
		}
		if err := k.writer.Add(key, value); err != nil {
			return fmt.Errorf("write the map output: %w", err)
		}
		rest = after
	}
	if k.study != nil {
		return k.study.Add(batch)
	}
	return nil
}

func (k *keptSink) finish(result *mapreducev1.OutputResult) error {
	if file := k.file; file != nil {
		k.file = nil
		k.writer.EndSegment()
		stats, err := k.writer.Finish()
		if err := k.close(file, stats, err); err != nil {
			return err
		}
	}
	k.describe(result)
	result.RecordsEmitted = result.RecordsWritten
	if k.study != nil {
		return k.study.finish(result)
	}
	return nil
}

func (k *keptSink) abandon() {
	if k.file != nil {
		_ = k.file.Close() // the task has failed already
	}
}

// A shuffleSink keeps each full sort buffer as a map output of its own, as often
// as the task may. The sorter spills the rest, and merges that into the last.
type shuffleSink struct {
	mapOutputs
	sorter       *extsort.Sorter
	maxOverflows int
	// These are set if the shuffle needs them.
	partitions uint32 // that the guest chooses among
	limiter    *extsort.Limiter
	spreader   *extsort.Spreader
}

// sortArena returns the memory for the one sink that is open. It is smaller by what tables take.
func (s *session) sortArena() (_ *extsort.Arena, err error) {
	r := s.runner
	if r.arena == nil {
		if r.arena, err = extsort.NewArena(int(r.Budget.Sort)); err != nil {
			return nil, err
		}
	}
	return r.arena, s.makeRoom()
}

func (s *session) newMerger(of abi.Output) *extsort.Merger {
	m := &extsort.Merger{Dir: s.scratch, Memory: int(s.runner.Budget.Merge), Combine: of.Sink.Combine, Tick: s.progress.Step}
	if m.Combine == abi.Aggregated {
		m.Folder = aggregate.New(of)
	}
	s.mergers = append(s.mergers, m)
	return m
}

func (s *session) openShuffleSink(number int, o abi.Output) (sink, error) {
	arena, err := s.sortArena()
	if err != nil {
		return nil, err
	}
	given, budget := s.given(number), s.runner.Budget
	sorter := extsort.NewSorter(arena, s.newMerger(o), int(given.Partitions), int(budget.Record))
	sorter.Unordered = o.Sink.Unordered || given.MaySkipSort
	out := &shuffleSink{mapOutputs: mapOutputs{session: s, number: number}, sorter: sorter, maxOverflows: int(given.MaxOverflows)}
	switch {
	case o.Sink.Partition == abi.ByRange:
		sorter.Partition = extsort.ByRange(given.Bounds)
	case o.Sink.Partition == abi.ByGuest:
		sorter.Partition, out.partitions = binary.BigEndian.Uint32, uint32(given.Partitions)
	case o.Sink.Spreads:
		out.spreader = extsort.NewSpreader(int(given.Partitions))
		sorter.Partition = out.spreader.Partition
	}
	if o.Sink.Limit > 0 {
		out.limiter = &extsort.Limiter{Limit: o.Sink.Limit, Memory: int(budget.Merge)}
	}
	return out, nil
}

func (s *shuffleSink) Add(batch []byte) error {
	if s.partitions > 0 {
		if err := s.wrapPartitions(batch); err != nil {
			return err
		}
	}
	if s.limiter != nil {
		passed, dropped, err := s.limiter.Filter(batch)
		if err != nil {
			return err
		}
		batch = passed
		s.sorter.Records += dropped
	}
	if len(s.kept) < s.maxOverflows && s.sorter.Overflows(batch) {
		if err := s.keep(); err != nil {
			return err
		}
	}
	return s.sorter.Add(batch)
}

// wrapPartitions takes the number before each key modulo the partitions. All keys of
// a partition then start with the same number, so it does not change their order.
func (s *shuffleSink) wrapPartitions(batch []byte) error {
	for len(batch) > 0 {
		var key []byte
		key, _, batch, _ = abi.CutRecord(batch)
		if len(key) < abi.PartitionSize {
			return jobError{errors.New("the job wrote a key without the partition that its plan promises")}
		}
		binary.BigEndian.PutUint32(key, binary.BigEndian.Uint32(key)%s.partitions)
	}
	return nil
}

func (s *shuffleSink) keep() error {
	file, err := s.create()
	if err != nil {
		return err
	}
	stats, err := s.sorter.Finish(file)
	return s.close(file, stats, err)
}

func (s *shuffleSink) finish(result *mapreducev1.OutputResult) error {
	// A master of feature level 0 has every map output fetched, even an empty one.
	if s.sorter.Records > 0 || len(s.session.task.Outputs) == 0 {
		if err := s.keep(); err != nil {
			return err
		}
	}
	s.describe(result)
	result.RecordsEmitted = s.sorter.Records
	result.Unsorted = s.session.given(s.number).MaySkipSort && s.sorter.Unordered
	if s.spreader != nil {
		result.Overloaded = s.spreader.Overloaded()
	}
	return nil
}

// abandon has nothing to do: the runner removes spills, and the node map outputs.
func (*shuffleSink) abandon() {}
