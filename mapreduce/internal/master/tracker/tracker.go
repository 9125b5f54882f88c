// Package tracker keeps a MapReduce master's books: which tasks wait, run or
// are done, which attempt won each, and when to give up. It has no I/O, clock
// or goroutine, and knows nothing of containers or of what a task does.
package tracker

import (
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
	// Fatal would recur, and ends the job at once.
	Fatal
)

const maxExhausted = 2

// A Storage says where a stage's outputs lie. A stage with several outputs may have both kinds.
type Storage int

const (
	// Durable outputs outlive their nodes. The job is done when it has them all.
	Durable Storage = 1 << iota
	// OnNode outputs stay on the node that made them. One that is lost is made
	// again if a reader still needs it.
	OnNode
)

// A Tracker follows a graph of stages, each of which reads all that its parents wrote.
type Tracker struct {
	maxAttempts   int
	timeout       time.Duration
	stages        []*stage
	running       map[uint64]*running
	lastID        uint64
	now           time.Time
	nodes         int
	nodeFailures  map[string]int // by node
	blacklistEnds time.Time      // when nodeFailures is cleared, or zero
	retries       map[*task]retry
	distances     map[int]func(index int, node string) int // by stage
}

// Each task of a stage is in exactly one of three states: listed in waiting,
// in the tracker's running (twice, with a speculative copy), or with a winner.
type stage struct {
	tasks     []task
	parents   []int
	storage   Storage
	waiting   []int // the next to start is last
	done      int   // tasks with a winner
	delivered int   // tasks that are delivered
	failed    int
	copies    int
	// spent is the time that a number of winners, timed, took together.
	spent time.Duration
	timed int
}

type task struct {
	winner                           Attempt
	failures, exhausted, unreachable int
	// delivered says that the durable outputs of its latest winner count. They
	// still do when the win is taken back because an output on the node is lost.
	delivered bool
	failedOn  []string
	copied    bool // it has had its one speculative copy
}

type running struct {
	Attempt
	started, advanced time.Time
	inputLost         time.Time // zero while all that it reads is still there
	speculative       bool
	fraction          float64
}

// New returns a tracker without stages, whose attempts have ids above lastID. An
// attempt is overdue after timeout without progress.
func New(maxAttempts int, timeout time.Duration, lastID uint64) *Tracker {
	return &Tracker{
		maxAttempts: maxAttempts, timeout: timeout, lastID: lastID,
		running: map[uint64]*running{}, nodeFailures: map[string]int{}, retries: map[*task]retry{},
	}
}

// AddStage appends a stage that waits for the given earlier ones.
func (t *Tracker) AddStage(tasks int, storage Storage, parents ...int) {
	s := &stage{tasks: make([]task, tasks), parents: parents, storage: storage}
	for i := tasks - 1; i >= 0; i-- {
		s.waiting = append(s.waiting, i)
	}
	t.stages = append(t.stages, s)
}

func (s *stage) complete() bool { return s.done == len(s.tasks) }

// owes reports whether the job still lacks some of the stage's durable outputs.
func (s *stage) owes() bool { return s.storage&Durable != 0 && s.delivered < len(s.tasks) }

func (s *stage) win(a Attempt) {
	task := &s.tasks[a.Index]
	if !task.delivered {
		s.delivered++
	}
	task.winner, task.delivered = a, true
	s.done++
}

// Delivered reports whether the durable outputs of a stage are all there.
func (t *Tracker) Delivered(stage int) bool { return !t.stages[stage].owes() }

// Done reports whether all durable outputs are there.
func (t *Tracker) Done() bool { return !slices.ContainsFunc(t.stages, (*stage).owes) }

