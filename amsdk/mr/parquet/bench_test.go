package parquet

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"syscall"
	"testing"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/amsdk/mr/decimal"
	"github.com/bobbin-run/bobbin/amsdk/mr/engine/rows"
)

var lineitemPath = flag.String("lineitem", "", "a Parquet file of TPC-H's table to read, in place of a made-up one")

var lineitem = abi.Schema{
	{Name: "l_shipdate", Kind: abi.Date},
	{Name: "l_discount", Kind: abi.Decimal, Precision: 15, Scale: 2},
	{Name: "l_extendedprice", Kind: abi.Decimal, Precision: 15, Scale: 2},
	{Name: "l_quantity", Kind: abi.Decimal, Precision: 15, Scale: 2},
	{Name: "l_returnflag", Kind: abi.String},
	{Name: "l_shipmode", Kind: abi.String},
	{Name: "l_orderkey", Kind: abi.Int},
	{Name: "l_comment", Kind: abi.String},
}

func lineitemFile() []byte {
	if *lineitemPath != "" {
		return must(os.ReadFile(*lineitemPath))
	}
	random, values := rand.New(rand.NewPCG(1, 2)), make([][]byte, 500_000)
	for i := range values {
		row := appendInt(nil, 8000+random.Int64N(2500))
		for _, count := range []int64{11, 1e7, 50} {
			row = abi.AppendDecimal(row, decimal.New(random.Int64N(count), 2))
		}
		row = abi.AppendEscaped(abi.AppendEscaped(row, fmt.Append(nil, random.IntN(3))), fmt.Append(nil, "mode", random.IntN(7)))
		values[i] = fmt.Append(appendInt(row, int64(i/4)), "comment ", random.Int64())
	}
	return written(lineitem, 8<<20, values...)
}

func processorTime() (nanoseconds int64) {
	var usage syscall.Rusage
	must(0, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return usage.Utime.Nano() + usage.Stime.Nano()
}

// BenchmarkLineitem reports the processor's time for each value in the columns that are read.
func BenchmarkLineitem(b *testing.B) {
	file := lineitemFile()
	fileRows := 0
	run := func(name string, columns abi.Schema, where ...abi.Condition) {
		r, layout := newReader(columns, where...), layoutOf(columns)
		r.MaxRecord = 8 << 20
		measure := func(form string, fill func() (int, error)) {
			b.Run(name+"/"+form, func(b *testing.B) {
				start := processorTime()
				for b.Loop() {
					err, total := r.Start(whole("lineitem", file)), 0
					for n := 1; n > 0 && err == nil; total += n {
						n, err = fill()
					}
					fileRows = max(fileRows, must(total, err))
				}
				b.ReportMetric(float64(processorTime()-start)/float64(b.N*fileRows*len(columns)), "ns/value")
			})
		}
		var batch rows.Batch
		var records []byte
		measure("records", func() (n int, err error) {
			records, n, err = r.Fill(records[:0], abi.BatchSize)
			return n, err
		})
		measure("rows", func() (int, error) {
			err := r.FillRows(&batch, layout, abi.BatchSize)
			return batch.Count, err
		})
	}
	run("seven columns", lineitem[:7])
	run("a year of four columns", lineitem[:4],
		condition(lineitem[0], abi.AtLeast, "1994-01-01"), condition(lineitem[0], abi.Below, "1995-01-01"))
	run("few prices", lineitem[2:3], condition(lineitem[2], abi.Below, "1000"))
	for column := range slices.Chunk(lineitem, 1) {
		run(column[0].Name, column)
	}
}
