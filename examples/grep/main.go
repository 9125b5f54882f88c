// Grep lists the lines that match a regular expression, each after its file.
// It has no shuffle, so every split of the input makes one part of the output.
//
//	bobbin run ./examples/grep --input 'logs/**/*.gz' --output hits --param 'pattern=ERROR|FATAL'
package main

import (
	"errors"
	"regexp"

	"github.com/bobbin-run/bobbin/amsdk/mr"
)

func main() { mr.Main(grep) }

func grep(job *mr.Job) {
	pattern := mr.Setup(job, func() (*regexp.Regexp, error) {
		text := job.Param("pattern", "")
		if text == "" {
			return nil, errors.New("say what to look for, with --param pattern=REGEXP")
		}
		return regexp.Compile(text)
	})
	hits := mr.Map(mr.ReadLines(job.Input()), func(line string, emit func(string, string)) error {
		if pattern().MatchString(line) {
			emit(job.CurrentFile(), line)
		}
		return nil
	})
	mr.WriteTSV(hits, job.Output())
}
