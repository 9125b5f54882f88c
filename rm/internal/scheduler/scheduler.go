// Package scheduler decides which application gets which node's resources. FIFO, Capacity and Fair
// are three ways to order one tree of queues, and all three use the same placement engine.
//
// It is a pure state machine: no I/O, lock, goroutine, clock, randomness or dependence on map order.
// Callers report what happened, then call [Scheduler.Schedule] for what follows from it.
//
// # The data
//
// The nodes with one label form a partition, which is scheduled by itself (partition.go). Each
// partition has a tree of accounts that mirrors the tree of queues, with applications at the bottom
// (account.go, appaccount.go). An account records what is held and wanted below it. An application
// asks for containers (ask.go), and each container that it is granted is an [Allocation].
//
// # Placement
//
// Placement runs on every call of Schedule, and costs a few tree walks for each container
// (place.go). Asks of one size form a class, and a set of classes is one machine word. Two trees hold
// such a set in every branch: the index of nodes has the classes that fit somewhere below the branch
// (nodeindex.go), and each account's order of its children has the classes that are wanted below it
// (tournament.go). So a search never enters a branch in vain.
//
// # The review
//
// The review does what needs a look at every application. The more applications there are, the
// less often it runs, so that it takes a fixed small part of the time at any scale. It
//
//   - computes each account's weighted max-min fair share, by water-filling (share.go, waterfill.go);
//   - preempts containers for the queues and users that have starved (claimant.go, preempt.go,
//     victims.go), and whole applications where taking tasks would not help (evict.go, deadlock.go);
//   - reserves nodes for large asks that small ones keep passing (reserve.go);
//   - tells applications above their shares what to give back (giveback.go).
//
// Shares do not decide who is served next: the order of the accounts does. Shares decide who may
// reserve or preempt, and who should give containers back.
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
	// With up to promptReview applications and queues, every change is reviewed at once. Beyond
	// that, the time between two reviews is reviewSpacing multiplied by their number.
	promptReview  = 100
	reviewSpacing = 100 * time.Microsecond
)

// Scheduler holds the queues, the nodes and what is allocated on them. It is not safe for
// concurrent use.
type Scheduler struct {
	settings
	root        *queue
	queues      map[string]*queue // by full path
	apps        map[string]*app
	recent      *app // the one that was used last, which saves a look-up
	nodes       map[string]*node
	partitions  []*partition // sorted by label
	names       [dims]string // the named resource that each dimension of a vec stands for
	nodeChanges int          // counts the nodes that were changed or removed
	seq         uint64       // orders applications, asks and allocations by arrival

	started   bool
	startedAt time.Time
	now       instant

	// Work left for the next call of Schedule.
	nonRunnable []*app         // over a limit on running applications, in serving order
	recheck     bool           // some of nonRunnable may now be within their limits
	admitting   []*account     // claimants whose waiting masters may now be admitted
	newAsks     []*pendingAsk  // newly active, and their since is not set yet
	due         []*reservation // may be ready to be granted
	relaxing    []relaxation   // in order of time
	changed     bool           // something has happened since the last review
	notBefore   instant        // the earliest time for the next review
	reviewDue   instant        // earliest deadline that a review must act on

	granted      []*Allocation
	unannounced  []*Allocation // warned, spared or killed since the caller last heard
	shareChanged []*app
	scratch      scratch
}

// Decisions is what one call of [Scheduler.Schedule] decided.
type Decisions struct {
	Granted []*Allocation
	// Warned will be killed at their Deadline, unless they are released or
	// spared first.
	Warned []*Allocation
	Spared []*Allocation
	// Killed count as allocated until they are released.
	Killed []*Allocation
	// Shares lists the applications for which [Scheduler.Share] has changed.
	Shares []string
	// Next is when to call again if nothing else happens, or zero for never.
	Next time.Time
}

// New returns a scheduler with no nodes and no applications.
func New(config queues.Config) (*Scheduler, error) {
	s := &Scheduler{apps: map[string]*app{}, nodes: map[string]*node{}, reviewDue: never}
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
		s.started, s.startedAt = true, now
	}
	s.now = max(s.now, now.Sub(s.startedAt))
	s.startRunnableApps()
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
	return max(s.notBefore, s.reviewDue)
}

// reviewAt asks for a review at t. It holds until the next review, which asks
// again if it still needs to.
func (s *Scheduler) reviewAt(t instant) { s.reviewDue = min(s.reviewDue, t) }

// review brings quotas and shares up to date, and acts on them. Placement runs between its steps,
// since each may free room or make asks active.
func (s *Scheduler) review() {
	s.reviewDue = never
	s.shareRunningLimits()
	s.startRunnableApps()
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
	s.place() // hand out the room of expired reservations before it can be reserved again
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
	for _, c := range s.unannounced {
		s.announce(c, &d)
	}
	for _, a := range s.shareChanged {
		a.shareChanged = false
		if !a.removed {
			d.Shares = append(d.Shares, a.ID)
		}
	}
	s.unannounced, s.shareChanged = emptied(s.unannounced), emptied(s.shareChanged)
	next := s.nextReview()
	if len(s.relaxing) > 0 {
		next = min(next, s.relaxing[0].at)
	}
	if next != never {
		d.Next = s.startedAt.Add(next)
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
