// These are the conformance jobs in Go. Each SDK has the same ones, and must write the same files.
package main

import (
	"errors"
	"iter"
	"os"
	"strings"
	"time"

	"github.com/bobbin-run/bobbin/amsdk/mr"
)

func main() {
	jobs := map[string]func(*mr.Job){
		"words": words, "store": store, "load": load, "joins": joins, "aggregates": aggregates,
		"order": order, "merges": merges, "sides": sides, "loop": loop, "fail": fail,
	}
	mr.Main(func(job *mr.Job) {
		if connect, ok := jobs[job.Param("job", "")]; ok {
			connect(job)
		} else {
			misbehave(job, job.Param("job", ""))
		}
	})
}

type sale struct {
	ID       int64      `column:"id"`
	Customer *int64     `column:"customer"`
	Day      mr.Date    `column:"day"`
	Item     string     `column:"item"`
	Price    mr.Decimal `column:"price"`
	Stars    *int64     `column:"stars"`
}

type customer struct {
	ID   int64  `column:"id"`
	Name string `column:"name"`
}

type event struct {
	User  string             `column:"user"`
	At    time.Time          `column:"at"`
	Day   mr.Date            `column:"day"`
	Price mr.Decimal         `column:"price"`
	Score *float64           `column:"score"`
	Paid  bool               `column:"paid"`
	Tags  []string           `column:"tags"`
	Props map[string]float64 `column:"props"`
	Place struct {
		City string `column:"city"`
		Zip  *int64 `column:"zip"`
	} `column:"place"`
}

func sales(job *mr.Job) mr.Dataset[sale] { return mr.ReadCSV[sale](job.NamedInput("sales")) }

func customers(job *mr.Job) mr.Dataset[customer] {
	return mr.ReadCSV[customer](job.NamedInput("customers"))
}

func byItem[V any](in mr.Dataset[sale], value func(sale) V) mr.Dataset[mr.Pair[string, V]] {
	return mr.Map(in, func(s sale, emit func(string, V)) error {
		emit(s.Item, value(s))
		return nil
	})
}

func price(s sale) mr.Decimal { return s.Price }
func id(s sale) int64         { return s.ID }

// words counts the words that the side file does not list, and counts the others in a counter.
func words(job *mr.Job) {
	stop := mr.Setup(job, func() ([]string, error) { return strings.Fields(string(job.SideFile("stop.txt"))), nil })
	stopped := job.Counter("stopped")
	ones := mr.Map(mr.ReadLines(job.Input()), func(line string, emit func(string, int64)) error {
	next:
		for word := range strings.FieldsSeq(line) {
			for _, unwanted := range stop() {
				if word == unwanted {
					stopped.Add(1)
					continue next
				}
			}
			emit(word, 1)
		}
		return nil
	})
	mr.WriteTSV(mr.Sum(ones), job.Output())
}

// store passes every type through the job's own code, into partitioned Parquet.
func store(job *mr.Job) {
	tagged := mr.Transform(mr.ReadJSONLines[event](job.Input()), func(e event, emit func(event)) error {
		e.Tags, e.At, e.Price = append(e.Tags, e.Place.City), e.At.Add(time.Hour), e.Price.Add(e.Price)
		emit(e)
		return nil
	})
	mr.WriteParquet(tagged, job.Output().PartitionedBy("day"))
}

// load reads what store has written.
func load(job *mr.Job) {
	events := mr.ReadParquet[event](job.Input().Where("day", ">=", "2026-03-01"))
	mr.WriteJSONLines(mr.Filter(events, func(e event) bool { return e.User != "nobody" }), job.Output())
}

func joins(job *mr.Job) {
	left := mr.Map(sales(job), func(s sale, emit func(*int64, int64)) error {
		emit(s.Customer, s.ID)
		return nil
	})
	right := mr.Map(customers(job), func(c customer, emit func(*int64, string)) error {
		emit(&c.ID, c.Name)
		return nil
	})
	mr.WriteTSV(mr.InnerJoin(left, right), job.NamedOutput("inner"))
	mr.WriteTSV(mr.LeftJoin(left, right), job.NamedOutput("left"))
	mr.WriteTSV(mr.SemiJoin(right, left), job.NamedOutput("semi"))
	mr.WriteTSV(mr.AntiJoin(left, right), job.NamedOutput("anti"))
}

