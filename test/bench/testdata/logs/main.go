// Logs spends its time in its own code: it parses JSON, matches a regular expression, and adds up bytes by what it found.
// Given an input and an output file, it does the same as a plain program.
package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"regexp"

	"github.com/bobbin-run/bobbin/amsdk/mr"
)

type entry struct {
	Level   string            `json:"level"`
	Message string            `json:"message"`
	Bytes   int64             `json:"bytes"`
	Tags    []string          `json:"tags"`
	Client  map[string]string `json:"client"`
}

var request = regexp.MustCompile(`(GET|POST|PUT) /api/v\d+/([a-z]+)/\d+ .*status=(\d{3})`)

func classify(line string, emit func(string, int64)) error {
	var e entry
	if err := json.Unmarshal([]byte(line), &e); err != nil {
		return err
	}
	if found := request.FindStringSubmatch(e.Message); found != nil && len(e.Tags) > 0 {
		emit(e.Level+" "+e.Client["country"]+" "+found[1]+" "+found[2]+" "+found[3], e.Bytes)
	}
	return nil
}

func main() {
	if len(os.Args) < 3 {
		mr.Main(func(job *mr.Job) { mr.WriteTSV(mr.Sum(mr.Map(mr.ReadLines(job.Input()), classify)), job.Output()) })
	} else if err := plainly(os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func plainly(input, output string) error {
	file, err := os.Open(input)
	if err != nil {
		return err
	}
	sums, lines := map[string]int64{}, bufio.NewScanner(file)
	for lines.Scan() {
		if err := classify(lines.Text(), func(key string, n int64) { sums[key] += n }); err != nil {
			return err
		}
	}
	var text []byte
	for key, sum := range sums {
		text = fmt.Appendf(text, "%s\t%d\n", key, sum)
	}
	return os.WriteFile(output, text, 0o644)
}
