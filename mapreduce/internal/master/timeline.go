package master

import (
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/bobbin-run/bobbin/amsdk"
	mapreducev1 "github.com/bobbin-run/bobbin/proto/bobbin/mapreduce/v1"
)

// A timeline tells those who watch a job of each attempt. Nothing is decided by
// it, so it may read the clock. A nil one does nothing.
type timeline struct {
	report  func(*amsdk.TaskAttempt)
	running map[uint64]*amsdk.TaskAttempt
	tries   map[[2]int]int32 // by stage and index
	began   time.Time
	// advanced is when a stage's latest task succeeded, and retried when one task could start again.
	advanced map[int]time.Time
	retried  map[[2]int]time.Time
	// unused holds the workers whose set-up no attempt has been charged with yet.
	unused map[string]*amsdk.ContainerStatus
}

func newTimeline(report func(*amsdk.TaskAttempt)) *timeline {
	return &timeline{
		report: report, running: map[uint64]*amsdk.TaskAttempt{}, tries: map[[2]int]int32{},
		began: time.Now(), advanced: map[int]time.Time{}, retried: map[[2]int]time.Time{}, unused: map[string]*amsdk.ContainerStatus{},
	}
}

func (t *timeline) workerStarted(status *amsdk.ContainerStatus) {
	if t != nil {
		t.unused[status.GetId()] = status
	}
}

func (t *timeline) begin(w *work, a *assignment) {
	if t == nil {
		return
	}
	now, key := time.Now(), [2]int{a.Stage, a.Index}
	ready, retried := t.retried[key]
	if !retried {
		ready = t.began
		for _, parent := range w.stages[a.Stage].parents {
			if t.advanced[parent].After(ready) {
				ready = t.advanced[parent]
			}
		}
	}
	delete(t.retried, key)
	t.tries[key]++
	s := &w.stages[a.Stage] // whose tasks are numbered on through the rounds of a loop
	attempt := &amsdk.TaskAttempt{
		Stage: s.name, Task: int64(max(s.round-1, 0)*len(s.results) + a.Index),
		Attempt: t.tries[key], Node: a.Node, ContainerId: a.container,
		Started: timestamppb.New(now), Phases: &amsdk.TaskPhases{WaitSeconds: now.Sub(ready).Seconds()},
	}
	if a.Stage != planning {
		attempt.Input = w.inputOf(a.Attempt)
	}
	t.running[a.ID] = attempt
	t.report(attempt)
}

func (t *timeline) succeeded(a *assignment, result *mapreducev1.Result) {
	if t != nil {
		t.advanced[a.Stage] = time.Now()
		t.end(a, result, func(attempt *amsdk.TaskAttempt) { attempt.Outcome = amsdk.TaskSucceeded })
	}
}

func (t *timeline) failed(a *assignment, blameless bool, why string) {
	if t == nil {
		return
	}
	t.retried[[2]int{a.Stage, a.Index}] = time.Now()
	t.end(a, nil, func(attempt *amsdk.TaskAttempt) {
		attempt.Outcome, attempt.Diagnostics = amsdk.TaskFailed, why
		if blameless {
			attempt.Outcome = amsdk.TaskKilled
		}
	})
}

func (t *timeline) end(a *assignment, result *mapreducev1.Result, judge func(*amsdk.TaskAttempt)) {
	attempt := t.running[a.ID]
	if attempt == nil {
		return
	}
	delete(t.running, a.ID)
	judge(attempt)
	counters, phases, began := result.GetCounters(), attempt.Phases, attempt.Started.AsTime()
	attempt.InputBytes, attempt.InputRecords = counters.GetBytesRead(), counters.GetRecordsRead()
	attempt.OutputRecords = counters.GetRecordsWritten()
	phases.ShuffleSeconds = result.GetShuffleSeconds()
	phases.RunSeconds = time.Since(began).Seconds() - phases.ShuffleSeconds

	// Of a new worker's set-up, the attempt counts as much as it really waited for.
	worker := t.unused[a.container]
	delete(t.unused, a.container)
	phases.CompileSeconds = min(phases.WaitSeconds, worker.GetCompileSeconds())
	phases.FetchSeconds = min(phases.WaitSeconds-phases.CompileSeconds, worker.GetFetchSeconds())
	setUp := phases.CompileSeconds + phases.FetchSeconds
	phases.WaitSeconds -= setUp
	attempt.Started = timestamppb.New(began.Add(-time.Duration(setUp * float64(time.Second))))
	t.report(attempt)
}
