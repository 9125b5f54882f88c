// Combine sums up what each supplier has sent by each mode of shipping. Its keys and values
// are structs, and it merges them with a function of its own, so no built-in aggregate helps it.
package main

import "github.com/bobbin-run/bobbin/amsdk/mr"

type route struct {
	Supplier int64  `column:"l_suppkey"`
	Mode     string `column:"l_shipmode"`
}

type item struct {
	route
	Price   mr.Decimal `column:"l_extendedprice"`
	Shipped mr.Date    `column:"l_shipdate"`
}

type summary struct {
	Items int64      `csv:"items"`
	Price mr.Decimal `csv:"price"`
	First mr.Date    `csv:"first_day"`
	Last  mr.Date    `csv:"last_day"`
}

func merge(a, b summary) summary {
	return summary{a.Items + b.Items, a.Price.Add(b.Price), min(a.First, b.First), max(a.Last, b.Last)}
}

func main() {
	mr.Main(func(job *mr.Job) {
		byRoute := mr.Map(mr.ReadParquet[item](job.Input()), func(i item, emit func(route, summary)) error {
			emit(i.route, summary{1, i.Price, i.Shipped, i.Shipped})
			return nil
		})
		mr.WriteCSV(mr.Combine(byRoute, merge), job.Output())
	})
}
