package extsort

import (
	"bytes"
	"math/bits"
	"math/rand/v2"
	"slices"
	"sort"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// maxSampledKey is how much of a key can bound a range. Keys that differ only
// after it share a partition.
const maxSampledKey = 256

// A Sample is some of the keys that a task emits.
type Sample struct {
	Keys   [][]byte
	Weight float64 // how many records each stands for
}

// A Sampler keeps a fixed number of keys, each record's with the same chance.
type Sampler struct {
	size   int
	random *rand.Rand
	keys   [][]byte
	seen   int64
}

// NewSampler returns a sampler that keeps the same keys for the same seed.
func NewSampler(size int, seed uint64) *Sampler {
	return &Sampler{size: size, random: rand.New(rand.NewPCG(seed, 0))}
}

// Add takes a batch of records, which may come from anyone.
func (s *Sampler) Add(batch []byte) error {
	for len(batch) > 0 {
		key, _, rest, ok := abi.CutRecord(batch)
		if !ok {
			return ErrMalformed
		}
		key, batch = key[:min(len(key), maxSampledKey)], rest
		s.seen++
		if len(s.keys) < s.size {
			s.keys = append(s.keys, bytes.Clone(key))
		} else if i := s.random.Int64N(s.seen); i < int64(s.size) {
			s.keys[i] = append(s.keys[i][:0], key...)
		}
	}
	return nil
}

// Sample returns the keys that were kept.
func (s *Sampler) Sample() Sample {
	return Sample{s.keys, float64(s.seen) / float64(max(len(s.keys), 1))}
}

// Bounds returns the least key of each partition but the first, such that all
// get about as many records. A key with more than its share has a partition to
// itself, and the last ones may go unused.
func Bounds(samples []Sample, partitions int) [][]byte {
	type point struct {
		key    []byte
		weight float64
	}
	var points []point
	var left float64
	for _, sample := range samples {
		for _, key := range sample.Keys {
			points, left = append(points, point{key, sample.Weight}), left+sample.Weight
		}
	}
	slices.SortStableFunc(points, func(a, b point) int { return bytes.Compare(a.key, b.key) })
	bounds := [][]byte{}
	for held := 0.0; len(points) > 0 && len(bounds) < partitions-1; {
		key, weight := points[0].key, 0.0
		for ; len(points) > 0 && bytes.Equal(points[0].key, key); points = points[1:] {
			weight += points[0].weight
		}
		// The key starts a new range if most of it would lie past the current range's share.
		share := left / float64(partitions-len(bounds))
		if held > 0 && held+weight/2 > share {
			bounds, left, held = append(bounds, key), left-held, 0
		}
		held += weight
	}
	return bounds
}

// ByRange returns a [Sorter.Partition] for the result of [Bounds].
func ByRange(bounds [][]byte) func(key []byte) uint32 {
	prefixes := make([]uint64, len(bounds))
	for i, bound := range bounds {
		prefixes[i] = prefixOf(bound, 0)
	}
	return func(key []byte) uint32 {
		// A binary search that has no branch to mispredict, since keys come in no order.
		prefix, below := prefixOf(key, 0), 0
		for n := len(prefixes); n > 0; n /= 2 {
			_, less := bits.Sub64(prefixes[below+n/2], prefix, 0)
			below += int(less) * (n - n/2)
		}
		if below == len(prefixes) || prefixes[below] != prefix {
			return uint32(below)
		}
		// A bound has the key's prefix, so whole keys decide.
		passed := sort.Search(len(bounds)-below, func(i int) bool { return bytes.Compare(key, bounds[below+i]) < 0 })
		return uint32(below + passed)
	}
}

// Heaviest returns the weight of the samples in the range that has the most.
func Heaviest(samples []Sample, bounds [][]byte) float64 {
	weights, rangeOf := make([]float64, len(bounds)+1), ByRange(bounds)
	for _, sample := range samples {
		for _, key := range sample.Keys {
			weights[rangeOf(key)] += sample.Weight
		}
	}
	return slices.Max(weights)
}
