package mr_test

import (
	"github.com/bobbin-run/bobbin/amsdk/mr"
	"github.com/bobbin-run/bobbin/amsdk/mr/mrtest"
)

type order struct {
	Customer string
	Day      mr.Date
	Price    mr.Decimal
	Stars    *int
}

type customer struct{ Name, City string }

const orders = `customer,day,price,stars
ana,2026-03-01,19.90,4
bo,2026-03-01,5.00,
ana,2026-03-02,0.10,5
cy,2026-02-27,75.00,1
ana,2026-03-02,25.00,
`

var (
	shop              = mrtest.Case{Input: mrtest.Text(orders)}
	shopWithCustomers = mrtest.Case{
		Input: shop.Input, NamedInputs: map[string]mrtest.Files{"customers": mrtest.Text("name,city\nana,Lima\nbo,Oslo\n")},
	}
)

func byCustomer(in mr.Input) mr.Dataset[mr.Pair[string, order]] {
	return mr.KeyBy(mr.ReadCSV[order](in), func(o order) string { return o.Customer })
}

func cities(job *mr.Job) mr.Dataset[mr.Pair[string, string]] {
	return mr.Map(mr.ReadCSV[customer](job.NamedInput("customers")), func(c customer, emit func(string, string)) error {
		emit(c.Name, c.City)
		return nil
	})
}

func ExampleAggregate() {
	type summary struct {
		Orders  int        `agg:"count"`
		Revenue mr.Decimal `agg:"sum(Price)"`
		Stars   *float64   `agg:"mean(Stars)"`
		Days    int        `agg:"distinct(Day)"`
	}
	show(shop, func(job *mr.Job) {
		inMarch := job.Input().Where("Day", ">=", "2026-03-01")
		mr.WriteCSV(mr.Aggregate[summary](byCustomer(inMarch)), job.Output())
	})
	// Output:
	// key,Orders,Revenue,Stars,Days
	// ana,3,45.00,4.5,2
	// bo,1,5.00,,1
}

func ExampleLeftJoin() {
	show(shopWithCustomers, func(job *mr.Job) {
		joined := mr.Values(mr.LeftJoin(byCustomer(job.Input()), cities(job)))
		prices := mr.Map(joined, func(j mr.Joined[order, *string], emit func(*string, mr.Decimal)) error {
			emit(j.Right, j.Left.Price)
			return nil
		})
		mr.WriteJSONLines(mr.Sum(prices), job.Output())
	})
	// Output:
	// {"key":null,"value":75.00}
	// {"key":"Lima","value":45.00}
	// {"key":"Oslo","value":5.00}
}

func ExampleTopK() {
	show(shop, func(job *mr.Job) {
		byPrice := mr.Map(mr.ReadCSV[order](job.Input()), func(o order, emit func(mr.Desc[mr.Decimal], string)) error {
			emit(mr.Desc[mr.Decimal]{Value: o.Price}, o.Customer)
			return nil
		})
		mr.WriteTSV(mr.Values(mr.TopK(byPrice, 2)), job.Output())
	})
	// Output:
	// cy
	// ana
}

// This job finds the orders whose price is above the mean.
func ExampleSingle() {
	type overall struct {
		Mean float64 `agg:"mean(Price)"`
	}
	show(shop, func(job *mr.Job) {
		all := mr.ReadCSV[order](job.Input())
		total := mr.Single(mr.Total[overall](all))
		mr.WriteCSV(mr.Filter(mr.Using(all, total), func(o order) bool { return o.Price.Float64() > total.Value().Mean }), job.Output())
	})
	// Output:
	// Customer,Day,Price,Stars
	// cy,2026-02-27,75.00,1
}

func ExampleLookup() {
	show(shopWithCustomers, func(job *mr.Job) {
		table := mr.Lookup(cities(job))
		ones := mr.Map(mr.Using(mr.ReadCSV[order](job.Input()), table), func(o order, emit func(string, int)) error {
			if city, ok := table.Get(o.Customer); ok {
				emit(city, 1)
			}
			return nil
		})
		mr.WriteTSV(mr.Sum(ones), job.Output())
	})
	// Output:
	// Lima	3
	// Oslo	1
}

// This job halves each number until none is above one, and notes how many rounds that took.
func ExampleLoop() {
	type progress = mr.Pair[int64, int]
	show(mrtest.Case{}, func(job *mr.Job) {
		start := mr.Map(mr.Range(job, 10), func(n int64, emit func(int64, int)) error {
			emit(n, 0)
			return nil
		})
		end := mr.Loop(start, 64, func(state mr.Dataset[progress]) (mr.Dataset[progress], mr.Condition) {
			next := mr.Map(state, func(p progress, emit func(int64, int)) error {
				emit(p.Key/2, job.Round())
				return nil
			})
			return next, mr.Until(next, func(p progress) bool { return p.Key <= 1 })
		})
		mr.WriteTSV(mr.Distinct(end), job.Output())
	})
	// Output:
	// 0	3
	// 1	3
}
