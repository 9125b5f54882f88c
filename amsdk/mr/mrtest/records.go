package mrtest

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/amsdk/mr/format"
)

// maxRecord is that of a worker of the default size.
const maxRecord = 8 << 20

type record struct{ key, value []byte }

// A source gives a task its batches, and then an empty one.
type source interface {
	next() ([]byte, error)
	file() string
	blame(abi.Failure) string
}

func (r *run) openSource(stage abi.Stage) (source, error) {
	switch stage.Source.Format {
	case abi.Shuffle:
		return r.merge(stage.Source.From)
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

// A shuffle is one batch.
type shuffle struct {
	keys  abi.Schema
	batch []byte
}

func (r *run) merge(from []int) (*shuffle, error) {
	var records []record
	for _, output := range from {
		records = append(records, r.shuffles[output]...)
	}
	slices.SortFunc(records, func(a, b record) int {
		return cmp.Or(bytes.Compare(a.key, b.key), bytes.Compare(a.value, b.value))
	})
	writer := r.sinks[from[0]]
	s := &shuffle{keys: writer.Key}
	for len(records) > 0 {
		key, size := records[0].key, 1
		for size < len(records) && bytes.Equal(records[size].key, key) {
			size++
		}
		group := records[:size]
		records = records[size:]
		if writer.Sink.Combine != abi.NoCombiner {
			value, err := combine(group, writer.Sink.Combine, writer.Value[0])
			if err != nil {
				return nil, fmt.Errorf("%w\n  input: key %s", err, format.Describe(s.keys, key))
			}
			group = []record{{key, value}}
		}
		s.batch = abi.AppendRecord(s.batch, key, group[0].value)
		for _, later := range group[1:] {
			s.batch = abi.AppendValue(s.batch, later.value)
		}
	}
	return s, nil
}

// combine returns the one value that a combiner makes of a key's records.
func combine(group []record, combiner abi.Combiner, field abi.Field) ([]byte, error) {
	total, carries := binary.BigEndian.Uint64(group[0].value), int64(0)
	for _, later := range group[1:] {
		result, carry := combiner.Combine(total, binary.BigEndian.Uint64(later.value))
		total, carries = result, carries+carry
	}
	if combiner.IsSum() {
		if err := field.CheckSum(total, carries); err != nil {
			return nil, err
		}
	}
	return binary.BigEndian.AppendUint64(nil, total), nil
}

func (s *shuffle) next() (batch []byte, _ error) {
	batch, s.batch = s.batch, nil
	return batch, nil
}

func (*shuffle) file() string                 { return "" }
func (s *shuffle) blame(f abi.Failure) string { return "key " + format.Describe(s.keys, []byte(f.Key)) }
