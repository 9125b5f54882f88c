package mrtest

import (
	"bytes"
	"fmt"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// A sink takes the batches for one of a task's outputs.
type sink interface {
	Add(batch []byte) error
	Flush() error
}

// openSink opens the plan's output of the given number, which is the only one of stage.
func (r *run) openSink(number int, stage abi.Stage) (sink, error) {
	if stage.Sink.Format == abi.Shuffle {
		return shuffleSink{&r.shuffles[number], stage.Sink.Partition == abi.ByGuest}, nil
	}
	return r.openFile(stage.Outputs()[0], nil)
}

type shuffleSink struct {
	records     *[]record
	partitioned bool // a partition's number comes before each key
}

func (s shuffleSink) Add(batch []byte) error {
	for batch = bytes.Clone(batch); len(batch) > 0; {
		var rec record
		rec.key, rec.value, batch, _ = abi.CutRecord(batch)
		if size := len(rec.key) + len(rec.value); size > maxRecord {
			return fmt.Errorf("the job emitted a record of %d bytes, and the limit at the default --memory is %d", size, maxRecord)
		}
		if s.partitioned {
			rec.key = rec.key[abi.PartitionSize:]
		}
		*s.records = append(*s.records, rec)
	}
	return nil
}

func (shuffleSink) Flush() error { return nil }
