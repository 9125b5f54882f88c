// Package scheduler decides which application gets which node's resources.
// FIFO, Capacity and Fair are orders over one tree of queues, served by one
// placement engine.
//
// It is a pure state machine: no I/O, lock, goroutine, clock, randomness or
// dependence on map order. Callers report what happened, then call
// [Scheduler.Schedule] for what follows from it.
//
// The work has two speeds. Placement runs on every call and costs a few tree
// walks per container: asks are grouped into classes by size, and both the
// nodes (nodeIndex) and the queues (ladder) are trees that know which classes
// lie below each branch, so a search never enters a branch in vain. The review
// visits every application to work out shares, reservations and preemption,
// and is spaced in proportion to their number, so that it takes a fixed small
// part of the time at any scale.
package scheduler

import (
	"errors"
	"math"
	"time"

	"github.com/bobbin-run/bobbin/rm/queues"
)

// ErrNotFound matches the error for an unknown application, queue or node, and
// for a parent queue where a leaf is needed.
var ErrNotFound = errors.New("not found")

// An instant is the time since the first call of Schedule.
type instant = time.Duration

const never instant = math.MaxInt64

const (
	// With up to promptReview applications and queues, every change is
	// reviewed at once. Beyond that, reviews are reviewSpacing apart for each.
	promptReview  = 100
	reviewSpacing = 100 * time.Microsecond
)

// Scheduler holds the queues, the nodes and the books. It is not safe for
// concurrent use.
type Scheduler struct {
	settings
	root       *queue
	queues     map[string]*queue // by full path
	apps       map[string]*app
	recent     *app // the last to be heard of
	nodes      map[string]*node
	partitions []*partition // sorted by label
	names      [dims]string // of the named resources in a vec
	layout     int          // counts the nodes that were changed or removed
	seq        uint64       // orders applications, asks and allocations by arrival

	started bool
	epoch   time.Time
	now     instant

	// Work left for the next call of Schedule.
	held       []*app // over a limit on running applications, in serving order
	recheck    bool   // some of held may start
	admitting  []*account
	fresh      []*ask // not yet stamped with the time
	due        []*reservation
	relaxing   []relaxation // in order of time
	changed    bool         // since the last review
	notBefore  instant      // of the next review
	reviewWant instant      // earliest deadline that a review must act on

	granted  []*Allocation
	noticed  []*Allocation // warned, spared or killed since the caller last heard
	reshared []*app
	scratch  scratch
}

// Decisions is what one call of [Scheduler.Schedule] decided.
type Decisions struct {
	Granted []*Allocation
	// Warned will be killed at their Deadline, unless they are released or
	// spared first.
	Warned []*Allocation
	Spared []*Allocation
	// Killed stay on the books until they are released.
	Killed []*Allocation
	// Shares lists the applications for which [Scheduler.Share] has changed.
	Shares []string
	// Next is when to call again if nothing else happens, or zero for never.
	Next time.Time
}

// New returns a scheduler with no nodes and no applications.
func New(config queues.Config) (*Scheduler, error) {
	s := &Scheduler{apps: map[string]*app{}, nodes: map[string]*node{}, reviewWant: never}
	if err := s.Reconfigure(config); err != nil {
		return nil, err
	}
	return s, nil
}

// Schedule grants what can be granted and acts on the deadlines that have
// passed. It is cheap when little has changed. A clock that steps back is
// taken to stand still.
func (s *Scheduler) Schedule(now time.Time) Decisions {
	if !s.started {
		s.started, s.epoch = true, now
	}
	s.now = max(s.now, now.Sub(s.epoch))
	s.startHeldApps()
	s.relaxLocality()
	if s.now >= s.nextReview() {
		s.review()
	} else {
		s.admitMasters()
		s.place()
	}
	return s.decisions()
}

func (s *Scheduler) nextReview() instant {
	if s.changed {
		return s.notBefore
	}
	return max(s.notBefore, s.reviewWant)
}

// reviewAt asks for a review at t. It holds until the next review, which asks
// again if it still needs to.
func (s *Scheduler) reviewAt(t instant) { s.reviewWant = min(s.reviewWant, t) }

func (s *Scheduler) review() {
	s.reviewWant = never
	s.dropEmptyPartitions()
	for _, p := range s.partitions {
		p.rescale()
		s.setQuotas(p)
	}
	s.admitMasters()
	for _, p := range s.partitions {
		s.setShares(p)
	}
	s.place()
	for _, p := range s.partitions {
		s.reviewReservations(p)
		s.preempt(p)
		s.breakDeadlock(p)
	}
	s.place() // what a lapsed reservation let go, before it can be reserved again
	for _, p := range s.partitions {
		s.reserve(p)
		s.reclaim(p)
	}
	s.place()
	s.changed, s.notBefore = false, s.now
	if n := len(s.apps) + len(s.queues); n > promptReview {
		s.notBefore += time.Duration(n) * reviewSpacing
	}
}

func (s *Scheduler) decisions() Decisions {
	d := Decisions{Granted: s.granted}
	s.granted = nil
	for _, c := range s.noticed {
		s.announce(c, &d)
	}
	for _, a := range s.reshared {
		a.reshared = false
		if !a.removed {
			d.Shares = append(d.Shares, a.ID)
		}
	}
	s.noticed, s.reshared = emptied(s.noticed), emptied(s.reshared)
	next := s.nextReview()
	if len(s.relaxing) > 0 {
		next = min(next, s.relaxing[0].at)
	}
	if next != never {
		d.Next = s.epoch.Add(next)
	}
	return d
}

// emptied returns list with no elements, keeping its memory but not theirs.
func emptied[T any](list []T) []T {
	clear(list)
	return list[:0]
}

// notFound is an error that matches ErrNotFound without repeating its text.
type notFound string

func (e notFound) Error() string      { return string(e) }
func (notFound) Is(target error) bool { return target == ErrNotFound }
