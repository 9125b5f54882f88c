package mr

import (
	"encoding/binary"
	"iter"
	"math"
	"slices"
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
	return afterShuffle(s, []*sink{shuffle(in, c, abi.Sink{})}, func(emit func(K2, V2)) {
		eachGroup(s.job.task, c, func(key K, values iter.Seq[V]) {
			if err := fn(key, values, emit); err != nil {
				s.fail(err.Error())
			}
		})
	})
}

// Sort returns the pairs in order of key and then of value, across all tasks:
// written out, the parts are in that order one after another.
//
// A first pass over a sample of the pairs chooses ranges of keys that give the
// tasks equal shares. All pairs of one key go to one task.
func Sort[K, V any](in Dataset[Pair[K, V]]) Dataset[Pair[K, V]] {
	s := newStep(in.job, "Sort")
	if in.partition != nil {
		s.fail("mr.Sort chooses its own partitions, and cannot follow mr.PartitionBy")
	}
	c := newPairCodec[K, V](s)
	if !canSample(&in.flow.node) {
		in = readBack[K, V](s, shuffle(in, c, abi.Sink{}))
	}
	ranges := shuffle(in, c, abi.Sink{Partition: abi.ByRange})
	ranges.sample = shuffle(in, c, abi.Sink{Format: abi.Sample})
	return readBack[K, V](s, ranges)
}

// canSample reports whether a sort can take its sample straight from n, without
// keeping a copy of n first.
//
// It can if n is a shuffle's records, which are kept already. It also can if n
// comes from the job's inputs. The steps then run on a part of the input one more
// time, but only to balance the tasks: any ranges give the same sorted result.
// After a shuffle those steps would run twice in full, and a stage could come to
// need a sample of its own output.
func canSample(n *node) bool {
	if first := n.sources[0]; first.node == n && first.copies {
		return true
	}
	return !slices.ContainsFunc(n.sources, func(from *source) bool { return from.Format == abi.Shuffle })
}

// PartitionBy chooses the task that gets each key in the step that follows,
// which must be one that works key by key. That task is partition(key), modulo
// the number of reducers. It sees its keys in ascending order.
//
// The result of partition must depend on the key alone. Equal keys reach it in
// one form: -0 as 0, any NaN as math.NaN(), and an empty []byte as nil.
func PartitionBy[K, V any](in Dataset[Pair[K, V]], partition func(key K) uint32) Dataset[Pair[K, V]] {
	in.partition = func(o *output, c pairCodec) func(K, V) {
		var key, value []byte
		return func(k K, v V) {
			c.key.normalize(unsafe.Pointer(&k))
			key = c.key.append(binary.BigEndian.AppendUint32(key[:0], partition(k)), unsafe.Pointer(&k))
			value = c.value.append(value[:0], unsafe.Pointer(&v))
			o.commit(abi.AppendRecord(o.batch[:o.size], key, value))
		}
	}
	return in
}

// normalize changes the key at v to the one form that stands for all keys with its encoding.
func (c *codec) normalize(v unsafe.Pointer) {
	for i, at := range c.places {
		switch p := unsafe.Add(v, at.offset); c.schema[i].Kind {
		case abi.Float32:
			*(*float32)(p) = float32(normalFloat(float64(*(*float32)(p))))
		case abi.Float64:
			*(*float64)(p) = normalFloat(*(*float64)(p))
		case abi.Bytes:
			if len(*(*[]byte)(p)) == 0 {
				*(*[]byte)(p) = nil
			}
		}
	}
}

func normalFloat(f float64) float64 {
	switch {
	case f == 0:
		return 0
	case math.IsNaN(f):
		return math.NaN()
	}
	return f
}

// shuffle writes in to a shuffle or a sample.
func shuffle[K, V any](in Dataset[Pair[K, V]], c pairCodec, to abi.Sink) *sink {
	emitter, partitions := in.partition.(func(*output, pairCodec) func(K, V))
	if partitions {
		to.Partition = abi.ByGuest
	} else {
		emitter = newEmitter[K, V]
	}
	return writePairs(in, sink{Sink: to, codec: c, encodes: partitions}, func(o *output) func(K, V) { return emitter(o, c) })
}

// afterShuffle returns the pairs that run emits, in a stage that reads what the sinks were given.
func afterShuffle[K, V any](s step, from []*sink, run func(emit func(K, V))) Dataset[Pair[K, V]] {
	out := &flow[Pair[K, V]]{}
	out.setSource(s, &source{from: from, run: func() { run(pairEmitter(out)) }})
	return Dataset[Pair[K, V]]{job: s.job, flow: out}
}

// readBack returns the pairs of a shuffle as the host delivers them: sorted, and combined if it has a combiner.
func readBack[K, V any](s step, from *sink) Dataset[Pair[K, V]] {
	out := afterShuffle(s, []*sink{from}, func(emit func(K, V)) { eachPair(s.job.task, from.codec, emit) })
	out.flow.sources[0].copies = true
	return out
}
