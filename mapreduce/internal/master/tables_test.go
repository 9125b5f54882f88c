package master

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/bobbin-run/bobbin/amsdk/mr"
	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/internal/resource"
	"github.com/bobbin-run/bobbin/mapreduce/internal/data/extsort"
)

func numbered(job *mr.Job, count int64, key func(n int) int) dataset {
	return transform(mr.Range(job, count), func(n int64) pair { return pair{Key: key(int(n)), Value: int(n)} })
}

func rowsOf(count int) (rows []pair) {
	for i := range count {
		rows = append(rows, pair{Key: i, Value: i})
	}
	return rows
}

// inOneTask returns the rows as a dataset that one task makes.
func inOneTask(job *mr.Job, rows []pair) dataset {
	return mr.Map(mr.Range(job, 1), func(_ int64, emit func(int, int)) error {
		for _, p := range rows {
			emit(p.Key, p.Value)
		}
		return nil
	})
}

// keysOf returns the least keys that belong to one of some partitions.
func keysOf(partition, partitions, count int) (keys []int) {
	for key := 0; len(keys) < count; key++ {
		if int(extsort.PartitionOf(binary.BigEndian.AppendUint64(nil, uint64(key)^abi.SignBit), partitions)) == partition {
			keys = append(keys, key)
		}
	}
	return keys
}

func TestAFrequentKeyIsSharedAmongTheTasksOfAJoin(t *testing.T) {
	const large, small, reducers = 12_000, 10_000, 4
	crowded, other := keysOf(0, reducers, large), keysOf(1, reducers, 1)[0]
	keyed := func(count int, key func(n int) int) []pair {
		return each(rowsOf(count), func(p pair) pair { return pair{Key: key(p.Key), Value: p.Value} })
	}
	// The other keys are multiples of step, so each side has some without a match.
	skewed := func(count, frequent, step int) []pair {
		rows := keyed(count, func(n int) int { return 1000 + n*step })
		for i := range rows {
			if i%10 > 0 {
				rows[i].Key = frequent
			}
		}
		return append(rows, pair{Key: crowded[0] + other - frequent})
	}
	for name, sides := range map[string][2][]pair{
		"on the larger side":  {skewed(large, other, 2), rowsOf(small)},
		"on the smaller side": {rowsOf(large), skewed(small, other, 3)},
		"on each side":        {skewed(large, other, 2), skewed(small, crowded[0], 3)},
		"in one partition of both": {
			keyed(large, func(n int) int { return crowded[n/3] }), keyed(small, func(n int) int { return crowded[5999-n/2] }),
		},
	} {
		for _, join := range []operation{joins[0], joins[2], joins[4], joins[6]} {
			for _, l := range []link{{swapped: false}, {swapped: true}} {
				t.Run(fmt.Sprint(name, ", ", join.name, ", swapped ", l.swapped), func(t *testing.T) {
					left, right := operands(l, sides[0], sides[1])
					made := joinInPartitions(t, join, left, right, reducers)
					if all := sum(made); all > small/2 && slices.Max(made) > all*2/3 {
						t.Errorf("the tasks made %v results", made)
					}
				})
			}
		}
	}
}

// joinInPartitions joins sides that are larger than a table. It checks the results, and returns how many each task made.
func joinInPartitions(t *testing.T, join operation, left, right []pair, reducers int) (made []int) {
	sim := newSimulation(t)
	w := sim.start(t, simulatedJob{sortBuffer: resource.MiB, tableMemory: 64 << 10, build: func(job *mr.Job) {
		mr.WriteTSV(mr.ReadLines(job.Input()), job.Output())
		mr.WriteTSV(join.build(inOneTask(job, left), inOneTask(job, right), scope{}), job.NamedOutput("joined"))
	}}, 1, reducers)
	sim.runCalmly(w)
	if w.err != nil {
		t.Fatal(w.err)
	}
	sim.mustHaveSeen(t, "a join in several tablefuls")
	got, want := sorted(parsePairs(t, sim.committed(t, w)["joined"])), sorted(join.model(left, right))
	if !slices.Equal(got, want) {
		t.Errorf("the %d results differ from the model's %d", len(got), len(want))
	}
	for _, result := range w.stages[slices.IndexFunc(w.stages, func(s stage) bool { return s.Source.Format == abi.Joined })].results {
		made = append(made, int(result.Counters.GetRecordsRead()))
	}
	return made
}

