// Join totals each customer's orders, from two sets of CSV files. Orders of
// customers that are not listed go to a second output, the folder "unmatched".
//
//	bobbin run ./examples/join --input customers=customers.csv --input orders=orders --output totals
package main

import (
	"fmt"
	"iter"

	"github.com/bobbin-run/bobbin/amsdk/mr"
)

func main() { mr.Main(join) }

type customer struct{ ID, Name string }

type order struct {
	CustomerID string
	Cents      int64
}

type total struct {
	Name   string `csv:"name"`
	Orders int    `csv:"orders"`
	Cents  int64  `csv:"cents"`
	listed bool   `csv:"-"`
}

type id struct {
	ID string `csv:"id"`
}

func join(job *mr.Job) {
	names := mr.Map(mr.ReadCSV[customer](job.NamedInput("customers")), func(c customer, emit func(id, string)) error {
		emit(id{c.ID}, c.Name)
		return nil
	})
	amounts := mr.Map(mr.ReadCSV[order](job.NamedInput("orders")), func(o order, emit func(id, int64)) error {
		emit(id{o.CustomerID}, o.Cents)
		return nil
	})
	totals := mr.Join(names, amounts, func(customer id, names []string, amounts iter.Seq[int64], emit func(id, total)) error {
		var t total
		if len(names) > 1 {
			return fmt.Errorf("customer %s is listed %d times", customer.ID, len(names))
		} else if len(names) == 1 {
			t.Name, t.listed = names[0], true
		}
		for cents := range amounts {
			t.Orders, t.Cents = t.Orders+1, t.Cents+cents
		}
		emit(customer, t)
		return nil
	})
	mr.WriteCSV(mr.Filter(totals, func(p mr.Pair[id, total]) bool { return p.Value.listed }), job.Output())
	mr.WriteCSV(mr.Filter(totals, func(p mr.Pair[id, total]) bool { return !p.Value.listed }), job.NamedOutput("unmatched"))
}
