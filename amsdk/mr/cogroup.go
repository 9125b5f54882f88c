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
//
// It sorts both sides. Where pairs of matching records will do, [InnerJoin] and [LeftJoin] are faster.
func Join[K, L, R, K2, V2 any](left Dataset[Pair[K, L]], right Dataset[Pair[K, R]],
	fn func(key K, left []L, right iter.Seq[R], emit func(K2, V2)) error,
) Dataset[Pair[K2, V2]] {
	s := newStep(left.job, "Join")
	if right.job != s.job || left.partition != nil || right.partition != nil {
		s.fail("mr.Join needs two datasets of the job, and cannot follow mr.PartitionBy")
	}
	// Each value starts with whether it is from the right, so the left ones sort first.
	lefts, rights := newPairCodec[K, L](s), newPairCodec[K, R](s)
	exchange := s.add(abi.Node{Op: abi.Exchange})
	writeTagged(exchange, left, lefts, false)
	writeTagged(exchange, right, rights, true)
	encoded := flag("right").then(newPairCodec[K, []byte](s).value.at(unsafe.Offsetof(tagged[[]byte]{}.value)))
	return afterShuffle(exchange, func(emit func(K2, V2)) {
		leftValue, rightValue := new(L), new(R)
		for g := newGroups[K, tagged[[]byte]](s.job.task, pairCodec{lefts.key, encoded}); g.nextGroup(); {
			key, more := g.current().key, true
			var held []L
			for ; more && !g.current().value.isRight; more = g.nextValue() {
				lefts.value.places.decode(unsafe.Pointer(leftValue), g.current().value.value, true)
				held = append(held, *leftValue)
			}
			read := false
			s.check(fn(key, held, func(yield func(R) bool) {
				readOnce(&read)
				for ; more; more = g.nextValue() {
					rights.value.places.decode(unsafe.Pointer(rightValue), g.current().value.value, true)
					if !yield(*rightValue) {
						return
					}
				}
			}, emit))
		}
	})
}

// A tagged is a value of either side of a [Join].
type tagged[V any] struct {
	isRight bool
	value   V
}

func writeTagged[K, V any](exchange *node, in Dataset[Pair[K, V]], c pairCodec, isRight bool) {
	c.value = flag("right").then(c.value.at(unsafe.Offsetof(tagged[V]{}.value)))
	connect(exchange, in, c, pairUse(func(r abi.Route) func(K, V) {
		emit := pairWriter[K, tagged[V]](exchange.step.job.task, r.Output, c)
		return func(key K, value V) { emit(key, tagged[V]{isRight, value}) }
	}))
}
