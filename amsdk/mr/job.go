// Package mr is the API for MapReduce jobs on Bobbin.
//
// A job is a Go program whose main function calls [Main] with a function that
// connects steps, from [ReadLines] to [WriteTSV]. Bobbin compiles the program to
// WebAssembly, runs it once to learn those steps, and then once for every task.
// So the function must connect the same steps each time, and tasks share no
// variables.
//
// # Keys and values
//
// Keys and values are strings, byte slices, booleans, numbers, and structs of
// them. They sort as Go compares them, structs field by field. Any other type
// is refused before a task starts.
//
// A string or slice that a job is handed stays valid for as long as the job
// keeps it. It also keeps alive the input around it, up to 256 KiB, so a job
// that holds on to many should copy them with [strings.Clone].
package mr

import (
	"bytes"
	"runtime"
	"strconv"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// A Job is the graph of steps that is being connected.
type Job struct {
	params map[string]string
	task   *task
	stages []stage // from the input to the output; empty until a step writes
}

// An Input is a set of files for a job to read.
type Input struct{ job *Job }

// An Output is a folder for a job to write.
type Output struct{ job *Job }

// Input returns the files that were named with --input.
func (j *Job) Input() Input { return Input{j} }

// Output returns the folder that was named with --output.
func (j *Job) Output() Output { return Output{j} }

// Param returns the value given with --param name=value, or fallback if there
// was none.
func (j *Job) Param(name, fallback string) string {
	if value, ok := j.params[name]; ok {
		return value
	}
	return fallback
}

// A stage is an entry of the plan, with the code that runs it.
type stage struct {
	abi.Stage
	run func()
}

// A step is one call that adds to the graph.
type step struct {
	job   *Job
	verb  string // "Map"
	where string // "main.go:17"
}

// newStep is called by the function that the job called.
func newStep(job *Job, verb string) step {
	if job == nil {
		panic("mr." + verb + " was given a zero Dataset, Input or Output")
	}
	_, file, line, _ := runtime.Caller(2)
	if job.task.started {
		panic("mr." + verb + " was called by a running task: connect all steps in the function given to mr.Main")
	}
	return step{job, verb, sourceLine(file, line)}
}

func (s step) name() string { return s.verb + " " + s.where }

// fail ends the run, and blames the step. It does not return.
func (s step) fail(message string) { s.job.task.fail(message, s.where) }

func sourceLine(path string, line int) string {
	start := len(path)
	for start > 0 && path[start-1] != '/' {
		start--
	}
	return path[start:] + ":" + strconv.Itoa(line)
}

// Serve runs a job once for a host. Jobs call [Main], which serves the
// WebAssembly host; Serve is for harnesses that run a job natively.
func Serve(host abi.Host, build func(*Job)) { serve(copyingHost{host}, build) }

type copyingHost struct{ abi.Host }

func (h copyingHost) Read() []byte { return bytes.Clone(h.Host.Read()) }

// serve needs a host whose batches stay as they are, since jobs keep parts of them.
func serve(host abi.Host, build func(*Job)) {
	t := &task{host: host}
	defer t.reportPanic()

	job := &Job{params: map[string]string{}, task: t}
	for batch := host.Params(); len(batch) > 0; {
		var name, value []byte
		name, value, batch, _ = abi.CutRecord(batch)
		job.params[string(name)] = string(value)
	}
	build(job)
	if len(job.stages) == 0 {
		t.fail("the job writes nothing: end it with mr.WriteTSV(results, job.Output())", "")
	}

	var plan abi.Plan
	for _, s := range job.stages {
		plan.Stages = append(plan.Stages, s.Stage)
	}
	if i := host.Plan(plan.Encode()); i != abi.NoStage {
		t.started = true
		job.stages[i].run()
	}
	host.Done()
}
