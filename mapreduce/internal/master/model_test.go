package master

import (
	"cmp"
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/bobbin-run/bobbin/amsdk/mr"
	"github.com/bobbin-run/bobbin/amsdk/mr/mrtest"
)

// The test in this file makes random jobs, runs them with the real planner and
// task runner under random faults, and compares what they write with a model that
// is a few loops over slices.

type (
	pair    = mr.Pair[int, int]
	dataset = mr.Dataset[pair]
)

// An operation makes a dataset from two earlier ones, of which most use only the first.
type operation struct {
	name  string
	usesB bool
	sides int // how many side inputs it has
	build func(a, b dataset, in scope) dataset
	// ticks says how often build calls tick, if it does.
	ticks func(a, b []pair) int
	// model is nil for an operation that gives each record an unpredictable key.
	model func(a, b []pair) []pair
	// most bounds the count of its records, if that can be above a's.
	most func(a, b int) int
}

// A scope is a job, and the name of the counter for one of its steps.
type scope struct {
	*mr.Job
	name string
}

func (s scope) tick() { s.Counter(s.name).Add(1) }

func eachOfA(a, _ []pair) int { return len(a) }

// mostRecords keeps chains of joins quick. Datasets are far smaller than their bounds.
const mostRecords = 20_000

func (op operation) bound(a, b int) int {
	if op.most == nil {
		return max(a, 1)
	}
	return op.most(a, b)
}

func drawOperation(t *rapid.T) operation {
	// Rapid prefers small numbers, and every operation should be as likely as the others.
	all := slices.Concat(operations, joins, aggregates, sideInputs)
	return all[rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "operation"), 0)).IntN(len(all))]
}

func rekey(name string, key func(pair) int, predictable bool) operation {
	op := operation{name: name, ticks: eachOfA, build: func(a, _ dataset, in scope) dataset {
		return mr.Map(a, func(p pair, emit func(int, int)) error {
			in.tick()
			emit(key(p), p.Value)
			return nil
		})
	}}
	if predictable {
		op.model = func(a, _ []pair) (out []pair) {
			for _, p := range a {
				out = append(out, pair{Key: key(p), Value: p.Value})
			}
			return out
		}
	}
	return op
}

func filter(name string, keep func(pair) bool) operation {
	return operation{
		name: name, ticks: eachOfA,
		build: func(a, _ dataset, in scope) dataset {
			return mr.Filter(a, func(p pair) bool {
				in.tick()
				return keep(p)
			})
		},
		model: func(a, _ []pair) []pair {
			return slices.DeleteFunc(slices.Clone(a), func(p pair) bool { return !keep(p) })
		},
	}
}

// byKey is an operation that makes one value of each key's values, which it takes in ascending order.
func byKey(name string, build func(dataset) dataset, result func([]int) int) operation {
	return operation{
		name:  name,
		build: func(a, _ dataset, _ scope) dataset { return build(a) },
		model: func(a, _ []pair) (out []pair) {
			for key, values := range groups(a) {
				out = append(out, pair{Key: key, Value: result(values)})
			}
			return out
		},
	}
}

func groups(pairs []pair) map[int][]int {
	all := map[int][]int{}
	for _, p := range sorted(pairs) {
		all[p.Key] = append(all[p.Key], p.Value)
	}
	return all
}

func sorted(pairs []pair) []pair {
	return slices.SortedFunc(slices.Values(pairs), func(a, b pair) int {
		return cmp.Or(cmp.Compare(a.Key, b.Key), cmp.Compare(a.Value, b.Value))
	})
}

func sum(values []int) (total int) {
	for _, v := range values {
		total += v
	}
	return total
}

func add(a, b int) int { return a + b }

// checksum depends on the order of the values.
func checksum(values []int) (hash int) {
	for _, v := range values {
		hash = (hash*31 + v + 1) % 1009
	}
	return hash
}

var operations = []operation{
	rekey("random key", func(pair) int { return rand.IntN(6) }, false),
	rekey("key from the clock", func(pair) int { return time.Now().Nanosecond() / 100 % 7 }, false),
	rekey("map", func(p pair) int { return (p.Key + p.Value) % 5 }, true),
	filter("even keys", func(p pair) bool { return p.Key%2 == 0 }),
	filter("odd keys", func(p pair) bool { return p.Key%2 != 0 }),
	byKey("sum", mr.Sum[int, int], sum),
	byKey("max", mr.Max[int, int], slices.Max[[]int]),
	byKey("combine", func(a dataset) dataset { return mr.Combine(a, add) }, sum),
	byKey("partitioned sum", func(a dataset) dataset {
		return mr.Sum(mr.PartitionBy(a, func(key int) uint32 { return uint32(key / 2) }))
	}, sum),
	byKey("reduce", func(a dataset) dataset {
		return mr.Reduce(a, func(key int, values iter.Seq[int], emit func(int, int)) error {
			emit(key, checksum(slices.Collect(values)))
			return nil
		})
	}, checksum),
	{
		name:  "sort",
		build: func(a, _ dataset, _ scope) dataset { return mr.Sort(a) },
		model: func(a, _ []pair) []pair { return a },
	},
	{
		name: "union", usesB: true, most: add,
		build: func(a, b dataset, _ scope) dataset { return mr.Union(a, b) },
		model: func(a, b []pair) []pair { return slices.Concat(a, b) },
	},
	{
		name: "join", usesB: true, most: add,
		build: func(a, b dataset, _ scope) dataset {
			return mr.Join(a, b, func(key int, left []int, right iter.Seq[int], emit func(int, int)) error {
				emit(key, checksum(left)+2*checksum(slices.Collect(right)))
				return nil
			})
		},
		model: func(a, b []pair) (out []pair) {
			left, right := groups(a), groups(b)
			for key := range groups(slices.Concat(a, b)) {
				out = append(out, pair{Key: key, Value: checksum(left[key]) + 2*checksum(right[key])})
			}
			return out
		},
	},
}

