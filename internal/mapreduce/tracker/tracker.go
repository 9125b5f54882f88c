// Package tracker keeps a MapReduce master's books: which tasks wait, run or
// are done, which attempt won each, and when to give up. It has no I/O, clock
// or goroutine, and knows nothing of containers or of what a task does.
package tracker

import (
	"cmp"
	"slices"
	"time"
)

// An Attempt is one try at a task.
type Attempt struct {
	ID           uint64 // above zero
	Stage, Index int
	Node         string
}

// A Cause is why an attempt ended badly, and decides whether there is another.
type Cause int

const (
	// Interrupted is no fault of the task's, and is not counted: it was
	// preempted, its node was lost, or its input could not be fetched.
	Interrupted Cause = iota
	// Failed is tried again, up to the job's limit.
	Failed
	// Exhausted is a timeout or a lack of memory. It is costly and likely to
	// recur, so the second one ends the job.
	Exhausted
	// Doomed would recur, and ends the job at once.
	Doomed
)

const maxExhausted = 2

// A Tracker follows a graph of stages, each of which reads all that its parents wrote.
type Tracker struct {
	maxAttempts int
	timeout     time.Duration
	stages      []*stage
	running     map[uint64]*running
	lastID      uint64
	distances   map[int]func(index int, node string) int // by stage
}

// Each task of a stage is in exactly one of three states: listed in waiting,
// in the tracker's running, or with a winner.
type stage struct {
	tasks   []task
	parents []int
	durable bool  // its outputs outlive their nodes
	waiting []int // the next to start is last
	done    int
	failed  int
}

type task struct {
	winner              Attempt
	failures, exhausted int
}

type running struct {
	Attempt
	deadline time.Time
	fraction float64
}

// New returns a tracker without stages. An attempt is overdue after timeout
// without progress.
func New(maxAttempts int, timeout time.Duration) *Tracker {
	return &Tracker{maxAttempts: maxAttempts, timeout: timeout, running: map[uint64]*running{}}
}

// AddStage appends a stage that waits for the given earlier ones. Unless it is
// durable, a task's output stays on the node that ran it, and can be lost.
func (t *Tracker) AddStage(tasks int, durable bool, parents ...int) {
	s := &stage{tasks: make([]task, tasks), parents: parents, durable: durable}
	for i := tasks - 1; i >= 0; i-- {
		s.waiting = append(s.waiting, i)
	}
	t.stages = append(t.stages, s)
}

func (s *stage) complete() bool { return s.done == len(s.tasks) }

// Done reports whether every task of every durable stage has a winner.
func (t *Tracker) Done() bool {
	return !slices.ContainsFunc(t.stages, func(s *stage) bool { return s.durable && !s.complete() })
}

// ready returns the stages whose waiting tasks should start, latest first. It
// looks from the end, so a lost output is made again only when a waiting task needs it.
func (t *Tracker) ready() (stages []int) {
	needed := make([]bool, len(t.stages))
	for i, s := range slices.Backward(t.stages) {
		if len(s.waiting) == 0 || !s.durable && !needed[i] {
			continue
		}
		blocked := false
		for _, parent := range s.parents {
			needed[parent], blocked = true, blocked || !t.stages[parent].complete()
		}
		if !blocked {
			stages = append(stages, i)
		}
	}
	return stages
}

// Runnable is how many tasks could start now.
func (t *Tracker) Runnable() (tasks int) {
	for _, i := range t.ready() {
		tasks += len(t.stages[i].waiting)
	}
	return tasks
}

// Start begins an attempt on a node, if any task can start.
func (t *Tracker) Start(node string, now time.Time) (Attempt, bool) {
	ready := t.ready()
	if len(ready) == 0 {
		return Attempt{}, false
	}
	i := ready[len(ready)-1]
	t.bringNearest(i, node)
	s := t.stages[i]
	last := len(s.waiting) - 1
	t.lastID++
	a := Attempt{ID: t.lastID, Stage: i, Index: s.waiting[last], Node: node}
	s.waiting = s.waiting[:last]
	t.running[a.ID] = &running{Attempt: a, deadline: now.Add(t.timeout)}
	return a, true
}

