package task

import (
	"fmt"
	"iter"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/bobbin-run/bobbin/amsdk/mr"
	"github.com/bobbin-run/bobbin/amsdk/mr/mrtest"
)

type row struct {
	Name string
	N    int
}

func scores(job *mr.Job) mr.Dataset[mr.Pair[string, int]] {
	return mr.Map(mr.ReadCSV[row](job.Input()), func(r row, emit func(string, int)) error {
		emit(strconv.Quote(r.Name), r.N)
		return nil
	})
}

func swapped(job *mr.Job) mr.Dataset[mr.Pair[int, string]] {
	return mr.Map(scores(job), func(p mr.Pair[string, int], emit func(int, string)) error {
		emit(p.Value%5, p.Key)
		return nil
	})
}

func list[K, V any](key K, values iter.Seq[V], emit func(K, string)) error {
	emit(key, fmt.Sprint(slices.Collect(values)))
	return nil
}

// The answers of package mrtest, which sorts in memory, are the reference.
func TestEveryStepGivesOneResultUnderAllSettings(t *testing.T) {
	jobs := map[string]func(*mr.Job){
		"map only": func(job *mr.Job) { mr.WriteJSONLines(mr.ReadCSV[row](job.Input()), job.Output()) },
		"values":   func(job *mr.Job) { mr.WriteTSV(mr.Reduce(scores(job), list), job.Output()) },
		"extremes": func(job *mr.Job) {
			mr.WriteTSV(mr.Union(mr.Min(scores(job)), mr.Max(scores(job))), job.Output())
		},
		"strings": func(job *mr.Job) { mr.WriteTSV(mr.Max(swapped(job)), job.Output()) },
		"count":   func(job *mr.Job) { mr.WriteTSV(mr.Count(swapped(job)), job.Output()) },
		"sort":    func(job *mr.Job) { mr.WriteTSV(mr.Sort(mr.Union(scores(job), mr.Sum(scores(job)))), job.Output()) },
		"partitioned": func(job *mr.Job) {
			mr.WriteTSV(mr.Sum(mr.PartitionBy(scores(job), func(name string) uint32 { return uint32(len(name)) })), job.Output())
		},
		"join": func(job *mr.Job) {
			all := scores(job)
			odd := mr.Filter(all, func(p mr.Pair[string, int]) bool { return p.Value%2 != 0 })
			mr.WriteTSV(mr.Join(odd, mr.Count(all), func(name string, odd []int, counts iter.Seq[int64], emit func(string, string)) error {
				emit(name, fmt.Sprint(odd, slices.Collect(counts)))
				return nil
			}), job.Output())
		},
	}
	h := newHarness(t)
	rapid.Check(t, func(t *rapid.T) {
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		text := "name,n\n"
		for range random.IntN(500) {
			piece := []string{"a", "\n", `""`, ","}[random.IntN(4)]
			text += fmt.Sprintf("\"%s\",%d\n", strings.Repeat(piece, random.IntN(9)), random.IntN(200)-100)
		}
		name := rapid.SampledFrom(slices.Sorted(maps.Keys(jobs))).Draw(t, "job")
		h.write(text).native(jobs[name])
		h.splitSize = rapid.Int64Range(int64(len(text)/5+1), 8000).Draw(t, "split size")
		h.reducers = rapid.IntRange(1, 4).Draw(t, "reducers")
		h.setSortBuffer(rapid.SampledFrom([]int{4 << 10, 1 << 20}).Draw(t, "sort buffer"))

		want := []string{must(mrtest.Run(jobs[name], mrtest.Case{Input: mrtest.Text(text)})).Output}
		got := []string{strings.Join(h.mustRun(t), "")}
		if name != "sort" && name != "map only" {
			want, got = sortedLines(want), sortedLines(got)
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Fatal(diff)
		}
	})
}

func TestSortGivesEqualSharesOfAnInputThatIsInOrderAlready(t *testing.T) {
	var text strings.Builder
	for i := range 100_000 {
		fmt.Fprintf(&text, "%029d\n", i)
	}
	h := newHarness(t).write(text.String()).native(func(job *mr.Job) {
		mr.WriteRaw(mr.Sort(mr.Map(mr.ReadLines(job.Input()), func(line string, emit func(string, string)) error {
			emit(line, "\n")
			return nil
		})), job.Output())
	})
	h.splitSize, h.reducers = 2_500_000, 4 // a large split is sampled in windows, and a small one whole
	parts := h.mustRun(t)
	if strings.Join(parts, "") != text.String() {
		t.Error("the parts are not the input")
	}
	for i, part := range parts {
		if share := float64(len(part)) / float64(text.Len()); share < 0.18 || share > 0.32 {
			t.Errorf("part %d has %.2f of the records", i, share)
		}
	}
}

func TestAJobChoosesItsPartitions(t *testing.T) {
	h := newHarness(t).write("name,n\na,9\nb,4\nc,3\nd,7\n").native(func(job *mr.Job) {
		byNumber := mr.Map(mr.ReadCSV[row](job.Input()), func(r row, emit func(int, string)) error {
			emit(r.N, r.Name)
			return nil
		})
		mr.WriteTSV(mr.Reduce(mr.PartitionBy(byNumber, func(n int) uint32 { return uint32(100 - n) }), list), job.Output())
	})
	h.reducers = 3
	if got, want := h.mustRun(t), []string{"4\t[b]\n7\t[d]\n", "3\t[c]\n9\t[a]\n", ""}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestSharedStepsCountOnce(t *testing.T) {
	got := must(mrtest.Run(func(job *mr.Job) {
		counting := func(name string) func(mr.Pair[string, int]) bool {
			return func(mr.Pair[string, int]) bool {
				job.Counter(name).Add(1)
				return true
			}
		}
		shared := mr.Filter(mr.Filter(scores(job), counting("first")), counting("second"))
		mr.WriteTSV(mr.Filter(shared, counting("left")), job.Output())
		mr.WriteTSV(mr.Sort(mr.Filter(shared, counting("right"))), job.NamedOutput("sorted"))
	}, mrtest.Case{Input: mrtest.Text("name,n\na,1\nbad\nb,2\n"), SkipBadRecords: 1}))
	want := map[string]int64{"first": 2, "second": 2, "left": 2, "right": 2}
	if diff := cmp.Diff(want, got.Counters); diff != "" || len(got.BadRecords) != 1 {
		t.Error(diff, got.BadRecords)
	}
}

func TestMisuseOfTheJobsContextIsExplained(t *testing.T) {
	for pattern, use := range map[string]func(*mr.Job){
		`side file "table", and was given none.*--file`: func(job *mr.Job) { job.SideFile("table") },
		`side file "\.\./in0.txt", and was given none`:  func(job *mr.Job) { job.SideFile("../in0.txt") },
		`"\." is a folder`:               func(job *mr.Job) { job.SideFile(".") },
		`needs a name of 1 to 128 bytes`: func(job *mr.Job) { job.Counter("") },
		`more than 500 counters`: func(job *mr.Job) {
			for i := range 1000 {
				job.Counter(strconv.Itoa(i))
			}
		},
	} {
		h := newHarness(t).write("x").native(func(job *mr.Job) {
			mr.WriteTSV(mr.Filter(mr.ReadLines(job.Input()), func(string) bool { use(job); return true }), job.Output())
		})
		h.SideFiles = t.TempDir()
		h.mustFail(t, jobFault, pattern)
	}
}
