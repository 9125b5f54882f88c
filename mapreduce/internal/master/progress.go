package master

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/mapreduce/job"
	mapreducev1 "github.com/bobbin-run/bobbin/proto/bobbin/mapreduce/v1"
	bobbinv1 "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// counters sum those of a stage's tasks, each counted once however often it ran.
type counters struct {
	recordsRead, bytesRead       int64
	recordsEmitted               int64
	recordsWritten, bytesWritten int64
	spills, badRecords           int64
	named                        map[counterName]int64
}

type counterName struct{ group, name string }

func (c *counters) add(task *mapreducev1.Counters, sign int64) {
	c.recordsRead += sign * task.GetRecordsRead()
	c.bytesRead += sign * task.GetBytesRead()
	c.recordsEmitted += sign * task.GetRecordsEmitted()
	c.recordsWritten += sign * task.GetRecordsWritten()
	c.bytesWritten += sign * task.GetBytesWritten()
	c.spills += sign * task.GetSpills()
	c.badRecords += sign * task.GetBadRecords()
	for _, counter := range task.GetNamed() {
		if c.named == nil {
			c.named = map[counterName]int64{}
		}
		c.named[counterName{counter.Group, counter.Name}] += sign * counter.Value
	}
}

// checkTotals holds the job to the limits that no one task can see, after a task of s has succeeded.
func (w *work) checkTotals(s *stage) error {
	if s.totals.badRecords == 0 && s.totals.named == nil {
		return nil
	}
	var bad int64
	for i := range w.stages {
		bad += w.stages[i].totals.badRecords
	}
	if bad > w.spec.SkipBadRecords {
		return fmt.Errorf("the input has %d or more malformed records, and --skip-bad-records is %d: raise it, or run without it to see one", bad, w.spec.SkipBadRecords)
	}
	if len(w.namedCounters()) > job.MaxCounters {
		return job.ErrTooManyCounters
	}
	return nil
}

func (w *work) namedCounters() map[counterName]int64 {
	all := map[counterName]int64{}
	for i := range w.stages {
		for name, value := range w.stages[i].totals.named {
			all[name] += value
		}
	}
	return all
}

// progress is what those who watch the job see.
func (w *work) progress() *bobbinv1.Progress {
	if !w.planned() {
		return &bobbinv1.Progress{Status: "planning"}
	}
	p := &bobbinv1.Progress{Result: w.result}
	stages := w.stages[firstStage:]
	var succeeded, failed, copies int64
	for i, status := range w.tracker.Status()[firstStage:] {
		p.Stages = append(p.Stages, &bobbinv1.StageProgress{
			Name: stages[i].name, Total: int64(status.Total), Running: int64(status.Running), Done: int64(status.Done), Failed: int64(status.Failed),
		})
		for _, parent := range stages[i].Needs() {
			p.Stages[i].After = append(p.Stages[i].After, stages[parent].name)
		}
		p.Fraction += status.Fraction / float64(len(stages))
		if status.Running > 0 {
			p.Status = fmt.Sprintf("stage %d of %d", i+1, len(stages))
		}
		succeeded, failed, copies = succeeded+int64(status.Done), failed+int64(status.Failed), copies+int64(status.Copies)
	}
	if p.Status != "" && w.status != "" {
		p.Status += ": " + w.status
	}

	count := func(group, name string, value int64) {
		p.Counters = append(p.Counters, &bobbinv1.Counter{Group: group, Name: name, Value: value})
	}
	var read, shuffle, written counters
	shuffles := false
	for i := range stages {
		s := &stages[i]
		if s.Source.Format.IsFiles() && !s.Repeats {
			read.bytesRead += s.totals.bytesRead
			read.recordsRead += s.totals.recordsRead
			read.badRecords += s.totals.badRecords
		}
		shuffle.spills += s.totals.spills
		if s.Sink.Format == abi.Shuffle {
			shuffles = true
			shuffle.recordsEmitted += s.totals.recordsEmitted
			shuffle.recordsWritten += s.totals.recordsWritten
			shuffle.bytesWritten += s.totals.bytesWritten
		} else {
			written.recordsWritten += s.totals.recordsWritten
			written.bytesWritten += s.totals.bytesWritten
		}
	}
	count("input", "files", int64(w.files))
	count("input", "bytes", read.bytesRead)
	count("input", "records", read.recordsRead)
	if w.spec.SkipBadRecords > 0 {
		count("input", "bad records", read.badRecords)
	}
	if shuffles {
		count("shuffle", "emitted", shuffle.recordsEmitted)
		count("shuffle", "records", shuffle.recordsWritten)
		count("shuffle", "bytes", shuffle.bytesWritten)
		count("shuffle", "spills", shuffle.spills)
	}
	count("output", "records", written.recordsWritten)
	count("output", "bytes", written.bytesWritten)
	named := w.namedCounters()
	for _, c := range slices.SortedFunc(maps.Keys(named), func(a, b counterName) int { return cmp.Or(cmp.Compare(a.group, b.group), cmp.Compare(a.name, b.name)) }) {
		count(c.group, c.name, named[c])
	}
	count("tasks", "succeeded", succeeded)
	count("tasks", "failed", failed)
	if copies > 0 {
		count("tasks", "speculated", copies)
	}
	if w.recovered > 0 {
		count("tasks", "recovered", int64(w.recovered))
	}
	p.Counters = append(p.Counters, w.nearby.counters()...)
	return p
}
