package amsdk

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"
)

// A Runner runs groups of tasks, each try of each task in a container of its own.
// It reads all the master's events and sets its progress, so a master has one.
//
// It records the end of each try in the master's checkpoint before it acts on it. After
// a restart, the master's code simply runs again from the top: it gets the recorded
// results at once and in the same order, and tasks that still run are taken over.
//
// Only [Runner.Do] is safe for concurrent use. Call the rest, and the methods of
// its groups, before [Runner.Run] or from its callbacks.
type Runner struct {
	master  *Master
	groups  []*Group
	names   map[string]bool // of the groups
	asks    map[AskID]*pendingAsk
	running map[string]*task // by container

	past    past
	journal journal
	// unrecorded holds the tries that have ended since the journal was last written,
	// at the time recorded. Their results are reported only once it has them.
	unrecorded []entry
	results    []Result
	recorded   time.Time

	actions chan func() // for the goroutine of Run
	doing   bool        // whether one of them runs
	readers sync.WaitGroup

	status   string
	counters []*Counter
	counts   counts
}

type pendingAsk struct {
	group *Group
	count int
}

// NewRunner returns a runner without groups.
func NewRunner(m *Master) *Runner {
	r := &Runner{
		master: m, names: map[string]bool{}, asks: map[AskID]*pendingAsk{}, running: map[string]*task{},
		actions: make(chan func()),
	}
	r.loadPast()
	return r
}

