package amsdk

import (
	"context"
	"fmt"
	"slices"
	"time"
)

// A Runner runs groups of tasks, each try of each task in a container of its own.
// It reads all the master's events and sets its progress. It is not safe for
// concurrent use: add tasks before [Runner.Run] or from its callback.
type Runner struct {
	master  *Master
	groups  []*Group
	asks    map[AskID]*pendingAsk
	running map[string]*task // by container
	results []Result         // not reported yet
	status  string
}

type pendingAsk struct {
	group *Group
	count int
}

// NewRunner returns a runner without groups. It starts afresh, and releases the
// containers that earlier attempts left.
func NewRunner(m *Master) *Runner {
	for _, status := range m.Attempt().Running {
		m.Release(status.GetId())
	}
	return &Runner{master: m, asks: map[AskID]*pendingAsk{}, running: map[string]*task{}}
}

// Group adds a group without tasks.
func (r *Runner) Group(config GroupConfig) *Group {
	g := &Group{config: config, ids: map[string]bool{}}
	if g.config.Resource.Memory == 0 {
		g.config.Resource.Memory = defaultMemory
	}
	if g.config.Resource.CPU == 0 {
		g.config.Resource.CPU = Core
	}
	r.groups = append(r.groups, g)
	return g
}

// SetStatus sets the line that watchers see beside the progress.
func (r *Runner) SetStatus(line string) { r.status = line }

// Run calls report with each task's result, until no task is left. Report may add
// tasks and groups. A failed task does not stop the others, unless report returns
// an error; with a nil report, the first failure does.
//
// Run may be called again with new tasks. It also fails if a group can never get
// its containers. After an error it has given every container back, and the
// runner is of no further use.
func (r *Runner) Run(ctx context.Context, report func(Result) error) error {
	if report == nil {
		report = func(result Result) error { return result.Err }
	}
	defer r.releaseAll()
	defer r.publish()
	for {
		for _, g := range r.groups {
			r.askFor(g)
		}
		if len(r.asks)+len(r.running) == 0 {
			return nil
		}
		r.publish()
		if err := r.awaitEvents(ctx); err != nil {
			return err
		}
		for _, result := range r.results {
			if err := report(result); err != nil {
				return err
			}
		}
		r.results = nil
	}
}

// awaitEvents handles the next event, and those that are ready behind it.
func (r *Runner) awaitEvents(ctx context.Context) error {
	var event Event
	select {
	case event = <-r.master.Events():
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	for event != nil {
		if err := r.handle(event); err != nil {
			return err
		}
		select {
		case event = <-r.master.Events():
		default:
			return nil
		}
	}
	return r.master.Err()
}

func (r *Runner) handle(event Event) error {
	switch event := event.(type) {
	case Granted:
		r.granted(event)
	case Refused:
		if ask := r.asks[event.Ask]; ask != nil {
			return fmt.Errorf("%s cannot get its containers: %s", ask.group.config.Name, event.Reason)
		}
	case Exited:
		if t := r.running[event.GetId()]; t != nil {
			delete(r.running, event.GetId())
			r.exited(t, event.ContainerStatus)
		}
	}
	return nil
}

// maxAsked bounds the containers that one group, unless it is a gang, waits for.
const maxAsked = 1024

func (r *Runner) askFor(g *Group) {
	want := len(g.waiting)
	switch {
	case g.config.Gang:
		if len(g.gang) > 0 {
			return
		}
		g.gang, g.waiting = g.waiting, nil
		g.asked, g.breaker = 0, nil
	case g.asked > maxAsked/2: // top up in large steps, to keep the asks few
		return
	case g.config.Parallelism > 0:
		want = min(want, maxAsked, g.config.Parallelism-g.running)
	default:
		want = min(want, maxAsked)
	}
	if count := want - g.asked; count > 0 {
		id := r.master.Ask(Ask{Count: count, Resource: g.config.Resource, Priority: g.config.Priority, Placement: g.config.Placement, Gang: g.config.Gang})
		r.asks[id] = &pendingAsk{g, count}
		g.asked += count
	}
}

func (r *Runner) granted(grant Granted) {
	ask := r.asks[grant.Ask]
	if ask == nil {
		r.master.Release(grant.Container)
		return
	}
	if ask.count--; ask.count == 0 {
		delete(r.asks, grant.Ask)
	}
	t := ask.group.next()
	r.running[grant.Container] = t
	r.master.Launch(grant.Container, t.launch())
	r.master.ReportTask(t.attempt(&ContainerStatus{Id: grant.Container, Node: grant.Node}))
}

func (r *Runner) exited(t *task, status *ContainerStatus) {
	g := t.group
	g.running--
	t.status = status
	r.master.ReportTask(t.attempt(status))
	t.ready = time.Now()
	if g.config.Gang {
		r.memberExited(t)
	} else if t.retry() {
		g.waiting = append(g.waiting, t)
	} else {
		r.finish(t, t.err())
	}
}

// memberExited keeps a gang together: when one member does not complete, the
// rest are stopped, and all are tried again or all end.
func (r *Runner) memberExited(t *task) {
	g := t.group
	if t.status.GetReason() != Completed && g.breaker == nil {
		g.breaker = t
		r.cancel(g)
		for container, other := range r.running {
			if other.group == g {
				r.master.Stop(container, Killed, fmt.Sprintf("stopped because %s, of the same gang, did not complete", t.name()))
			}
		}
	}
	if g.running > 0 || g.asked > 0 {
		return
	}
	members := g.gang
	g.gang = nil
	if g.breaker != nil && g.breaker.retry() {
		for _, member := range members {
			member.failures, member.losses = g.breaker.failures, g.breaker.losses
		}
		g.waiting = slices.Concat(members, g.waiting)
		return
	}
	if g.breaker != nil {
		r.finish(g.breaker, g.breaker.err()) // the cause goes first
	}
	for _, member := range members {
		switch {
		case member == g.breaker:
		case member.status.GetReason() == Completed:
			r.finish(member, nil)
		default:
			r.finish(member, fmt.Errorf("%s was stopped with its gang", member.name()))
		}
	}
}

func (r *Runner) finish(t *task, err error) {
	if err == nil {
		t.group.done++
	}
	r.results = append(r.results, Result{Group: t.group, Task: t.Task, Status: t.status, Tries: t.tries, Err: err})
}

func (r *Runner) cancel(g *Group) {
	for id, ask := range r.asks {
		if ask.group == g {
			r.master.Cancel(id, 0)
			delete(r.asks, id)
		}
	}
	g.asked = 0
}

func (r *Runner) releaseAll() {
	for _, g := range r.groups {
		r.cancel(g)
	}
	for container := range r.running {
		r.master.Release(container)
	}
}

func (r *Runner) publish() {
	progress := &Progress{Status: r.status}
	var done, total int
	for _, g := range r.groups {
		progress.Stages = append(progress.Stages, &StageProgress{
			Name: g.config.Name, After: g.config.After, Total: int64(len(g.ids)), Running: int64(g.running), Done: int64(g.done), Failed: int64(g.failures),
		})
		done, total = done+g.done, total+len(g.ids)
	}
	progress.Fraction = float64(done) / float64(max(total, 1))
	r.master.SetProgress(progress)
}
