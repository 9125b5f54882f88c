// Package tasks holds the task attempts that an application's masters report, and answers
// questions about them. They are for people to look at: no decision depends on them. It knows
// nothing of storage or of who may look.
package tasks

import (
	"cmp"
	"slices"
	"time"
	"unique"
	"unsafe"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

const (
	running   = pb.TaskOutcome_TASK_OUTCOME_RUNNING
	succeeded = pb.TaskOutcome_TASK_OUTCOME_SUCCEEDED
	failed    = pb.TaskOutcome_TASK_OUTCOME_FAILED
	killed    = pb.TaskOutcome_TASK_OUTCOME_KILLED
)

// An attempt is a [pb.TaskAttempt] in a third of the memory.
type attempt struct {
	key
	node, container              unique.Handle[string]
	input, diagnostics           string
	bytes, recordsIn, recordsOut int64
	started, ended               int64 // in Unix microseconds; ended is zero while it runs
	phases                       phases
	outcome                      pb.TaskOutcome
}

type key struct {
	stage          unique.Handle[string]
	task           int64
	master, number int32
}

// phases are the seconds of wait, fetch, compile, shuffle and run.
type phases [5]float32

func (p phases) addTo(sum *pb.TaskPhases) *pb.TaskPhases {
	sum.WaitSeconds += float64(p[0])
	sum.FetchSeconds += float64(p[1])
	sum.CompileSeconds += float64(p[2])
	sum.ShuffleSeconds += float64(p[3])
	sum.RunSeconds += float64(p[4])
	return sum
}

func pack(a *pb.TaskAttempt) attempt {
	p := cmp.Or(a.Phases, &pb.TaskPhases{})
	packed := attempt{
		key:  key{unique.Make(a.Stage), a.Task, a.MasterAttempt, a.Attempt},
		node: unique.Make(a.Node), container: unique.Make(a.ContainerId), input: a.Input, diagnostics: a.Diagnostics,
		bytes: a.InputBytes, recordsIn: a.InputRecords, recordsOut: a.OutputRecords,
		started: a.Started.AsTime().UnixMicro(), outcome: a.Outcome,
		phases: phases{
			float32(p.WaitSeconds), float32(p.FetchSeconds), float32(p.CompileSeconds),
			float32(p.ShuffleSeconds), float32(p.RunSeconds),
		},
	}
	if a.Outcome != running {
		packed.ended = max(packed.started, a.Ended.AsTime().UnixMicro())
	}
	return packed
}

// phasesAt counts the time as running that the master has not accounted for, since it has yet to report the end or never did.
func (a *attempt) phasesAt(now int64) phases {
	p := a.phases
	if a.outcome == running || a.outcome == killed {
		p[4] = max(p[4], float32(seconds(a.end(now)-a.started))-p[1]-p[2]-p[3])
	}
	return p
}

func (a *attempt) unpack(now int64) *pb.TaskAttempt {
	return &pb.TaskAttempt{
		Stage: a.stage.Value(), Task: a.task, MasterAttempt: a.master, Attempt: a.number,
		Node: a.node.Value(), ContainerId: a.container.Value(), Input: a.input, Diagnostics: a.diagnostics,
		InputBytes: a.bytes, InputRecords: a.recordsIn, OutputRecords: a.recordsOut,
		Started: timestamp(a.started), Ended: timestamp(a.ended), Outcome: a.outcome,
		Phases: a.phasesAt(now).addTo(&pb.TaskPhases{}),
	}
}

func timestamp(micros int64) *timestamppb.Timestamp {
	if micros == 0 {
		return nil
	}
	return timestamppb.New(time.UnixMicro(micros))
}

func seconds(micros int64) float64 { return float64(micros) / 1e6 }

// end is now for an attempt that runs.
func (a *attempt) end(now int64) int64 { return cmp.Or(a.ended, max(now, a.started)) }

// size is the memory that an attempt takes, its entry in the index included. Names of nodes and
// containers are shared between attempts, but are counted for each, since a master could make them
// all different.
func (a *attempt) size() int64 {
	const fixed = unsafe.Sizeof(attempt{}) + 2*unsafe.Sizeof(key{})
	return int64(fixed) + int64(len(a.input)+len(a.diagnostics)+len(a.node.Value())+len(a.container.Value()))
}

// A Table is the attempts of one application. The zero value is empty. Queries may run at the same time.
type Table struct {
	attempts []attempt // as first reported
	index    map[key]int32
	stages   map[unique.Handle[string]]bool
	master   int32 // the latest master attempt that has reported
	size     int64
	omitted  int64
}

const maxStages = 1000

// Size is the memory that the table takes, in bytes.
func (t *Table) Size() int64 { return t.size }

// Add takes in a report, unless the table would outgrow limit. The last tenth
// of the room is kept for failures, since they explain the most.
func (t *Table) Add(reported *pb.TaskAttempt, limit int64) {
	a := pack(reported)
	if a.master > t.master {
		t.Abandon(time.UnixMicro(a.started))
		t.master = a.master
	}
	if i, known := t.index[a.key]; known {
		before := &t.attempts[i]
		if t.size+a.size()-before.size() > limit {
			a.input, a.diagnostics, a.node, a.container = before.input, before.diagnostics, before.node, before.container
		}
		if a.outcome != running || before.outcome == running { // a late repeat of "running" must not undo an end
			t.size += a.size() - before.size()
			*before = a
		}
		return
	}
	if a.outcome != failed {
		limit -= limit / 10
	}
	if t.size+a.size() > limit || len(t.stages) >= maxStages && !t.stages[a.stage] {
		if a.outcome != running { // one that runs is counted when its end is reported
			t.omitted++
		}
		return
	}
	if t.index == nil {
		t.index, t.stages = map[key]int32{}, map[unique.Handle[string]]bool{}
	}
	t.index[a.key], t.stages[a.stage] = int32(len(t.attempts)), true
	t.attempts = append(t.attempts, a)
	t.size += a.size()
}

// Abandon ends the attempts that still run, for a master that can no longer report on them.
func (t *Table) Abandon(at time.Time) {
	for i := range t.attempts {
		if a := &t.attempts[i]; a.outcome == running {
			a.outcome, a.ended = killed, a.end(at.UnixMicro())
		}
	}
}

// List returns a page of at most limit attempts.
func (t *Table) List(request *pb.ListTasksRequest, limit int, at time.Time) *pb.ListTasksResponse {
	now := at.UnixMicro()
	var matches []*attempt
	for i := range t.attempts {
		a := &t.attempts[i]
		inPlace := matched(request.Stage, a.stage.Value()) && matched(request.Node, a.node.Value())
		if inPlace && matched(request.ContainerId, a.container.Value()) && matched(request.Outcome, a.outcome) {
			matches = append(matches, a)
		}
	}
	switch request.Order {
	case pb.TaskOrder_TASK_ORDER_LATEST:
		slices.SortFunc(matches, func(a, b *attempt) int { return cmp.Compare(b.end(now), a.end(now)) })
	case pb.TaskOrder_TASK_ORDER_LONGEST:
		slices.SortFunc(matches, func(a, b *attempt) int {
			return cmp.Compare(b.end(now)-b.started, a.end(now)-a.started)
		})
	case pb.TaskOrder_TASK_ORDER_MOST_RECORDS:
		slices.SortFunc(matches, func(a, b *attempt) int { return cmp.Compare(b.recordsIn, a.recordsIn) })
	}
	response := &pb.ListTasksResponse{Total: int32(len(matches)), Omitted: t.omitted}
	matches = matches[min(max(0, int(request.Offset)), len(matches)):]
	for _, a := range matches[:min(limit, len(matches))] {
		response.Attempts = append(response.Attempts, a.unpack(now))
	}
	return response
}

// matched reports whether a value passes a filter, which need not be set.
func matched[T comparable](filter, value T) bool {
	var unset T
	return filter == unset || filter == value
}