func TestAggregatesThatSpillAgreeWithTheModel(t *testing.T) {
	rows := each(rowsOf(3000), func(p pair) pair { return pair{Key: p.Key * p.Key % 211, Value: p.Value} })
	for _, op := range aggregates {
		sim := newSimulation(t)
		w := sim.start(t, simulatedJob{input: randomJob{rows: rows}.input(), build: func(job *mr.Job) {
			mr.WriteTSV(op.build(mr.ReadCSV[pair](job.Input()), dataset{}, scope{}), job.Output())
		}}, 3, 2)
		sim.runCalmly(w)
		if w.err != nil {
			t.Fatal(w.err)
		}
		if got := sorted(parsePairs(t, sim.committed(t, w)["."])); !slices.Equal(got, sorted(op.model(rows, nil))) {
			t.Errorf("%s differs from the model: %v", op.name, got)
		}
		if op.name == "aggregate" {
			sim.mustHaveSeen(t, "aggregates that spill")
		}
	}
}

func TestASumOfDecimalsMustFitOnlyInTheEnd(t *testing.T) {
	widest, _ := mr.ParseDecimal(strings.Repeat("9", 38))
	for count, want := range map[int64]string{1001: "key\t" + widest.String(), 1002: "more than 38 digits"} {
		sim := newSimulation(t)
		w := sim.start(t, simulatedJob{build: func(job *mr.Job) {
			mr.WriteTSV(mr.ReadLines(job.Input()), job.NamedOutput("input"))
			mr.WriteTSV(mr.Sum(mr.Map(mr.Range(job, count), func(n int64, emit func(string, mr.Decimal)) error {
				if n < 500 {
					emit("key", widest.Neg())
				} else {
					emit("key", widest)
				}
				emit(fmt.Sprint(n), widest) // so that the sums spill
				return nil
			})), job.Output())
		}}, 1, 3)
		sim.runCalmly(w)
		got := fmt.Sprint(w.err)
		if w.err == nil {
			got = sim.committed(t, w)["."]
		}
		if !strings.Contains(got, want) || !strings.Contains(got, "key") {
			t.Errorf("%d terms: got %.300s, want %s", count, got, want)
		}
		sim.mustHaveSeen(t, "aggregates that spill")
	}
}

func TestAWorkerLoadsATableOnce(t *testing.T) {
	same := func(n int) int { return n }
	join := func(a, b dataset) dataset { return joins[4].build(a, b, scope{}) }
	for name, c := range map[string]struct {
		build  func(job *mr.Job, rows dataset) dataset
		tables int64
	}{
		"for all its tasks": {func(job *mr.Job, rows dataset) dataset { return join(numbered(job, 100, same), rows) }, 1},
		"for all rounds": {func(job *mr.Job, rows dataset) dataset {
			return mr.Repeat(numbered(job, 100, same), 5, func(state dataset) dataset { return mr.Sum(join(state, rows)) })
		}, 1},
		"also for lookups": {func(job *mr.Job, rows dataset) dataset {
			table := mr.Lookup(rows)
			return mr.Filter(mr.Using(numbered(job, 100, same), table), func(p pair) bool {
				_, ok := table.Get(p.Key)
				return ok
			})
		}, 1},
		"and a changing one in each round": {func(job *mr.Job, rows dataset) dataset {
			return mr.Repeat(numbered(job, 100, same), 5, func(state dataset) dataset { return mr.Sum(join(rows, state)) })
		}, 5},
	} {
		sim, text := newSimulation(t), randomJob{rows: rowsOf(50)}.input()
		w := sim.start(t, simulatedJob{input: text, build: func(job *mr.Job) {
			mr.WriteTSV(c.build(job, mr.ReadCSV[pair](job.Input())), job.Output())
		}}, 3, 3)
		sim.runCalmly(w)
		counters, got := sim.counters(w), sorted(parsePairs(t, sim.committed(t, w)["."]))
		if w.err != nil || !slices.Equal(got, rowsOf(50)) || counters["tables loaded"] != c.tables || counters["input records"] != 50 {
			t.Errorf("%s: got %d records, the counters %v and the error %v", name, len(got), counters, w.err)
		}
	}
}

func TestSideInputsThatAreTooLargeFailBeforeTheyAreAllWritten(t *testing.T) {
	for name, before := range map[string]func(*mr.Job, dataset) dataset{
		"at once":                       func(_ *mr.Job, d dataset) dataset { return d },
		"after a loop with a condition": func(job *mr.Job, d dataset) dataset { return coinLoop(d, scope{job, "ticks"}) },
	} {
		sim := newSimulation(t)
		w := sim.start(t, simulatedJob{input: randomJob{rows: rowsOf(1000)}.input(), tableMemory: 4 << 10, build: func(job *mr.Job) {
			table := mr.Lookup(mr.ReadCSV[pair](job.Input()))
			mr.WriteTSV(mr.Using(before(job, numbered(job, 10, func(n int) int { return n })), table), job.Output())
		}}, 4, 1)
		sim.runCalmly(w)
		if w.err == nil || !strings.Contains(w.err.Error(), "a worker has 4KiB for them: raise --memory, or use a join") {
			t.Errorf("%s: got the error %v", name, w.err)
		}
		if read := sim.counters(w)["input records"]; read > 500 {
			t.Errorf("%s: %d records were read first", name, read)
		}
	}
}