// A randomJob has the datasets 0, the rows of its input, and 1, a range. Each step adds another.
type randomJob struct {
	rows    []pair
	badRows int
	numbers int
	steps   []randomStep
	sides   int
}

const firstStep = 2

type randomStep struct {
	operation
	a, b    int  // the datasets that it uses
	written bool // its dataset is one of the job's outputs
	// shuffled has it written after a sort, so that the step's own stage may write no files.
	shuffled bool
}

func drawJob(t *rapid.T) (j randomJob) {
	for i := range rapid.IntRange(0, 40).Draw(t, "rows") {
		j.rows = append(j.rows, pair{Key: i * i % 7, Value: i})
	}
	j.badRows, j.numbers = rapid.IntRange(0, 2).Draw(t, "bad rows"), rapid.IntRange(0, 20).Draw(t, "numbers")
	steps := rapid.IntRange(1, 9).Draw(t, "steps")
	most := []int{len(j.rows), j.numbers}
	for i := range steps {
		s := randomStep{operation: drawOperation(t)}
		latest := firstStep + i - 1
		s.a, s.b = latest-rapid.IntRange(0, latest).Draw(t, "a"), latest-rapid.IntRange(0, latest).Draw(t, "b")
		if s.bound(most[s.a], most[s.b]) > mostRecords || rapid.IntRange(0, 5).Draw(t, "loop") == 5 {
			s.operation = drawLoop(t, most[s.a], most[s.b])
		}
		most, j.sides = append(most, s.bound(most[s.a], most[s.b])), j.sides+s.sides
		// The model learns the value of an unpredictable dataset from the job's output.
		s.written = s.model == nil || i == steps-1 || rapid.Bool().Draw(t, "written")
		s.shuffled = s.written && rapid.IntRange(0, 3).Draw(t, "shuffled") == 3
		t.Logf("d%d = %s(d%d, d%d), written %v, shuffled %v", firstStep+i, s.name, s.a, s.b, s.written, s.shuffled)
		j.steps = append(j.steps, s)
	}
	return j
}

func (j randomJob) input() string {
	text := "key,value\n"
	for _, p := range j.rows {
		text += fmt.Sprintf("%d,%d\n", p.Key, p.Value)
	}
	return text + strings.Repeat("1,bad\n", j.badRows)
}

func nameOf(dataset int) string { return fmt.Sprint("d", dataset) }

func (j randomJob) build(job *mr.Job) {
	numbers := mr.Map(mr.Range(job, int64(j.numbers)), func(n int64, emit func(int, int)) error {
		emit(int(n%4), int(n))
		return nil
	})
	all := []dataset{mr.ReadCSV[pair](job.Input()), numbers}
	mr.WriteTSV(mr.Sum(all[0]), job.Output()) // a job must read the input that it is given
	for _, s := range j.steps {
		name := nameOf(len(all))
		d := s.build(all[s.a], all[s.b], scope{job, name})
		all = append(all, d)
		if s.shuffled {
			d = mr.Sort(d)
		}
		if s.written {
			mr.WriteTSV(d, job.NamedOutput(name))
		}
	}
}

// check compares a run's result with the model's.
func (j randomJob) check(t *rapid.T, outputs map[string]string, counters map[string]int64) {
	all := [][]pair{j.rows, nil}
	for n := range j.numbers {
		all[1] = append(all[1], pair{Key: n % 4, Value: n})
	}
	for _, s := range j.steps {
		name, in := nameOf(len(all)), all[s.a]
		got := parsePairs(t, outputs[name])
		want := got
		if s.model != nil {
			want = s.model(in, all[s.b])
		} else if diff := gocmp.Diff(valuesOf(in), valuesOf(got)); diff != "" {
			t.Fatalf("%s does not have the values of its input:\n%s", name, diff)
		}
		all = append(all, want)

		if inOrder := s.name == "sort" || s.shuffled; !inOrder {
			got = sorted(got)
		}
		if diff := gocmp.Diff(sorted(want), got); s.written && diff != "" {
			t.Fatalf("%s differs from the model:\n%s", name, diff)
		}
		// A step that leads to no output does not run, and has no counter.
		if ticks, ran := counters[name]; s.ticks != nil && (ran || s.written) && ticks != int64(s.ticks(in, all[s.b])) {
			t.Fatalf("%s counted %d of its %d records", name, ticks, s.ticks(in, all[s.b]))
		}
	}
}

