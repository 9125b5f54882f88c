package memhost

import (
	"encoding/binary"
	"fmt"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// These are the limits of a worker of the default size.
const (
	maxRecord   = 8 << 20
	guestMemory = 96 << 20
)

type record struct{ key, value []byte }

// A source gives a task its batches, and then an empty one.
type source interface {
	next() ([]byte, error)
	file() string
	blame(abi.Failure) string
}

func (r *run) openSource(stage abi.Stage, previous [][]record) (source, error) {
	switch from := stage.Source.From; stage.Source.Format {
	case abi.Shuffle:
		return r.merge(from)
	case abi.Joined:
		return r.join(stage.Source)
	case abi.Kept:
		records := gather(r.exchanges, from)
		if r.round > 1 && len(stage.Source.Later) > 0 {
			records = gather(previous, stage.Source.Later)
		}
		return newExchange(r.sinks[from[0]].Key, records, false), nil
	case abi.Range:
		return &numbers{end: stage.Source.Size}, nil
	}
	return r.openFiles(stage)
}

type numbers struct{ first, at, end int64 }

func (n *numbers) next() (batch []byte, _ error) {
	for n.first = n.at; n.at < n.end && len(batch) < abi.BatchSize; n.at++ {
		batch = abi.AppendRecord(batch, nil, binary.BigEndian.AppendUint64(nil, uint64(n.at)^abi.SignBit))
	}
	return batch, nil
}

func (*numbers) file() string { return "" }
func (n *numbers) blame(f abi.Failure) string {
	return fmt.Sprint("number ", n.first+int64(f.Record)-1)
}
