package scheduler

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/bobbin-run/bobbin/internal/resource"
	"github.com/bobbin-run/bobbin/rm/queues"
)

// MaxPriority bounds an application's priority, above and below zero.
const MaxPriority = queues.MaxPriority

// App describes an application.
type App struct {
	ID     string
	User   string
	Groups []string
	// Queue is a path from [Scheduler.Place].
	Queue string
	// Priority puts an application ahead of those with a lower one where a
	// queue serves in order of arrival, and is a weight where it shares.
	Priority  int
	Submitted time.Time

	// Master and Task are the sizes that the application will ask for on nodes
	// with Label, as far as they are known, and Gang is how many tasks it needs
	// at once if more than one. An application is refused if these could never
	// fit together, and its master is only placed where they still can.
	Master, Task resource.Resource
	Gang         int
	Label        string

	// MinFeatureLevel keeps the application off nodes with a lower [Node.FeatureLevel].
	MinFeatureLevel int
	// Needs keeps it off nodes that lack one of these [Node.Traits].
	Needs []string

	// Recovering is for an application that was admitted before a restart. It
	// is not refused, and its queue is created if it is gone.
	Recovering bool
}

type app struct {
	accounts     []*appAccount  // one for each partition that it uses
	inline       [1]*appAccount // backs accounts, which saves an allocation in the usual case of one partition
	asks         askTable
	blacklist    map[string]bool
	queue        *queue
	running      bool // within the limits on running applications
	removed      bool
	shareChanged bool // in Scheduler.shareChanged
	App
	submitted int64
	seq       uint64
	task      vec     // App.Task, converted
	heldSince instant // when a review first found it waiting for a limit on running applications, or never
}

// containerCount is how many containers the application has.
func (a *app) containerCount() (n int) {
	for _, acct := range a.accounts {
		n += acct.containerCount
	}
	return n
}

// containers yields the application's containers.
func (a *app) containers() iter.Seq[*Allocation] {
	return func(yield func(*Allocation) bool) {
		for _, acct := range a.accounts {
			for _, c := range acct.containers {
				if c != nil && !yield(c) {
					return
				}
			}
		}
	}
}

// compareApps orders by priority, then by submission.
func compareApps(a, b *app) int {
	return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(a.submitted, b.submitted), cmp.Compare(a.seq, b.seq))
}

func (a *app) weight() float64 {
	if a.Priority < 0 {
		return 1 / float64(1-a.Priority)
	}
	return float64(1 + a.Priority)
}

func (s *Scheduler) app(id string) (*app, error) {
	// One call of a master brings releases, cancellations and asks, all for the same application.
	if a := s.recent; a != nil && !a.removed && a.ID == id {
		return a, nil
	}
	if a := s.apps[id]; a != nil && !a.removed {
		s.recent = a
		return a, nil
	}
	return nil, notFound("the scheduler has no application " + id)
}

// CheckApp returns the error that [Scheduler.AddApp] would, and changes nothing.
func (s *Scheduler) CheckApp(spec App) error {
	q, err := s.queueFor(spec)
	if err != nil {
		return err
	}
	defer s.prune(q)
	return s.checkApp(spec, q)
}

// AddApp admits an application, or says why not.
func (s *Scheduler) AddApp(spec App) error {
	q, err := s.queueFor(spec)
	if err != nil {
		return err
	}
	if err := s.checkApp(spec, q); err != nil {
		s.prune(q)
		return err
	}
	s.seq++
	a := &app{App: spec, submitted: spec.Submitted.UnixMicro(), seq: s.seq}
	// Only an application that is recovering, or was submitted before any node registered, can
	// name an unknown resource. Its master is then placed without regard to its tasks' size.
	if task, err := s.vec(spec.Task); err == nil {
		a.task = task
	}
	s.apps[a.ID] = a
	s.attach(a, q, nil)
	if !s.recheck && !spec.Recovering && s.runningLimit(a.User, q, nil) == nil {
		s.start(a)
	} else {
		s.addNonRunnable(a)
		s.recheck = s.recheck || spec.Recovering
	}
	return nil
}

// queueFor finds or creates the application's queue.
func (s *Scheduler) queueFor(spec App) (*queue, error) {
	path := fullPath(spec.Queue)
	if spec.Recovering && s.creatable(path) || s.mayCreate(spec.User, spec.Groups, path) {
		return s.create(s.queues, path), nil
	}
	return s.lookUpLeaf(spec.Queue)
}

func (s *Scheduler) checkApp(spec App, q *queue) error {
	if s.apps[spec.ID] != nil {
		return fmt.Errorf("the scheduler already has an application %s", spec.ID)
	}
	if err := checkPriority(spec.Priority); err != nil || spec.Recovering {
		return err
	}
	if err := cmp.Or(q.checkOpen(nil), q.checkPriority(spec.Priority)); err != nil {
		return err
	}
	return s.checkSizes(spec, q)
}

func checkPriority(priority int) error {
	if priority < -MaxPriority || priority > MaxPriority {
		return fmt.Errorf("priority %d is not between %d and %d", priority, -MaxPriority, MaxPriority)
	}
	return nil
}

func (q *queue) checkPriority(priority int) error {
	if limit := or(q.config.MaxPriority, MaxPriority); priority > limit {
		return fmt.Errorf("priority %d is above the max_priority of queue %s, which is %d", priority, q.path, limit)
	}
	return nil
}