func valuesOf(pairs []pair) (values []int) {
	for _, p := range pairs {
		values = append(values, p.Value)
	}
	slices.Sort(values)
	return values
}

func parsePairs(t rapid.TB, text string) (pairs []pair) {
	for line := range strings.Lines(text) {
		var p pair
		if _, err := fmt.Sscan(line, &p.Key, &p.Value); err != nil {
			t.Fatalf("the line %q: %v", line, err)
		}
		pairs = append(pairs, p)
	}
	return pairs
}

func TestRandomJobsAgreeWithTheModel(outer *testing.T) {
	sim := newSimulation(outer)
	sim.check(outer, func(t *rapid.T) {
		j := drawJob(t)
		local, err := mrtest.Run(j.build, mrtest.Case{Input: mrtest.Text(j.input()), SkipBadRecords: j.badRows})
		if err != nil || len(local.BadRecords) != j.badRows {
			t.Fatalf("mrtest set aside %q: %v", local.BadRecords, err)
		}
		j.check(t, local.NamedOutputs, local.Counters)

		const forEachSide = 1000
		memory := rapid.SampledFrom([]int{600, 1 << 20, 2000}).Draw(t, "memory for tables") + forEachSide*j.sides
		outputs, counters := sim.run(t, simulatedJob{build: j.build, input: j.input(), badRecords: j.badRows, tableMemory: memory})
		j.check(t, outputs, counters)
		kept := strings.Count(outputs["_bad-records"], "\n")
		if kept != j.badRows || counters["bad records"] != int64(j.badRows) || counters["input records"] != int64(len(j.rows)) {
			t.Fatalf("%d of %d bad records were kept, and the counters are %v", kept, j.badRows, counters)
		}
	}, "a speculative copy", "a resumed job")
}

func TestChainsOfJoinsAgreeWithTheModel(outer *testing.T) {
	sim := newSimulation(outer)
	sim.check(outer, func(t *rapid.T) {
		j := randomJob{numbers: rapid.SampledFrom([]int{20, 2, 60}).Draw(t, "numbers")}
		for i := range rapid.SampledFrom([]int{30, 3}).Draw(t, "rows") {
			j.rows = append(j.rows, pair{Key: i * i % 7, Value: i})
		}
		j.steps = []randomStep{{operation: rekey("random keys", func(pair) int { return rand.IntN(9) }, false), written: true}}
		for i := range 2 {
			s := randomStep{operation: joins[rapid.IntRange(0, len(joins)-1).Draw(t, "join")], written: i == 1}
			s.a, s.b = rapid.IntRange(0, firstStep).Draw(t, "input"), firstStep+i
			if rapid.Bool().Draw(t, "swapped") {
				s.a, s.b = s.b, s.a
			}
			j.steps = append(j.steps, s)
		}
		memory := rapid.SampledFrom([]int{300, 2000, 1 << 20}).Draw(t, "memory for tables")
		outputs, counters := sim.run(t, simulatedJob{build: j.build, input: j.input(), tableMemory: memory})
		j.check(t, outputs, counters)
	}, "a broadcast join", "a partitioned join that holds its left", "a partitioned join that holds its right",
		"a join in several tablefuls", "a job resumed after a skipped task", "a task that runs again and differs")
}

func TestALoopThatEndsByChanceHasOneCountOfRounds(outer *testing.T) {
	sim := newSimulation(outer)
	j := randomJob{rows: []pair{{Key: 0, Value: 0}, {Key: 1, Value: 10}, {Key: 2, Value: 20}, {Key: 3, Value: 30}}}
	build := func(job *mr.Job) {
		first := coinLoop(mr.ReadCSV[pair](job.Input()), scope{job, "ticks"})
		mr.WriteTSV(first, job.NamedOutput("first"))
		mr.WriteTSV(mr.Sum(coinLoop(first, scope{job, "ticks"})), job.NamedOutput("second"))
	}
	sim.check(outer, func(t *rapid.T) {
		outputs, counters := sim.run(t, simulatedJob{build: build, input: j.input()})
		first, second := sorted(parsePairs(t, outputs["first"])), sorted(parsePairs(t, outputs["second"]))
		after := func(rounds int) []pair {
			return each(j.rows, func(p pair) pair { return pair{Key: p.Key, Value: p.Value + rounds} })
		}
		rounds := int(counters["loops rounds"])
		isRight := len(first) > 0 && slices.Equal(first, after(first[0].Value)) && slices.Equal(second, after(rounds))
		if !isRight || counters["ticks"] != int64(rounds*len(j.rows)) {
			t.Fatalf("got %v and then %v, with the counters %v", first, second, counters)
		}
	}, "a condition that comes out differently", "a job resumed in a loop")
}
