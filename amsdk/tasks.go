package amsdk

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

type (
	// TaskAttempt is one try at one task, as the web UI and the history show it.
	TaskAttempt = pb.TaskAttempt
	// TaskPhases says where an attempt's time went.
	TaskPhases = pb.TaskPhases
)

// The outcomes of a [TaskAttempt].
const (
	TaskRunning   = pb.TaskOutcome_TASK_OUTCOME_RUNNING
	TaskSucceeded = pb.TaskOutcome_TASK_OUTCOME_SUCCEEDED
	TaskFailed    = pb.TaskOutcome_TASK_OUTCOME_FAILED
	TaskKilled    = pb.TaskOutcome_TASK_OUTCOME_KILLED
)

const (
	// maxUnsentTasks bounds what piles up while the ResourceManager is away.
	maxUnsentTasks = 50_000
	maxTaskText    = 1 << 10
)

// ReportTask shows an attempt to those who watch the application. Call it when
// the attempt begins and again when it ends, with the same stage, task and attempt
// number. A missing outcome is [TaskRunning], and a missing time is now. Nothing
// depends on these reports, and a master need not make any.
func (m *Master) ReportTask(attempt *TaskAttempt) {
	a := &TaskAttempt{}
	proto.Merge(a, attempt)
	if a.Outcome < TaskRunning || a.Outcome > TaskKilled {
		a.Outcome = TaskRunning
	}
	if !a.Started.IsValid() || a.Started.Seconds <= 0 {
		a.Started = timestamppb.Now()
	}
	if a.Outcome != TaskRunning && !a.Ended.IsValid() {
		a.Ended = timestamppb.Now()
	}
	for _, text := range []*string{&a.Stage, &a.Node, &a.ContainerId, &a.Input, &a.Diagnostics} {
		*text = strings.ToValidUTF8(strings.Clone((*text)[:min(len(*text), maxTaskText)]), "\uFFFD")
	}
	p := cmp.Or(a.Phases, &TaskPhases{})
	for _, seconds := range []*float64{&p.WaitSeconds, &p.FetchSeconds, &p.CompileSeconds, &p.ShuffleSeconds, &p.RunSeconds} {
		if !(*seconds >= 0 && *seconds <= math.MaxInt32) { // as between clocks that differ
			*seconds = 0
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.tasks) < maxUnsentTasks {
		m.tasks = append(m.tasks, a)
	}
	m.hurryTasks()
}

// nextTasks returns the oldest reports. They stay in the books until they have been answered for.
func (m *Master) nextTasks() []*TaskAttempt {
	return slices.Clone(m.tasks[:min(len(m.tasks), maxBatch)])
}

// hurryTasks sends a full batch at once, and less than that with the progress.
func (m *Master) hurryTasks() {
	if len(m.tasks) >= maxBatch {
		m.changed.wake()
	} else if len(m.tasks) > 0 {
		m.progressed.wake()
	}
}

// lastTasks waits until the reports that are left fit in one call, and returns them.
func (m *Master) lastTasks(ctx context.Context) []*TaskAttempt {
	for {
		m.mu.Lock()
		left, batch := len(m.tasks), m.nextTasks()
		m.mu.Unlock()
		if left == len(batch) {
			return batch
		}
		select {
		case <-m.answered:
		case <-m.alive.Done():
			return batch
		case <-ctx.Done():
			return batch
		}
	}
}

// attempt describes a task's current try, as far as its container's status goes.
func (t *task) attempt(status *ContainerStatus) *TaskAttempt {
	a := &TaskAttempt{
		Stage: t.group.config.Name, Task: int64(t.index), Attempt: int32(t.tries), Input: t.ID,
		Node: status.GetNode(), ContainerId: status.GetId(), Started: timestamppb.New(t.granted),
		Phases: &TaskPhases{
			WaitSeconds:  t.granted.Sub(t.ready).Seconds(),
			FetchSeconds: status.GetFetchSeconds(), CompileSeconds: status.GetCompileSeconds(),
		},
	}
	switch status.GetReason() {
	case pb.ExitReason_EXIT_REASON_UNSPECIFIED:
		return a
	case Completed:
		a.Outcome = TaskSucceeded
	case Preempted, Lost, Killed:
		a.Outcome, a.Diagnostics = TaskKilled, status.GetDiagnostics()
	default:
		a.Outcome, a.Diagnostics = TaskFailed, t.err().Error()
	}
	if status.GetStarted() != nil {
		a.Phases.RunSeconds = status.GetEnded().AsTime().Sub(status.GetStarted().AsTime()).Seconds()
	}
	return a
}
