package simulate

import (
	"cmp"
	"container/heap"
	"context"
	"math"
	"slices"
	"time"

	"github.com/bobbin-run/bobbin/internal/resource"
	"github.com/bobbin-run/bobbin/rm/internal/scheduler"
)

const (
	never        time.Duration = math.MaxInt64
	samples                    = 10 // intervals in a timeline
	maxExplained               = 100
	// With no end given, a run stops once no container is due to end and nothing has come or gone
	// for this long. It cannot wait for the scheduler to have no timers, since that may never
	// happen.
	quietPeriod = time.Hour
)

var epoch = time.Unix(0, 0)

type simulation struct {
	s        *scheduler.Scheduler
	now      time.Duration
	wake     time.Duration // when the scheduler wants to be called
	lastMove time.Duration // when an application or a container last came or went
	apps     map[string]*app
	arrivals []*app // in order of time
	endings  endings
	tasks    map[*scheduler.Allocation]*task // those in endings that are not over
	result   Result
}

type app struct {
	spec    *App
	result  *AppResult
	task    resource.Resource
	master  *scheduler.Allocation
	asks    uint64
	started bool
}

// Run plays a scenario.
func Run(ctx context.Context, sc *Scenario) (*Result, error) {
	s, err := sc.cluster()
	if err != nil {
		return nil, err
	}
	sim := &simulation{s: s, apps: map[string]*app{}, tasks: map[*scheduler.Allocation]*task{}}
	sim.addApps(sc.Apps)

	// Without an end there is nothing to divide into intervals, so start with a short one.
	// sampleBefore doubles it whenever the timeline is full.
	end, interval := maxTime, time.Second
	if sc.Until != nil {
		end, interval = *sc.Until, max(*sc.Until/samples, 1)
	}
	timeline := &sim.result.Timeline
	for next := time.Duration(0); next <= end; next = sim.nextEvent(sc.Until == nil) {
		if err := ctx.Err(); err != nil {
			return nil, context.Cause(ctx)
		}
		interval = sim.sampleBefore(next, interval)
		sim.now = next
		sim.step()
	}
	if sc.Until == nil {
		end = sim.lastMove
	}
	sim.sampleBefore(end, interval)
	*timeline = slices.DeleteFunc(*timeline, func(s Sample) bool { return s.At >= end.Seconds() })
	*timeline = append(*timeline, sample(s, end))
	sim.conclude(end)
	return &sim.result, nil
}

func (sim *simulation) addApps(specs []App) {
	sim.result.Apps = []AppResult{}
	for i := range specs {
		for _, name := range specs[i].names(i) {
			sim.result.Apps = append(sim.result.Apps, AppResult{Name: name, Queue: specs[i].Queue, State: StateNew})
			sim.arrivals = append(sim.arrivals, &app{spec: &specs[i], task: withDefaults(specs[i].Task, resource.Core)})
		}
	}
	for i, a := range sim.arrivals {
		a.result = &sim.result.Apps[i]
		sim.apps[a.result.Name] = a
	}
	slices.SortStableFunc(sim.arrivals, func(a, b *app) int { return cmp.Compare(a.spec.At, b.spec.At) })
}

// sampleBefore records the queues at each multiple of interval before t, and
// returns the interval to go on with.
func (sim *simulation) sampleBefore(t, interval time.Duration) time.Duration {
	timeline := sim.result.Timeline
	for at := time.Duration(len(timeline)) * interval; at < t; at = time.Duration(len(timeline)) * interval {
		if len(timeline) <= samples+1 {
			timeline = append(timeline, sample(sim.s, at))
			continue
		}
		for i := range len(timeline) / 2 {
			timeline[i] = timeline[2*i]
		}
		timeline, interval = timeline[:len(timeline)/2], 2*interval
	}
	sim.result.Timeline = timeline
	return interval
}

func (sim *simulation) nextEvent(stopWhenQuiet bool) time.Duration {
	next := never
	if len(sim.arrivals) > 0 {
		next = sim.arrivals[0].spec.At
	}
	for len(sim.endings) > 0 && sim.endings[0].over {
		heap.Pop(&sim.endings)
	}
	if len(sim.endings) > 0 {
		next = min(next, sim.endings[0].at)
	}
	if stopWhenQuiet && next == never && sim.wake-sim.lastMove > quietPeriod {
		return never
	}
	return min(next, sim.wake)
}

// step applies everything that is due, and only then lets the scheduler decide.
func (sim *simulation) step() {
	for len(sim.endings) > 0 && sim.endings[0].at <= sim.now {
		if t := heap.Pop(&sim.endings).(*task); !t.over {
			sim.finish(t)
		}
	}
	for len(sim.arrivals) > 0 && sim.arrivals[0].spec.At <= sim.now {
		sim.submit(sim.arrivals[0])
		sim.arrivals = sim.arrivals[1:]
	}
	d := sim.s.Schedule(epoch.Add(sim.now))
	sim.wake = never
	if !d.Next.IsZero() {
		sim.wake = d.Next.Sub(epoch)
	}
	for _, c := range d.Granted {
		sim.launch(c)
	}
	for _, c := range d.Killed {
		sim.kill(c)
	}
}

