package mr

// A Dataset is a collection of records, spread over a job's tasks.
//
// It has one value. However many steps use it, it is computed once, so they all
// see the same records even if those depend on chance or on the time.
//
// Each step that uses it gets its own copy of a record, with all that the record's
// slices, maps and pointers lead to. So keep a large table in a [Setup] value, and
// not behind a pointer in every record.
type Dataset[T any] struct {
	job  *Job
	flow *flow[T]
	// partition takes the place of newEmitter, if PartitionBy came just before.
	partition any
}

// A Pair is a record with a key.
type Pair[K, V any] struct {
	Key   K
	Value V
}

// Map calls fn for every record, and returns the pairs that it emits.
func Map[T, K, V any](in Dataset[T], fn func(record T, emit func(K, V)) error) Dataset[Pair[K, V]] {
	return mapPairs(newStep(in.job, "Map"), in, fn)
}

func mapPairs[T, K, V any](s step, in Dataset[T], fn func(T, func(K, V)) error) Dataset[Pair[K, V]] {
	return then(s, in, func(out *flow[Pair[K, V]]) func(T) {
		emit := pairEmitter(out)
		return func(record T) {
			if err := fn(record, emit); err != nil {
				s.fail(err.Error())
			}
		}
	})
}

// Transform calls fn for every record, and returns the records that it emits,
// which need no key.
func Transform[T, U any](in Dataset[T], fn func(record T, emit func(U)) error) Dataset[U] {
	s := newStep(in.job, "Transform")
	return then(s, in, func(out *flow[U]) func(T) {
		emit := out.emitter()
		return func(record T) { s.check(fn(record, emit)) }
	})
}

// Filter returns the records for which keep is true. [Input.Where] is faster, where it will do.
func Filter[T any](in Dataset[T], keep func(record T) bool) Dataset[T] {
	kept := then(newStep(in.job, "Filter"), in, func(out *flow[T]) func(T) {
		emit := out.emitter()
		return func(record T) {
			if keep(record) {
				emit(record)
			}
		}
	})
	kept.flow.Drops = true
	return kept
}

// KeyBy returns each record as the value of a pair, with the key that key gives it.
func KeyBy[T, K any](in Dataset[T], key func(record T) K) Dataset[Pair[K, T]] {
	return then(newStep(in.job, "KeyBy"), in, func(out *flow[Pair[K, T]]) func(T) {
		emit := pairEmitter(out)
		return func(record T) { emit(key(record), record) }
	})
}

// Values returns the values of the pairs, in their order.
func Values[K, V any](in Dataset[Pair[K, V]]) Dataset[V] {
	return values(newStep(in.job, "Values"), in)
}

func values[K, V any](s step, in Dataset[Pair[K, V]]) Dataset[V] {
	return then(s, in, func(out *flow[V]) func(Pair[K, V]) {
		emit := out.emitter()
		return func(p Pair[K, V]) { emit(p.Value) }
	})
}

// Union returns the records of all the datasets, duplicates included, in no particular order.
func Union[T any](first Dataset[T], others ...Dataset[T]) Dataset[T] {
	return pass(newStep(first.job, "Union"), append([]Dataset[T]{first}, others...))
}