// Advance notes that a running attempt has got further.
func (t *Tracker) Advance(id uint64, fraction float64, now time.Time) {
	if r := t.running[id]; r != nil {
		r.deadline = now.Add(t.timeout)
		if fraction >= 0 && fraction <= 1 {
			r.fraction = fraction
		}
	}
}

// Succeed makes a running attempt its task's winner. It reports false for one
// that has ended already, whose output must not be used.
func (t *Tracker) Succeed(id uint64) bool {
	r := t.running[id]
	if r == nil {
		return false
	}
	delete(t.running, id)
	s := t.stages[r.Stage]
	s.tasks[r.Index].winner = r.Attempt
	s.done++
	return true
}

// Fail ends a running attempt, and puts its task first in line. It returns how
// often the task has failed, and whether that ends the job.
func (t *Tracker) Fail(id uint64, cause Cause) (failures int, giveUp bool) {
	r := t.running[id]
	if r == nil {
		return 0, false
	}
	delete(t.running, id)
	return t.retry(t.stages[r.Stage], r.Index, cause)
}

func (t *Tracker) retry(s *stage, index int, cause Cause) (failures int, giveUp bool) {
	s.waiting = append(s.waiting, index)
	task := &s.tasks[index]
	if cause == Interrupted {
		return task.failures, false
	}
	s.failed++
	task.failures++
	if cause == Exhausted {
		task.exhausted++
	}
	return task.failures, cause == Doomed || task.failures >= t.maxAttempts || task.exhausted >= maxExhausted
}

// Winner returns the attempt whose output counts for a task, with an ID of
// zero if there is none.
func (t *Tracker) Winner(stage, index int) Attempt { return t.stages[stage].tasks[index].winner }

// LoseOutput takes back a task's win, as a failure of that task, and returns as
// Fail does. It ignores an attempt that is not the winner, since many readers
// may complain of one output.
func (t *Tracker) LoseOutput(a Attempt) (failures int, giveUp bool) {
	s := t.stages[a.Stage]
	if a.ID == 0 || s.durable || s.tasks[a.Index].winner != a {
		return 0, false
	}
	return t.dethrone(s, a.Index, Failed)
}

// LoseNode takes back the wins of all outputs on a node, through no fault of theirs.
func (t *Tracker) LoseNode(node string) {
	for _, s := range t.stages {
		for i, task := range s.tasks {
			if !s.durable && task.winner.ID != 0 && task.winner.Node == node {
				t.dethrone(s, i, Interrupted)
			}
		}
	}
}

func (t *Tracker) dethrone(s *stage, index int, cause Cause) (failures int, giveUp bool) {
	s.tasks[index].winner = Attempt{}
	s.done--
	return t.retry(s, index, cause)
}

// Overdue returns the attempts that have made no progress for too long, oldest
// first, and the earliest time at which another could be. That is zero if no
// other runs.
func (t *Tracker) Overdue(now time.Time) (overdue []Attempt, next time.Time) {
	for _, r := range t.running {
		if !r.deadline.After(now) {
			overdue = append(overdue, r.Attempt)
		} else if next.IsZero() || r.deadline.Before(next) {
			next = r.deadline
		}
	}
	slices.SortFunc(overdue, func(a, b Attempt) int { return cmp.Compare(a.ID, b.ID) })
	return overdue, next
}

// Status counts a stage's tasks.
type Status struct {
	Total, Running, Done int
	Failed               int     // attempts, retried or not
	Fraction             float64 // of its work, with that of running tasks
}

// Status returns the status of every stage.
func (t *Tracker) Status() []Status {
	all := make([]Status, len(t.stages))
	for i, s := range t.stages {
		all[i] = Status{Total: len(s.tasks), Done: s.done, Failed: s.failed, Fraction: float64(s.done) / float64(len(s.tasks))}
	}
	for _, r := range t.running {
		status := &all[r.Stage]
		status.Running++
		status.Fraction += r.fraction / float64(status.Total)
	}
	return all
}
