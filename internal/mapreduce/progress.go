package mapreduce

import (
	"fmt"

	mapreducev1 "github.com/bobbin-run/bobbin/proto/bobbin/mapreduce/v1"
	bobbinv1 "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// counters sum those of a stage's tasks, each counted once however often it ran.
type counters struct {
	recordsRead, bytesRead       int64
	recordsEmitted               int64
	recordsWritten, bytesWritten int64
	spills                       int64
}

func (c *counters) add(task *mapreducev1.Counters, sign int64) {
	c.recordsRead += sign * task.GetRecordsRead()
	c.bytesRead += sign * task.GetBytesRead()
	c.recordsEmitted += sign * task.GetRecordsEmitted()
	c.recordsWritten += sign * task.GetRecordsWritten()
	c.bytesWritten += sign * task.GetBytesWritten()
	c.spills += sign * task.GetSpills()
}

// progress is what those who watch the job see.
func (w *work) progress() *bobbinv1.Progress {
	if !w.planned() {
		return &bobbinv1.Progress{Status: "planning"}
	}
	p := &bobbinv1.Progress{}
	stages := w.stages[firstStage:]
	var succeeded, failed int64
	for i, status := range w.tracker.Status()[firstStage:] {
		p.Stages = append(p.Stages, &bobbinv1.StageProgress{
			Name: stages[i].name, Total: int64(status.Total), Running: int64(status.Running), Done: int64(status.Done), Failed: int64(status.Failed),
		})
		if i > 0 {
			p.Stages[i].After = []string{stages[i-1].name}
		}
		p.Fraction += status.Fraction / float64(len(stages))
		if status.Running > 0 {
			p.Status = fmt.Sprintf("stage %d of %d", i+1, len(stages))
		}
		succeeded, failed = succeeded+int64(status.Done), failed+int64(status.Failed)
	}

	count := func(group, name string, value int64) {
		p.Counters = append(p.Counters, &bobbinv1.Counter{Group: group, Name: name, Value: value})
	}
	first, last := stages[0].totals, stages[len(stages)-1].totals
	count("input", "files", int64(w.files))
	count("input", "bytes", first.bytesRead)
	count("input", "records", first.recordsRead)
	if len(stages) > 1 {
		shuffle := counters{spills: last.spills}
		for _, s := range stages[:len(stages)-1] {
			shuffle.recordsEmitted += s.totals.recordsEmitted
			shuffle.recordsWritten += s.totals.recordsWritten
			shuffle.bytesWritten += s.totals.bytesWritten
			shuffle.spills += s.totals.spills
		}
		count("shuffle", "emitted", shuffle.recordsEmitted)
		count("shuffle", "records", shuffle.recordsWritten)
		count("shuffle", "bytes", shuffle.bytesWritten)
		count("shuffle", "spills", shuffle.spills)
	}
	count("output", "records", last.recordsWritten)
	count("output", "bytes", last.bytesWritten)
	count("tasks", "succeeded", succeeded)
	count("tasks", "failed", failed)
	p.Counters = append(p.Counters, w.nearby.counters()...)
	return p
}
