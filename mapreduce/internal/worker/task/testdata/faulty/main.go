// Faulty counts words, and misbehaves on a line that tells it to.
package main

import (
	"math/rand/v2"
	"os"
	"strconv"
	"strings"

	"github.com/bobbin-run/bobbin/amsdk/mr"
)

func main() { mr.Main(count) }

var kept []string

func count(job *mr.Job) {
	words := mr.Map(mr.ReadLines(job.Input()), func(line string, emit func(string, int64)) error {
		switch line {
		case "!panic":
			emit(strings.Repeat(line, -len(line)), 1) // line 21
		case "!hog":
			for {
				kept = append(kept, string(make([]byte, 1<<20))) // line 24
			}
		case "!goroutine":
			go func() { panic("elsewhere") }() // line 27
			select {}
		case "!exit":
			os.Exit(0)
		case "!fatal":
			println("cannot go on")
			os.Exit(3)
		case "!random":
			line = strconv.Itoa(rand.Int()) + job.Param("suffix", "")
		case "!kept":
			line = strings.Join(kept, " ")
		}
		if word, ok := strings.CutPrefix(line, "!keep "); ok {
			kept = append(kept, word)
			return nil
		}
		for word := range strings.FieldsSeq(line) {
			emit(word, 1)
		}
		return nil
	})
	mr.WriteTSV(mr.Sum(words), job.Output())
	copies, _ := strconv.Atoi(job.Param("copies", "0"))
	for i := range copies {
		mr.WriteTSV(words, job.NamedOutput("copy"+strconv.Itoa(i)))
	}
}
