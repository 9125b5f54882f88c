package mr

import (
	"slices"
	"strconv"
	"unsafe"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// A SideInput is a small dataset that later steps can see all of: a [Side] or a [Table].
// A worker fetches it once, however many tasks it runs.
type SideInput interface{ gather() *node }

// Using returns the same records, once the side inputs are complete. The functions of all steps after it may use them.
//
//	total := mr.Single(mr.Total[sums](sales))
//	shares := mr.Map(mr.Using(sales, total), func(s sale, emit func(string, float64)) error {
//		emit(s.Shop, s.Amount/total.Value().Amount)
//		return nil
//	})
//
// If a side input is made from in, as here, then in is kept on the nodes meanwhile, and is not computed twice.
func Using[T any](in Dataset[T], sides ...SideInput) Dataset[T] {
	s := newStep(in.job, "Using")
	out := pass(s, []Dataset[T]{in})
	out.partition = in.partition
	for _, side := range sides {
		if side.gather() == nil {
			s.fail("mr.Using was given a zero Side or Table")
		}
		out.flow.Sides = append(out.flow.Sides, side.gather().number)
	}
	return out
}

// port returns that of a Gather's table, or fails the job if the running stage does not have it.
func (n *node) port() int {
	sides := n.step.job.task.wiring.Sides
	i := slices.IndexFunc(sides, func(s abi.Side) bool { return s.Node == n.number })
	if i < 0 {
		panic("the result of " + n.Name + " can be used only in the function of a step that comes after mr.Using(records, result)")
	}
	return sides[i].Port
}

// A Side is a result that the steps after [Using] can use as an ordinary value.
type Side[T any] struct {
	node  *node
	value func() T
}

func (s Side[T]) gather() *node { return s.node }

// Value returns the result. It is the same value in all calls within a task.
func (s Side[T]) Value() T { return s.value() }

// Collect returns all records of a small dataset, in ascending order.
func Collect[T any](in Dataset[T]) Side[[]T] {
	return collect(newStep(in.job, "Collect"), in, func(all []T) []T { return all })
}

// Single returns the one record of a dataset, such as a [Total]. The job fails if there are more, or none.
func Single[T any](in Dataset[T]) Side[T] {
	s := newStep(in.job, "Single")
	return collect(s, in, func(all []T) T {
		if len(all) != 1 {
			s.fail("mr.Single was given " + strconv.Itoa(len(all)) + " records: use mr.Collect for any number")
		}
		return all[0]
	})
}

func collect[T, S any](s step, in Dataset[T], finish func([]T) S) Side[S] {
	n, c := s.add(abi.Node{Op: abi.Gather}), newPairCodec[struct{}, T](s)
	writeRecords(n, in, c)
	var value S
	ready := false
	return Side[S]{n, func() S {
		if !ready {
			var all []T
			r := newReader[T](s.job.task, n.port(), c, abi.None)
			for rows := r.next(); len(rows) > 0; rows = r.next() {
				all = append(all, rows...)
			}
			value, ready = finish(all), true
		}
		return value
	}}
}

// A Table holds pairs that the steps after [Using] can look up by key.
type Table[K, V any] struct{ *lookups[K, V] }

type lookups[K, V any] struct {
	node  *node
	codec pairCodec
	port  int // zero, which is an output's, until the first lookup
	key   K
	match marked[V]
	batch []byte
}

// Lookup returns a table of pairs whose keys all differ. A worker prepares it once for all its
// tasks, and holds it outside the memory of the job's code.
func Lookup[K, V any](in Dataset[Pair[K, V]]) Table[K, V] {
	s := newStep(in.job, "Lookup")
	n, c := s.add(abi.Node{Op: abi.Gather, Join: abi.InnerJoin}), newMarkedCodec[K, V](s)
	connect(n, in, c, pairUse(func(r abi.Route) func(K, V) { return markedWriter[K, V](s.job.task, r.Output, c) }))
	return Table[K, V]{&lookups[K, V]{node: n, codec: c}}
}

func (t Table[K, V]) gather() *node {
	if t.lookups == nil {
		return nil
	}
	return t.node
}

// Get returns the value of a key, and reports whether there is one. The job fails if there are several.
func (t Table[K, V]) Get(key K) (value V, ok bool) {
	if t.port == 0 {
		t.port = t.node.port()
	}
	host := t.node.step.job.task.host
	t.key = key
	t.batch = pairCodec{key: t.codec.key}.appendRecord(t.batch[:0], unsafe.Pointer(&t.key))
	host.Send(t.port, t.batch)
	matches := host.Receive(t.port)
	_, encoded, rest, ok := abi.CutRecord(matches)
	if !ok {
		return value, false
	}
	if len(rest) > 0 || len(matches) >= abi.BatchSize && len(host.Receive(t.port)) > 0 {
		panic("the table of " + t.node.Name + " has several values for a key: combine them first, or use mr.InnerJoin")
	}
	t.codec.value.places.decode(unsafe.Pointer(&t.match), encoded, true)
	return t.match.value, true
}
