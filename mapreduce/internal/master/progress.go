package master

import (
	"fmt"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	bobbinv1 "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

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
	for _, c := range sortedNames(named) {
		count(c.group, c.name, saturated(named[c]))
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
