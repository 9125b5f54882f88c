package mr

import (
	"iter"
	"slices"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// A Dataset is a collection of records, spread over a job's tasks.
type Dataset[T any] struct {
	job    *Job
	before []stage   // the stages that are complete
	open   abi.Stage // the stage that makes these records, still without a sink

	// each runs the open stage, and passes every record to yield.
	each func(yield func(T))
	// pairs is set when T is a Pair[K, V]. It is a func(emit func(K, V)) that
	// does as each does, so that a job's emit can be the encoder itself.
	pairs any
}

// A Pair is a record with a key.
type Pair[K, V any] struct {
	Key   K
	Value V
}

// Number is the set of types that [Sum] adds.
type Number interface {
	~int | ~int8 | ~int16 | ~int32 | ~int64 |
		~uint | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~uintptr |
		~float32 | ~float64 | ~complex64 | ~complex128
}

// ReadLines returns the lines of text files, without their LF or CRLF.
func ReadLines(in Input) Dataset[string] {
	s := newStep(in.job, "ReadLines")
	return Dataset[string]{job: s.job, open: abi.Stage{Source: abi.Lines}, each: s.job.task.eachLine}
}

// Map calls fn for every record, and returns the pairs that it emits. An error
// from fn fails the job.
func Map[T, K, V any](in Dataset[T], fn func(record T, emit func(K, V)) error) Dataset[Pair[K, V]] {
	s := newStep(in.job, "Map")
	open := in.open
	open.Copies = false
	if open.Name == "" {
		open.Name = s.name()
	}
	return pairsOf(s, in.before, open, func(emit func(K, V)) {
		in.each(func(record T) {
			if err := fn(record, emit); err != nil {
				s.fail(err.Error())
			}
		})
	})
}

// Reduce calls fn once for every key, and returns the pairs that it emits. An
// error from fn fails the job.
//
// A key's values arrive in ascending order. They are streamed, so there may be
// more than fit in memory, but they can be read only once and only until fn
// returns.
func Reduce[K, V, K2, V2 any](in Dataset[Pair[K, V]], fn func(key K, values iter.Seq[V], emit func(K2, V2)) error) Dataset[Pair[K2, V2]] {
	return reduce(newStep(in.job, "Reduce"), in, fn)
}

func reduce[K, V, K2, V2 any](s step, in Dataset[Pair[K, V]], fn func(K, iter.Seq[V], func(K2, V2)) error) Dataset[Pair[K2, V2]] {
	c := newPairCodec[K, V](s)
	before := closeStage(in, c, abi.Shuffle, abi.NoCombiner)
	return pairsOf(s, before, abi.Stage{Name: s.name()}, func(emit func(K2, V2)) {
		eachGroup(s.job.task, c, func(key K, values iter.Seq[V]) {
			if err := fn(key, values, emit); err != nil {
				s.fail(err.Error())
			}
		})
	})
}

// Sum returns one pair for every key, with the sum of its values.
//
// Integers are added before they are shuffled, which is much faster than
// [Reduce], and overflow as they do in Go. Floats are added in ascending order,
// so that rounding is the same in every run.
func Sum[K any, V Number](in Dataset[Pair[K, V]]) Dataset[Pair[K, V]] {
	s := newStep(in.job, "Sum")
	c := newPairCodec[K, V](s)
	var combiner abi.Combiner
	switch c.value.schema[0].Kind {
	case abi.Int:
		combiner = abi.SumInt
	case abi.Uint:
		combiner = abi.SumUint
	default:
		return reduce(s, in, sumInOrder[K, V])
	}
	// The host's totals have 64 bits. Narrower ones wrap as the guest decodes them.
	open := abi.Stage{Name: s.name(), Copies: c.value.isWord()}
	return pairsOf(s, closeStage(in, c, abi.Shuffle, combiner), open, func(emit func(K, V)) {
		eachPair(s.job.task, c, emit)
	})
}

func sumInOrder[K any, V Number](key K, values iter.Seq[V], emit func(K, V)) error {
	var sum V
	for v := range values {
		sum += v
	}
	emit(key, sum)
	return nil
}

// WriteTSV writes one line for every pair: the key's fields and then the
// value's, with tabs between. Bytes are written as they are, so the job fails
// on a line break, and on a tab anywhere but in the value's last field.
func WriteTSV[K, V any](in Dataset[Pair[K, V]], out Output) {
	s := newStep(out.job, "WriteTSV")
	if in.job != out.job {
		s.fail("mr.WriteTSV was given a zero Dataset")
	}
	if len(s.job.stages) > 0 {
		s.fail("the job writes its output twice: a job has one output")
	}
	s.job.stages = closeStage(in, newPairCodec[K, V](s), abi.TSV, abi.NoCombiner)
}

func pairsOf[K, V any](s step, before []stage, open abi.Stage, run func(emit func(K, V))) Dataset[Pair[K, V]] {
	return Dataset[Pair[K, V]]{
		job: s.job, before: before, open: open, pairs: run,
		each: func(yield func(Pair[K, V])) {
			run(func(k K, v V) { yield(Pair[K, V]{k, v}) })
		},
	}
}

// closeStage gives in's open stage its sink, and returns all stages up to it.
func closeStage[K, V any](in Dataset[Pair[K, V]], c pairCodec[K, V], sink abi.Format, combiner abi.Combiner) []stage {
	last := stage{Stage: in.open}
	last.Sink, last.Combine, last.Key, last.Value = sink, combiner, c.key.schema, c.value.schema
	last.run = func() {
		out := newOutput(in.job.task.host)
		in.pairs.(func(func(K, V)))(newEmitter(out, c))
		out.flush()
	}
	return append(slices.Clip(in.before), last)
}
