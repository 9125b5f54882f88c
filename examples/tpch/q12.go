package main

import "github.com/bobbin-run/bobbin/amsdk/mr"

// q12 counts a year's items that came late by mail or ship, for urgent orders and for others.
func q12(job *mr.Job) {
	type order struct {
		Key      int64  `column:"o_orderkey"`
		Priority string `column:"o_orderpriority"`
	}
	type item struct {
		Order     int64   `column:"l_orderkey"`
		Mode      string  `column:"l_shipmode"`
		Shipped   mr.Date `column:"l_shipdate"`
		Committed mr.Date `column:"l_commitdate"`
		Received  mr.Date `column:"l_receiptdate"`
	}
	type mode struct {
		Name string `csv:"l_shipmode"`
	}
	type counts struct {
		High int64 `csv:"high_line_count" agg:"sum(High)"`
		Low  int64 `csv:"low_line_count" agg:"sum(Low)"`
	}

	orders := read[order](job, job.NamedInput("orders"))
	items := read[item](job, job.NamedInput("lineitem").Where("l_shipmode", "in", "MAIL", "SHIP").
		Where("l_receiptdate", ">=", "1994-01-01").Where("l_receiptdate", "<", "1995-01-01"))
	late := mr.Filter(items, func(i item) bool { return i.Shipped < i.Committed && i.Committed < i.Received })
	joined := mr.InnerJoin(mr.KeyBy(orders, func(o order) int64 { return o.Key }), mr.KeyBy(late, func(i item) int64 { return i.Order }))
	byMode := mr.Map(mr.Values(joined), func(j mr.Joined[order, item], emit func(mode, counts)) error {
		if j.Left.Priority == "1-URGENT" || j.Left.Priority == "2-HIGH" {
			emit(mode{j.Right.Mode}, counts{High: 1})
		} else {
			emit(mode{j.Right.Mode}, counts{Low: 1})
		}
		return nil
	})
	mr.WriteCSV(mr.Sort(mr.Aggregate[counts](byMode)), job.Output())
}
