package main

import "github.com/bobbin-run/bobbin/amsdk/mr"

// q3 finds the ten unshipped orders of a market segment with the most revenue.
func q3(job *mr.Job) {
	type customer struct {
		Key     int64  `column:"c_custkey"`
		Segment string `column:"c_mktsegment"`
	}
	type order struct {
		Key      int64   `column:"o_orderkey"`
		Customer int64   `column:"o_custkey"`
		Date     mr.Date `column:"o_orderdate"`
		Priority int32   `column:"o_shippriority"`
	}
	type item struct {
		Order    int64      `column:"l_orderkey"`
		Price    mr.Decimal `column:"l_extendedprice"`
		Discount mr.Decimal `column:"l_discount"`
		Shipped  mr.Date    `column:"l_shipdate"`
	}
	type result struct {
		Order    int64      `csv:"l_orderkey"`
		Revenue  mr.Decimal `csv:"revenue"`
		Date     mr.Date    `csv:"o_orderdate"`
		Priority int32      `csv:"o_shippriority"`
	}

	customers := readBy(job, job.NamedInput("customer").Where("c_mktsegment", "=", "BUILDING"), func(c customer) int64 { return c.Key })
	orders := readBy(job, job.NamedInput("orders").Where("o_orderdate", "<", "1995-03-15"), func(o order) int64 { return o.Customer })
	items := readBy(job, job.NamedInput("lineitem").Where("l_shipdate", ">", "1995-03-15"), func(i item) int64 { return i.Order })

	inSegment := rekey(mr.SemiJoin(orders, customers), func(o order) int64 { return o.Key })
	unshipped := mr.Values(mr.InnerJoin(items, inSegment))
	revenues := mr.Sum(mr.Map(unshipped, func(j mr.Joined[item, order], emit func(order, mr.Decimal)) error {
		emit(j.Right, discounted(j.Left.Price, j.Left.Discount))
		return nil
	}))
	ranked := mr.Map(revenues, func(p mr.Pair[order, mr.Decimal], emit func(rank, result)) error {
		emit(rank{p.Value, p.Key.Date}, result{p.Key.Key, p.Value, p.Key.Date, p.Key.Priority})
		return nil
	})
	mr.WriteCSV(mr.Values(mr.TopK(ranked, 10)), job.Output())
}
