package mr

import (
	"errors"
	"iter"
	"math"
	"unsafe"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// sumFloats is [Sum] for a V that is one float, or the two of a complex number.
func sumFloats[K, V any](s step, in Dataset[Pair[K, V]], c *codec) Dataset[Pair[K, V]] {
	narrow := c.schema[0].Kind == abi.Float32
	var sums [2]floatSum
	add := func(value V) bool {
		for i, at := range c.places {
			if p := unsafe.Add(unsafe.Pointer(&value), at.offset); narrow {
				sums[i].add(float64(*(*float32)(p)))
			} else {
				sums[i].add(*(*float64)(p))
			}
		}
		return true
	}
	return reduce(s, in, func(key K, values iter.Seq[V], emit func(K, V)) error {
		sums = [2]floatSum{}
		values(add)
		var total V
		for i, at := range c.places {
			sum, err := sums[i].result(narrow)
			if err != nil {
				return err
			}
			if p := unsafe.Add(unsafe.Pointer(&total), at.offset); narrow {
				*(*float32)(p) = float32(sum)
			} else {
				*(*float64)(p) = sum
			}
		}
		emit(key, total)
		return nil
	})
}

// A floatSum adds its numbers twice: as they are, and scaled down so far that
// only an infinity among them makes that sum infinite.
type floatSum struct{ plain, scaled float64 }

const floatScale = 1 << 64

func (s *floatSum) add(x float64) {
	s.plain += x
	s.scaled += x / floatScale
}

// result fails if finite numbers add up to more than a float64 holds or, if narrow, a float32.
func (s floatSum) result(narrow bool) (float64, error) {
	if !isFinite(s.scaled) {
		return s.scaled, nil
	}
	sum := s.plain
	if !isFinite(sum) {
		sum = s.scaled * floatScale // perhaps only a partial sum was too large
	}
	switch {
	case !isFinite(sum):
		return 0, errors.New("the sum does not fit in float64: emit the values in larger units")
	case narrow && !isFinite(float64(float32(sum))):
		return 0, errors.New("the sum does not fit in float32: emit the values as float64")
	}
	return sum, nil
}

func isFinite(x float64) bool { return math.Abs(x) <= math.MaxFloat64 }
