package task

import (
	"cmp"
	"fmt"
	"iter"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/bobbin-run/bobbin/amsdk/mr"
	"github.com/bobbin-run/bobbin/internal/resource"
)

func words(job *mr.Job) mr.Dataset[mr.Pair[string, int64]] {
	return mr.Map(mr.ReadLines(job.Input().WithZeroBytes()), func(line string, emit func(string, int64)) error {
		for word := range strings.FieldsSeq(line) {
			emit(word, 1)
		}
		return nil
	})
}

func wordCount(job *mr.Job) { mr.WriteTSV(mr.Sum(words(job)), job.Output()) }

// wordsByCount lists the words of each count in the order that they arrive.
func wordsByCount(job *mr.Job) {
	byCount := mr.Map(mr.Sum(words(job)), func(p mr.Pair[string, int64], emit func(int64, string)) error {
		emit(p.Value, p.Key)
		return nil
	})
	mr.WriteTSV(mr.Reduce(byCount, func(count int64, words iter.Seq[string], emit func(int64, string)) error {
		emit(count, strings.Join(slices.Collect(words), " "))
		return nil
	}), job.Output())
}

func plainCount(texts ...string) map[string]int {
	counts := map[string]int{}
	for _, text := range texts {
		for word := range strings.FieldsSeq(text) {
			counts[word]++
		}
	}
	return counts
}

func countLines(counts map[string]int) (lines []string) {
	for word, n := range counts {
		lines = append(lines, fmt.Sprintf("%s\t%d\n", word, n))
	}
	slices.Sort(lines)
	return lines
}

func sortedLines(parts []string) []string {
	return slices.Sorted(strings.Lines(strings.Join(parts, "")))
}

func TestResultsDependOnNoSetting(t *testing.T) {
	piece := rapid.SampledFrom([]string{"a", "b", "\x00", "\xff", "\xc3", "é", "sixteen-bytes-ab", " ", " ", " ", "\n", "\r\n", "\t"})
	text := rapid.Map(rapid.SliceOfN(piece, 0, 1500), func(p []string) string { return strings.Join(p, "") })
	h := newHarness(t)
	rapid.Check(t, func(t *rapid.T) {
		texts := rapid.SliceOfN(text, 1, 3).Draw(t, "texts")
		for i := range rapid.IntRange(0, 600).Draw(t, "distinct words") {
			texts[0] += " w" + strconv.Itoa(i*i%401)
		}
		h.write(texts...)
		h.splitSize = rapid.Int64Range(int64(len(strings.Join(texts, ""))/8+1), 50_000).Draw(t, "split size")
		h.reducers = rapid.IntRange(1, 3).Draw(t, "reducers")
		h.setSortBuffer(rapid.SampledFrom([]int{4 << 10, 1 << 20}).Draw(t, "sort buffer"))
		h.Budget.Merge = rapid.SampledFrom([]resource.Bytes{1, resource.MiB}).Draw(t, "merge memory")

		counts := plainCount(texts...)
		if diff := gocmp.Diff(countLines(counts), sortedLines(h.native(wordCount).mustRun(t))); diff != "" {
			t.Fatal(diff)
		}
		byCount := map[int][]string{}
		for word, n := range counts {
			byCount[n] = append(byCount[n], word)
		}
		var want []string
		for n, words := range byCount {
			slices.Sort(words)
			want = append(want, fmt.Sprintf("%d\t%s\n", n, strings.Join(words, " ")))
		}
		if diff := gocmp.Diff(sortedLines(want), sortedLines(h.native(wordsByCount).mustRun(t))); diff != "" {
			t.Fatal(diff)
		}
	})
	if h.spills == 0 {
		t.Error("no case spilled")
	}
}

type label string

type mixed struct {
	Name  label
	Small int8
	inner struct {
		raw []byte
		ok  bool
	}
	Size  uint16
	Ratio float32
	Last  string
}

