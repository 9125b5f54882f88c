package mr

import "github.com/bobbin-run/bobbin/amsdk/mr/abi"

// A Dataset is a collection of records, spread over a job's tasks.
//
// One that is used twice is computed twice, from the files or the shuffle
// before it. Counters count it once.
type Dataset[T any] struct {
	job      *Job
	branches []branch[T] // more than one after a Union
	// partition takes the place of newEmitter, if PartitionBy came just before.
	partition any
}

// A branch is a chain of steps that makes some of a dataset's records.
type branch[T any] struct {
	*node
	// each runs the chain, and passes every record to yield.
	each func(yield func(T))
	// pairs may be set when T is a Pair[K, V]. It is a func(emit func(K, V))
	// that does as each does, so that a job's emit can be the encoder itself.
	pairs any
}

// A Pair is a record with a key.
type Pair[K, V any] struct {
	Key   K
	Value V
}

func (Pair[K, V]) isPair() {}

// Map calls fn for every record, and returns the pairs that it emits.
func Map[T, K, V any](in Dataset[T], fn func(record T, emit func(K, V)) error) Dataset[Pair[K, V]] {
	return mapPairs(newStep(in.job, "Map"), in, fn)
}

func mapPairs[T, K, V any](s step, in Dataset[T], fn func(T, func(K, V)) error) Dataset[Pair[K, V]] {
	out := Dataset[Pair[K, V]]{job: s.job}
	for _, b := range in.branches {
		n := b.then(s)
		out.branches = append(out.branches, pairBranch(n, func(emit func(K, V)) {
			b.feed(s.job.task, n, func(record T) {
				if err := fn(record, emit); err != nil {
					s.fail(err.Error())
				}
			})
		}))
	}
	return out
}

// Transform calls fn for every record, and returns the records that it emits,
// which need no key.
func Transform[T, U any](in Dataset[T], fn func(record T, emit func(U)) error) Dataset[U] {
	return transform(newStep(in.job, "Transform"), in, fn)
}

func transform[T, U any](s step, in Dataset[T], fn func(T, func(U)) error) Dataset[U] {
	out := Dataset[U]{job: s.job}
	for _, b := range in.branches {
		n := b.then(s)
		out.branches = append(out.branches, branch[U]{node: n, each: func(emit func(U)) {
			b.feed(s.job.task, n, func(record T) { s.check(fn(record, emit)) })
		}})
	}
	return out
}

// Filter returns the records for which keep is true.
func Filter[T any](in Dataset[T], keep func(record T) bool) Dataset[T] {
	return transform(newStep(in.job, "Filter"), in, func(record T, emit func(T)) error {
		if keep(record) {
			emit(record)
		}
		return nil
	})
}

// Union returns the records of all the datasets, duplicates included.
func Union[T any](first Dataset[T], others ...Dataset[T]) Dataset[T] {
	return union(newStep(first.job, "Union"), append([]Dataset[T]{first}, others...)...)
}

func union[T any](s step, all ...Dataset[T]) Dataset[T] {
	out := Dataset[T]{job: s.job}
	for _, in := range all {
		if in.job != s.job {
			s.fail("mr." + s.verb + " was given a zero Dataset")
		}
		out.branches = append(out.branches, in.branches...)
	}
	return out
}

// feed runs b for the step that follows it at n.
func (b branch[T]) feed(t *task, n *node, step func(T)) {
	if !n.startsCounting(t) {
		b.each(step)
		return
	}
	b.each(func(record T) {
		t.repeating = false
		step(record)
		t.repeating = true
	})
}

func pairBranch[K, V any](n *node, run func(emit func(K, V))) branch[Pair[K, V]] {
	return branch[Pair[K, V]]{n, func(yield func(Pair[K, V])) {
		run(func(k K, v V) { yield(Pair[K, V]{k, v}) })
	}, run}
}

// emitPairs runs b, and passes every pair to emit.
func emitPairs[K, V any](b branch[Pair[K, V]], emit func(K, V)) {
	if run, ok := b.pairs.(func(func(K, V))); ok {
		run(emit)
	} else {
		b.each(func(p Pair[K, V]) { emit(p.Key, p.Value) })
	}
}

func read[T any](s step, from abi.Source, each func(yield func(T))) Dataset[T] {
	n := &node{name: s.name(), source: &source{Source: from}}
	return Dataset[T]{job: s.job, branches: []branch[T]{{node: n, each: each}}}
}

// writeFiles makes in one of the job's results.
func writeFiles[T any](in Dataset[T], to sink, open func(*output) func(T)) {
	for _, b := range in.branches {
		run := func(o *output) { b.each(open(o)) }
		in.job.writers = append(in.job.writers, &stage{last: b.node, sink: to.Sink, codec: to.codec, encodes: to.encodes, run: run})
	}
}

type sink struct {
	abi.Sink
	codec   pairCodec
	encodes bool
}
