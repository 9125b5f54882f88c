package main

import (
	"iter"
	"strings"

	"github.com/bobbin-run/bobbin/amsdk/mr"
)

func main() { mr.Main(wordsByCount) }

// wordsByCount reports how many different words occur once, twice, and so on.
func wordsByCount(job *mr.Job) {
	words := mr.Map(mr.ReadLines(job.Input()), func(line string, emit func(string, int64)) error {
		for word := range strings.FieldsSeq(line) {
			emit(word, 1)
		}
		return nil
	})
	byCount := mr.Map(mr.Sum(words), func(p mr.Pair[string, int64], emit func(int64, string)) error {
		emit(p.Value, p.Key)
		return nil
	})
	sizes := mr.Reduce(byCount, func(count int64, words iter.Seq[string], emit func(int64, int)) error {
		n := 0
		for range words {
			n++
		}
		emit(count, n)
		return nil
	})
	mr.WriteTSV(sizes, job.Output())
}
