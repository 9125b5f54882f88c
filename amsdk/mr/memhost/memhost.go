// Package memhost runs a whole job in memory, for the test kits of the SDKs. It uses the
// cluster's planner, readers, writers and joins, and has one task for each stage.
package memhost

import (
	"errors"
	"fmt"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// Files holds the contents of files by their names. An input may be compressed
// with gzip, bzip2 or deflate. The other codecs are refused, since the standard
// library lacks them.
type Files map[string]string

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

// Run runs a job. It calls guest once for the plan and once for each stage. A method of the host that
// fails the job panics, and the guest may recover from that. The error is the one that a cluster would report.
func Run(guest func(abi.Host), c Case) (Result, error) {
	r := &run{Case: c, guest: guest, outputs: outputs{}, counters: map[string]abi.Total{}}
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
	guest     func(abi.Host)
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
