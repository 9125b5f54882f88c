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
	return afterShuffle(s, shuffle(in, c, abi.Sink{}), false, func(emit func(K2, V2)) {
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
// A first pass over a sample of the input chooses ranges of keys that give the
// tasks equal shares. All pairs of one key go to one task.
func Sort[K, V any](in Dataset[Pair[K, V]]) Dataset[Pair[K, V]] {
	s := newStep(in.job, "Sort")
	if in.partition != nil {
		s.fail("mr.Sort chooses its own partitions, and cannot follow mr.PartitionBy")
	}
	c := newPairCodec[K, V](s)
	samples, from := shuffle(in, c, abi.Sink{Format: abi.Sample}), shuffle(in, c, abi.Sink{Partition: abi.ByRange})
	for _, stage := range from {
		stage.samples = samples
	}
	return afterShuffle(s, from, true, func(emit func(K, V)) { eachPair(s.job.task, c, emit) })
}

// PartitionBy chooses the task that gets each key in the step that follows,
// which must be one that works key by key. That task is partition(key), modulo
// the number of reducers. It sees its keys in ascending order.
func PartitionBy[K, V any](in Dataset[Pair[K, V]], partition func(key K) uint32) Dataset[Pair[K, V]] {
	in.partition = func(o *output, c pairCodec) func(K, V) {
		var key, value []byte
		return func(k K, v V) {
			key = c.key.append(binary.BigEndian.AppendUint32(key[:0], partition(k)), unsafe.Pointer(&k))
			value = c.value.append(value[:0], unsafe.Pointer(&v))
			o.commit(abi.AppendRecord(o.batch[:o.size], key, value))
		}
	}
	return in
}

// Join calls fn once for every key that either dataset has, and returns the
// pairs that it emits. One side is empty where a key has no match, so fn decides
// whether the join is inner or outer.
//
// A key's values from left are held in memory, and those from right are
// streamed as in [Reduce]. So put on the left the side with few for each key.
func Join[K, L, R, K2, V2 any](left Dataset[Pair[K, L]], right Dataset[Pair[K, R]],
	fn func(key K, left []L, right iter.Seq[R], emit func(K2, V2)) error,
) Dataset[Pair[K2, V2]] {
	s := newStep(left.job, "Join")
	if right.job != s.job || left.partition != nil || right.partition != nil {
		s.fail("mr.Join needs two datasets of the job, and cannot follow mr.PartitionBy")
	}
	// Each value starts with whether it is from the right, so the left ones sort first.
	lefts, rights := newPairCodec[K, L](s), newPairCodec[K, R](s)
	from := append(tagged(left, lefts, false), tagged(right, rights, true)...)
	return afterShuffle(s, from, false, func(emit func(K2, V2)) {
		t := s.job.task
		for t.nextGroup() {
			var key K
			lefts.key.decode(unsafe.Pointer(&key), t.key)
			var held []L
			more := true
			for ; more && t.batch[t.start] == 0; more = t.nextValue() {
				held = append(held, untagged[L](t, lefts.value))
			}
			read := false
			s.check(fn(key, held, func(yield func(R) bool) {
				readOnce(&read)
				for more && yield(untagged[R](t, rights.value)) {
					more = t.nextValue()
				}
			}, emit))
		}
	})
}

type side[V any] struct {
	Right bool
	Value V
}

// tagged returns the stages that write one side of a join.
func tagged[K, V any](in Dataset[Pair[K, V]], c pairCodec, right bool) (stages []*stage) {
	c.value = c.value.after(abi.Field{Name: "right", Kind: abi.Bool}, unsafe.Offsetof(side[V]{}.Value))
	for _, b := range in.branches {
		stages = append(stages, &stage{last: b.node, codec: c, encodes: true, run: func(o *output) {
			emitPairs(b, func(key K, value V) {
				o.put(c.key, c.value, unsafe.Pointer(&key), unsafe.Pointer(&side[V]{right, value}))
			})
		}})
	}
	return stages
}

// after returns the codec of a struct that has one byte of flag, and c's type at offset.
func (c *codec) after(flag abi.Field, offset uintptr) *codec {
	outer := &codec{schema: append(abi.Schema{flag}, c.schema...), places: []place{{0, 1}}}
	for _, at := range c.places {
		outer.places = append(outer.places, place{offset + at.offset, at.size})
	}
	return outer
}

func untagged[V any](t *task, c *codec) (value V) {
	c.decode(unsafe.Pointer(&value), t.batch[t.start+1:t.end])
	return value
}

// shuffle returns the stages that write in to a sink of pairs.
func shuffle[K, V any](in Dataset[Pair[K, V]], c pairCodec, sink abi.Sink) (stages []*stage) {
	emitter, partitions := in.partition.(func(*output, pairCodec) func(K, V))
	if partitions {
		sink.Partition = abi.ByGuest
	} else {
		emitter = newEmitter[K, V]
	}
	for _, b := range in.branches {
		stages = append(stages, &stage{last: b.node, sink: sink, codec: c, encodes: partitions, run: func(o *output) { emitPairs(b, emitter(o, c)) }})
	}
	return stages
}

// afterShuffle starts a chain that reads what the stages wrote. It copies if
// run would only decode their records.
func afterShuffle[K, V any](s step, from []*stage, copies bool, run func(emit func(K, V))) Dataset[Pair[K, V]] {
	n := &node{name: s.name(), source: &source{from: from}, copies: copies}
	return Dataset[Pair[K, V]]{job: s.job, branches: []branch[Pair[K, V]]{pairBranch(n, run)}}
}
