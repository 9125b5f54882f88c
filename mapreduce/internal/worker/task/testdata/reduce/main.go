// Reduce counts words without a combiner.
package main

import (
	"iter"
	"strings"

	"github.com/bobbin-run/bobbin/amsdk/mr"
)

func main() { mr.Main(count) }

func count(job *mr.Job) {
	words := mr.Map(mr.ReadLines(job.Input()), func(line string, emit func(string, int64)) error {
		for word := range strings.FieldsSeq(line) {
			emit(word, 1)
		}
		return nil
	})
	mr.WriteTSV(mr.Reduce(words, func(word string, ones iter.Seq[int64], emit func(string, int64)) error {
		var sum int64
		for n := range ones {
			sum += n
		}
		emit(word, sum)
		return nil
	}), job.Output())
}