// Group adds a group without tasks.
func (r *Runner) Group(config GroupConfig) *Group {
	g := &Group{runner: r, config: config, indexes: map[string]int{}, leases: map[string]int{}}
	name := strings.ReplaceAll(config.Name, " ", "-")
	g.config.Name = name
	for n := 2; r.names[g.config.Name]; n++ {
		g.config.Name = fmt.Sprintf("%s-%d", name, n)
	}
	r.names[g.config.Name] = true
	g.config.Gang = config.Gang && !config.Service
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
func (r *Runner) SetStatus(line string) {
	r.status = line
	r.publish()
}

// Do has [Runner.Run] call f between two events, and waits for that. It is how
// another goroutine, such as an HTTP handler, uses the runner and its groups.
// It also waits until what f has counted is durable.
func (r *Runner) Do(ctx context.Context, f func()) error {
	counted := make(chan int, 1) // the changes to save
	action := func() {
		before := r.counts.changes
		r.doing = true
		f()
		r.doing = false
		if r.counts.changes != before {
			counted <- r.counts.changes
		}
		close(counted)
	}
	select {
	case r.actions <- action:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	if changes, ok := <-counted; ok {
		return r.counts.save(r.master.alive, r.master, changes)
	}
	return nil
}

// Run calls report with each task's result, until no task is left and no group is
// a service. Report may add tasks and groups. A failed task does not stop the
// others, unless report returns an error; with a nil report, the first failure does.
//
// Run may be called again with new tasks. It also fails if a group can never get
// its containers. After an error it has given every container back, unless ctx
// has ended, and the runner is of no further use.
func (r *Runner) Run(ctx context.Context, report func(Result) error) error {
	if report == nil {
		report = func(result Result) error { return result.Err }
	}
	defer r.readers.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer r.publish()
	for {
		done, err := r.step(ctx, report)
		if err != nil && ctx.Err() == nil { // A master that is told to stop leaves its tasks to the next.
			r.releaseAll()
		}
		if done || err != nil {
			return err
		}
	}
}

// step reports results if there are any, and else waits for something to happen.
func (r *Runner) step(ctx context.Context, report func(Result) error) (done bool, err error) {
	if r.past.err != nil {
		return false, r.past.err
	}
	if result, ok := r.past.replay(); ok {
		return false, report(result)
	}
	if r.takeOver(ctx) {
		return false, nil
	}
	if len(r.unrecorded) > 0 && !r.gathering() {
		entries, results := r.unrecorded, r.results
		r.unrecorded, r.results, r.recorded = nil, nil, time.Now()
		err := r.journal.record(ctx, entries)
		for i := 0; err == nil && i < len(results); i++ {
			err = report(results[i])
		}
		return false, err
	}
	var wake time.Time
	busy := len(r.results) > 0
	if busy {
		wake = r.recorded.Add(gatherTime)
	}
	for _, g := range r.groups {
		wake = g.endPauses(wake)
		r.askFor(g)
		busy = busy || g.asked+g.running > 0 || g.config.Service
	}
	if !busy {
		return true, nil
	}
	// Every recorded result has been replayed, so no task will be added for the containers that are left.
	for _, status := range r.past.containers {
		r.master.Release(status.GetId())
	}
	r.past.containers = nil
	r.publish()
	return false, r.awaitEvents(ctx, wake)
}

// gatherTime is the least time between two saves of results, since each waits for a disk.
const gatherTime = 50 * time.Millisecond

// gathering reports whether results can wait for more. They do only while tasks
// are queued, which keep the cluster busy meanwhile, and all are successes. So a
// task is never tried again before its last try is recorded.
func (r *Runner) gathering() bool {
	return time.Since(r.recorded) < gatherTime &&
		slices.ContainsFunc(r.groups, func(g *Group) bool { return len(g.waiting) > 0 }) &&
		!slices.ContainsFunc(r.unrecorded, func(e entry) bool { return e.Again || e.Err != "" })
}

// awaitEvents handles the next event, and those that are ready behind it.
func (r *Runner) awaitEvents(ctx context.Context, wake time.Time) error {
	var alarm <-chan time.Time
	if !wake.IsZero() {
		alarm = time.After(time.Until(wake))
	}
	var event Event
	select {
	case event = <-r.master.Events():
	case action := <-r.actions:
		action()
	case <-alarm:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	for event != nil {
		if err := r.handle(ctx, event); err != nil {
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

func (r *Runner) handle(ctx context.Context, event Event) error {
	switch event := event.(type) {
	case Granted:
		r.granted(event)
	case Refused:
		if ask := r.asks[event.Ask]; ask != nil {
			return fmt.Errorf("%s cannot get its containers: %s", ask.group.config.Name, event.Reason)
		}
	case Started:
		if t := r.running[event.GetId()]; t != nil {
			t.started(event.ContainerStatus)
		}
	case Exited:
		if t := r.running[event.GetId()]; t != nil {
			r.collect(ctx, t, event.ContainerStatus)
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
		id := r.master.Ask(Ask{
			Count: count, Resource: g.config.Resource,
			Priority: g.config.Priority, Placement: g.config.Placement, Gang: g.config.Gang,
			Leasable: !g.config.Gang && !g.config.Service,
		})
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
	ask.count--
	if ask.count == 0 {
		delete(r.asks, grant.Ask)
	}
	t := ask.group.next()
	r.begin(t, grant.Container, grant.Lease)
	r.master.Launch(grant.Container, t.launch())
	if grant.Lease == "" { // Otherwise it may yet give way.
		r.master.ReportTask(t.attempt(&ContainerStatus{Id: grant.Container, Node: grant.Node}))
	}
}

func (r *Runner) begin(t *task, container, lease string) {
	t.group.running++
	t.group.leases[lease]++
	t.lease = lease
	t.tries++
	t.granted, t.stdout, r.running[container] = time.Now(), nil, t
}

func (r *Runner) exited(t *task, status *ContainerStatus) {
	g := t.group
	g.running--
	g.leases[t.lease]--
	if g.leases[t.lease] == 0 {
		delete(g.leases, t.lease)
	}
	if gaveWay := status.GetLease() != "" && status.GetStarted() == nil && status.GetReason() == Killed; gaveWay {
		t.tries--
		g.putBack(t)
		return
	}
	t.status = status
	r.master.ReportTask(t.attempt(status))
	t.ready = time.Now()
	switch {
	case t.removed:
	case g.config.Service:
		g.backOff(t)
	case g.config.Gang:
		r.memberExited(t)
	case t.retry():
		r.noteRetry(t)
		g.waiting = append(g.waiting, t)
	default:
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
			r.noteRetry(member)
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

// noteRetry has the journal say that a task's last try has ended, and that another follows.
func (r *Runner) noteRetry(t *task) {
	r.unrecorded = append(r.unrecorded, entry{
		Task: t.name(), Tries: t.tries, Container: t.status.GetId(), Again: true, Failures: t.failures, Losses: t.losses,
	})
	t.status = nil // A member of a gang may not get as far as running in the next try.
}

// finish gives a task its result.
func (r *Runner) finish(t *task, err error) {
	s := t.status
	e := entry{
		Task: t.name(), Tries: t.tries, Stdout: t.stdout,
		Container: s.GetId(), Node: s.GetNode(), Reason: s.GetReason(), ExitCode: s.GetExitCode(), Output: s.GetOutput(),
	}
	if err == nil {
		t.group.done++
	} else {
		e.Err = fmt.Sprintf("%.8000s", err)
	}
	r.unrecorded = append(r.unrecorded, e)
	r.results = append(r.results, Result{Group: t.group, Task: t.Task, Status: s, Stdout: t.stdout, Tries: t.tries, Err: err})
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
	// Unlike r.running, m.held includes grants whose events have not been read yet.
	m := r.master
	m.mu.Lock()
	defer m.mu.Unlock()
	for container := range m.held {
		m.release(container)
	}
}

func (r *Runner) publish() {
	progress := &Progress{Status: r.status, Counters: r.counters}
	var done, total int
	for _, g := range r.groups {
		progress.Stages = append(progress.Stages, &StageProgress{
			Name: g.config.Name, After: g.config.After,
			Total: int64(len(g.indexes)), Running: int64(g.atWork()), Done: int64(g.done), Failed: int64(g.failures),
		})
		done, total = done+g.done, total+len(g.indexes)
	}
	progress.Fraction = float64(done) / float64(max(total, 1))
	r.master.SetProgress(progress)
}
