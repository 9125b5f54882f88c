package mr

import (
	"cmp"
	"iter"
	"unsafe"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// Number is the set of types that [Sum] adds.
type Number interface {
	~int | ~int8 | ~int16 | ~int32 | ~int64 |
		~uint | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~uintptr |
		~float32 | ~float64 | ~complex64 | ~complex128
}

// Sum returns one pair for every key, with the sum of its values. If a sum does
// not fit in V, the job fails and names the key. Partial sums may be of any size.
//
// Integers are added before they are shuffled, which is much faster than
// [Reduce]. Floats are added as float64 and in ascending order, so that rounding
// is the same in every run.
func Sum[K any, V Number](in Dataset[Pair[K, V]]) Dataset[Pair[K, V]] {
	s := newStep(in.job, "Sum")
	c := newPairCodec[K, V](s)
	switch c.value.schema[0].Kind {
	case abi.Int:
		return aggregate(s, in, c, abi.SumInt)
	case abi.Uint:
		return aggregate(s, in, c, abi.SumUint)
	}
	return sumFloats(s, in, c.value)
}

// Count returns one pair for every key, with the number of its values.
func Count[K, V any](in Dataset[Pair[K, V]]) Dataset[Pair[K, int64]] {
	s := newStep(in.job, "Count")
	if in.partition != nil {
		s.fail("mr.Count cannot follow mr.PartitionBy: emit ones, and use mr.Sum")
	}
	ones := mapPairs(s, in, func(p Pair[K, V], emit func(K, int64)) error {
		emit(p.Key, 1)
		return nil
	})
	return aggregate(s, ones, newPairCodec[K, int64](s), abi.SumInt)
}

// Min returns one pair for every key, with the least of its values. A NaN counts
// as greater than every number.
func Min[K any, V cmp.Ordered](in Dataset[Pair[K, V]]) Dataset[Pair[K, V]] {
	return extreme(newStep(in.job, "Min"), in, abi.Min, func(a, b V) V { return min(a, b) })
}

// Max returns one pair for every key, with the greatest of its values. A NaN
// counts as greater than every number.
func Max[K any, V cmp.Ordered](in Dataset[Pair[K, V]]) Dataset[Pair[K, V]] {
	return extreme(newStep(in.job, "Max"), in, abi.Max, func(a, b V) V { return max(a, b) })
}

func extreme[K, V any](s step, in Dataset[Pair[K, V]], numbers abi.Combiner, texts func(a, b V) V) Dataset[Pair[K, V]] {
	if c := newPairCodec[K, V](s); !c.value.isScalar(abi.String) {
		return aggregate(s, in, c, numbers)
	}
	return combine(s, in, texts)
}

// aggregate leaves a combiner to the host.
func aggregate[K, V any](s step, in Dataset[Pair[K, V]], c pairCodec, combiner abi.Combiner) Dataset[Pair[K, V]] {
	return readBack[K, V](s, shuffle(in, c, abi.Sink{Combine: combiner}))
}

// Combine returns one pair for every key, with its values merged two at a time.
//
// Most of the merging is done before the shuffle, which then has less to carry
// than for [Reduce]. So merge must give the same result in any order and
// grouping, as adding integers does and adding floats does not quite. Pairs are
// held for a while, so a job must not change a []byte that it has emitted.
func Combine[K, V any](in Dataset[Pair[K, V]], merge func(a, b V) V) Dataset[Pair[K, V]] {
	return combine(newStep(in.job, "Combine"), in, merge)
}

// A task sends on the pairs that it holds for merging when it has combineKeys of
// them. It also does so after combineInput bytes of input, because the strings
// in those pairs keep their batches of input in memory.
const (
	combineInput = 2 << 20
	combineKeys  = 16 << 10
)

func combine[K, V any](s step, in Dataset[Pair[K, V]], merge func(a, b V) V) Dataset[Pair[K, V]] {
	t, keys := s.job.task, newPairCodec[K, V](s).key
	merged := then(s, in, func(out *flow[Pair[K, V]]) func(Pair[K, V]) {
		var (
			emit    = pairEmitter(out)
			most    = combineKeys / len(t.stage.sinks) // each of the others may be combining too
			held    []Pair[K, V]
			index   = map[string]int{}
			key     []byte
			flushed int
		)
		flush := func() {
			for _, p := range held {
				emit(p.Key, p.Value)
			}
			clear(index)
			clear(held)
			held, flushed = held[:0], t.taken
		}
		out.finish = flush
		return func(p Pair[K, V]) {
			if len(held) == most || t.taken-flushed > combineInput {
				flush()
			}
			key = keys.append(key[:0], unsafe.Pointer(&p.Key))
			if i, ok := index[string(key)]; ok {
				held[i].Value = merge(held[i].Value, p.Value)
			} else {
				index[string(key)], held = len(held), append(held, p)
			}
		}
	})
	merged.partition = in.partition
	return fold(s, merged, merge)
}

// fold merges each key's values after a shuffle, in ascending order.
func fold[K, V any](s step, in Dataset[Pair[K, V]], merge func(a, b V) V) Dataset[Pair[K, V]] {
	return reduce(s, in, func(key K, values iter.Seq[V], emit func(K, V)) error {
		var total V
		first := true
		for v := range values {
			if first {
				total, first = v, false
			} else {
				total = merge(total, v)
			}
		}
		emit(key, total)
		return nil
	})
}
