package mr_test

import (
	"math"
	"strings"
	"testing"

	"github.com/bobbin-run/bobbin/amsdk/mr"
)

// Random jobs of these steps are compared with a model in mapreduce/internal/master.

func datasetOf[T any](job *mr.Job, records ...T) mr.Dataset[T] {
	return mr.Transform(mr.Range(job, int64(len(records))), func(i int64, emit func(T)) error {
		emit(records[i])
		return nil
	})
}

func ones[K any](job *mr.Job, keys ...K) mr.Dataset[mr.Pair[K, int]] {
	return mr.Map(datasetOf(job, keys...), func(key K, emit func(K, int)) error {
		emit(key, 1)
		return nil
	})
}

func equalKeysMeet[K any](t *testing.T, a, b K) {
	t.Helper()
	type pairs = mr.Dataset[mr.Pair[K, int]]
	for name, before := range map[string]func(pairs) pairs{
		"a step":       func(in pairs) pairs { return in },
		"a loop":       func(in pairs) pairs { return mr.Repeat(in, 2, func(state pairs) pairs { return state }) },
		"a side input": func(in pairs) pairs { return mr.Using(in, mr.Collect(in)) },
	} {
		result := mustRun(t, func(job *mr.Job) { mr.WriteTSV(mr.Values(mr.Sum(before(ones(job, a, b)))), job.Output()) })
		if result.Output != "2\n" {
			t.Errorf("after %s, the keys %v and %v have the sums %q", name, a, b, result.Output)
		}
		result = mustRun(t, func(job *mr.Job) {
			mr.WriteTSV(mr.Values(mr.SemiJoin(before(ones(job, a)), ones(job, b))), job.Output())
		})
		if result.Output != "1\n" {
			t.Errorf("after %s, the key %v does not join with %v", name, a, b)
		}
	}
}

func TestEqualKeysMeetWhateverComesBefore(t *testing.T) {
	equalKeysMeet(t, mr.NewDecimal(10, 1), mr.NewDecimal(100, 2))
	equalKeysMeet(t, 0, math.Copysign(0, -1))
	equalKeysMeet(t, []mr.Decimal{mr.NewDecimal(10, 1)}, []mr.Decimal{mr.NewDecimal(1, 0)})
}

func TestAggregatesTakeFieldsInAnyOrder(t *testing.T) {
	type size struct{ Width, Height int }
	type sums struct {
		Heights int `agg:"sum(Height)"`
		Widths  int `agg:"sum(Width)"`
	}
	result := mustRun(t, func(job *mr.Job) {
		sorted := mr.Sort(datasetOf(job, mr.Pair[string, size]{Key: "a", Value: size{1, 2}}))
		mr.WriteTSV(mr.Aggregate[sums](sorted), job.Output())
	})
	if result.Output != "a\t2\t1\n" {
		t.Errorf("got %q", result.Output)
	}
}

func TestOnlyTheWholeSumMustFit(t *testing.T) {
	widest, _ := mr.ParseDecimal(strings.Repeat("9", 38))
	for want, job := range map[string]func(*mr.Job){
		widest.String():       totalOf[sumOf[mr.Decimal]](widest, widest, widest, widest.Neg(), widest.Neg()),
		"9223372036854775807": totalOf[sumOf[int64], int64](math.MaxInt64, math.MaxInt64, -math.MaxInt64),
		"1":                   totalOf[sumOf[float64]](1e17, 1, -1e17),
		"0":                   totalOf[sumOf[int], *int](nil),
		"null":                totalOf[sumOf[*int], int](),
	} {
		if got := mustRun(t, job).Output; got != `{"Sum":`+want+"}\n" {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestANullInAKeyMatchesNothing(t *testing.T) {
	type key struct {
		Name  string
		Inner struct{ N *int }
		List  []*int
	}
	whole := key{List: []*int{nil}} // As in SQL, what is inside a list is compared as it is.
	whole.Inner.N = new(1)
	noNumber, noList := key{List: whole.List}, key{Inner: whole.Inner}
	result := mustRun(t, func(job *mr.Job) {
		matched := mr.SemiJoin(ones(job, whole, noNumber, noList), ones(job, whole, noNumber, noList))
		mr.WriteJSONLines(matched, job.Output())
	})
	if want := `{"Name":"","Inner":{"N":1},"List":[null],"value":1}` + "\n"; result.Output != want {
		t.Errorf("got %s", result.Output)
	}
}
