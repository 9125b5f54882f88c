// Terasort sorts records of 100 bytes by their first 10. It also makes such
// records, and checks the result:
//
//	bobbin run ./examples/terasort --param step=generate --param rows=10000000 --no-input --output unsorted
//	bobbin run ./examples/terasort --input unsorted --output sorted
//	bobbin run ./examples/terasort --param step=validate --input sorted --output report
//
// The last step fails unless the parts are in order. The rows and the checksum
// that it reports must be the counters of the first.
package main

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"iter"
	"math/rand/v2"
	"strconv"

	"github.com/bobbin-run/bobbin/amsdk/mr"
)

const (
	recordSize = 100
	keySize    = 10
)

func main() { mr.Main(terasort) }

func terasort(job *mr.Job) {
	switch step := job.Param("step", "sort"); step {
	case "generate":
		generate(job)
	case "sort":
		sort(job)
	case "validate":
		validate(job)
	default:
		panic("--param step is " + step + ": give generate, sort or validate")
	}
}

// generate makes each record from its number alone, so any number of tasks makes the same ones.
func generate(job *mr.Job) {
	rows, err := strconv.ParseInt(job.Param("rows", "1000000"), 10, 64)
	if err != nil {
		panic("--param rows must be a whole number")
	}
	count, checksum := job.Counter("rows"), job.Counter("checksum")
	var random rand.PCG
	var record []byte
	records := mr.Transform(mr.Range(job, rows), func(row int64, emit func([]byte)) error {
		random.Seed(uint64(row), uint64(row))
		for record = record[:0]; len(record) < recordSize; {
			record = binary.BigEndian.AppendUint64(record, random.Uint64())
		}
		count.Add(1)
		checksum.Add(int64(crc32.ChecksumIEEE(record[:recordSize])))
		emit(record[:recordSize])
		return nil
	})
	mr.WriteRaw(records, job.Output())
}

func sort(job *mr.Job) {
	pairs := mr.Map(mr.ReadRecords(job.Input(), recordSize), func(record []byte, emit func(key, rest []byte)) error {
		emit(record[:keySize], record[keySize:])
		return nil
	})
	mr.WriteRaw(mr.Sort(pairs), job.Output())
}

// A summary stands for records that are in order.
type summary struct {
	File           string
	First, Last    string // keys
	Rows, Checksum int64
}

func (a summary) with(b summary) summary {
	return summary{a.File, min(a.First, b.First), max(a.Last, b.Last), a.Rows + b.Rows, a.Checksum + b.Checksum}
}

func validate(job *mr.Job) {
	var previous summary // each file is read from start to end by one task
	records := mr.Map(mr.ReadRecords(job.Input().WithoutSplitting(), recordSize), func(record []byte, emit func(string, summary)) error {
		file, key := job.CurrentFile(), string(record[:keySize])
		if file == previous.File && key < previous.Last {
			return fmt.Errorf("the key %x follows %x", key, previous.Last)
		}
		previous = summary{file, key, key, 1, int64(crc32.ChecksumIEEE(record))}
		emit(file, previous)
		return nil
	})
	files := mr.Map(mr.Combine(records, summary.with), func(p mr.Pair[string, summary], emit func(struct{}, summary)) error {
		emit(struct{}{}, p.Value)
		return nil
	})
	report := mr.Reduce(files, func(_ struct{}, byName iter.Seq[summary], emit func(string, int64)) error {
		var all summary
		for file := range byName {
			if file.First < all.Last {
				return fmt.Errorf("%s starts with the key %x, and the file before it ends with %x", file.File, file.First, all.Last)
			}
			all = all.with(file)
		}
		emit("rows", all.Rows)
		emit("checksum", all.Checksum)
		return nil
	})
	mr.WriteTSV(report, job.Output())
}
