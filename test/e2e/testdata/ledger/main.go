// Command ledger has a stage of every kind, for the tests of incremental runs.
package main

import (
	"math/rand/v2"
	"strconv"

	"github.com/bobbin-run/bobbin/amsdk/mr"
)

const bonus = 0 // A test edits this.

type entry struct {
	Account string `csv:"account"`
	Amount  int64  `csv:"amount"`
}

type pair = mr.Pair[string, int64]

func main() { mr.Main(ledger) }

func ledger(job *mr.Job) {
	factor, _ := strconv.ParseInt(job.Param("factor", "1"), 10, 64)
	seen := job.Counter("entries")
	entries := mr.ReadCSV[entry](job.Input())
	amounts := mr.Map(entries, func(e entry, emit func(string, int64)) error {
		seen.Add(1)
		emit(e.Account, e.Amount*factor+bonus+int64(len(job.SideFile("fee"))))
		return nil
	})
	sums := mr.Sum(amounts)
	mr.WriteTSV(sums, job.Output())
	mr.WriteCSV(entries, job.NamedOutput("copy").PartitionedBy("account"))
	mr.WriteTSV(mr.Sort(amounts), job.NamedOutput("sorted"))
	mr.WriteTSV(mr.SemiJoin(amounts, mr.Filter(sums, func(p pair) bool { return p.Value%2 == 0 })), job.NamedOutput("even"))
	halved := mr.Repeat(sums, 2, func(in mr.Dataset[pair]) mr.Dataset[pair] {
		return mr.Sum(mr.Map(in, func(p pair, emit func(string, int64)) error {
			emit(p.Key, p.Value/2)
			return nil
		}))
	})
	mr.WriteTSV(halved, job.NamedOutput("halved"))

	// No two runs need agree on these, but the two outputs of one run must.
	drawn := mr.Map(entries, func(e entry, emit func(string, int64)) error {
		emit(e.Account, rand.Int64N(1000))
		return nil
	})
	mr.WriteTSV(mr.Sum(drawn), job.NamedOutput("chance-a"))
	mr.WriteTSV(mr.Sum(mr.Sort(drawn)), job.NamedOutput("chance-b"))
}
