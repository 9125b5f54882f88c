package main

import "github.com/bobbin-run/bobbin/amsdk/mr"

// q1 sums up the prices of what has been shipped, by its status.
func q1(job *mr.Job) {
	type status struct {
		Returned string `column:"l_returnflag"`
		Line     string `column:"l_linestatus"`
	}
	type item struct {
		status
		Quantity mr.Decimal `column:"l_quantity"`
		Price    mr.Decimal `column:"l_extendedprice"`
		Discount mr.Decimal `column:"l_discount"`
		Tax      mr.Decimal `column:"l_tax"`
		Shipped  mr.Date    `column:"l_shipdate"`
	}
	type amounts struct{ Quantity, Price, Discount, Net, Charge mr.Decimal }
	type summary struct {
		Quantity     mr.Decimal `csv:"sum_qty" agg:"sum(Quantity)"`
		Price        mr.Decimal `csv:"sum_base_price" agg:"sum(Price)"`
		Net          mr.Decimal `csv:"sum_disc_price" agg:"sum(Net)"`
		Charge       mr.Decimal `csv:"sum_charge" agg:"sum(Charge)"`
		MeanQuantity float64    `csv:"avg_qty" agg:"mean(Quantity)"`
		MeanPrice    float64    `csv:"avg_price" agg:"mean(Price)"`
		MeanDiscount float64    `csv:"avg_disc" agg:"mean(Discount)"`
		Count        int64      `csv:"count_order" agg:"count"`
	}

	items := read[item](job, job.NamedInput("lineitem").Where("l_shipdate", "<=", mr.NewDate(1998, 12, 1)-90))
	byStatus := mr.Map(items, func(i item, emit func(status, amounts)) error {
		net := discounted(i.Price, i.Discount)
		emit(i.status, amounts{i.Quantity, i.Price, i.Discount, net, net.Mul(one.Add(i.Tax))})
		return nil
	})
	mr.WriteCSV(mr.Sort(mr.Aggregate[summary](byStatus)), job.Output())
}
