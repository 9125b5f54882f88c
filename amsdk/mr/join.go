package mr

import (
	"reflect"
	"unsafe"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// Joined is the values of two pairs with the same key.
type Joined[L, R any] struct {
	Left  L
	Right R
}

// InnerJoin returns a result for each left pair and each right pair that have the same key.
// As in SQL, a key that holds a nil matches nothing. The results are in no particular order.
//
// If the smaller side fits in a worker's memory, each worker holds it, and the other side is joined
// as it passes, without a shuffle. Otherwise both are shuffled, and the records of a
// frequent key are shared among all tasks. "bobbin run --explain" shows which side is held.
func InnerJoin[K, L, R any](left Dataset[Pair[K, L]], right Dataset[Pair[K, R]]) Dataset[Pair[K, Joined[L, R]]] {
	type result = Pair[K, Joined[L, R]]
	return hashJoin(newStep(left.job, "InnerJoin"), abi.InnerJoin, left, right, func(out *flow[result]) func(*K, *L, *marked[R]) {
		emit := out.emitter()
		return func(key *K, l *L, r *marked[R]) { emit(result{*key, Joined[L, R]{*l, r.value}}) }
	})
}

// LeftJoin is [InnerJoin] with a further result for each left pair that has no match, whose Right is nil.
// Only its right side can be held.
func LeftJoin[K, L, R any](left Dataset[Pair[K, L]], right Dataset[Pair[K, R]]) Dataset[Pair[K, Joined[L, *R]]] {
	type result = Pair[K, Joined[L, *R]]
	return hashJoin(newStep(left.job, "LeftJoin"), abi.LeftJoin, left, right, func(out *flow[result]) func(*K, *L, *marked[R]) {
		emit := out.emitter()
		return func(key *K, l *L, r *marked[R]) {
			var match *R
			if r.present {
				match = new(r.value)
			}
			emit(result{*key, Joined[L, *R]{*l, match}})
		}
	})
}

// SemiJoin returns the left pairs whose key the right side has, each once. It works as [LeftJoin] does.
func SemiJoin[K, L, R any](left Dataset[Pair[K, L]], right Dataset[Pair[K, R]]) Dataset[Pair[K, L]] {
	return filterByKeys(newStep(left.job, "SemiJoin"), abi.SemiJoin, left, right)
}

// AntiJoin returns the left pairs that [SemiJoin] does not, as SQL's NOT EXISTS does.
func AntiJoin[K, L, R any](left Dataset[Pair[K, L]], right Dataset[Pair[K, R]]) Dataset[Pair[K, L]] {
	return filterByKeys(newStep(left.job, "AntiJoin"), abi.AntiJoin, left, right)
}

func filterByKeys[K, L, R any](s step, kind abi.JoinKind, left Dataset[Pair[K, L]], right Dataset[Pair[K, R]]) Dataset[Pair[K, L]] {
	keys := newDataset[Pair[K, struct{}]](s.add(abi.Node{Op: abi.Step, Drops: true}))
	u := pairUse(func(abi.Route) func(K, R) {
		emit := pairEmitter(keys.flow)
		return func(key K, _ R) { emit(key, struct{}{}) }
	})
	u.reads = true
	connect(keys.flow.node, right, pairCodec{}, u)
	return hashJoin(s, kind, left, keys, func(out *flow[Pair[K, L]]) func(*K, *L, *marked[struct{}]) {
		emit := pairEmitter(out)
		return func(key *K, l *L, _ *marked[struct{}]) { emit(*key, *l) }
	})
}

// A marked is a value of one side of a join. The host gives one that is not present for the lack of a match.
type marked[V any] struct {
	value   V
	present bool
}

// newMarkedCodec returns the codecs of a K and a marked[V], each from offset zero.
func newMarkedCodec[K, V any](s step) pairCodec {
	value := newCodec(s, "value", reflect.TypeFor[V](), fieldRules{})
	return pairCodec{
		newCodec(s, "key", reflect.TypeFor[K](), fieldRules{isKey: true}),
		value.then(flag("present").at(unsafe.Offsetof(marked[V]{}.present))),
	}
}

func markedWriter[K, V any](t *task, port int, c pairCodec) func(K, V) {
	emit := pairWriter[K, marked[V]](t, port, c)
	return func(key K, value V) { emit(key, marked[V]{value, true}) }
}

// hashJoin adds a join. In a task that makes its results, open returns the function that emits one.
func hashJoin[K, L, R, T any](s step, kind abi.JoinKind, left Dataset[Pair[K, L]], right Dataset[Pair[K, R]],
	open func(out *flow[T]) func(*K, *L, *marked[R]),
) Dataset[T] {
	refusePartition(s, left)
	refusePartition(s, right)
	out := newDataset[T](s.add(abi.Node{Op: abi.Join, Join: kind}))
	n, lefts, rights := out.flow.node, newMarkedCodec[K, L](s), newMarkedCodec[K, R](s)
	connectSide(n, left, lefts, rights.value, func() func(*K, *L, *marked[R]) { return open(out.flow) })
	connectSide(n, right, rights, lefts.value, func() func(*K, *R, *marked[L]) {
		emit, match := open(out.flow), new(marked[R])
		return func(key *K, r *R, l *marked[L]) {
			*match = marked[R]{*r, true}
			emit(key, &l.value, match)
		}
	})
	n.start = func() { // in the stage that joins partitions, where the host finds the matches
		var r joinedRow[K, L, R]
		c := pairCodec{lefts.key, lefts.value.at(unsafe.Offsetof(r.left)).then(rights.value.at(unsafe.Offsetof(r.right)))}
		t, emit := s.job.task, open(out.flow)
		results := newReader[joinedRow[K, L, R]](t, inputPort, c, abi.None)
		for rows := results.next(); len(rows) > 0; rows = results.next() {
			for i := range rows {
				t.record = i + 1
				emit(&rows[i].key, &rows[i].left.value, &rows[i].right)
			}
		}
	}
	return out
}

type joinedRow[K, L, R any] struct {
	key   K
	left  marked[L]
	right marked[R]
}

// connectSide makes in a side of a join. Its pairs are written, or else looked up in a table of the other side.
func connectSide[K, V, W any](n *node, in Dataset[Pair[K, V]], c pairCodec, others codec, open func() func(*K, *V, *marked[W])) {
	t, inlet := n.step.job.task, abi.Inlet{Node: n.number, Input: len(n.Inputs)}
	take := func(r abi.Route) func(K, V) {
		if r.Table == abi.None {
			return markedWriter[K, V](t, r.Output, c)
		}
		return newProbe(t, r.Table, c, others, open())
	}
	connect(n, in, c, pairUse(take))
	n.enter = append(n.enter, func() {
		emit := take(t.routes[inlet])
		kept := newReader[Pair[K, marked[V]]](t, inputPort, c.valueAt(unsafe.Offsetof(Pair[K, marked[V]]{}.Value)), abi.None)
		for rows := kept.next(); len(rows) > 0; rows = kept.next() {
			for i := range rows {
				t.record = i + 1
				emit(rows[i].Key, rows[i].Value.value)
			}
		}
	})
}
