package memhost

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/amsdk/mr/engine/aggregate"
	"github.com/bobbin-run/bobbin/amsdk/mr/format"
)

// An exchange gives all its records in one batch.
type exchange struct {
	keys    abi.Schema
	records []record
	batch   []byte
}

func newExchange(keys abi.Schema, records []record, grouped bool) *exchange {
	e := &exchange{keys: keys, records: records}
	for i, r := range records {
		if grouped && i > 0 && bytes.Equal(r.key, records[i-1].key) {
			e.batch = abi.AppendValue(e.batch, r.value)
		} else {
			e.batch = abi.AppendRecord(e.batch, r.key, r.value)
		}
	}
	return e
}

func (e *exchange) next() (batch []byte, _ error) {
	batch, e.batch = e.batch, nil
	return batch, nil
}

func (*exchange) file() string { return "" }

// blame takes a guest that has started on no record to be past the last.
func (e *exchange) blame(f abi.Failure) string {
	if len(e.keys) == 0 {
		return ""
	}
	return "key " + format.Describe(e.keys, e.records[cmp.Or(f.Record, len(e.records))-1].key)
}

func gather(exchanges [][]record, outputs []int) (records []record) {
	for _, output := range outputs {
		records = append(records, exchanges[output]...)
	}
	return records
}

func sorted(records []record) []record {
	slices.SortFunc(records, func(a, b record) int {
		return cmp.Or(bytes.Compare(a.key, b.key), bytes.Compare(a.value, b.value))
	})
	return records
}

func (r *run) merge(from []int) (*exchange, error) {
	records, writer := sorted(gather(r.exchanges, from)), r.sinks[from[0]]
	if writer.Sink.Limit > 0 {
		records = records[:min(int64(len(records)), writer.Sink.Limit)]
	}
	if writer.Sink.Combine == abi.NoCombiner {
		return newExchange(writer.Key, records, true), nil
	}
	var results []record
	if len(records) == 0 && len(writer.Key) == 0 && writer.Sink.Single { // A total is there even for no records.
		value, err := aggregate.New(writer).FinishEmpty(nil)
		return newExchange(nil, []record{{value: value}}, false), err
	}
	combine := combinerOf(writer)
	for len(records) > 0 {
		key, size := records[0].key, 1
		for size < len(records) && bytes.Equal(records[size].key, key) {
			size++
		}
		value, err := combine(records[:size])
		if err != nil && len(writer.Key) > 0 {
			return nil, fmt.Errorf("%w\n  input: key %s", err, format.Describe(writer.Key, key))
		} else if err != nil {
			return nil, err
		}
		results, records = append(results, record{key, value}), records[size:]
	}
	return newExchange(writer.Key, results, false), nil
}

// combinerOf returns the function that makes one value of a key's records.
func combinerOf(o abi.Output) func(group []record) ([]byte, error) {
	if o.Sink.Combine != abi.Aggregated {
		return func(group []record) ([]byte, error) { return combineWords(group, o.Sink.Combine, o.Value[0]) }
	}
	program := aggregate.New(o)
	return func(group []record) (_ []byte, err error) {
		state := bytes.Clone(group[0].value)
		for _, later := range group[1:] {
			if state, err = program.Merge(state, later.value); err != nil {
				return nil, err
			}
		}
		return program.Finish(nil, state)
	}
}

func combineWords(group []record, combiner abi.Combiner, field abi.Field) ([]byte, error) {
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
