package memhost

import (
	"bytes"
	"fmt"

	"github.com/bobbin-run/bobbin/amsdk/mr/engine/aggregate"
	"github.com/bobbin-run/bobbin/amsdk/mr/format"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// A sink takes the batches for one of a task's outputs.
type sink interface {
	Add(batch []byte) error
	Flush() error
}

// openSink opens the plan's output of the given number, in a stage that reads the outputs from.
func (r *run) openSink(number int, o abi.Output, from []int) (sink, error) {
	if !o.Sink.Format.IsFiles() {
		r.exchanges[number] = nil
		to := exchangeSink{records: &r.exchanges[number], partitioned: o.Sink.Partition == abi.ByGuest}
		if o.Sink.Combine == abi.Aggregated {
			to.aggregates = aggregate.New(o)
		}
		return to, nil
	}
	surveyor := format.NewSurveyor(o)
	if format.NeedsSurvey(o) { // The stage then copies its input.
		if err := surveyor.Add(newExchange(nil, gather(r.exchanges, from), false).batch); err != nil {
			return nil, err
		}
	}
	return r.openFile(o, surveyor.Survey())
}

type exchangeSink struct {
	records     *[]record
	partitioned bool               // a partition's number comes before each key
	aggregates  *aggregate.Program // if set, each value becomes a state
}

func (s exchangeSink) Add(batch []byte) (err error) {
	for batch = bytes.Clone(batch); len(batch) > 0; {
		var rec record
		rec.key, rec.value, batch, _ = abi.CutRecord(batch)
		if size := len(rec.key) + len(rec.value); size > maxRecord {
			return fmt.Errorf("the job emitted a record of %d bytes, and the limit at the default --memory is %d", size, maxRecord)
		}
		if s.partitioned {
			rec.key = rec.key[abi.PartitionSize:]
		}
		if s.aggregates != nil {
			if rec.value, err = s.aggregates.Start(nil, rec.value); err != nil {
				return err
			}
		}
		*s.records = append(*s.records, rec)
	}
	return nil
}

func (exchangeSink) Flush() error { return nil }