// ready returns the stages whose waiting tasks should start, latest first. It
// looks from the end, so a lost output is made again only when a waiting task needs it.
func (t *Tracker) ready() (stages []int) {
	needed := make([]bool, len(t.stages))
	for i, s := range slices.Backward(t.stages) {
		if len(s.waiting) == 0 || !s.owes() && !needed[i] {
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

func (t *Tracker) reads(stage, parent int) bool {
	return slices.Contains(t.stages[stage].parents, parent)
}

// waiting is how many tasks wait for nothing but a worker.
func (t *Tracker) waiting() (tasks int) {
	for _, i := range t.ready() {
		tasks += len(t.stages[i].waiting)
	}
	return tasks
}

// fed reports whether all that a stage reads is there.
func (t *Tracker) fed(stage int) bool {
	return !slices.ContainsFunc(t.stages[stage].parents, func(parent int) bool { return !t.stages[parent].complete() })
}

// Runnable is how many attempts could start now.
func (t *Tracker) Runnable() int { return t.waiting() + len(t.stragglers()) }

// Start begins an attempt on a node, if any can start there: at the first task
// in line that has nothing against the node, or else a speculative copy.
func (t *Tracker) Start(node string) (Attempt, bool) {
	for _, number := range slices.Backward(t.ready()) {
		t.bringNearest(number, node)
		s := t.stages[number]
		for i, index := range slices.Backward(s.waiting) {
			if task := &s.tasks[index]; !t.avoids(task, node) {
				delete(t.retries, task)
				s.waiting = slices.Delete(s.waiting, i, i+1)
				return t.run(number, index, node).Attempt, true
			}
		}
	}
	return t.speculate(node)
}

func (t *Tracker) run(stage, index int, node string) *running {
	t.lastID++
	r := &running{Attempt: Attempt{ID: t.lastID, Stage: stage, Index: index, Node: node}, started: t.now, advanced: t.now}
	t.running[r.ID], t.blacklistEnds = r, time.Time{}
	return r
}

// Running reports whether an attempt is still wanted. One may be called off when
// another has won, when its input is lost, or when that is rolled back.
func (t *Tracker) Running(id uint64) bool { return t.running[id] != nil }

// Advance notes that a running attempt has got further.
func (t *Tracker) Advance(id uint64, fraction float64) {
	if r := t.running[id]; r != nil {
		r.advanced = t.now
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
	if loser := t.twin(r.Attempt); loser != nil {
		delete(t.running, loser.ID)
	}
	s := t.stages[r.Stage]
	s.win(r.Attempt)
	s.spent, s.timed = s.spent+t.now.Sub(r.started), s.timed+1
	return true
}

// Fail ends a running attempt, and puts its task first in line unless another
// attempt runs. It returns how often the task has failed, and whether that ends the job.
func (t *Tracker) Fail(id uint64, cause Cause) (failures int, giveUp bool) {
	r := t.running[id]
	if r == nil {
		return 0, false
	}
	delete(t.running, id)
	if s := t.stages[r.Stage]; t.twin(r.Attempt) == nil {
		s.waiting = append(s.waiting, r.Index)
	}
	return t.blame(r.Attempt, cause)
}

func (t *Tracker) blame(a Attempt, cause Cause) (failures int, giveUp bool) {
	s := t.stages[a.Stage]
	task := &s.tasks[a.Index]
	if cause == Interrupted {
		return task.failures, false
	}
	s.failed++
	task.failures++
	if cause == Exhausted {
		task.exhausted++
	}
	t.BlameNode(a.Node)
	if t.twin(a) == nil {
		t.retryElsewhere(task, a.Node)
	}
	return task.failures, cause == Fatal || task.failures >= t.maxAttempts || task.exhausted >= maxExhausted
}

// Winner returns the attempt whose output counts for a task, with an ID of
// zero if there is none.
func (t *Tracker) Winner(stage, index int) Attempt { return t.stages[stage].tasks[index].winner }

// Status counts a stage's tasks.
type Status struct {
	Total, Running, Done int
	Failed               int     // attempts, retried or not
	Copies               int     // speculative ones, ever
	Fraction             float64 // of its work, with that of running tasks
}

// Status returns the status of every stage.
func (t *Tracker) Status() []Status {
	all := make([]Status, len(t.stages))
	for i, s := range t.stages {
		fraction := float64(s.done) / float64(len(s.tasks))
		all[i] = Status{Total: len(s.tasks), Done: s.done, Failed: s.failed, Copies: s.copies, Fraction: fraction}
	}
	for _, r := range t.running {
		if r.speculative && t.twin(r.Attempt) != nil {
			continue
		}
		status := &all[r.Stage]
		status.Running++
		status.Fraction += r.fraction / float64(status.Total)
	}
	return all
}
