package task

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"time"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/amsdk/mr/format"
	"github.com/bobbin-run/bobbin/amsdk/mr/parquet"
	"github.com/bobbin-run/bobbin/mapreduce/internal/data/extsort"
	"github.com/bobbin-run/bobbin/mapreduce/internal/data/input"
	mapreducev1 "github.com/bobbin-run/bobbin/proto/bobbin/mapreduce/v1"
)

// A source is a task's input: one implementation for each format.
type source interface {
	// Fill appends records to batch until it holds size bytes, and returns how
	// many. There is at least one, unless the input has ended.
	Fill(batch []byte, size int) ([]byte, int, error)
	BytesRead() int64
	// Place says cheaply where the latest batch starts.
	Place() string
	// Locate says where record i of the latest batch is, or one before it.
	Locate(i int) string
	// blame says which input a guest failed on.
	blame(abi.Failure) string
	// File is the path that the latest batch came from, if any.
	File() string
	// count adds the counters of the source's own.
	count(*mapreducev1.Counters)
	Close()
}

func (s *session) openSource(plan abi.Plan) (source, error) {
	stage := plan.Stages[s.task.Stage]
	if stage.Source.Format == abi.Shuffle {
		return s.openShuffle(plan.Outputs()[stage.Source.From[0]], !stage.Copies)
	}
	if stage.Source.Format == abi.Range {
		return &rangeSource{split: s.split()}, nil
	}
	reader := input.NewReader(s.runner.Files, s.split(), stage.Source, int(s.runner.Budget.Record))
	reader.Text.Skip = s.skip
	reader.Parquet.Skip, reader.Parquet.Tick, reader.Parquet.Sample = s.skip, s.progress.Step, s.rowStep()
	return fileSource{reader, stage.Repeats}, nil
}

// split is what the task reads. For a sample that is a part of its pieces,
// unless finding rows in the middle of a table would cost more than it saves.
func (s *session) split() input.Split {
	split := input.SplitOf(s.task.Pieces)
	if from := s.stage.Source.Format; s.stage.Sink.Format == abi.Sample && from != abi.CSV && from != abi.TSV && from != abi.Parquet {
		return split.Thin()
	}
	return split
}

// rowStep is 1, except that a sample of Parquet takes one row in so many, from all over each row group.
func (s *session) rowStep() int64 {
	if s.stage.Source.Format != abi.Parquet || s.stage.Sink.Format != abi.Sample {
		return 1
	}
	split := s.split()
	return max(split.Size()/max(split.Thin().Size(), 1), 1)
}

type fileSource struct {
	*input.Reader
	repeats bool
}

func (f fileSource) blame(failure abi.Failure) string { return f.Locate(failure.Record - 1) }

func (f fileSource) count(c *mapreducev1.Counters) {
	c.DecimalComma, c.UnclearPoint = []byte(f.Text.Marks.Comma), []byte(f.Text.Marks.Unclear)
	add := func(group, name string, value int64) {
		if value > 0 && !f.repeats {
			c.Named = append(c.Named, &mapreducev1.Counter{Group: group, Name: name, Value: value})
		}
	}
	add("passed over", "title rows", f.Text.Passed.Titles)
	add("passed over", "blank rows", f.Text.Passed.Blanks)
	add("passed over", "repeated headers", f.Text.Passed.Headers)
	for name, value := range f.Parquet.Counts {
		add(parquet.CounterGroup, name, value)
	}
}

// A rangeSource counts through its pieces.
type rangeSource struct {
	split        input.Split // what is left
	first, given int64       // the latest batch's first number, and how many there were in all
}

func (r *rangeSource) Fill(batch []byte, size int) ([]byte, int, error) {
	for len(r.split) > 0 && r.split[0].Start == r.split[0].End {
		r.split = r.split[1:]
	}
	if len(r.split) == 0 {
		return batch, 0, nil
	}
	p := &r.split[0]
	var value [8]byte
	for r.first = p.Start; len(batch) < size && p.Start < p.End; p.Start++ {
		batch = abi.AppendRecord(batch, nil, binary.BigEndian.AppendUint64(value[:0], uint64(p.Start)^abi.SignBit))
	}
	r.given += p.Start - r.first
	return batch, int(p.Start - r.first), nil
}

