package task

import (
	"errors"
	"fmt"

	mapreducev1 "github.com/bobbin-run/bobbin/proto/bobbin/mapreduce/v1"
)

// outputs is all that a task writes. The first output to get a batch, which is likely to be the
// busiest, is written as its batches come. Those of the others wait in spools, and are written one output
// after another when the input has ended. So a task needs one sort buffer and one
// compressor, however many outputs it has.
type outputs struct {
	session *session
	open    sink // nil until there is a batch
	number  int  // of the open one
	spools  []spool
}

func (s *session) newOutputs() *outputs {
	return &outputs{session: s, spools: make([]spool, 1+len(s.stage.More))}
}

func (o *outputs) count() int { return len(o.spools) }

func (o *outputs) start(number int) error {
	next, err := o.session.openSink(number)
	if err == nil {
		o.open, o.number = next, number
	}
	return err
}

func (o *outputs) add(output int, batch []byte) error {
	if len(batch) == 0 {
		return nil
	}
	if o.open == nil {
		if err := o.start(output); err != nil {
			return err
		}
	}
	if output == o.number {
		return o.open.Add(batch)
	}
	if err := o.spools[output].add(o.session.scratch, batch); err != nil {
		return fmt.Errorf("hold an output on scratch disk: %w", err)
	}
	return nil
}

// finish completes every output, and describes them in the task's result.
func (o *outputs) finish() error {
	results := make([]*mapreducev1.OutputResult, o.count())
	if o.open != nil {
		results[o.number] = &mapreducev1.OutputResult{}
		if err := o.open.finish(results[o.number]); err != nil {
			return err
		}
	}
	for i := range results {
		if results[i] == nil {
			results[i] = &mapreducev1.OutputResult{}
			if err := o.writeSpooled(i, results[i]); err != nil {
				return err
			}
		}
	}
	summarize(o.session.result, results)
	return nil
}

func summarize(result *mapreducev1.Result, outputs []*mapreducev1.OutputResult) {
	result.Outputs, result.Sample, result.Overflows = outputs, outputs[0].Sample, max(outputs[0].MapOutputs-1, 0)
	for i, o := range outputs {
		result.Counters.RecordsEmitted += o.RecordsEmitted
		result.Counters.RecordsWritten += o.RecordsWritten
		result.Counters.BytesWritten += o.BytesWritten
		// Each output has its own odd factor, so the digest changes when two trade their records.
		result.Digest += o.Digest * uint64(2*i+1)
		result.WidestBytes = max(result.WidestBytes, o.WidestBytes)
	}
}

func (o *outputs) writeSpooled(i int, result *mapreducev1.OutputResult) error {
	if err := o.start(i); err != nil {
		return err
	}
	for s := o.session; ; {
		batch, err := o.spools[i].next(s.runner.batch)
		if err != nil {
			return fmt.Errorf("read an output back from scratch disk: %w", err)
		}
		if len(batch) == 0 {
			return errors.Join(o.open.finish(result), o.spools[i].remove())
		}
		s.runner.batch = batch
		s.progress.Step()
		if err := o.open.Add(batch); err != nil {
			return err
		}
	}
}

// abandon undoes what it can, unless finish has succeeded.
func (o *outputs) abandon() {
	if o.open != nil {
		o.open.abandon()
	}
	for i := range o.spools {
		_ = o.spools[i].remove() // the task has failed already
	}
}
