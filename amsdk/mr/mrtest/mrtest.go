// Package mrtest runs a job natively, inside go test, where a debugger and
// coverage work.
//
// Files are parsed and written by the code that a cluster uses, and records
// pass through their real encodings. Each stage is one task that holds all its
// records in memory, so the output is that of a run with --reducers 1.
//
// A job's local time zone is UTC on a cluster, so importing this package sets
// [time.Local] to UTC.
package mrtest

import (
	"errors"
	"fmt"
	"time"
	_ "time/tzdata" // a job's module brings the time zones too

	"github.com/bobbin-run/bobbin/amsdk/mr"
	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

func init() { time.Local = time.UTC }

// Files holds the contents of files by their names. An input may be compressed
// with gzip, bzip2 or deflate. The other codecs are refused, since the standard
// library lacks them.
type Files map[string]string

// Text is an input of one file.
func Text(contents string) Files { return Files{"input": contents} }

// A Case is what "bobbin run" would be given.
type Case struct {
	Input          Files             // --input PATH
	NamedInputs    map[string]Files  // --input NAME=PATH
	SideFiles      Files             // --file
	Params         map[string]string // --param
	SkipBadRecords int               // --skip-bad-records
}

// A Result is what a job has written.
type Result struct {
	Output       string
	NamedOutputs map[string]string
	// Files has the outputs that are Parquet or partitioned, in place of the two above. Their names are paths
	// below the job's output, such as day=2026-03-01/part-00000.parquet. It can be another case's Input.
	Files      Files
	Counters   map[string]int64 // the job's own
	BadRecords []string         // the text of those that were skipped
}

// Run runs the job that build connects, which is the function that its program
// gives to [mr.Main]. The error is the one that a cluster would report.
func Run(build func(*mr.Job), c Case) (Result, error) {
	r := &run{Case: c, build: build, outputs: outputs{}, counters: map[string]abi.Total{}}
	r.result.Counters, r.result.NamedOutputs = map[string]int64{}, map[string]string{}
	if err := r.all(); err != nil {
		return Result{}, err
	}
	for name, total := range r.counters {
		if err := total.CheckCounter(name); err != nil {
			return Result{}, err
		}
		r.result.Counters[name] = total.Value
	}
	r.outputs.report(&r.result)
	return r.result, nil
}

type run struct {
	Case
	build     func(*mr.Job)
	encoded   []byte // the plan
	plan      abi.Plan
	sinks     []abi.Output // the plan's outputs
	exchanges [][]record   // by the numbers of those
	round     int
	outputs   outputs
	counters  map[string]abi.Total
	result    Result
}

func (r *run) input(name string) (Files, error) {
	switch {
	case name == "" && r.Input == nil:
		return nil, errors.New("the job reads its input, and the case has no Input")
	case name == "":
		return r.Input, nil
	case r.NamedInputs[name] == nil:
		return nil, fmt.Errorf("the job reads the input %q, and the case's NamedInputs lack it", name)
	}
	return r.NamedInputs[name], nil
}
