package scheduler

import (
	"cmp"
	"slices"
	"time"

	"github.com/bobbin-run/bobbin/rm/queues"
)

const (
	// Rounds of preemption are roundInterval apart. Once a round has warned roundPart of a
	// partition, it starts on no further ask.
	roundInterval = time.Second
	roundPart     = 0.1
	// A Fair queue starves below this part of its share, or with the policy "users" below the second.
	fairThreshold  = 0.5
	usersThreshold = 0.9
	// A Capacity queue this close above its guarantee is left alone.
	deadZone = 0.1
	// killTimeout is how long a killed container may take to be released. After that, its room is
	// no longer reserved for the ask that it was killed for.
	killTimeout = time.Minute
)

// preempt kills the containers whose grace has run out, and warns more on behalf of the claimants
// that have starved for long enough.
//
// It cannot oscillate: a claimant takes only up to its share, and loses only so much that it does
// not starve in its turn.
func (s *Scheduler) preempt(p *partition) {
	s.killOverdue(p)
	if !s.preemption {
		return
	}
	starved := s.starvedClaimants(p)
	if len(starved) == 0 {
		return
	}
	if s.now < p.nextRound {
		s.reviewAt(p.nextRound)
		return
	}
	p.nextRound = s.now + roundInterval
	round := newPreemptionRound(s, p)
	for _, claimant := range starved {
		if round.atLimit() {
			break
		}
		round.relieve(claimant)
	}
	if round.taken != (vec{}) {
		s.reviewAt(p.nextRound)
	}
}

// starvedClaimants notes since when each claimant has starved, and returns those that have starved
// for the whole timeout. The one that holds the least of its share comes first.
func (s *Scheduler) starvedClaimants(p *partition) []*account {
	var starved []*account
	for _, a := range p.root.appendClaimants(nil) {
		switch {
		case a.mayPreempt && a.satisfaction() < 1-epsilon: // once it preempts, it goes on up to its whole share
		case !a.starving():
			a.starvedSince, a.mayPreempt = never, false
		default:
			a.starvedSince = min(a.starvedSince, s.now)
			a.mayPreempt = s.now >= a.starvedSince+s.starvation
			if !a.mayPreempt {
				s.reviewAt(a.starvedSince + s.starvation)
			}
		}
		if a.mayPreempt {
			starved = append(starved, a)
		}
	}
	slices.SortFunc(starved, func(a, b *account) int {
		return cmp.Or(cmp.Compare(a.satisfaction(), b.satisfaction()),
			cmp.Compare(a.queue.path, b.queue.path), cmp.Compare(a.user, b.user))
	})
	return starved
}

// satisfaction is the part of its share that the account holds.
func (a *account) satisfaction() float64 {
	p := a.partition
	if share := p.dominantShare(a.share); share > 0 {
		return p.dominantShare(a.used.amount()) / share
	}
	return 1
}

// starving reports whether a claimant is short of its share, and it or an ancestor
// is also short of what it was promised.
func (a *account) starving() bool {
	for ; a.parent != nil && a.satisfaction() < 1-epsilon; a = a.parent {
		if a.belowPromise() {
			return true
		}
	}
	return false
}

// belowPromise reports whether a queue or a user holds less than its scheduler promises it.
func (a *account) belowPromise() bool {
	switch q := a.queue; q.kind {
	case queues.Capacity:
		return a.partition.dominantShare(a.used.amount()) < q.guaranteed()*(1-epsilon)
	case queues.Fair:
		threshold := fairThreshold
		if q.sharesByUser() {
			threshold = usersThreshold
		}
		return a.satisfaction() < threshold || a.hasMin && q.partOfMin(&a.used) < 1
	}
	return false
}

// staying is what the account will hold once the containers that are being preempted are gone.
func (a *account) staying() vec { return a.used.plus(&a.marked, -1) }

// keepsShare reports whether an account that loses a container of the given size, and is left with
// rest, still has its share.
//
// A share includes room that other queues have no demand for. That extra must not keep another
// queue from starting its first task. So if forFirst is set, the account is sure to keep only its
// quota, or half of its share, whichever is more.
//
// Under the policy "users", a first task may also take the container that lies partly above a share,
// from an account that keeps a task. Otherwise two users with two of four cores each would shut out
// a third.
func (a *account) keepsShare(rest vec, size *vec, forFirst bool) bool {
	p, lost, floor := a.partition, size.amount(), a.share
	keepsTask := !a.masters.covers(&rest)
	switch {
	case forFirst && a.queue.sharesByUser() && keepsTask && !a.withinShare(rest.plus(size, 1)):
		floor = a.share.times(fairThreshold)
	case forFirst:
		for d, share := range a.share {
			floor[d] = min(share, max(a.quota[d], share*fairThreshold))
		}
	}
	d := p.dominantResource(&lost)
	keepsResource := float64(rest[d]) >= floor[d]*(1-epsilon) // the one that the container has most of
	return keepsResource && p.dominantShare(rest.amount()) >= p.dominantShare(floor)*(1-epsilon)
}

