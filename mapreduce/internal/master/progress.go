package master

import (
	"fmt"
	"slices"
	"strings"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	bobbinv1 "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// progress is what those who watch the job see.
func (w *work) progress() *bobbinv1.Progress {
	if !w.planned() {
		return &bobbinv1.Progress{Status: "planning", Plan: w.shape}
	}
	p := &bobbinv1.Progress{Result: w.result, Plan: w.shape}
	rows := w.stageRows()
	for i, row := range rows {
		p.Stages = append(p.Stages, row.StageProgress)
		p.Fraction += row.done / float64(row.Total) / float64(len(rows))
		if row.Running > 0 {
			p.Status = fmt.Sprintf("stage %d of %d", i+1, len(rows))
		}
		if row.Running > 0 && row.round > 0 {
			p.Status += fmt.Sprint(", round ", row.round)
		}
	}
	if p.Status != "" && w.status != "" {
		p.Status += ": " + w.status
	}
	if w.noReuse != "" && p.Status == "" {
		p.Status = "nothing is reused, since " + w.noReuse
	}
	p.Counters = append(w.reportedCounters(), w.nearby.counters()...)
	return p
}

// shapeOf says what a job takes and gives.
func shapeOf(given []byte, plan abi.Plan) *bobbinv1.JobPlan {
	const most = 100 // of each, since every report carries them
	shape := &bobbinv1.JobPlan{}
	text := func(s string) string { return strings.ToValidUTF8(s, "?") }
	for _, s := range plan.Stages {
		if name := text(s.Source.Input); s.Source.Format.IsFiles() && !slices.Contains(shape.Inputs, name) && len(shape.Inputs) < most {
			shape.Inputs = append(shape.Inputs, name)
		}
		for _, o := range s.Outputs() {
			output := &bobbinv1.JobOutput{Folder: text(o.Sink.Output), Format: o.Sink.Format.String(), Header: o.Sink.Header}
			known := slices.ContainsFunc(shape.Outputs, func(other *bobbinv1.JobOutput) bool { return other.Folder == output.Folder })
			if o.Sink.Format.IsFiles() && !known && len(shape.Outputs) < most {
				shape.Outputs = append(shape.Outputs, output)
			}
		}
	}
	slices.Sort(shape.Inputs)
	graph, _ := abi.ParseGraph(given) // A list of stages names no parameters.
	for _, p := range graph.Parameters {
		shape.Parameters = append(shape.Parameters, &bobbinv1.JobParameter{Name: text(p.Name), Fallback: text(p.Fallback)})
	}
	return shape
}

// A stageRow is one of the plan's stages, over all its rounds.
type stageRow struct {
	*bobbinv1.StageProgress
	done  float64 // tasks, with the fractions of those that run
	round int     // that runs
}

// stageRows leaves out the standby stages that have had nothing to do.
func (w *work) stageRows() (rows []*stageRow) {
	byNumber := make([]*stageRow, len(w.plan.Stages))
	for i, status := range w.tracker.Status() {
		s := &w.stages[i]
		if i == planning || s.abandoned || s.Standby && w.leftNothing(s) {
			continue
		}
		if byNumber[s.number] == nil {
			byNumber[s.number] = &stageRow{StageProgress: &bobbinv1.StageProgress{Name: s.name}}
			for _, parent := range s.parents[1:] {
				if before := byNumber[w.stages[parent].number]; before != nil {
					byNumber[s.number].After = append(byNumber[s.number].After, before.Name)
				}
			}
			rows = append(rows, byNumber[s.number])
		}
		row := byNumber[s.number]
		row.Total += int64(status.Total)
		row.Running += int64(status.Running)
		row.Done += int64(status.Done)
		row.Failed += int64(status.Failed)
		row.Reused += s.totals.reused
		row.done += status.Fraction * float64(status.Total)
		if status.Running > 0 {
			row.round = s.round
		}
	}
	return rows
}

func (w *work) reportedCounters() (all []*bobbinv1.Counter) {
	count := func(group, name string, value int64) {
		all = append(all, &bobbinv1.Counter{Group: group, Name: name, Value: value})
	}
	var read counters
	var shuffled, files written
	var spills, tables, succeeded, failed, copies, reused, unkept int64
	shuffles := false
	for i, status := range w.tracker.Status()[firstStage:] {
		s := &w.stages[firstStage+i]
		if s.Source.Format.IsFiles() && !s.Repeats {
			read.bytesRead += s.totals.bytesRead
			read.recordsRead += s.totals.recordsRead
			read.badRecords += s.totals.badRecords
		}
		for _, o := range s.outputs {
			if o.Sink.Format.IsExchange() {
				shuffles = true
				shuffled.add(o.written, 1)
			} else if o.Sink.Format.IsFiles() {
				files.add(o.written, 1)
			}
		}
		spills += s.totals.spills
		tables += s.totals.tablesLoaded
		succeeded += int64(max(status.Done-int(s.totals.skipped), 0))
		failed += int64(status.Failed)
		reused, unkept = reused+s.totals.reused, unkept+s.totals.unkept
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
	if tables > 0 {
		count("shuffle", "tables loaded", tables)
	}
	if len(w.plan.Loops) > 0 {
		count("loops", "rounds", int64(w.cursor.rounds))
	}
	count("output", "records", files.records)
	count("output", "bytes", files.bytes)
	named := w.namedCounters()
	for _, c := range sortedNames(named) {
		count(c.group, c.name, saturated(named[c]))
	}
	count("tasks", "succeeded", succeeded)
	count("tasks", "failed", failed)
	if w.spec.Incremental {
		count("tasks", "reused", reused)
	}
	if unkept > 0 {
		count("tasks", "not kept", unkept)
	}
	if copies > 0 {
		count("tasks", "speculated", copies)
	}
	if w.recovered > 0 {
		count("tasks", "recovered", int64(w.recovered))
	}
	return all
}
