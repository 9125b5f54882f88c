package mr_test

import (
	"fmt"
	"iter"
	"strings"

	"github.com/bobbin-run/bobbin/amsdk/mr"
	"github.com/bobbin-run/bobbin/amsdk/mr/mrtest"
)

// show runs a job as a test would. A job's program calls mr.Main(job).
func show(c mrtest.Case, job func(*mr.Job)) mrtest.Result {
	result, err := mrtest.Run(job, c)
	if err != nil {
		fmt.Println(err)
	}
	fmt.Print(result.Output)
	return result
}

type reading struct {
	City    string
	Celsius float64 `csv:"Temperature"`
}

var weather = mrtest.Case{Input: mrtest.Text("city,temperature\nOslo,-3\nLima,19.5\nOslo,4\n")}

func byCity(job *mr.Job) mr.Dataset[mr.Pair[string, float64]] {
	return mr.Map(mr.ReadCSV[reading](job.Input()), func(r reading, emit func(string, float64)) error {
		emit(r.City, r.Celsius)
		return nil
	})
}

// This job finds each user's first visit. Values arrive in order, and a struct
// sorts by its first field.
func ExampleReduce() {
	type visit struct{ Time, Page string }

	show(mrtest.Case{Input: mrtest.Text("ana 10:05 /cart\nana 09:30 /home\nbo 11:00 /help\n")}, func(job *mr.Job) {
		visits := mr.Map(mr.ReadLines(job.Input()), func(line string, emit func(string, visit)) error {
			fields := strings.Fields(line)
			emit(fields[0], visit{fields[1], fields[2]})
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
	// Output:
	// ana	09:30	/home
	// bo	11:00	/help
}

func ExampleReadCSV() {
	file := "Weather report\n\n CITY ;Wind;temperature\r\n\"Oslo; Blindern\";3;-3,5\r\n"
	show(mrtest.Case{Input: mrtest.Text(file)}, func(job *mr.Job) {
		mr.WriteCSV(mr.ReadCSV[reading](job.Input()), job.Output())
	})
	// Output:
	// City,Temperature
	// Oslo; Blindern,-3.5
}

func ExampleReadJSONLines() {
	type event struct {
		User struct {
			Name string `json:"name"`
		} `json:"user"`
		Tags []byte `json:"tags"`
	}
	show(mrtest.Case{Input: mrtest.Text(`{"id": 7, "tags": ["a", "b"], "user": {"age": 30, "name": "Zo\u00eb"}}`)}, func(job *mr.Job) {
		mr.WriteJSONLines(mr.ReadJSONLines[event](job.Input()), job.Output())
	})
	// Output: {"user":{"name":"Zoë"},"tags":["a","b"]}
}

func ExampleReadFiles() {
	show(mrtest.Case{Input: mrtest.Files{"empty": "", "poem": "two\nlines\n"}}, func(job *mr.Job) {
		mr.WriteTSV(mr.Map(mr.ReadFiles(job.Input()), func(f mr.File, emit func(string, int)) error {
			emit(f.Path, len(f.Data))
			return nil
		}), job.Output())
	})
	// Output:
	// empty	0
	// poem	10
}

func ExampleMax() {
	show(weather, func(job *mr.Job) { mr.WriteJSONLines(mr.Max(byCity(job)), job.Output()) })
	// Output:
	// {"key":"Lima","value":19.5}
	// {"key":"Oslo","value":4}
}

func ExampleCombine() {
	type span struct{ Low, High float64 }

	show(weather, func(job *mr.Job) {
		spans := mr.Map(mr.ReadCSV[reading](job.Input()), func(r reading, emit func(string, span)) error {
			emit(r.City, span{r.Celsius, r.Celsius})
			return nil
		})
		mr.WriteTSV(mr.Combine(spans, func(a, b span) span { return span{min(a.Low, b.Low), max(a.High, b.High)} }), job.Output())
	})
	// Output:
	// Lima	19.5	19.5
	// Oslo	-3	4
}

// To sort downwards, sort by the negated number.
func ExampleSort() {
	show(weather, func(job *mr.Job) {
		negated := mr.Map(mr.ReadCSV[reading](job.Input()), func(r reading, emit func(float64, reading)) error {
			emit(-r.Celsius, r)
			return nil
		})
		mr.WriteTSV(mr.Transform(mr.Sort(negated), func(p mr.Pair[float64, reading], emit func(reading)) error {
			emit(p.Value)
			return nil
		}), job.Output())
	})
	// Output:
	// Lima	19.5
	// Oslo	4
	// Oslo	-3
}

func ExampleJob_NamedOutput() {
	result := show(weather, func(job *mr.Job) {
		cities := byCity(job)
		mr.WriteTSV(mr.Count(cities), job.Output())
		mr.WriteCSV(mr.Filter(cities, func(p mr.Pair[string, float64]) bool { return p.Value < 0 }), job.NamedOutput("frost"))
	})
	fmt.Print(result.NamedOutputs["frost"])
	// Output:
	// Lima	1
	// Oslo	2
	// key,value
	// Oslo,-3
}

func ExampleSetup() {
	c := weather
	c.SideFiles = mrtest.Files{"capitals.txt": "Lima Paris"}
	result := show(c, func(job *mr.Job) {
		capitals := mr.Setup(job, func() (map[string]bool, error) {
			set := map[string]bool{}
			for city := range strings.FieldsSeq(string(job.SideFile("capitals.txt"))) {
				set[city] = true
			}
			return set, nil
		})
		others := job.Counter("not listed")
		mr.WriteTSV(mr.Filter(mr.ReadCSV[reading](job.Input()), func(r reading) bool {
			if !capitals()[r.City] {
				others.Add(1)
			}
			return capitals()[r.City]
		}), job.Output())
	})
	fmt.Println(result.Counters)
	// Output:
	// Lima	19.5
	// map[not listed:2]
}
