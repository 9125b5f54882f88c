package mr

import (
	"iter"
	"reflect"
	"unsafe"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// Sort returns the pairs in order of key and then of value, across all tasks:
// written out, the parts are in that order one after another. [Desc] reverses the order.
//
// A sample of the pairs chooses ranges of keys that give the tasks equal
// shares. All pairs of one key go to one task.
func Sort[K, V any](in Dataset[Pair[K, V]]) Dataset[Pair[K, V]] {
	s := newStep(in.job, "Sort")
	refusePartition(s, in)
	c := newPairCodec[K, V](s)
	return readBack[K, V](shuffle(s, in, c, abi.Sink{Partition: abi.ByRange}), c)
}

// TopK returns the first k pairs that [Sort] would, in one part. For the largest
// ones, use a [Desc] as the key. Most of the other pairs are dropped before the shuffle.
func TopK[K, V any](in Dataset[Pair[K, V]], k int) Dataset[Pair[K, V]] {
	s := newStep(in.job, "TopK")
	refusePartition(s, in)
	if k < 1 {
		s.fail("mr.TopK needs a k of at least 1")
	}
	c := newPairCodec[K, V](s)
	return readBack[K, V](shuffle(s, in, c, abi.Sink{Single: true, Limit: int64(k)}), c)
}

// TopKPerKey returns for each key the first k of its values, in order.
func TopKPerKey[K, V any](in Dataset[Pair[K, V]], k int) Dataset[Pair[K, V]] {
	s := newStep(in.job, "TopKPerKey")
	if k < 1 {
		s.fail("mr.TopKPerKey needs a k of at least 1")
	}
	shared, own := newPairCodec[K, V](s).key.places.changedByShuffle(), new(K)
	return reduce(s, in, func(key K, values iter.Seq[V], emit func(K, V)) error {
		left := k
		values(func(value V) bool {
			*own = key
			shared.renew(unsafe.Pointer(own))
			emit(*own, value)
			left--
			return left > 0
		})
		return nil
	})
}

// Distinct returns each different record once. Records are equal if they would be as keys, and nulls are equal too.
func Distinct[T any](in Dataset[T]) Dataset[T] {
	s := newStep(in.job, "Distinct")
	refusePartition(s, in)
	c := pairCodec{key: newCodec(s, "record", reflect.TypeFor[T](), fieldRules{isKey: true})}
	out := newDataset[T](s.add(abi.Node{Op: abi.Exchange, Sink: abi.Sink{Combine: abi.Aggregated}}))
	writeRecords(out.flow.node, in, c)
	out.flow.start = func() { eachRecord(s.job.task, c, out.flow.emitter()) }
	return out
}
