package mr

import (
	"iter"
	"unsafe"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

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
	from := []*sink{tagged(left, lefts, false), tagged(right, rights, true)}
	return afterShuffle(s, from, func(emit func(K2, V2)) {
		t := s.job.task
		for t.nextGroup() {
			var key K
			lefts.key.decode(unsafe.Pointer(&key), t.key)
			var held []L
			more := true
			for ; more && t.batch[t.start] == fromLeft; more = t.nextValue() {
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

// fromLeft is the encoding of a side whose Right is false.
const fromLeft = 0

// A side is a value of a join's shuffle.
type side[V any] struct {
	Right bool
	Value V
}

// tagged returns the shuffle of one side of a join.
func tagged[K, V any](in Dataset[Pair[K, V]], c pairCodec, right bool) *sink {
	c.value = c.value.after(abi.Field{Name: "right", Kind: abi.Bool}, unsafe.Offsetof(side[V]{}.Value))
	return writePairs(in, sink{codec: c, encodes: true}, func(o *output) func(K, V) {
		return func(key K, value V) {
			o.put(c.key, c.value, unsafe.Pointer(&key), unsafe.Pointer(&side[V]{right, value}))
		}
	})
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
