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

	asia := readBy(job, job.NamedInput("region").Where("r_name", "=", "ASIA"), func(r region) int64 { return r.Key })
	nations := readBy(job, job.NamedInput("nation"), func(n nation) int64 { return n.Region })
	suppliers := readBy(job, job.NamedInput("supplier"), func(s supplier) supplier { return s })
	customers := readBy(job, job.NamedInput("customer"), func(c customer) int64 { return c.Nation })
	orders := readBy(job, job.NamedInput("orders").Where("o_orderdate", ">=", "1994-01-01").Where("o_orderdate", "<", "1995-01-01"),
		func(o order) int64 { return o.Customer })
	items := readBy(job, job.NamedInput("lineitem"), func(i item) int64 { return i.Order })

	asian := rekey(mr.SemiJoin(nations, asia), func(n nation) int64 { return n.Key })
	buyers := rekey(mr.InnerJoin(customers, asian), func(b buyer) int64 { return b.Left.Key })
	purchases := rekey(mr.InnerJoin(orders, buyers), func(p purchase) int64 { return p.Left.Key })
	sales := rekey(mr.InnerJoin(items, purchases), func(s sale) supplier { return supplier{s.Left.Supplier, s.Right.Right.Left.Nation} })
	revenues := mr.Sum(mr.Map(mr.Values(mr.SemiJoin(sales, suppliers)), func(s sale, emit func(string, mr.Decimal)) error {
		emit(s.Right.Right.Right.Name, discounted(s.Left.Price, s.Left.Discount))
		return nil
	}))
	ranked := mr.Map(revenues, func(p mr.Pair[string, mr.Decimal], emit func(mr.Desc[mr.Decimal], result)) error {
		emit(mr.Desc[mr.Decimal]{Value: p.Value}, result{p.Key, p.Value})
		return nil
	})
	mr.WriteCSV(mr.Values(mr.Sort(ranked)), job.Output())
}
