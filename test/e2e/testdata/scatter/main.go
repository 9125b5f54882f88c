// Scatter counts words in three stages, the hard way: it first deals the lines
// out by the clock, so no two attempts at a map write the same partitions. It
// pauses as --param pause=DURATION says, to take time without taking CPU, and
// prints what it works on, so that a test can see what ran twice.
package main

import (
	"fmt"
	"iter"
	"strings"
	"time"

	"github.com/bobbin-run/bobbin/amsdk/mr"
)

func main() { mr.Main(scatter) }

func scatter(job *mr.Job) {
	pause, err := time.ParseDuration(job.Param("pause", "0"))
	if err != nil {
		panic(err)
	}
	dealt := mr.Map(mr.ReadLines(job.Input()), func(line string, emit func(int64, string)) error {
		fmt.Printf("ran deal %.6s\n", line)
		time.Sleep(pause)
		emit(time.Now().UnixMicro()%1009, line)
		return nil
	})
	words := mr.Reduce(dealt, func(_ int64, lines iter.Seq[string], emit func(string, int64)) error {
		for line := range lines {
			fmt.Printf("ran split %.6s\n", line)
			time.Sleep(pause)
			for word := range strings.FieldsSeq(line) {
				emit(word, 1)
			}
		}
		return nil
	})
	totals := mr.Reduce(words, func(word string, ones iter.Seq[int64], emit func(string, int64)) error {
		if strings.HasPrefix(word, "#") {
			fmt.Printf("ran sum %s\n", word)
			time.Sleep(pause)
		}
		var total int64
		for one := range ones {
			total += one
		}
		emit(word, total)
		return nil
	})
	mr.WriteTSV(totals, job.Output())
}
