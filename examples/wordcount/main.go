// Wordcount counts how often each word occurs in text files.
//
//	bobbin run ./examples/wordcount --input books --output counts
package main

import (
	"strings"

	"github.com/bobbin-run/bobbin/amsdk/mr"
)

func main() { mr.Main(wordCount) }

func wordCount(job *mr.Job) {
	words := mr.Map(mr.ReadLines(job.Input()), func(line string, emit func(string, int64)) error {
		for word := range strings.FieldsSeq(line) {
			emit(word, 1)
		}
		return nil
	})
	mr.WriteTSV(mr.Sum(words), job.Output())
}
