package task

import (
	"encoding/binary"
	"fmt"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/amsdk/mr/parquet"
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
	switch stage.Source.Format {
	case abi.Shuffle:
		return s.openShuffle(plan.Outputs()[stage.Source.From[0]], !stage.Copies)
	case abi.Kept:
		from := plan.Outputs()[stage.Source.From[0]]
		return s.newBatchSource(from.Key, s.readBatches(s.sourceSpan(), 0, 1)), nil
	case abi.Joined:
		return s.openJoin(plan.Outputs()[stage.Source.From[0]], plan.Outputs()[stage.Source.Right[0]])
	case abi.Range:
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

func (r *rangeSource) BytesRead() int64 { return r.given }
func (r *rangeSource) Place() string    { return r.Locate(0) }
func (r *rangeSource) Locate(i int) string {
	if i < 0 {
		return ""
	}
	return fmt.Sprint("number ", r.first+int64(i))
}

func (r *rangeSource) blame(f abi.Failure) string { return r.Locate(f.Record - 1) }
func (*rangeSource) File() string                 { return "" }
func (*rangeSource) count(*mapreducev1.Counters)  {}
func (*rangeSource) Close()                       {}
