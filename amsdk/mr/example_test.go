package mr_test

import (
	"iter"
	"strings"

	"github.com/bobbin-run/bobbin/amsdk/mr"
)

// This job finds each user's first visit, in lines of a user, a time and a
// page. Values arrive in order, and a struct sorts by its first field.
func ExampleReduce() {
	type visit struct{ Time, Page string }

	mr.Main(func(job *mr.Job) {
		visits := mr.Map(mr.ReadLines(job.Input()), func(line string, emit func(string, visit)) error {
			if fields := strings.Fields(line); len(fields) == 3 {
				emit(fields[0], visit{fields[1], fields[2]})
			}
			return nil
		})
		firsts := mr.Reduce(visits, func(user string, visits iter.Seq[visit], emit func(string, visit)) error {
			for first := range visits {
				emit(user, first)
				break
			}
			return nil
		})
		mr.WriteTSV(firsts, job.Output())
	})
}
