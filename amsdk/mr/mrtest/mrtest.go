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
	"time"
	_ "time/tzdata" // a job's module brings the time zones too

	"github.com/bobbin-run/bobbin/amsdk/mr"
	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/amsdk/mr/memhost"
)

func init() { time.Local = time.UTC }

// Files holds the contents of files by their names.
type Files = memhost.Files

// Text is an input of one file.
func Text(contents string) Files { return Files{"input": contents} }

// A Case is what "bobbin run" would be given: Input, NamedInputs, SideFiles, Params and SkipBadRecords.
type Case = memhost.Case

// A Result is what a job has written: its text in Output and NamedOutputs, and in Files what is
// Parquet or partitioned. It also has the job's Counters, and the BadRecords that were skipped.
type Result = memhost.Result

// Run runs the job that build connects, which is the function that its program
// gives to [mr.Main]. The error is the one that a cluster would report.
func Run(build func(*mr.Job), c Case) (Result, error) {
	return memhost.Run(func(host abi.Host) { mr.Serve(host, build) }, c)
}
