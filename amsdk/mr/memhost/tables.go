package memhost

import (
	"slices"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/amsdk/mr/engine/hashjoin"
)

// A table is a side input, or the held side of a join.
type table struct {
	probe hashjoin.Probe
	fill  func(batch []byte, size int) []byte
}

// memoryFor returns room for a table of some records.
func memoryFor(records []record) []byte {
	size := 0
	for _, r := range records {
		size += len(r.key) + len(r.value)
	}
	return make([]byte, hashjoin.Size(int64(len(records)), int64(size)))
}

func (r *run) newTable(planned abi.Table) *table {
	records, from := sorted(gather(r.exchanges, planned.From)), r.sinks[planned.From[0]]
	held, hasNull := hashjoin.NewTable(memoryFor(records)), hashjoin.NullTest(from.Key)
	if planned.Join != 0 {
		slices.Reverse(records) // so that matches are found in ascending order
	}
	for _, r := range records {
		if !hasNull(r.key) {
			held.Add(r.key, r.value)
		}
	}
	held.Index()
	t := &table{probe: hashjoin.Probe{Table: held, Kind: planned.Join, Zero: hashjoin.ZeroOf(from.Value)}}
	t.fill = t.probe.Fill
	if planned.Join == 0 {
		t.fill = (&hashjoin.Scan{Table: held}).Fill
	}
	return t
}

func (r *run) join(source abi.Source) (*exchange, error) {
	side := func(records []record) hashjoin.Side {
		batch := hashjoin.Batch{Records: newExchange(nil, records, false).batch}
		return func(yield func(hashjoin.Batch, error) bool) { yield(batch, nil) }
	}
	keys, rights := r.sinks[source.From[0]].Key, gather(r.exchanges, source.Right)
	join := hashjoin.Join{
		Kind: source.Join, Left: side(gather(r.exchanges, source.From)), Right: side(rights), Memory: memoryFor(rights),
		HasNull: hashjoin.NullTest(keys), Zero: hashjoin.ZeroOf(r.sinks[source.Right[0]].Value),
	}
	var results []record
	err := join.Run(exchangeSink{records: &results}.Add)
	return newExchange(keys, results, false), err
}
