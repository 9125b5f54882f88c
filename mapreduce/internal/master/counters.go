package master

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/amsdk/mr/format"
	"github.com/bobbin-run/bobbin/amsdk/mr/parquet"
	"github.com/bobbin-run/bobbin/mapreduce/job"
	mapreducev1 "github.com/bobbin-run/bobbin/proto/bobbin/mapreduce/v1"
)

// counters sum those of a stage's tasks, each counted once however often it ran.
type counters struct {
	recordsRead, bytesRead int64
	spills, badRecords     int64
	tablesLoaded, skipped  int64
	reused, unkept         int64
	named                  map[counterName]abi.Total
	marks                  format.DecimalMarks
}

type counterName struct{ group, name string }

// written counts what went to an output. Records are emitted before a combiner, and written after it.
type written struct{ emitted, records, bytes int64 }

func (w *written) add(more written, sign int64) {
	w.emitted += sign * more.emitted
	w.records += sign * more.records
	w.bytes += sign * more.bytes
}

// count adds a task's figures to its stage's or, with a sign of -1, takes them away again.
func (s *stage) count(task *mapreducev1.Result, sign int64) {
	s.totals.add(task.GetCounters(), sign)
	if task.GetSkipped() {
		s.totals.skipped += sign
	}
	if task.GetReused() {
		s.totals.reused += sign
	}
	if task.GetUnkept() {
		s.totals.unkept += sign
	}
	for _, o := range s.outputs {
		share := o.shareOf(task)
		o.written.add(written{share.GetRecordsEmitted(), share.GetRecordsWritten(), share.GetBytesWritten()}, sign)
	}
}

func (c *counters) add(task *mapreducev1.Counters, sign int64) {
	c.recordsRead += sign * task.GetRecordsRead()
	c.bytesRead += sign * task.GetBytesRead()
	c.tablesLoaded += sign * task.GetTablesLoaded()
	c.spills += sign * task.GetSpills()
	c.badRecords += sign * task.GetBadRecords()
	c.marks.Merge(format.DecimalMarks{Comma: string(task.GetDecimalComma()), Unclear: string(task.GetUnclearPoint())})
	for _, counter := range task.GetNamed() {
		if c.named == nil {
			c.named = map[counterName]abi.Total{}
		}
		name, amount := counterName{counter.Group, counter.Name}, abi.Total{Value: counter.Value, Carry: counter.Carry}
		if sign < 0 {
			amount = negated(amount)
		}
		c.named[name] = c.named[name].Plus(amount)
	}
}

// negated returns -t. It flips the bits and adds one, since the least int64 has no negative of its own.
func negated(t abi.Total) abi.Total {
	return abi.Total{Value: ^t.Value, Carry: -t.Carry}.Plus(abi.Total{Value: 1})
}

// saturated returns the int64 that is nearest to t.
func saturated(t abi.Total) int64 {
	switch {
	case t.Carry > 0:
		return math.MaxInt64
	case t.Carry < 0:
		return math.MinInt64
	}
	return t.Value
}

// checkTotals holds the job to the limits that no one task can see, after a task of s has succeeded.
func (w *work) checkTotals(s *stage) error {
	if err := s.totals.marks.Check(); err != nil {
		return err
	}
	done := w.tracker.Done()
	if s.totals.badRecords == 0 && s.totals.named == nil && !done {
		return nil
	}
	var bad int64
	for i := range w.stages {
		bad += w.stages[i].totals.badRecords
	}
	if bad > w.spec.SkipBadRecords {
		return fmt.Errorf("the input has %d or more malformed records, and --skip-bad-records is %d: "+
			"raise it, or run without it to see one", bad, w.spec.SkipBadRecords)
	}
	named := w.namedCounters()
	if len(named) > job.MaxCounters {
		return job.ErrTooManyCounters
	}
	if !done {
		return nil // a later task may bring a total back within 64 bits
	}
	for i := range w.stages {
		if err := w.stages[i].totals.parquetCounts().Check(); err != nil {
			return err
		}
	}
	for _, c := range sortedNames(named) {
		if err := named[c].CheckCounter(c.name); err != nil {
			return err
		}
	}
	return nil
}

func (c *counters) parquetCounts() parquet.Counts {
	counts := parquet.Counts{}
	for counter, total := range c.named {
		if counter.group == parquet.CounterGroup {
			counts[counter.name] = total.Value
		}
	}
	return counts
}

func (w *work) namedCounters() map[counterName]abi.Total {
	all := map[counterName]abi.Total{}
	for i := range w.stages {
		for name, total := range w.stages[i].totals.named {
			all[name] = all[name].Plus(total)
		}
	}
	return all
}

func sortedNames(named map[counterName]abi.Total) []counterName {
	return slices.SortedFunc(maps.Keys(named), func(a, b counterName) int {
		return cmp.Or(cmp.Compare(a.group, b.group), cmp.Compare(a.name, b.name))
	})
}
