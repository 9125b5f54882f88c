package extsort

import (
	"bytes"
	"encoding/binary"
	"io"
	"maps"
	"math/big"
	"math/rand/v2"
	"strconv"
	"testing"

	"pgregory.net/rapid"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/mapreduce/internal/data/segment"
)

// digits sums numbers in decimal, so its states grow.
type digits struct{}

func (digits) Start(dst, value []byte) ([]byte, error) {
	return strconv.AppendUint(dst, binary.BigEndian.Uint64(value), 10), nil
}

func (digits) Fold([]byte, []byte) (bool, error) { return false, nil }

func (digits) Merge(state, other []byte) ([]byte, error) {
	a, _ := new(big.Int).SetString(string(state), 10)
	b, _ := new(big.Int).SetString(string(other), 10)
	return a.Add(a, b).Append(state[:0], 10), nil
}

func TestGatheringAgreesWithAMap(t *testing.T) {
	dir := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		const partitions, partition = 3, 1
		check := func(err error) {
			if err != nil {
				t.Fatal(err)
			}
		}
		arenaOf := func() *Arena {
			arena, err := NewArena(rapid.SampledFrom([]int{4 << 10, 1 << 20, 1 << 20}).Draw(t, "arena"))
			check(err)
			t.Cleanup(func() { check(arena.Close()) })
			return arena
		}
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		shift := rapid.SampledFrom([]int{0, 56}).Draw(t, "shift") // Without one, sums pass 64 bits.
		m := &Merger{Dir: dir, Memory: 1 << 20, Folder: digits{}, Tick: func() {}}
		m.Combine = rapid.SampledFrom([]abi.Combiner{abi.SumUint, abi.Aggregated}).Draw(t, "combiner")

		want, runs := map[string]string{}, map[bool][]Run{}
		for range 1 + random.IntN(8) {
			var batch []byte
			for range random.IntN(600) {
				key, n := strconv.AppendInt(nil, random.Int64N(500), 2+random.IntN(2)*8), random.Uint64()>>shift
				batch = abi.AppendRecord(batch, key, binary.BigEndian.AppendUint64(nil, n))
				if PartitionOf(key, partitions) == partition {
					sum, _ := new(big.Int).SetString("0"+want[string(key)], 10)
					want[string(key)] = sum.Add(sum, new(big.Int).SetUint64(n)).String()
				}
			}
			s, file := NewSorter(arenaOf(), m, partitions, 1<<20), &bytes.Buffer{}
			s.Unordered = true
			check(s.Add(batch))
			stats, err := s.Finish(file)
			check(err)
			start, end, err := segment.Find(bytes.NewReader(file.Bytes()), stats.Bytes, partition)
			check(err)
			open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(file.Bytes()[start:end])), nil }
			runs[s.Unordered] = append(
				runs[s.Unordered],
				Run{Open: open, Widest: stats.Widest, Blame: func(err error) error { return err }},
			)
		}

		gathered, err := m.Gather(arenaOf(), runs[true], partition)
		check(err)
		if len(gathered) == 1 {
			gathered, err = m.Gather(arenaOf(), gathered, partition)
			check(err)
		}
		stream, err := m.Open(append(gathered, runs[false]...), partition, 1)
		check(err)
		defer stream.Close()
		got, last := map[string]string{}, ""
		for {
			more, err := stream.Next()
			check(err)
			if !more {
				break
			}
			if string(stream.Key) <= last {
				t.Fatalf("%s follows %s", stream.Key, last)
			}
			last = string(stream.Key)
			got[last] = string(stream.Value)
			if m.Combine == abi.SumUint {
				number, carry := Combined(stream.Value)
				sum := new(big.Int).Lsh(big.NewInt(carry), 64)
				got[last] = sum.Add(sum, new(big.Int).SetUint64(number)).String()
			}
		}
		if !maps.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}