// checkOpen says why q takes no further application, if it does not. from is the queue that the
// application is moving from, or nil.
func (q *queue) checkOpen(from *queue) error {
	if stopped := q.stoppedAtOrAbove(); stopped != nil {
		return fmt.Errorf("queue %s is stopped and takes no new applications", stopped.path)
	}
	for ; q != nil && !q.contains(from); q = q.parent {
		limit := q.config.MaxApps
		if limit == nil && q.parent == nil {
			limit = new(queues.DefaultMaxApps)
		}
		if limit != nil && q.apps >= *limit {
			return fmt.Errorf("queue %s already has %s, and its max_apps is %d; submit again once one ends",
				q.path, plural(q.apps, "application"), *limit)
		}
	}
	return nil
}

// RemoveApp ends an application and its asks. Its containers count as allocated until they are
// released.
func (s *Scheduler) RemoveApp(id string) {
	a, err := s.app(id)
	if err != nil {
		return
	}
	s.CancelAll(id)
	if a.running {
		a.countRunning(-1)
		s.recheck = len(s.nonRunnable) > 0
	} else {
		s.removeNonRunnable(a)
	}
	a.running, a.removed = false, true
	s.forgetIfDone(a)
}

func (s *Scheduler) forgetIfDone(a *app) {
	if a.removed && a.containerCount() == 0 {
		s.detach(a)
		s.prune(a.queue)
		delete(s.apps, a.ID)
	}
}

// UpdateApp gives an application a leaf queue and a priority, both or neither.
// Its containers move with it, if that breaks none of the queue's limits.
func (s *Scheduler) UpdateApp(id, to string, priority int) error {
	a, err := s.app(id)
	if err != nil {
		return err
	}
	from, q := a.queue, a.queue
	if to != from.path {
		if q, err = s.queueFor(App{User: a.User, Groups: a.Groups, Queue: to}); err != nil {
			return err
		}
	}
	if q == from && priority == a.Priority {
		return nil
	}
	defer s.prune(q)
	if err := cmp.Or(checkPriority(priority), q.checkPriority(priority)); err != nil {
		return err
	}
	if q != from {
		if err := s.checkMove(a, q); err != nil {
			return fmt.Errorf("cannot move %s: %w", id, err)
		}
	}
	if !a.running {
		s.removeNonRunnable(a)
	}
	running := s.detach(a)
	a.Priority = priority
	s.attach(a, q, running)
	if !a.running {
		s.addNonRunnable(a)
	}
	s.prune(from)
	s.recheck = len(s.nonRunnable) > 0
	return nil
}

func (s *Scheduler) checkMove(a *app, to *queue) error {
	if err := to.checkOpen(a.queue); err != nil {
		return err
	}
	if limit := s.runningLimit(a.User, to, a.queue); a.running && limit != nil {
		return fmt.Errorf("%v", limit)
	}
	for _, ask := range a.asks.sorted() {
		if err := s.checkQueueHolds(to, ask.label, ask.need(), "it asks for"); err != nil {
			return err
		}
	}
	for _, acct := range a.accounts {
		p := acct.partition
		for q := to; !q.contains(a.queue); q = q.parent {
			room := q.ceiling(p.label, &p.scale)
			if target := p.accounts[q]; target != nil {
				room.add(&target.used, -1)
			}
			if !room.covers(&acct.used) {
				return fmt.Errorf("it holds %v, more than queue %s has left under its maximum",
					s.resource(acct.used), q.path)
			}
		}
	}
	return nil
}

// SetBlacklist replaces the nodes on which the application wants no containers.
func (s *Scheduler) SetBlacklist(id string, nodes []string) error {
	a, err := s.app(id)
	if err != nil {
		return err
	}
	if len(nodes) > maxBlacklist {
		return fmt.Errorf("a blacklist of %d nodes is above the limit of %d", len(nodes), maxBlacklist)
	}
	list := map[string]bool{}
	for _, name := range nodes {
		list[name] = true
	}
	if maps.Equal(list, a.blacklist) {
		return nil
	}
	a.blacklist, s.changed = list, true
	for _, ask := range a.asks.sorted() {
		for _, r := range slices.Clone(ask.reservations) {
			if slices.ContainsFunc(r.placements, func(at placement) bool { return list[at.node.name] }) {
				s.unreserve(r)
			}
		}
		ask.unpark()
	}
	return nil
}

// detach takes an application out of its queue and returns its containers, which are counted
// nowhere until attach puts them back.
func (s *Scheduler) detach(a *app) []*Allocation {
	for _, ask := range a.asks.sorted() {
		s.withdraw(ask)
	}
	var running []*Allocation
	for _, acct := range a.accounts {
		for c := acct.newest(); c != nil; c = acct.newest() {
			running = append(running, c)
			s.withdrawWarning(c)
			s.uncharge(c)
		}
		s.setTarget(acct, false, vec{})
		acct.close()
	}
	slices.SortFunc(running, oldestFirst)
	a.accounts, s.changed = nil, true
	a.countIn(-1)
	return running
}

func (s *Scheduler) attach(a *app, q *queue, running []*Allocation) {
	a.queue = q
	a.countIn(+1)
	for _, c := range running {
		s.charge(c)
	}
	if a.running {
		for _, ask := range a.asks.sorted() {
			s.submit(ask)
		}
	}
}

// countIn adds the application to the counts of its queue and those above, or with by -1 takes it
// out.
func (a *app) countIn(by int) {
	for q := a.queue; q != nil; q = q.parent {
		q.apps += by
	}
	if a.running {
		a.countRunning(by)
	}
}

func (a *app) countRunning(by int) {
	for q := a.queue; q != nil; q = q.parent {
		q.running += by
		q.runningBy[a.User] += by
		if q.runningBy[a.User] == 0 {
			delete(q.runningBy, a.User)
		}
	}
}
