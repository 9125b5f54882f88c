// Halves splits its input at random, and counts the words of both halves together. The
// release's job API reads the input once for each half, so the counts are right only if
// every worker draws the same numbers. Each line takes a while, so that the job lasts.
package main

import (
	"math/rand/v2"
	"strings"
	"time"

	"github.com/bobbin-run/bobbin/amsdk/mr"
)

func main() { mr.Main(halves) }

func halves(job *mr.Job) {
	tossed := mr.Map(mr.ReadLines(job.Input()), func(line string, emit func(bool, string)) error {
		time.Sleep(25 * time.Millisecond)
		emit(rand.IntN(2) == 0, line)
		return nil
	})
	count := func(heads bool) mr.Dataset[mr.Pair[string, int64]] {
		return mr.Sum(mr.Map(tossed, func(toss mr.Pair[bool, string], emit func(string, int64)) error {
			for word := range strings.FieldsSeq(toss.Value) {
				if toss.Key == heads {
					emit(word, 1)
				}
			}
			return nil
		}))
	}
	mr.WriteTSV(mr.Sum(mr.Union(count(true), count(false))), job.Output())
}
