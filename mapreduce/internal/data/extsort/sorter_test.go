package extsort

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math/big"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/mapreduce/internal/data/segment"
)

type record struct {
	partition  int
	key, value string
}

func compareRecords(a, b record) int {
	return cmp.Or(cmp.Compare(a.partition, b.partition), cmp.Compare(a.key, b.key), cmp.Compare(a.value, b.value))
}

// sortBatch returns the records of the sorter's file, in the file's order.
func sortBatch(dir string, batch []byte, arenaSize, partitions int, combine abi.Combiner) (records []record, _ error) {
	arena, err := NewArena(arenaSize)
	if err != nil {
		return nil, err
	}
	defer arena.Close()
	s := NewSorter(arena, &Merger{Dir: dir, Memory: 16 << 10, Combine: combine, Tick: func() {}}, partitions, 1<<20)
	if err := s.Add(batch); err != nil {
		return nil, err
	}
	var file bytes.Buffer
	stats, err := s.Finish(&file)
	r := segment.NewReader(&file, 0, stats.Widest)
	for p := 0; p < partitions && err == nil; {
		var ok bool
		ok, err = r.Next()
		if ok {
			records = append(records, record{p, string(r.Key), string(r.Value)})
		} else {
			p++
		}
	}
	return records, err
}

func TestSorterAgreesWithAPlainSort(t *testing.T) {
	dir := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		// Shared prefixes and zero bytes are what prefixes and padding get wrong.
		stem := strings.Repeat("s", rapid.SampledFrom([]int{0, 6, 13, maxDepth + 9}).Draw(t, "stem"))
		longest := rapid.SampledFrom([]int{2, 5, 12}).Draw(t, "longest")
		text := func() []byte {
			text := []byte(stem)
			for range random.IntN(longest) {
				text = append(text, "\x00\x00a\xff"[random.IntN(4)])
			}
			return text
		}
		partitions := rapid.SampledFrom([]int{1, 2, 7, 300}).Draw(t, "partitions")
		combine := rapid.SampledFrom([]abi.Combiner{abi.NoCombiner, abi.SumUint}).Draw(t, "combiner")

		var batch []byte
		var want []record
		sums := map[string]uint64{}
		for range random.IntN(2000) {
			key, value := text(), text()
			if combine == abi.NoCombiner {
				want = append(want, record{int(PartitionOf(key, partitions)), string(key), string(value)})
			} else {
				n := random.Uint64() >> 12 // so that no sum overflows
				sums[string(key)] += n
				value = binary.BigEndian.AppendUint64(nil, n)
			}
			batch = abi.AppendRecord(batch, key, value)
		}
		for key, sum := range sums {
			want = append(want, record{int(PartitionOf([]byte(key), partitions)), key, string(binary.BigEndian.AppendUint64(nil, sum))})
		}
		slices.SortFunc(want, compareRecords)

		arenaSize := rapid.SampledFrom([]int{max(4<<10, len(batch)/9), 8 << 20}).Draw(t, "arena")
		got, err := sortBatch(dir, batch, arenaSize, partitions, combine)
		if err != nil || !slices.Equal(got, want) {
			t.Fatalf("got %d records and error %v; want %d, in another order or with other values", len(got), err, len(want))
		}
	})
}

func TestSimilarKeysSpreadOverPartitions(t *testing.T) {
	const partitions, each = 16, 1000
	var sizes [partitions]int
	for i := range uint64(partitions * each) {
		sizes[PartitionOf(binary.BigEndian.AppendUint64(nil, i*partitions), partitions)]++
	}
	if slices.Max(sizes[:]) > each*12/10 {
		t.Errorf("partitions have %v keys", sizes)
	}
}

func FuzzBatch(f *testing.F) {
	valid := bytes.Repeat(abi.AppendRecord(nil, []byte("key"), []byte("12345678")), 4)
	f.Add(valid, true)
	f.Add(valid[:len(valid)-1], false)
	f.Add(abi.AppendValue(valid, []byte("12345678")), true)
	f.Add(append(abi.AppendRecord(nil, nil, []byte("short")), valid...), true)
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, batch []byte, sum bool) {
		combine := abi.NoCombiner
		if sum {
			combine = abi.SumInt
		}
		wellFormed := true
		for rest := batch; len(rest) > 0 && wellFormed; {
			var value []byte
			_, value, rest, wellFormed = abi.CutRecord(rest)
			wellFormed = wellFormed && (!sum || len(value) == 8)
		}
		records, err := sortBatch(dir, batch, 4<<10, 2, combine)
		if wellFormed != (err == nil) || !slices.IsSortedFunc(records, compareRecords) {
			t.Errorf("a batch whose being well formed is %v gave %v, %v", wellFormed, records, err)
		}
	})
}

func TestARangeHoldsTheKeysFromItsBoundToTheNext(outer *testing.T) {
	rapid.Check(outer, func(t *rapid.T) {
		key := rapid.SliceOfN(rapid.SampledFrom([]byte{0, 0, 0, 0, 1, 255}), 0, 10)
		bounds := rapid.SliceOf(key).Draw(t, "bounds")
		slices.SortFunc(bounds, bytes.Compare)
		given, want := key.Draw(t, "key"), 0
		for want < len(bounds) && bytes.Compare(bounds[want], given) <= 0 {
			want++
		}
		if got := ByRange(bounds)(given); int(got) != want {
			t.Fatalf("partition %d, want %d", got, want)
		}
	})
}

func TestSumsAreExactPast64Bits(t *testing.T) {
	dir := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		combine := rapid.SampledFrom([]abi.Combiner{abi.SumInt, abi.SumUint}).Draw(t, "combiner")
		decode := func(value []byte) *big.Int {
			number, carry := Combined(value)
			n := new(big.Int).SetUint64(number)
			if combine == abi.SumInt {
				n.SetInt64(int64(number ^ abi.SignBit))
			}
			return n.Add(n, new(big.Int).Lsh(big.NewInt(carry), 64))
		}
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		var batch []byte
		wrong := map[string]*big.Int{} // what was added, less what came out
		for range random.IntN(1000) {
			key := strings.Repeat("k", random.IntN(2*shortKey))
			value := binary.BigEndian.AppendUint64(nil, random.Uint64())
			batch = abi.AppendRecord(batch, []byte(key), value)
			wrong[key] = new(big.Int).Add(cmp.Or(wrong[key], new(big.Int)), decode(value))
		}
		records, err := sortBatch(dir, batch, rapid.SampledFrom([]int{4 << 10, 1 << 20}).Draw(t, "arena"), 2, combine)
		if err != nil {
			t.Fatal(err)
		}
		for _, r := range records {
			wrong[r.key].Sub(wrong[r.key], decode([]byte(r.value)))
		}
		for key, by := range wrong {
			if by.Sign() != 0 {
				t.Fatalf("the sum of %q is off by %v", key, by)
			}
		}
	})
}
