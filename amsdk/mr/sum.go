package mr

import (
	"cmp"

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
// Values are added before they are shuffled, which is much faster than [Reduce]. Floats are
// added without rounding until the end, so the sum does not depend on their order.
func Sum[K any, V Number | Decimal](in Dataset[Pair[K, V]]) Dataset[Pair[K, V]] {
	s := newStep(in.job, "Sum")
	c := newPairCodec[K, V](s)
	switch c.value.schema[0].Kind {
	case abi.Int:
		return combineWords(s, in, c, abi.SumInt)
	case abi.Uint:
		return combineWords(s, in, c, abi.SumUint)
	}
	return aggregateEach(s, in, c, abi.SumOf)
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
	return combineWords(s, ones, newPairCodec[K, int64](s), abi.SumInt)
}

// Min returns one pair for every key, with the least of its values. A NaN counts
// as greater than every number.
func Min[K any, V cmp.Ordered](in Dataset[Pair[K, V]]) Dataset[Pair[K, V]] {
	return extreme(newStep(in.job, "Min"), in, abi.Min, abi.MinOf)
}

// Max returns one pair for every key, with the greatest of its values. A NaN
// counts as greater than every number.
func Max[K any, V cmp.Ordered](in Dataset[Pair[K, V]]) Dataset[Pair[K, V]] {
	return extreme(newStep(in.job, "Max"), in, abi.Max, abi.MaxOf)
}

func extreme[K, V any](s step, in Dataset[Pair[K, V]], ofNumbers abi.Combiner, ofTexts abi.Function) Dataset[Pair[K, V]] {
	c := newPairCodec[K, V](s)
	if c.value.isText() {
		return aggregateEach(s, in, c, ofTexts)
	}
	return combineWords(s, in, c, ofNumbers)
}

// combineWords has the host combine values that are one number each.
func combineWords[K, V any](s step, in Dataset[Pair[K, V]], c pairCodec, combiner abi.Combiner) Dataset[Pair[K, V]] {
	return readBack[K, V](shuffle(s, in, c, abi.Sink{Combine: combiner}), c)
}

// aggregateEach has the host apply a function to each field of the values. A complex number has two.
func aggregateEach[K, V any](s step, in Dataset[Pair[K, V]], c pairCodec, function abi.Function) Dataset[Pair[K, V]] {
	to := abi.Sink{Combine: abi.Aggregated}
	for i, f := range c.value.schema {
		to.Aggregates = append(to.Aggregates, abi.Aggregate{Function: function, Column: i, Of: f, Result: f})
	}
	return readBack[K, V](shuffle(s, in, c, to), c)
}
