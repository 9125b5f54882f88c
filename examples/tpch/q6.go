package main

import "github.com/bobbin-run/bobbin/amsdk/mr"

// q6 adds up what a year's discounts of about 6% on small quantities have cost.
func q6(job *mr.Job) {
	type item struct {
		Quantity mr.Decimal `column:"l_quantity"`
		Price    mr.Decimal `column:"l_extendedprice"`
		Discount mr.Decimal `column:"l_discount"`
		Shipped  mr.Date    `column:"l_shipdate"`
	}
	type total struct {
		Revenue mr.Decimal `csv:"revenue" agg:"sum"`
	}

	items := read[item](job, job.NamedInput("lineitem").
		Where("l_shipdate", ">=", "1994-01-01").Where("l_shipdate", "<", "1995-01-01").
		Where("l_discount", ">=", "0.05").Where("l_discount", "<=", "0.07").Where("l_quantity", "<", 24))
	discounts := mr.Transform(items, func(i item, emit func(mr.Decimal)) error {
		emit(i.Price.Mul(i.Discount))
		return nil
	})
	mr.WriteCSV(mr.Total[total](discounts), job.Output())
}
