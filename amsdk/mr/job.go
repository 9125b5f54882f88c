// Package mr is the API for MapReduce jobs on Bobbin.
//
// A job is a Go program whose main function calls [Main] with a function that
// connects steps, from those that read to those that write. Bobbin compiles the program to
// WebAssembly, runs it once to learn those steps, and then once for every task.
// So the function must connect the same steps each time, and tasks share no
// variables.
//
// # Steps
//
//   - Reading: [ReadParquet], [ReadCSV], [ReadTSV], [ReadJSONLines], [ReadLines], [ReadRecords], [ReadFiles], [Range].
//   - Record by record: [Map], [Transform], [Filter], [KeyBy], [Values], [Union].
//   - Key by key: [Aggregate], [Sum], [Count], [Min], [Max], [Combine], [Reduce], [PartitionBy].
//   - Joining: [InnerJoin], [LeftJoin], [SemiJoin], [AntiJoin], [Join].
//   - Over all records: [Total], [Distinct], [Sort], [TopK], [TopKPerKey].
//   - Small results for later steps: [Single], [Collect], [Lookup], [Using].
//   - Rounds: [Repeat], [Loop], [Until].
//   - Writing: [WriteParquet], [WriteCSV], [WriteTSV], [WriteJSONLines], [WriteRaw].
//
// An error from any of a job's functions fails the job. Package mrtest runs a
// job inside go test.
//
// # Keys and values
//
// Keys and values are strings, booleans, numbers, [time.Time], [Date] and [Decimal], and pointers,
// slices, maps and structs of them. A nil pointer is null. They sort as Go compares them: structs
// and slices from their first element on, nil first, and a [Desc] the other way round. A key
// cannot hold a map. Any other type is refused before a task starts.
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
	params   map[string]string
	asked    []abi.Parameter // while the steps were connected
	task     *task
	outputs  []string // the names of those that are written
	nodes    []*node
	counters []*Counter
}

// Param returns the value given with --param name=value, or fallback if there
// was none.
func (j *Job) Param(name, fallback string) string {
	if !j.task.running {
		j.noteParam(name, fallback)
	}
	if value, ok := j.params[name]; ok {
		return value
	}
	return fallback
}

func (j *Job) noteParam(name, fallback string) {
	for _, p := range j.asked {
		if p.Name == name {
			return
		}
	}
	if len(j.asked) < abi.MaxParameters && max(len(name), len(fallback)) <= abi.MaxNameBytes {
		j.asked = append(j.asked, abi.Parameter{Name: name, Fallback: fallback})
	}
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
	if job.task.running {
		panic("mr." + verb + " was called by a running task: connect all steps in the function given to mr.Main")
	}
	return step{job, verb, sourceLine(file, line)}
}

func (s step) name() string { return s.verb + " " + s.where }

// fail ends the run, and blames the step. It does not return.
func (s step) fail(message string) { s.job.task.fail(message, s.where) }

func (s step) check(err error) {
	if err != nil {
		s.fail(err.Error())
	}
}

func sourceLine(path string, line int) string {
	start := len(path)
	for start > 0 && path[start-1] != '/' {
		start--
	}
	return path[start:] + ":" + strconv.Itoa(line)
}

// Serve runs a job once for a host. Jobs call [Main], which serves a
// worker; Serve is for harnesses that run a job in their own process.
func Serve(host abi.Host, build func(*Job)) { serve(copyingHost{host}, build) }

type copyingHost struct{ abi.Host }

func (h copyingHost) Read() []byte                { return bytes.Clone(h.Host.Read()) }
func (h copyingHost) Receive(port int) []byte     { return bytes.Clone(h.Host.Receive(port)) }
func (h copyingHost) SideFile(name []byte) []byte { return bytes.Clone(h.Host.SideFile(name)) }

// serve needs a host whose batches stay as they are, since jobs keep parts of them.
func serve(host abi.Host, build func(*Job)) {
	t := &task{host: host}
	t.rows, _ = host.(rowHost)
	defer t.reportPanic()

	job := &Job{params: map[string]string{}, task: t}
	for batch := host.Params(); len(batch) > 0; {
		var name, value []byte
		name, value, batch, _ = abi.CutRecord(batch)
		job.params[string(name)] = string(value)
	}
	build(job)
	if host.Plan(job.graph().Encode()) != abi.NoStage {
		job.run()
		job.reportCounters()
	}
	host.Done()
}
