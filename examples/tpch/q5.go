package main

import "github.com/bobbin-run/bobbin/amsdk/mr"

// q5 lists a year's revenue from each Asian nation's customers who bought from suppliers of their own nation.
func q5(job *mr.Job) {
	type region struct {
		Key  int64  `column:"r_regionkey"`
		Name string `column:"r_name"`
	}
	type nation struct {
		Key    int64  `column:"n_nationkey"`
		Region int64  `column:"n_regionkey"`
		Name   string `column:"n_name"`
	}
	type supplier struct {
		Key    int64 `column:"s_suppkey"`
		Nation int64 `column:"s_nationkey"`
	}
	type customer struct {
		Key    int64 `column:"c_custkey"`
		Nation int64 `column:"c_nationkey"`
	}
	type order struct {
		Key      int64   `column:"o_orderkey"`
		Customer int64   `column:"o_custkey"`
		Date     mr.Date `column:"o_orderdate"`
	}
	type item struct {
		Order    int64      `column:"l_orderkey"`
		Supplier int64      `column:"l_suppkey"`
		Price    mr.Decimal `column:"l_extendedprice"`
		Discount mr.Decimal `column:"l_discount"`
	}
	type result struct {
		Nation  string     `csv:"n_name"`
		Revenue mr.Decimal `csv:"revenue"`
	}
	type buyer = mr.Joined[customer, nation]
	type purchase = mr.Joined[order, buyer]
	type sale = mr.Joined[item, purchase]

	asia := read[region](job, job.NamedInput("region").Where("r_name", "=", "ASIA"))
	orders := read[order](job, job.NamedInput("orders").Where("o_orderdate", ">=", "1994-01-01").Where("o_orderdate", "<", "1995-01-01"))
	nations := mr.Values(mr.SemiJoin(
		mr.KeyBy(read[nation](job, job.NamedInput("nation")), func(n nation) int64 { return n.Region }),
		mr.KeyBy(asia, func(r region) int64 { return r.Key })))
	buyers := mr.Values(mr.InnerJoin(
		mr.KeyBy(read[customer](job, job.NamedInput("customer")), func(c customer) int64 { return c.Nation }),
		mr.KeyBy(nations, func(n nation) int64 { return n.Key })))
	purchases := mr.Values(mr.InnerJoin(
		mr.KeyBy(orders, func(o order) int64 { return o.Customer }), mr.KeyBy(buyers, func(b buyer) int64 { return b.Left.Key })))
	sales := mr.Values(mr.InnerJoin(
		mr.KeyBy(read[item](job, job.NamedInput("lineitem")), func(i item) int64 { return i.Order }),
		mr.KeyBy(purchases, func(p purchase) int64 { return p.Left.Key })))
	local := mr.Values(mr.SemiJoin(
		mr.KeyBy(sales, func(s sale) supplier { return supplier{s.Left.Supplier, s.Right.Right.Left.Nation} }),
		mr.KeyBy(read[supplier](job, job.NamedInput("supplier")), func(s supplier) supplier { return s })))
	revenues := mr.Sum(mr.Map(local, func(s sale, emit func(string, mr.Decimal)) error {
		emit(s.Right.Right.Right.Name, discounted(s.Left.Price, s.Left.Discount))
		return nil
	}))
	ranked := mr.Map(revenues, func(p mr.Pair[string, mr.Decimal], emit func(mr.Desc[mr.Decimal], result)) error {
		emit(mr.Desc[mr.Decimal]{Value: p.Value}, result{p.Key, p.Value})
		return nil
	})
	mr.WriteCSV(mr.Values(mr.Sort(ranked)), job.Output())
}
