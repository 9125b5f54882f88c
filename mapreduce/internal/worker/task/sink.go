package task

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/mapreduce/internal/data/extsort"
	"github.com/bobbin-run/bobbin/mapreduce/internal/data/segment"
	"github.com/bobbin-run/bobbin/mapreduce/internal/data/shuffle"
	mapreducev1 "github.com/bobbin-run/bobbin/proto/bobbin/mapreduce/v1"
)

// A sink is a task's output: one implementation for each format.
type sink interface {
	Add(batch []byte) error
	// finish makes the output complete and safe, and adds its figures to result.
	finish(result *mapreducev1.Result) error
	// abandon undoes what it can, unless finish has succeeded.
	abandon()
}

// openSink opens the stage's output of the given number. Only one can be open at a time.
func (s *session) openSink(number int) (sink, error) {
	o := s.stage.Outputs()[number]
	given := &mapreducev1.TaskOutput{Part: s.task.Part, Bounds: s.task.Bounds, Survey: s.task.Survey}
	if number > 0 {
		given = s.task.MoreOutputs[number-1]
	}
	switch o.Sink.Format {
	case abi.Sample:
		return s.newSampleSink(), nil
	case abi.Shuffle:
		return s.openShuffleSink(number, o.Sink, given.Bounds)
	}
	return s.openFile(o, given.Part, given.Survey)
}

// sortArena returns the memory for the one sink that is open.
func (r *Runner) sortArena() (_ *extsort.Arena, err error) {
	if r.arena == nil {
		r.arena, err = extsort.NewArena(int(r.Budget.Sort))
	}
	return r.arena, err
}

func (s *session) openShuffleSink(number int, to abi.Sink, bounds [][]byte) (sink, error) {
	r := s.runner
	arena, err := r.sortArena()
	if err != nil {
		return nil, err
	}
	sorter := extsort.NewSorter(arena, s.newMerger(to.Combine), int(s.task.Partitions), int(r.Budget.Record))
	out := &shuffleSink{sorter: sorter, runner: r, destination: s.task.Destination, number: number}
	if number == 0 {
		out.maxOverflows = int(s.task.MaxOverflows)
	}
	switch to.Partition {
	case abi.ByRange:
		sorter.Partition = extsort.ByRange(bounds)
	case abi.ByGuest:
		sorter.Partition = binary.BigEndian.Uint32
		return partitionedSink{out, uint32(s.task.Partitions)}, nil
	}
	return out, nil
}

// A partitionedSink is a shuffle whose guest puts a number before each key.
type partitionedSink struct {
	*shuffleSink
	partitions uint32
}

// Add takes each number modulo the partitions. All keys of a partition then start
// with the same number, so it does not change their order.
func (p partitionedSink) Add(batch []byte) error {
	for rest := batch; len(rest) > 0; {
		var key []byte
		key, _, rest, _ = abi.CutRecord(rest)
		if len(key) < abi.PartitionSize {
			return jobError{errors.New("the job wrote a key without the partition that its plan promises")}
		}
		binary.BigEndian.PutUint32(key, binary.BigEndian.Uint32(key)%p.partitions)
	}
	return p.shuffleSink.Add(batch)
}

// A shuffleSink keeps each full sort buffer as a map output of its own, as often
// as the task may. The sorter spills the rest, and merges that into the last.
type shuffleSink struct {
	sorter       *extsort.Sorter
	runner       *Runner
	destination  string
	number       int // among the stage's outputs
	maxOverflows int
	kept         []segment.Stats
}

func (s *shuffleSink) Add(batch []byte) error {
	if len(s.kept) < s.maxOverflows && s.sorter.Overflows(batch) {
		if err := s.keep(); err != nil {
			return err
		}
	}
	return s.sorter.Add(batch)
}

func (s *shuffleSink) keep() error {
	file, err := s.runner.Keep(shuffle.MapOutputName(s.destination, s.number, len(s.kept)))
	if err != nil {
		return fmt.Errorf("keep the map output: %w", err)
	}
	// No sync: a map output that a crash damages fails its checksums and is made again.
	stats, err := s.sorter.Finish(file)
	if err := errors.Join(err, file.Close()); err != nil {
		return fmt.Errorf("write the map output: %w", err)
	}
	s.kept = append(s.kept, stats)
	return nil
}

func (s *shuffleSink) finish(result *mapreducev1.Result) error {
	if err := s.keep(); err != nil {
		return err
	}
	c := result.Counters
	c.RecordsEmitted += s.sorter.Records
	result.Overflows += int32(len(s.kept) - 1)
	for _, stats := range s.kept {
		c.RecordsWritten += stats.Records
		c.BytesWritten += stats.Bytes
		// Each output has its own odd factor, so the digest changes when two trade their records.
		result.Digest += stats.Digest * uint64(2*s.number+1)
		result.WidestBytes = max(result.WidestBytes, int64(stats.Widest))
	}
	return nil
}

// abandon has nothing to do: the runner removes spills, and the node map outputs.
func (*shuffleSink) abandon() {}

// A sampleSink keeps some of the keys that a stage emits, for its master.
type sampleSink struct {
	*extsort.Sampler
	scale float64 // the task's input, over the part of it that is read
}

func (s *session) newSampleSink() sink {
	sampler := sampleSink{extsort.NewSampler(int(s.task.SampleSize), uint64(s.task.Index)), 1}
	if read := s.split().Size(); read > 0 {
		sampler.scale = float64(s.task.InputBytes) / float64(read) * float64(s.rowStep())
	}
	return sampler
}

func (s sampleSink) finish(result *mapreducev1.Result) error {
	sample := s.Sample()
	result.Sample = &mapreducev1.Sample{Keys: sample.Keys, Weight: sample.Weight * s.scale}
	return nil
}

func (sampleSink) abandon() {}