func (r *rangeSource) BytesRead() int64           { return r.given }
func (r *rangeSource) Place() string              { return r.Locate(0) }
func (r *rangeSource) Locate(i int) string        { return fmt.Sprint("number ", r.first+int64(i)) }
func (r *rangeSource) blame(f abi.Failure) string { return r.Locate(f.Record - 1) }
func (*rangeSource) File() string                 { return "" }
func (*rangeSource) count(*mapreducev1.Counters)  {}
func (*rangeSource) Close()                       {}

func (s *session) newMerger(combine abi.Combiner) *extsort.Merger {
	m := &extsort.Merger{Dir: s.scratch, Memory: int(s.runner.Budget.Merge), Combine: combine, Tick: s.progress.Step}
	s.mergers = append(s.mergers, m)
	return m
}

// A shuffleSource is one partition of every map output, merged as it arrives.
type shuffleSource struct {
	*extsort.Stream
	keys    abi.Schema
	sum     *abi.Field // the type that values must fit, if they are sums
	prefix  int        // bytes before each key that only chose its partition
	grouped bool       // mark a key's later records with abi.SameKey

	fetched int64
	any     bool   // there has been a record
	ended   bool   // there is no further one
	key     []byte // of the latest record
	first   []byte // key of the latest batch's first record
}

func (s *session) openShuffle(from abi.Output, grouped bool) (source, error) {
	source := &shuffleSource{keys: from.Key, grouped: grouped && from.Sink.Combine == abi.NoCombiner}
	if from.Sink.Partition == abi.ByGuest {
		source.prefix = abi.PartitionSize
	}
	if from.Sink.Combine.IsSum() {
		source.sum = &from.Value[0]
	}
	partition := int(s.task.Index)
	runs := make([]extsort.Run, len(s.task.MapOutputs))
	for i, m := range s.task.MapOutputs {
		runs[i] = extsort.Run{
			Widest: int(m.WidestBytes),
			Open: func() (io.ReadCloser, error) {
				s.progress.Step()
				defer addTime(&s.result.ShuffleSeconds, time.Now())
				body, err := s.runner.Fetch(s.ctx, m.Node, m.Name, partition)
				return counted{body, &source.fetched, &s.result.ShuffleSeconds}, err
			},
			Blame: func(err error) error {
				return fetchError{fmt.Errorf("fetch map output %s from node %s: %w", m.Name, m.Node, err), i}
			},
		}
	}
	var err error
	source.Stream, err = s.newMerger(from.Sink.Combine).Open(runs, partition, 1)
	return source, err
}

func (s *shuffleSource) Fill(batch []byte, size int) ([]byte, int, error) {
	records := 0
	for ; len(batch) < size && !s.ended; records++ {
		ok, err := s.Next()
		s.ended = !ok
		if s.ended {
			return batch, records, err
		}
		key := s.Key[min(s.prefix, len(s.Key)):]
		if s.sum != nil {
			if err := s.sum.CheckSum(extsort.Combined(s.Value)); err != nil {
				return nil, 0, withPlace(jobError{err}, s.describe(key))
			}
		}
		if records == 0 {
			s.first = append(s.first[:0], key[:min(len(key), abi.MaxFailureText)]...)
		}
		if s.grouped && s.any && bytes.Equal(key, s.key) {
			batch = abi.AppendValue(batch, s.Value)
			continue
		}
		batch = abi.AppendRecord(batch, key, s.Value)
		if s.grouped {
			s.key, s.any = append(s.key[:0], key...), true
		}
	}
	return batch, records, nil
}

func (s *shuffleSource) BytesRead() int64           { return s.fetched }
func (s *shuffleSource) Place() string              { return s.describe(s.first) }
func (s *shuffleSource) Locate(int) string          { return s.Place() }
func (s *shuffleSource) blame(f abi.Failure) string { return s.describe([]byte(f.Key)) }
func (s *shuffleSource) describe(key []byte) string { return "key " + format.Describe(s.keys, key) }
func (*shuffleSource) File() string                 { return "" }
func (*shuffleSource) count(*mapreducev1.Counters)  {}

type counted struct {
	io.ReadCloser
	total   *int64
	seconds *float64
}

func addTime(seconds *float64, since time.Time) { *seconds += time.Since(since).Seconds() }

func (c counted) Read(p []byte) (int, error) {
	defer addTime(c.seconds, time.Now())
	n, err := c.ReadCloser.Read(p)
	*c.total += int64(n)
	return n, err
}
