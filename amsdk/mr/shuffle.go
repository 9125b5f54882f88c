package mr

import (
	"encoding/binary"
	"iter"
	"unsafe"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// Reduce calls fn once for every key, and returns the pairs that it emits.
//
// A key's values arrive in ascending order. They are streamed, so there may be
// more than fit in memory, but they can be read only once and only until fn
// returns.
func Reduce[K, V, K2, V2 any](in Dataset[Pair[K, V]], fn func(key K, values iter.Seq[V], emit func(K2, V2)) error) Dataset[Pair[K2, V2]] {
	return reduce(newStep(in.job, "Reduce"), in, fn)
}

func reduce[K, V, K2, V2 any](s step, in Dataset[Pair[K, V]], fn func(K, iter.Seq[V], func(K2, V2)) error) Dataset[Pair[K2, V2]] {
	c := newPairCodec[K, V](s)
	return afterShuffle(shuffle(s, in, c, abi.Sink{}), func(emit func(K2, V2)) {
		eachGroup(s.job.task, c, func(key K, values iter.Seq[V]) {
			if err := fn(key, values, emit); err != nil {
				s.fail(err.Error())
			}
		})
	})
}

// PartitionBy chooses the task that gets each key in the step that follows,
// which must be one that works key by key. That task is partition(key), modulo
// the number of reducers. It sees its keys in ascending order.
//
// The result of partition must depend on the key alone. Equal keys reach it in
// one form: -0 as 0, any NaN as math.NaN(), and an empty []byte as nil.
func PartitionBy[K, V any](in Dataset[Pair[K, V]], partition func(key K) uint32) Dataset[Pair[K, V]] {
	in.partition = partition
	return in
}

// shuffle returns a new exchange, which in is written to.
func shuffle[K, V any](s step, in Dataset[Pair[K, V]], c pairCodec, to abi.Sink) *node {
	n := s.add(abi.Node{Op: abi.Exchange, Sink: to})
	partition, ok := in.partition.(func(K) uint32)
	if !ok {
		writePairs(n, in, c)
		return n
	}
	n.Sink.Partition = abi.ByGuest
	connect(n, in, c, pairUse(func(r abi.Route) func(K, V) {
		o, held, changed := s.job.task.newOutput(r.Output, pairCodec{}, 0), new(Pair[K, V]), c.key.places.changedByShuffle()
		var key, value []byte
		return func(k K, v V) {
			*held = Pair[K, V]{k, v}
			changed.renew(unsafe.Pointer(&held.Key))
			changed.dropEmptyBytes(unsafe.Pointer(&held.Key))
			key = c.key.places.append(append(key[:0], 0, 0, 0, 0), unsafe.Pointer(&held.Key), true)
			value = c.value.places.append(value[:0], unsafe.Pointer(&held.Value), true)
			binary.BigEndian.PutUint32(key, partition(held.Key))
			o.commit(abi.AppendRecord(o.batch[:o.size], key, value))
		}
	}))
	return n
}

// dropEmptyBytes sets the empty byte slices of the key at v to nil.
func (all places) dropEmptyBytes(v unsafe.Pointer) {
	for _, at := range all {
		if p := unsafe.Add(v, at.offset); at.kind == abi.Bytes && !at.pointer && len(*(*[]byte)(p)) == 0 {
			*(*[]byte)(p) = nil
		}
	}
}

// refusePartition fails a step that chooses its own partitions, if PartitionBy came just before.
func refusePartition[T any](s step, in Dataset[T]) {
	if in.partition != nil {
		s.fail("mr." + s.verb + " chooses its own partitions, and cannot follow mr.PartitionBy")
	}
}

// afterShuffle returns the pairs that run emits, in the stage that reads an exchange.
func afterShuffle[K, V any](exchange *node, run func(emit func(K, V))) Dataset[Pair[K, V]] {
	out := newDataset[Pair[K, V]](exchange)
	exchange.start = func() { run(pairEmitter(out.flow)) }
	return out
}

// readBack returns the pairs of an exchange as the host delivers them: sorted, and combined if it has a combiner.
func readBack[K, V any](exchange *node, c pairCodec) Dataset[Pair[K, V]] {
	exchange.Plain = true
	return afterShuffle(exchange, func(emit func(K, V)) { eachPair(exchange.step.job.task, c, emit) })
}