func aggregates(job *mr.Job) {
	type summary struct {
		Sales   int64      `agg:"count"`
		Rated   int64      `agg:"count(Stars)"`
		Buyers  int64      `agg:"distinct(Customer)"`
		Revenue mr.Decimal `agg:"sum(Price)"`
		Stars   *float64   `agg:"mean(Stars)"`
		First   mr.Date    `agg:"min(Day)"`
		Dearest mr.Decimal `agg:"max(Price)"`
	}
	some := mr.ReadCSV[sale](job.NamedInput("sales").Where("item", "!=", "ink"))
	mr.WriteTSV(mr.Aggregate[summary](mr.KeyBy(some, func(s sale) string { return s.Item })), job.NamedOutput("items"))
	mr.WriteTSV(mr.Total[summary](some), job.NamedOutput("total"))
}

func order(job *mr.Job) {
	all := sales(job)
	dearest := mr.Map(all, func(s sale, emit func(mr.Desc[mr.Decimal], int64)) error {
		emit(mr.Desc[mr.Decimal]{Value: s.Price}, s.ID)
		return nil
	})
	mr.WriteTSV(mr.TopK(dearest, 3), job.NamedOutput("top"))
	mr.WriteTSV(mr.Sort(byItem(all, id)), job.NamedOutput("sorted"))
	mr.WriteTSV(mr.Distinct(mr.Values(byItem(all, func(s sale) mr.Date { return s.Day }))), job.NamedOutput("days"))
}

func merges(job *mr.Job) {
	all := sales(job)
	ids := byItem(all, id)
	mr.WriteTSV(mr.Sum(byItem(all, price)), job.NamedOutput("sum"))
	mr.WriteTSV(mr.Count(ids), job.NamedOutput("count"))
	mr.WriteTSV(mr.Max(ids), job.NamedOutput("max"))
	mr.WriteTSV(mr.Combine(ids, func(a, b int64) int64 { return a * b }), job.NamedOutput("product"))
	// A key's values come in ascending order.
	mr.WriteTSV(mr.Reduce(ids, func(item string, ids iter.Seq[int64], emit func(string, int64)) error {
		var digits int64
		for id := range ids {
			digits = 100*digits + id
		}
		emit(item, digits)
		return nil
	}), job.NamedOutput("digits"))
}

// sides names the buyer of each sale that cost more than the mean.
func sides(job *mr.Job) {
	type average struct {
		Price float64 `agg:"mean(Price)"`
	}
	all := sales(job)
	mean := mr.Single(mr.Total[average](all))
	names := mr.Lookup(mr.Map(customers(job), func(c customer, emit func(int64, string)) error {
		emit(c.ID, c.Name)
		return nil
	}))
	mr.WriteTSV(mr.Map(mr.Using(all, mean, names), func(s sale, emit func(int64, string)) error {
		if s.Customer != nil && s.Price.Float64() > mean.Value().Price {
			if name, ok := names.Get(*s.Customer); ok {
				emit(s.ID, name)
			}
		}
		return nil
	}), job.Output())
}

// loop doubles the numbers from 1 to 5 until all are above 100.
func loop(job *mr.Job) {
	apply := func(in mr.Dataset[int64], f func(int64) int64) mr.Dataset[int64] {
		return mr.Transform(in, func(n int64, emit func(int64)) error {
			emit(f(n))
			return nil
		})
	}
	start := apply(mr.Range(job, 5), func(n int64) int64 { return n + 1 })
	mr.WriteTSV(mr.Loop(start, 20, func(before mr.Dataset[int64]) (mr.Dataset[int64], mr.Condition) {
		after := apply(before, func(n int64) int64 { return 2 * n })
		return after, mr.Until(after, func(n int64) bool { return n > 100 })
	}), job.Output())
}

func fail(job *mr.Job) {
	mr.WriteTSV(mr.Map(sales(job), func(s sale, emit func(int64, string)) error {
		if s.ID == 7 {
			return errors.New("cannot sell " + s.Item)
		}
		emit(s.ID, s.Item)
		return nil
	}), job.Output())
}

var hoard [][]byte

func misbehave(job *mr.Job, fault string) {
	mr.WriteTSV(mr.Transform(sales(job), func(s sale, emit func(int64)) error {
		for s.ID == 7 {
			switch fault {
			case "panic":
				emit([]int64{1, 2}[s.ID])
			case "exit":
				os.Exit(3)
			case "hoard":
				hoard = append(hoard, []byte(strings.Repeat("x", 1<<20)))
			}
		}
		emit(s.ID)
		return nil
	}), job.Output())
}
