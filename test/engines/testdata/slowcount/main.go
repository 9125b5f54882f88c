// Command slowcount is a word count whose every task takes a while.
package main

import (
	"strings"
	"time"

	"github.com/bobbin-run/bobbin/amsdk/mr"
)

func main() {
	mr.Main(func(job *mr.Job) {
		time.Sleep(200 * time.Millisecond)
		words := mr.Map(mr.ReadLines(job.Input()), func(line string, emit func(string, int64)) error {
			for word := range strings.FieldsSeq(line) {
				emit(word, 1)
			}
			return nil
		})
		mr.WriteTSV(mr.Sum(words), job.Output())
	})
}
