package main

import "github.com/bobbin-run/bobbin/amsdk/mr"

// q18 lists the hundred dearest orders of more than 300 pieces, with their customers.
func q18(job *mr.Job) {
	type customer struct {
		Name string `column:"c_name"`
		Key  int64  `column:"c_custkey"`
	}
	type order struct {
		Key      int64      `column:"o_orderkey"`
		Customer int64      `column:"o_custkey"`
		Date     mr.Date    `column:"o_orderdate"`
		Price    mr.Decimal `column:"o_totalprice"`
	}
	type item struct {
		Order    int64      `column:"l_orderkey"`
		Quantity mr.Decimal `column:"l_quantity"`
	}
	type result struct {
		customer
		Order    int64      `csv:"o_orderkey"`
		Date     mr.Date    `csv:"o_orderdate"`
		Price    mr.Decimal `csv:"o_totalprice"`
		Quantity mr.Decimal `csv:"sum(l_quantity)"`
	}
	type large = mr.Joined[order, mr.Decimal]

	customers := readBy(job, job.NamedInput("customer"), func(c customer) int64 { return c.Key })
	orders := readBy(job, job.NamedInput("orders"), func(o order) int64 { return o.Key })
	quantities := mr.Sum(mr.Map(read[item](job, job.NamedInput("lineitem")), func(i item, emit func(int64, mr.Decimal)) error {
		emit(i.Order, i.Quantity)
		return nil
	}))
	quantities = mr.Filter(quantities, func(p mr.Pair[int64, mr.Decimal]) bool { return p.Value.Cmp(mr.NewDecimal(300, 0)) > 0 })
	largeOrders := rekey(mr.InnerJoin(orders, quantities), func(l large) int64 { return l.Left.Customer })
	ranked := mr.Map(mr.Values(mr.InnerJoin(customers, largeOrders)), func(j mr.Joined[customer, large], emit func(rank, result)) error {
		o := j.Right.Left
		emit(rank{o.Price, o.Date}, result{j.Left, o.Key, o.Date, o.Price, j.Right.Right})
		return nil
	})
	mr.WriteCSV(mr.Values(mr.TopK(ranked, 100)), job.Output())
}
