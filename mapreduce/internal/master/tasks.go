package master

import (
	"slices"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	mapreducev1 "github.com/bobbin-run/bobbin/proto/bobbin/mapreduce/v1"
)

// describeTask fills in what an attempt reads and writes.
func (w *work) describeTask(a *assignment) {
	s, t := &w.stages[a.Stage], a.task
	t.Plan, t.Stage, t.Round, t.Index = w.given, int32(s.number), int32(s.round), int32(a.Index)
	t.Partitions, t.Destination, t.TableMemory = int32(w.reducers), w.fileName(a.Attempt), w.tableMemory
	for _, o := range s.outputs {
		t.Outputs = append(t.Outputs, &mapreducev1.TaskOutput{
			Part: int32(o.firstPart + a.Index), Partitions: int32(o.partitions), MaxOverflows: int32(o.maxOverflows),
			Bounds: w.boundsOf(o), SampleSize: int32(w.sampleSize(o)), Survey: w.surveyOf(s.from), MaySkipSort: w.maySkipSort(o),
		})
	}
	t.Source = w.addMapOutputs(a, s.from)
	t.InputBytes = totalOf(slices.Concat(s.from, s.right)).bytes / int64(len(s.results))
	switch {
	case s.splits != nil:
		t.Pieces, t.InputBytes = s.splits[a.Index].Pieces(), s.splits[a.Index].Size()
	case s.Source.Format == abi.Kept:
		a.narrowToShare(len(s.results))
	}
	w.describeTables(a)
}

// addMapOutputs gives an attempt the files of some outputs, and returns where they are among all that it has.
func (w *work) addMapOutputs(a *assignment, outputs []*output) *mapreducev1.Span {
	start := len(a.sources)
	for _, o := range outputs {
		kept := w.mapOutputsOf(o)
		a.sources, a.task.MapOutputs = extend(a.sources, kept.attempts), extend(a.task.MapOutputs, kept.files)
		a.memos = extend(a.memos, kept.memos)
	}
	return &mapreducev1.Span{Start: int32(start), End: int32(len(a.sources))}
}

// extend appends more to list. If list is empty it shares the memory of more, which may be long.
func extend[T any](list, more []T) []T {
	if list == nil {
		return slices.Clip(more)
	}
	return append(list, more...)
}

// narrowToShare leaves an attempt a run of its map outputs, so that the stage's tasks read them all in order.
// If they are fewer than the tasks, the first task still gets one.
func (a *assignment) narrowToShare(tasks int) {
	edge := func(index int) int { return (index*len(a.sources) + tasks - 1) / tasks }
	start, end := edge(a.Index), edge(a.Index+1)
	a.sources, a.task.MapOutputs = a.sources[start:end:end], a.task.MapOutputs[start:end:end]
	if a.memos != nil {
		a.memos = a.memos[start:end:end]
	}
	a.task.Source.End = int32(end - start)
}

// isIdle reports whether an attempt would read nothing, and need write nothing. The first task of
// a stage that reads a copy always runs, so that an empty output has a file with its columns.
func (w *work) isIdle(a *assignment) bool {
	s := &w.stages[a.Stage]
	if s.Source.Format == abi.Kept {
		return a.task.Source.End == 0 && a.Index > 0
	}
	return s.Standby && w.leftNothing(s)
}

// leftNothing reports whether a stage that joins partitions can have no results.
func (w *work) leftNothing(s *stage) bool {
	needsMatch := s.Source.Join == abi.InnerJoin || s.Source.Join == abi.SemiJoin
	return totalOf(s.from).records == 0 || needsMatch && totalOf(s.right).records == 0
}