// killOverdue kills the warned containers whose grace has run out, unless the reason has gone.
func (s *Scheduler) killOverdue(p *partition) {
	p.warned = slices.DeleteFunc(p.warned, func(c *Allocation) bool {
		if c.state != warned && c.listedIn == p {
			c.listedIn = nil
		}
		return c.listedIn != p
	})
	for _, c := range p.warned {
		if c.state != warned {
			continue
		}
		if c.killAt > s.now {
			s.reviewAt(c.killAt)
		} else if s.stillWanted(c) {
			s.setState(c, killed)
		} else {
			s.dropReservations(c.node)
			s.withdrawWarning(c)
		}
	}
}

// stillWanted reports whether the reason for a warning has lasted. The victim's
// queue or user may have given other containers back since.
func (s *Scheduler) stillWanted(c *Allocation) bool {
	if c.evicted() {
		return true
	}
	if !c.node.reservedAs(preempting) { // then it was warned to break a deadlock, if for anything
		return c.node.partition.stuckSince != never
	}
	return slices.ContainsFunc(c.node.reservations, func(r *reservation) bool {
		loser := c.owner.opponent(r.ask.owner)
		rest := loser.used.plus(&loser.killed, -1).plus(&c.size, -1)
		return loser.keepsShare(rest, &c.size, r.ask.owner.claimant().tasks == 0)
	})
}

func (s *Scheduler) dropReservations(n *node) {
	for len(n.reservations) > 0 {
		s.unreserve(n.reservations[0])
	}
}

func (s *Scheduler) warn(c *Allocation) {
	c.killAt = s.now + s.grace
	s.setState(c, warned)
	s.reviewAt(c.killAt)
}

// withdrawWarning withdraws a container's warning, if it has one.
func (s *Scheduler) withdrawWarning(c *Allocation) {
	if c.state == warned {
		s.setState(c, safe)
	}
}

// withdrawNeedlessWarnings withdraws the warnings on n that its reservations can do without.
func (s *Scheduler) withdrawNeedlessWarnings(n *node) {
	if n.marked == (vec{}) || slices.ContainsFunc(n.reservations, func(r *reservation) bool { return r.forHeadroom }) {
		return
	}
	reserved := n.reservedAs(preempting)
	for _, c := range slices.SortedFunc(slices.Values(n.allocations), oldestFirst) {
		breaksDeadlock := !reserved && c.Master && n.partition.stuckSince != never
		if breaksDeadlock || c.evicted() {
			continue
		}
		surplus := n.unreserved.plus(&n.marked, 1)
		if !reserved || surplus.covers(&c.size) {
			s.withdrawWarning(c)
		}
	}
}

func (s *Scheduler) setState(c *Allocation, to allocationState) {
	c.setStateInSums(to)
	c.surplusMaster = false
	if p := c.node.partition; to == warned && c.listedIn != p {
		c.listedIn, p.warned = p, append(p.warned, c)
	}
	s.unannounced = append(s.unannounced, c)
}

// countMarked adds a warned or killed container to the sums of what is being preempted, or with by
// -1 takes it out.
func (c *Allocation) countMarked(by int) {
	if c.state == safe {
		return
	}
	c.node.marked.add(&c.size, by)
	for a := &c.owner.account; a != nil; a = a.parent {
		a.marked.add(&c.size, by)
		if a.claimState != nil && c.state == killed {
			a.killed.add(&c.size, by)
		}
		if a.claimState != nil && c.Master {
			a.markedMasters.add(&c.size, by)
		}
	}
}

// announce adds to d what the caller has not yet heard about c.
func (s *Scheduler) announce(c *Allocation, d *Decisions) {
	deadline := s.startedAt.Add(c.killAt)
	switch {
	case c.state == warned && (c.announced != warned || !c.Deadline.Equal(deadline)):
		c.Deadline, d.Warned = deadline, append(d.Warned, c)
	case c.state == safe && c.announced == warned:
		c.Deadline, d.Spared = time.Time{}, append(d.Spared, c)
	case c.state == killed && c.announced != killed:
		d.Killed = append(d.Killed, c)
	}
	c.announced = c.state
}