// moved notes a change that the scheduler has yet to see.
func (sim *simulation) moved() { sim.lastMove, sim.wake = sim.now, sim.now }

func (sim *simulation) submit(a *app) {
	sim.moved()
	spec := scheduler.App{
		ID: a.result.Name, User: a.spec.user(), Groups: a.spec.Groups, Priority: a.spec.Priority,
		Submitted: epoch.Add(sim.now), Master: a.masterSize(), Task: a.task, Label: a.spec.Label,
	}
	if a.spec.Gang {
		spec.Gang = orOne(a.spec.Tasks)
	}
	var err error
	spec.Queue, err = sim.s.Place(spec.User, spec.Groups, a.spec.Queue)
	if err == nil {
		a.result.Queue = spec.Queue
		err = sim.s.AddApp(spec)
	}
	if err != nil {
		sim.refuse(a, err)
		return
	}
	a.result.State, a.result.Pending = StateAccepted, orOne(a.spec.Tasks)
	if a.spec.Master != nil {
		sim.askMaster(a)
	} else {
		sim.askTasks(a, a.result.Pending)
	}
}

func (a *app) masterSize() resource.Resource {
	if a.spec.Master == nil {
		return resource.Resource{}
	}
	return withDefaults(*a.spec.Master, resource.Core/10)
}

func (sim *simulation) askMaster(a *app) {
	sim.ask(a, scheduler.Ask{Count: 1, Master: true, Resource: a.masterSize()})
}

func (sim *simulation) askTasks(a *app, count int) {
	sim.ask(a, scheduler.Ask{Count: count, Resource: a.task, Gang: a.spec.Gang, Nodes: a.spec.Nodes, Racks: a.spec.Racks})
}

func (sim *simulation) ask(a *app, ask scheduler.Ask) {
	a.asks++
	ask.ID, ask.Label = a.asks, a.spec.Label
	if err := sim.s.Ask(a.result.Name, ask); err != nil {
		sim.refuse(a, err)
	}
}

func (sim *simulation) refuse(a *app, err error) {
	sim.remove(a)
	a.result.State, a.result.Pending, a.result.Why = StateRefused, 0, []string{err.Error()}
}

func (sim *simulation) remove(a *app) {
	sim.s.RemoveApp(a.result.Name)
	sim.s.Release(a.master)
	a.master = nil
}

func (sim *simulation) launch(c *scheduler.Allocation) {
	a := sim.apps[c.App]
	sim.result.Allocations++
	a.result.State, sim.lastMove = StateRunning, sim.now
	if c.Master {
		a.master = c
		sim.askTasks(a, a.result.Pending)
		sim.moved()
		return
	}
	if !a.started {
		a.started, a.result.Wait = true, (sim.now - a.spec.At).Seconds()
	}
	a.result.Pending--
	a.result.Running++
	if a.spec.Duration != nil {
		t := &task{at: sim.now + *a.spec.Duration, seq: sim.result.Allocations, container: c}
		heap.Push(&sim.endings, t)
		sim.tasks[c] = t
	}
}

// stop takes a task's container away.
func (sim *simulation) stop(c *scheduler.Allocation) *app {
	if t := sim.tasks[c]; t != nil {
		t.over = true
		delete(sim.tasks, c)
	}
	sim.s.Release(c)
	sim.moved()
	a := sim.apps[c.App]
	a.result.Running--
	return a
}

func (sim *simulation) finish(t *task) {
	a := sim.stop(t.container)
	a.result.Finished++
	if a.result.Finished == orOne(a.spec.Tasks) {
		a.result.State, a.result.FinishedAt = StateFinished, new(sim.now.Seconds())
		sim.remove(a)
	}
}

// kill preempts a container. A task starts again from the beginning, and a
// master's successor takes over the tasks that still run.
func (sim *simulation) kill(c *scheduler.Allocation) {
	a := sim.apps[c.App]
	a.result.Preempted++
	if c.Master {
		sim.s.Release(c)
		sim.s.CancelAll(c.App)
		sim.moved()
		a.master = nil
		sim.askMaster(a)
		return
	}
	sim.stop(c)
	a.result.Pending++
	if a.master != nil || a.spec.Master == nil {
		sim.askTasks(a, 1)
	}
}

func (sim *simulation) conclude(end time.Duration) {
	sim.result.Until = end.Seconds()
	explained := 0
	for i := range sim.result.Apps {
		r := &sim.result.Apps[i]
		if r.Pending == 0 {
			continue
		}
		if a := sim.apps[r.Name]; !a.started {
			r.Wait = (end - a.spec.At).Seconds()
		}
		explained++
		if explained <= maxExplained {
			r.Why = sim.s.Why(r.Name, epoch.Add(end))
		}
	}
}

// A task is a container that will end.
type task struct {
	at        time.Duration
	seq       int
	container *scheduler.Allocation
	over      bool
}

// endings is a heap of tasks, the first to end on top.
type endings []*task

func (h endings) Len() int      { return len(h) }
func (h endings) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h *endings) Push(t any)   { *h = append(*h, t.(*task)) }

func (h endings) Less(i, j int) bool {
	return cmp.Or(cmp.Compare(h[i].at, h[j].at), cmp.Compare(h[i].seq, h[j].seq)) < 0
}

func (h *endings) Pop() any {
	t := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return t
}