func compareMixed(a, b mixed) int {
	return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Small, b.Small), slices.Compare(a.inner.raw, b.inner.raw),
		cmp.Compare(strconv.FormatBool(a.inner.ok), strconv.FormatBool(b.inner.ok)),
		cmp.Compare(a.Size, b.Size), cmp.Compare(a.Ratio, b.Ratio), cmp.Compare(a.Last, b.Last))
}

func TestStructsArriveWholeAndInOrder(t *testing.T) {
	text := rapid.SampledFrom([]string{"", "\x00", "\x00\x00", "\x00\x01", "\x00\xff", "a", "a\x00", "\xff"})
	record := rapid.Custom(func(t *rapid.T) (m mixed) {
		m.Name, m.inner.raw, m.Last = label(text.Draw(t, "")), []byte(text.Draw(t, "")), text.Draw(t, "")
		m.Small, m.inner.ok = rapid.SampledFrom([]int8{-128, -1, 0, 127}).Draw(t, ""), rapid.Bool().Draw(t, "")
		m.Size = rapid.SampledFrom([]uint16{0, 256, math.MaxUint16}).Draw(t, "")
		m.Ratio = rapid.SampledFrom([]float32{float32(math.Inf(-1)), -2, -0.1, 0, 1e-40, 3}).Draw(t, "")
		return m
	})
	h := newHarness(t).write("one line")
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.SliceOfN(record, 1, 300).Draw(t, "records")
		var asKeys, asValues []mixed
		h.native(func(job *mr.Job) {
			keyed := mr.Map(mr.ReadLines(job.Input()), func(_ string, emit func(mixed, struct{})) error {
				for _, m := range want {
					emit(m, struct{}{})
				}
				return nil
			})
			valued := mr.Reduce(keyed, func(m mixed, copies iter.Seq[struct{}], emit func(struct{}, mixed)) error {
				for range copies {
					asKeys = append(asKeys, m)
					emit(struct{}{}, m)
				}
				return nil
			})
			mr.WriteTSV(mr.Reduce(valued, func(_ struct{}, all iter.Seq[mixed], _ func(int, int)) error {
				asValues = slices.Collect(all)
				return nil
			}), job.Output())
		})
		h.mustRun(t)
		slices.SortFunc(want, compareMixed)
		if slices.CompareFunc(want, asKeys, compareMixed) != 0 || slices.CompareFunc(want, asValues, compareMixed) != 0 {
			t.Fatalf("want %+v\nkeys %+v\nvalues %+v", want, asKeys, asValues)
		}
	})
}

func TestLargeGroupsAndRecordsStream(t *testing.T) {
	const many = 100_000
	big := strings.Repeat("x", 600<<10)
	h := newHarness(t).write("one line").native(func(job *mr.Job) {
		pairs := mr.Map(mr.ReadLines(job.Input()), func(_ string, emit func(string, string)) error {
			for i := range many {
				emit("counted", strconv.Itoa(i))
				emit("first only", strconv.Itoa(many-i))
			}
			emit(big, big)
			emit("unread", big)
			return nil
		})
		mr.WriteTSV(mr.Reduce(pairs, func(key string, values iter.Seq[string], emit func(int, int)) error {
			size := 0
			if key != "unread" {
				for v := range values {
					size += len(v)
					if key == "first only" {
						break
					}
				}
			}
			emit(len(key), size)
			return nil
		}), job.Output())
	})
	h.setSortBuffer(64 << 10)
	if got, want := h.mustRun(t)[0], "7\t488890\n10\t1\n6\t0\n614400\t614400\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if h.overflows == 0 {
		t.Error("no full buffer was kept as a map output")
	}
	if h.spills < 100 {
		t.Errorf("%d spills are too few to need several merge passes", h.spills)
	}
}

func TestAnEmptyInputGivesEmptyParts(t *testing.T) {
	h := newHarness(t).write("", "").native(wordsByCount)
	h.reducers = 2
	if parts := h.mustRun(t); !slices.Equal(parts, []string{"", ""}) {
		t.Errorf("got %q", parts)
	}
}
