package mr_test

import (
	"math"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/bobbin-run/bobbin/amsdk/mr"
	"github.com/bobbin-run/bobbin/amsdk/mr/mrtest"
)

func totalOfOrders[R any](job *mr.Job) {
	mr.WriteJSONLines(mr.Total[R](mr.ReadCSV[order](job.Input())), job.Output())
}

func totalOf[R, T any](records ...T) func(*mr.Job) {
	return func(job *mr.Job) { mr.WriteJSONLines(mr.Total[R](datasetOf(job, records...)), job.Output()) }
}

type sumOf[T any] struct {
	Sum T `agg:"sum"`
}

func ordersWhere(column, test string, values ...any) func(*mr.Job) {
	return func(job *mr.Job) {
		mr.WriteCSV(mr.ReadCSV[order](job.Input().Where(column, test, values...)), job.Output())
	}
}

type numbers = mr.Dataset[int64]

func onNumbers(build func(*mr.Job, numbers) numbers) func(*mr.Job) {
	return func(job *mr.Job) { mr.WriteTSV(build(job, mr.Range(job, 2)), job.Output()) }
}

func calling(in numbers, fn func()) numbers {
	return mr.Filter(in, func(int64) bool {
		fn()
		return true
	})
}

func positive(in numbers) numbers { return mr.Filter(in, func(n int64) bool { return n > 0 }) }

// mustRefuse wants each job to fail with a message that has the given text, and names a line of the job.
func mustRefuse(t *testing.T, jobs map[string]func(*mr.Job)) {
	t.Helper()
	for want, job := range jobs {
		_, err := mrtest.Run(job, shop)
		if err == nil || !strings.Contains(err.Error(), want) || !regexp.MustCompile(`_test\.go:\d+`).MatchString(err.Error()) {
			t.Errorf("got %v\nwant %s", err, want)
		}
	}
}

func TestAggregatesThatCannotBeComputedAreExplained(t *testing.T) {
	widest, _ := mr.ParseDecimal(strings.Repeat("9", 38))
	mustRefuse(t, map[string]func(*mr.Job){
		"needs a struct with a field for each aggregate":         totalOfOrders[int],
		`the field Untagged needs a tag such as agg:"sum(Price)`: totalOfOrders[struct{ Untagged int }],
		"with one of count, sum, mean, min, max, distinct": totalOfOrders[struct {
			N float64 `agg:"avg(Price)"`
		}],
		"the field Open needs a tag": totalOfOrders[struct {
			Open int `agg:"count(Stars"`
		}],
		`names the column "Cost", and the records have only Customer, Day, Price, Stars`: totalOfOrders[struct {
			N mr.Decimal `agg:"sum(Cost)"`
		}],
		"the field Sum needs the name of one field in its tag": totalOfOrders[sumOf[int]],
		"asks for the sum of a string, which has none":         totalOf[sumOf[string]]("a"),
		"holds a sum, and so needs a type of the kind decimal": totalOf[sumOf[float64]](widest),
		"holds a mean, and so needs a type of the kind float": totalOfOrders[struct {
			N mr.Decimal `agg:"mean(Price)"`
		}],
		"needs the type of the values that it holds the max of": totalOfOrders[struct {
			N int8 `agg:"max(Stars)"`
		}],
		"no struct inside it": totalOf[struct{ Inner struct{ A, B int } }](1),

		"the sum has more than 38 digits": totalOf[sumOf[mr.Decimal]](widest, mr.NewDecimal(1, 0)),
		"the sum does not fit in int64":   totalOf[sumOf[int64], int64](math.MaxInt64, 1),
		"the sum does not fit in uint8":   totalOf[sumOf[uint8], uint8](255, 1),
		"the sum does not fit in float64": totalOf[sumOf[float64]](math.MaxFloat64, math.MaxFloat64),
		"there is no value to take the min of: make its field a pointer": totalOf[struct {
			First time.Time `agg:"min"`
		}, *time.Time](nil),
	})
}

