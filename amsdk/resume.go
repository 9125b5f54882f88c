package amsdk

import (
	"cmp"
	"context"
	"errors"
	"slices"

	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// A past is what a runner knows of the attempts before its own.
type past struct {
	err error // from loading it

	results []entry
	places  map[string]int // in results, by the task's name
	// due holds, by place, the tasks that have been added and whose results have not been replayed.
	due  map[int]*task
	next int // no task in due has an earlier place

	// retried holds, by the task's name, the last recorded try after which another was due.
	retried map[string]entry
	// containers holds, by the task's name, the tries that still run or whose end was not recorded.
	containers map[string]*ContainerStatus
}

// loadPast reads the journal, and finds the containers that it does not account for.
func (r *Runner) loadPast() {
	m, attempt := r.master, r.master.Attempt()
	p := past{places: map[string]int{}, due: map[int]*task{}, retried: map[string]entry{}, containers: map[string]*ContainerStatus{}}
	var saved map[string][]byte
	if attempt.Number > 1 {
		saved, p.err = m.Saved(m.alive)
	}
	entries, err := r.journal.load(m, saved)
	p.err = cmp.Or(p.err, err, r.restoreCounts(saved[countsKey]))
	recorded := map[string]bool{}
	for _, e := range entries {
		recorded[e.Container] = true
		if e.Again {
			p.retried[e.Task] = e
		} else {
			p.places[e.Task] = len(p.results)
			p.results = append(p.results, e)
		}
	}
	// Where a task has several, the later in this order is its latest try.
	for _, status := range slices.Concat(attempt.Failed, attempt.Completed, attempt.Running) {
		if recorded[status.GetId()] {
			m.Release(status.GetId())
			continue
		}
		if other := p.containers[status.GetName()]; other != nil {
			m.Release(other.GetId())
		}
		p.containers[status.GetName()] = status
	}
	r.past = p
}

// recall gives a new task the counts of its earlier tries. It reports whether the
// task has a result already, which is then due to be replayed.
func (p *past) recall(t *task) bool {
	if e, ok := p.retried[t.name()]; ok {
		t.tries, t.failures, t.losses = e.Tries, e.Failures, e.Losses
		if !t.group.config.Gang { // whose members all carry the same count
			t.group.failures += e.Failures
		}
	}
	place, ok := p.places[t.name()]
	if ok {
		p.due[place], p.next = t, min(p.next, place)
	}
	return ok
}

// replay returns the earliest result that is due.
func (p *past) replay() (Result, bool) {
	if len(p.due) == 0 {
		return Result{}, false
	}
	for p.due[p.next] == nil {
		p.next++
	}
	t, e := p.due[p.next], p.results[p.next]
	delete(p.due, p.next)
	result := Result{Group: t.group, Task: t.Task, Stdout: e.Stdout, Tries: e.Tries}
	if e.Container != "" {
		result.Status = &ContainerStatus{
			Id: e.Container, Node: e.Node, State: pb.ContainerState_CONTAINER_STATE_ENDED,
			Reason: e.Reason, ExitCode: e.ExitCode, Output: e.Output,
		}
	}
	if e.Err == "" {
		t.group.done++
	} else {
		result.Err = errors.New(e.Err)
		t.group.failures++
	}
	return result, true
}

// takeOver gives waiting tasks the containers that earlier attempts started for
// them, running or ended, and reports whether there were any.
func (r *Runner) takeOver(ctx context.Context) bool {
	if len(r.past.containers) == 0 {
		return false
	}
	var tasks []*task
	for _, g := range r.groups {
		if g.config.Gang {
			tasks = append(tasks, r.resumeGang(g)...)
			continue
		}
		g.waiting = slices.DeleteFunc(g.waiting, func(t *task) bool {
			status := r.past.containers[t.name()]
			resumes := status != nil && (!g.config.Service || !hasEnded(status))
			if resumes {
				tasks = append(tasks, t)
			}
			return resumes
		})
	}
	// All begin before any ends, so that a gang is whole when it learns of a member's end.
	for _, t := range tasks {
		status := r.past.containers[t.name()]
		r.begin(t, status.GetId(), status.GetLease())
	}
	for _, t := range tasks {
		status := r.past.containers[t.name()]
		delete(r.past.containers, t.name())
		if hasEnded(status) {
			r.collect(ctx, t, status)
		} else if status.GetState() == pb.ContainerState_CONTAINER_STATE_RUNNING {
			t.started(status)
		}
	}
	return len(tasks) > 0
}

// resumeGang returns the members of a gang that take over containers. A try goes
// on if every member has one, and counts if any member has failed. Otherwise the
// cluster cut it short, and the gang runs again without using a retry.
func (r *Runner) resumeGang(g *Group) (members []*task) {
	if len(g.gang) > 0 {
		return nil
	}
	failed := false
	for _, t := range g.waiting {
		if status := r.past.containers[t.name()]; status != nil {
			members = append(members, t)
			failed = failed || hasEnded(status) && status.GetReason() != Completed
		}
	}
	if failed || len(members) == len(g.waiting) {
		g.gang, g.waiting, g.breaker = g.waiting, nil, nil
		return members
	}
	for _, t := range members {
		t.tries++
		t.status = r.past.containers[t.name()]
		delete(r.past.containers, t.name())
		r.master.Release(t.status.GetId())
		r.noteRetry(t)
	}
	return nil
}

func hasEnded(status *ContainerStatus) bool {
	return status.GetState() == pb.ContainerState_CONTAINER_STATE_ENDED
}
