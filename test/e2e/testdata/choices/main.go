// Choices has one of each step that the planner has a choice about. It lists the cities of all customers but the best two.
package main

import "github.com/bobbin-run/bobbin/amsdk/mr"

type order struct {
	Customer string
	Day      mr.Date
	Price    mr.Decimal
}

type customer struct{ Name, City string }

type summary struct {
	Revenue mr.Decimal `agg:"sum(Price)"`
	Days    int        `agg:"distinct(Day)"`
}

type (
	rank    = mr.Desc[mr.Decimal]
	ranking = mr.Dataset[mr.Pair[rank, string]]
)

func main() { mr.Main(choices) }

func choices(job *mr.Job) {
	orders := mr.KeyBy(mr.ReadCSV[order](job.Input().Where("Day", ">=", "2026-03-01")), func(o order) string { return o.Customer })
	customers := mr.KeyBy(mr.ReadCSV[customer](job.NamedInput("customers")), func(c customer) string { return c.Name })
	joined := mr.Values(mr.LeftJoin(mr.Aggregate[summary](orders), customers))
	cities := mr.Map(joined, func(j mr.Joined[summary, *customer], emit func(rank, string)) error {
		if j.Right != nil {
			emit(rank{Value: j.Left.Revenue}, j.Right.City)
		}
		return nil
	})
	// Each round drops the first city.
	rest := mr.Repeat(cities, 2, func(cities ranking) ranking {
		first := mr.Single(mr.Values(mr.TopK(cities, 1)))
		return mr.Filter(mr.Using(cities, first), func(p mr.Pair[rank, string]) bool { return p.Value != first.Value() })
	})
	mr.WriteTSV(rest, job.Output())
}
