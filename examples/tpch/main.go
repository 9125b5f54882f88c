// Tpch runs six queries of the TPC-H benchmark, with the parameters that its specification validates with.
//
//	tpchgen-cli parquet -s 1 --output-dir data
//	bobbin run ./examples/tpch --param query=12 --input orders=data/orders.parquet \
//		--input lineitem=data/lineitem.parquet --output q12
//
// Give an input for each table that the query reads. With --param format=csv they are CSV files with headers.
package main

import "github.com/bobbin-run/bobbin/amsdk/mr"

func main() { mr.Main(tpch) }

var queries = map[string]func(*mr.Job){"1": q1, "3": q3, "5": q5, "6": q6, "12": q12, "18": q18}

func tpch(job *mr.Job) {
	query := queries[job.Param("query", "")]
	if query == nil {
		panic("choose a query with --param query=N: there are 1, 3, 5, 6, 12 and 18")
	}
	query(job)
}

func read[T any](job *mr.Job, table mr.Input) mr.Dataset[T] {
	switch job.Param("format", "parquet") {
	case "parquet":
		return mr.ReadParquet[T](table)
	case "csv":
		return mr.ReadCSV[T](table)
	}
	panic("--param format must be parquet or csv")
}

// readBy reads a table and gives each row the key that it is joined by.
func readBy[T, K any](job *mr.Job, table mr.Input, key func(T) K) mr.Dataset[mr.Pair[K, T]] {
	return mr.KeyBy(read[T](job, table), key)
}

// rekey gives the results of a join the key of the next one.
func rekey[Old, T, K any](in mr.Dataset[mr.Pair[Old, T]], key func(T) K) mr.Dataset[mr.Pair[K, T]] {
	return mr.KeyBy(mr.Values(in), key)
}

// A rank puts the largest amount first, and of equal amounts the earliest.
type rank struct {
	Amount mr.Decimal `mr:"desc"`
	Date   mr.Date
}

var one = mr.NewDecimal(1, 0)

func discounted(price, discount mr.Decimal) mr.Decimal { return price.Mul(one.Sub(discount)) }
