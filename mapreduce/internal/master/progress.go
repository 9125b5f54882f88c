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
	for i, status := range w.tracker.Status()[firstStage:] {
		shown := &bobbinv1.StageProgress{
			Name:  stages[i].name,
			Total: int64(status.Total), Running: int64(status.Running), Done: int64(status.Done), Failed: int64(status.Failed),
		}
		for _, parent := range w.stagesOf(stages[i].Needs()) {
			shown.After = append(shown.After, w.stages[parent].name)
		}
		p.Stages = append(p.Stages, shown)
		p.Fraction += status.Fraction / float64(len(stages))
		if status.Running > 0 {
			p.Status = fmt.Sprintf("stage %d of %d", i+1, len(stages))
		}
	}
	if p.Status != "" && w.status != "" {
		p.Status += ": " + w.status
	}
	p.Counters = append(w.reportedCounters(), w.nearby.counters()...)
	return p
}

func (w *work) reportedCounters() (all []*bobbinv1.Counter) {
	count := func(group, name string, value int64) {
		all = append(all, &bobbinv1.Counter{Group: group, Name: name, Value: value})
	}
	var read counters
	var spills int64
	for i := range w.stages {
		s := &w.stages[i]
		if s.Source.Format.IsFiles() && !s.Repeats {
			read.bytesRead += s.totals.bytesRead
			read.recordsRead += s.totals.recordsRead
			read.badRecords += s.totals.badRecords
		}
		spills += s.totals.spills
	}
	var shuffled, files written
	shuffles := false
	for _, o := range w.outputs {
		if o.Sink.Format == abi.Shuffle {
			shuffles = true
			shuffled.add(o.written, 1)
		} else {
			files.add(o.written, 1)
		}
	}
	var succeeded, failed, copies int64
	for _, status := range w.tracker.Status()[firstStage:] {
		succeeded += int64(status.Done)
		failed += int64(status.Failed)
		copies += int64(status.Copies)
	}

	count("input", "files", int64(w.files))
	count("input", "bytes", read.bytesRead)
	count("input", "records", read.recordsRead)
	if w.spec.SkipBadRecords > 0 {
		count("input", "bad records", read.badRecords)
	}
	if shuffles {
		count("shuffle", "emitted", shuffled.emitted)
		count("shuffle", "records", shuffled.records)
		count("shuffle", "bytes", shuffled.bytes)
		count("shuffle", "spills", spills)
	}
	count("output", "records", files.records)
	count("output", "bytes", files.bytes)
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
	return all
}
