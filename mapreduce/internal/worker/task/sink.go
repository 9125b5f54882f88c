package task

import (
	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/amsdk/mr/format"
	"github.com/bobbin-run/bobbin/mapreduce/internal/data/extsort"
	mapreducev1 "github.com/bobbin-run/bobbin/proto/bobbin/mapreduce/v1"
)

// A sink is a task's output: one implementation for each format.
type sink interface {
	Add(batch []byte) error
	// finish makes the output complete and safe, and describes it in result.
	finish(result *mapreducev1.OutputResult) error
	// abandon undoes what it can, unless finish has succeeded.
	abandon()
}

// given returns what the master has said about one of the stage's outputs.
func (s *session) given(number int) *mapreducev1.TaskOutput {
	t := s.task
	if len(t.Outputs) == 0 { // The master is of feature level 0.
		return &mapreducev1.TaskOutput{
			Part: t.Part, Bounds: t.Bounds, Partitions: t.Partitions, SampleSize: t.SampleSize, MaxOverflows: t.MaxOverflows,
		}
	}
	return t.Outputs[number]
}

// openSink opens the stage's output of the given number. Only one can be open at a time.
func (s *session) openSink(number int) (sink, error) {
	o, given := s.stage.Outputs()[number], s.given(number)
	switch o.Sink.Format {
	case abi.Sample:
		return s.newSampleSink(given), nil
	case abi.Tally:
		return &tallySink{}, nil
	case abi.Kept:
		return s.newKeptSink(number, o), nil
	case abi.Shuffle:
		return s.openShuffleSink(number, o)
	}
	return s.openFile(o, given.Part, given.Survey)
}

// A sampleSink keeps some of the keys that a stage emits, for its master.
type sampleSink struct {
	*extsort.Sampler
	scale float64 // the task's input, over the part of it that is read
}

func (s *session) newSampleSink(given *mapreducev1.TaskOutput) sink {
	sampler := sampleSink{extsort.NewSampler(int(given.SampleSize), uint64(s.task.Index)), 1}
	if read := s.split().Size(); read > 0 {
		sampler.scale = float64(s.task.InputBytes) / float64(read)
	}
	return sampler
}

func (s sampleSink) finish(result *mapreducev1.OutputResult) error {
	sample := s.Sample()
	result.Sample = &mapreducev1.Sample{Keys: sample.Keys, Weight: sample.Weight * s.scale}
	return nil
}

func (sampleSink) abandon() {}

// A tallySink counts records, for its master.
type tallySink struct{ records int64 }

func (t *tallySink) Add(batch []byte) error {
	for ; len(batch) > 0; t.records++ {
		var ok bool
		if _, _, batch, ok = abi.CutRecord(batch); !ok {
			return extsort.ErrMalformed
		}
	}
	return nil
}

func (t *tallySink) finish(result *mapreducev1.OutputResult) error {
	result.RecordsEmitted = t.records
	return nil
}

func (*tallySink) abandon() {}

// A surveySink finds the types that a Parquet output needs, for its master.
type surveySink struct{ *format.Surveyor }

func (s surveySink) finish(result *mapreducev1.OutputResult) error {
	result.Survey = s.Survey()
	return nil
}

func (surveySink) abandon() {}
