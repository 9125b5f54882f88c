// Sales uses much of package mr in one program, because each program takes
// seconds to compile. It joins orders to customers, and ranks the customers.
// With --param skew=N it counts N records instead, nine in ten under one key.
package main

import (
	"iter"
	"path"
	"strconv"
	"strings"

	"github.com/bobbin-run/bobbin/amsdk/mr"
)

func main() {
	mr.Main(func(job *mr.Job) {
		if records, err := strconv.ParseInt(job.Param("skew", ""), 10, 64); err == nil {
			skewed(job, records)
		} else {
			sales(job)
		}
	})
}

type customer struct{ ID, Name string }

type order struct {
	Customer string
	Cents    int
}

func sales(job *mr.Job) {
	currency := mr.Setup(job, func() (string, error) { return strings.TrimSpace(string(job.SideFile("currency"))), nil })
	names := mr.Map(mr.ReadCSV[customer](job.NamedInput("customers")), func(c customer, emit func(string, string)) error {
		emit(c.ID, c.Name)
		return nil
	})
	orders := mr.Map(mr.ReadJSONLines[order](job.Input()), func(o order, emit func(string, int)) error {
		job.Counter(path.Base(job.CurrentFile())).Add(1)
		emit(o.Customer, o.Cents)
		return nil
	})
	totals := mr.Join(names, mr.Sum(orders), func(_ string, names []string, totals iter.Seq[int], emit func(int, string)) error {
		for cents := range totals {
			emit(cents, strings.Join(names, "")+currency())
		}
		return nil
	})
	mr.WriteJSONLines(mr.Sort(totals), job.Output())
	mr.WriteTSV(mr.Max(orders), job.NamedOutput("largest"))
}

func skewed(job *mr.Job, records int64) {
	padding := strings.Repeat("x", 80)
	type value struct {
		Number  int64
		Padding string
	}
	pairs := mr.Map(mr.Range(job, records), func(n int64, emit func(bool, value)) error {
		emit(n%10 != 0, value{n * 7919 % records, padding})
		return nil
	})
	mr.WriteTSV(mr.Reduce(pairs, func(hot bool, values iter.Seq[value], emit func(bool, int64)) error {
		var count, previous int64
		for v := range values {
			if v.Number < previous || v.Padding != padding {
				panic("a value is out of order, or damaged")
			}
			count, previous = count+1, v.Number
		}
		emit(hot, count)
		return nil
	}), job.Output())
}