func TestConditionsThatDoNotFitAreExplained(t *testing.T) {
	mustRefuse(t, map[string]func(*mr.Job){
		`Where names the column "Date", and the records have only Customer, Day`: ordersWhere("Date", "=", 1),
		`Where has no test "like"`:                                 ordersWhere("Customer", "like", "a%"),
		"cannot take 2 values for the test <":                      ordersWhere("Stars", "<", 1, 2),
		"cannot take 1 values for the test is null":                ordersWhere("Stars", "is null", 1),
		"and mr.SemiJoin any number":                               ordersWhere("Stars", "in", make([]int, 10_001)),
		"cannot compare the date column Day with 1/3/2026":         ordersWhere("Day", "=", "1/3/2026"),
		"cannot compare the string column Customer with 7":         ordersWhere("Customer", "=", 7),
		"cannot compare the int column Stars with 4.5":             ordersWhere("Stars", ">", 4.5),
		`cannot compare a column with nil: use the test "is null"`: ordersWhere("Stars", "=", nil),
		"reads no columns for Where to test": func(job *mr.Job) {
			mr.ReadLines(job.Input().Where("Day", "is null"))
		},
	})
}

func TestMisusedSideInputsAndLoopsAreExplained(t *testing.T) {
	mustRefuse(t, map[string]func(*mr.Job){
		"mr.Single was given 2 records": onNumbers(func(_ *mr.Job, in numbers) numbers {
			one := mr.Single(in)
			return calling(mr.Using(in, one), func() { one.Value() })
		}),
		"mr.Single was given 0 records": onNumbers(func(job *mr.Job, in numbers) numbers {
			one := mr.Single(mr.Range(job, 0))
			return calling(mr.Using(in, one), func() { one.Value() })
		}),
		"can be used only in the function of a step that comes after mr.Using": onNumbers(func(_ *mr.Job, in numbers) numbers {
			all := mr.Collect(in)
			return calling(in, func() { all.Value() })
		}),
		"the result of Single": onNumbers(func(job *mr.Job, in numbers) numbers { return mr.Range(job, mr.Single(in).Value()) }),
		"has several values for a key": onNumbers(func(_ *mr.Job, in numbers) numbers {
			table := mr.Lookup(mr.KeyBy(in, func(int64) string { return "same" }))
			return calling(mr.Using(in, table), func() { table.Get("same") })
		}),
		"a zero Side or Table": onNumbers(func(_ *mr.Job, in numbers) numbers { return mr.Using(in, mr.Table[int, int]{}) }),
		"a k of at least 1":    func(job *mr.Job) { mr.TopK(byCustomer(job.Input()), 0) },
		"was given a zero Dataset": func(job *mr.Job) {
			mr.InnerJoin(byCustomer(job.Input()), mr.Dataset[mr.Pair[string, int]]{})
		},

		"from 1 to 1,000 rounds": onNumbers(func(_ *mr.Job, in numbers) numbers { return mr.Repeat(in, 1001, positive) }),
		"must return a condition from mr.Until": onNumbers(func(_ *mr.Job, in numbers) numbers {
			return mr.Loop(in, 3, func(state numbers) (numbers, mr.Condition) { return state, mr.Condition{} })
		}),
		"does not hold after round 3": onNumbers(func(_ *mr.Job, in numbers) numbers {
			return mr.Loop(in, 3, func(state numbers) (numbers, mr.Condition) {
				return state, mr.Until(state, func(n int64) bool { return n > 0 })
			})
		}),
		"does the same in every round": onNumbers(func(_ *mr.Job, in numbers) numbers {
			return mr.Repeat(in, 2, func(numbers) numbers { return positive(in) })
		}),
		"one loop inside another": onNumbers(func(_ *mr.Job, in numbers) numbers {
			return mr.Repeat(in, 2, func(state numbers) numbers { return mr.Repeat(state, 2, positive) })
		}),
		"writes a dataset from inside a loop": onNumbers(func(job *mr.Job, in numbers) numbers {
			return mr.Repeat(in, 2, func(state numbers) numbers {
				mr.WriteTSV(state, job.NamedOutput("rounds"))
				return state
			})
		}),
		"from inside a loop that has ended": onNumbers(func(_ *mr.Job, in numbers) (inside numbers) {
			result := mr.Repeat(in, 2, func(state numbers) numbers {
				inside = positive(state)
				return inside
			})
			return mr.Union(result, inside)
		}),
	})
}
