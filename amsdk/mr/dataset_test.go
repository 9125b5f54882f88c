package mr_test

import (
	"errors"
	"fmt"
	"io"
	"iter"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/bobbin-run/bobbin/amsdk/mr/engine/planner"

	"github.com/bobbin-run/bobbin/amsdk/mr"
	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/amsdk/mr/mrtest"
)

func mustRun(t *testing.T, job func(*mr.Job)) mrtest.Result {
	t.Helper()
	result, err := mrtest.Run(job, mrtest.Case{})
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func planOf(t *testing.T, job func(*mr.Job)) abi.Plan {
	t.Helper()
	h := &host{TB: t, stage: abi.NoStage}
	mr.Serve(h, job)
	plan, err := planner.Plan(h.plan, nil)
	if err != nil {
		t.Fatal(err)
	}
	return plan
}

func TestARandomTagDividesRecordsBetweenOutputs(t *testing.T) {
	type tagged struct { // which no shuffle could hold
		n    int64
		tags []any
	}
	const records = 1000
	result := mustRun(t, func(job *mr.Job) {
		all := mr.Transform(mr.Range(job, records), func(n int64, emit func(tagged)) error {
			emit(tagged{n, []any{rand.IntN(2) == 0}})
			return nil
		})
		for _, tag := range []bool{false, true} {
			mr.WriteTSV(mr.Transform(all, func(r tagged, emit func(int64)) error {
				if r.tags[0] == tag {
					emit(r.n)
				}
				return nil
			}), job.NamedOutput(strconv.FormatBool(tag)))
		}
	})
	both := strings.Fields(result.NamedOutputs["false"] + result.NamedOutputs["true"])
	slices.Sort(both)
	if written, different := len(both), len(slices.Compact(both)); written != records || different != records {
		t.Errorf("the outputs have %d records, of which %d differ", written, different)
	}
}

func TestStagesAndWorkGrowWithTheSteps(t *testing.T) {
	const records, rounds = 100, 16
	calls := 0
	job := func(job *mr.Job) {
		p := mr.Range(job, records)
		for round := range rounds {
			hasBit := func(n int64) bool {
				calls++
				return n>>round&1 == 1
			}
			p = mr.Union(mr.Filter(p, hasBit), mr.Filter(p, func(n int64) bool { return !hasBit(n) }))
		}
		mr.WriteTSV(p, job.Output())
	}
	lines, stages := strings.Count(mustRun(t, job).Output, "\n"), len(planOf(t, job).Stages)
	if lines != records || stages != 1 || calls != 2*rounds*records {
		t.Errorf("%d stages made %d calls and wrote %d lines", stages, calls, lines)
	}
}

func TestOnlyASortAfterAShuffleKeepsACopy(t *testing.T) {
	negate := func(p mr.Pair[string, float64], emit func(string, float64)) error {
		emit(p.Key, -p.Value)
		return nil
	}
	type pairs = mr.Dataset[mr.Pair[string, float64]]
	for want, before := range map[string]func(pairs) pairs{
		"code sample, code ranges, host files":               func(p pairs) pairs { return p },
		"code hash, host copy, host ranges, host files":      mr.Max[string, float64],
		"code hash, code copy, host ranges, host files":      func(p pairs) pairs { return mr.Map(mr.Max(p), negate) },
		"code hash copy, host copy, host ranges, host files": func(p pairs) pairs { return mr.Union(p, mr.Max(p)) },
	} {
		var got []string
		for _, s := range planOf(t, func(job *mr.Job) { mr.WriteTSV(mr.Sort(before(byCity(job))), job.Output()) }).Stages {
			got = append(got, sketch(s))
		}
		if strings.Join(got, ", ") != want {
			t.Errorf("got %q, want %s", got, want)
		}
	}
}

// sketch says who runs a stage, and what it writes.
func sketch(s abi.Stage) string {
	text := "code"
	if s.Copies {
		text = "host"
	}
	for _, o := range s.Outputs() {
		switch {
		case o.Sink.Format == abi.Sample:
			text += " sample"
		case o.Sink.Format == abi.Kept:
			text += " copy"
		case o.Sink.Format.IsFiles():
			text += " files"
		case o.Sink.Partition == abi.ByRange:
			text += " ranges"
		default:
			text += " hash"
		}
	}
	return text
}

// seenByEach has three steps use one record. Each changes it, after it has noted what it saw.
func seenByEach[T any](t *testing.T, record T, show func(T) string, change func(T)) {
	t.Helper()
	want := strings.Repeat(show(record)+"\n", 3)
	got := mustRun(t, func(job *mr.Job) {
		one := mr.Transform(mr.Range(job, 1), func(_ int64, emit func(T)) error {
			emit(record)
			return nil
		})
		look := func() mr.Dataset[string] {
			return mr.Transform(one, func(record T, emit func(string)) error {
				emit(show(record))
				change(record)
				return nil
			})
		}
		mr.WriteTSV(mr.Union(look(), look(), look()), job.Output())
	}).Output
	if got != want {
		t.Errorf("steps that change a %T saw\n%s", record, got)
	}
}

func sprint[T any](record T) string { return fmt.Sprint(record) }

func TestAStepThatChangesARecordChangesOnlyItsOwn(t *testing.T) {
	type tree struct {
		marks    [1][]int
		children []tree
		none     map[int]int
	}
	type row struct{ cells []string }
	seenByEach(t, []byte("a"), sprint, func(b []byte) { b[0]++ })
	seenByEach(t, tree{children: []tree{{marks: [1][]int{{1}}}}, none: nil}, sprint, func(r tree) { r.children[0].marks[0][0]++ })
	seenByEach(t, map[string]any{"list": []any{1}, "null": nil}, sprint, func(m map[string]any) {
		m["list"].([]any)[0], m["null"] = 2, 3
	})
	seenByEach(t, &row{[]string{"a"}}, sprint, func(r *row) { r.cells[0] += "!" })
	seenByEach(t, mr.Pair[int, *row]{Value: &row{}},
		func(p mr.Pair[int, *row]) string { return fmt.Sprint(*p.Value) },
		func(p mr.Pair[int, *row]) { p.Value.cells = append(p.Value.cells, "x") })

	type ring struct {
		visits int
		next   *ring
		err    error
		zone   *time.Location
	}
	first := &ring{err: io.EOF, zone: time.UTC}
	first.next = &ring{next: first}
	seenByEach(t, first,
		func(r *ring) string {
			return fmt.Sprint(r.next.visits, r.next.next == r, errors.Is(r.err, io.EOF), r.zone == time.UTC)
		},
		func(r *ring) { r.next.visits++ })
}

func TestEqualKeysReachAPartitionerInOneForm(t *testing.T) {
	type key struct {
		Inner struct{ Narrow float32 }
		Wide  float64
		Raw   []byte
	}
	minusZero, minusNaN := math.Copysign(0, -1), math.Copysign(math.NaN(), -1)
	forms, groups := map[string]bool{}, 0
	mustRun(t, func(job *mr.Job) {
		keys := mr.Map(mr.Range(job, 1), func(_ int64, emit func(key, int)) error {
			for i, f := range []float64{0, minusZero, math.NaN(), minusNaN} {
				k := key{Wide: f, Raw: [][]byte{nil, {}}[i%2]}
				k.Inner.Narrow = float32(f)
				emit(k, 1)
			}
			return nil
		})
		keys = mr.PartitionBy(keys, func(k key) uint32 {
			forms[fmt.Sprint(math.Float32bits(k.Inner.Narrow), math.Float64bits(k.Wide), k.Raw == nil)] = true
			return 0
		})
		mr.WriteTSV(mr.Reduce(keys, func(key, iter.Seq[int], func(int, int)) error {
			groups++
			return nil
		}), job.Output())
	})
	if len(forms) != 2 || groups != 2 {
		t.Errorf("%d keys had the forms %v", groups, forms)
	}
}
