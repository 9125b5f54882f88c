package scheduler

import (
	"cmp"
	"slices"
	"time"

	"github.com/bobbin-run/bobbin/rm/queues"
)

const (
	// Each round of preemption warns at most roundPart of a partition, beyond
	// which it starts on no further ask.
	roundInterval = time.Second
	roundPart     = 0.1
	// A Fair queue starves below this part of its share.
	fairThreshold = 0.5
	// A Capacity queue this close above its guarantee is left alone.
	deadZone = 0.1
	// killPatience is how long a killed container may take to be released
	// before the room stops being held for the ask that it was killed for.
	killPatience = time.Minute
)

// preempt kills the containers whose grace has run out, and warns more on
// behalf of the queues that have starved for long enough.
//
// It cannot oscillate: a queue takes only up to its share, and loses only what
// leaves it where it does not starve.
func (s *Scheduler) preempt(p *partition) {
	s.killOverdue(p)
	if !s.preemption {
		return
	}
	starved := s.starvedLeaves(p)
	if len(starved) == 0 {
		return
	}
	if s.now < p.nextRound {
		s.reviewAt(p.nextRound)
		return
	}
	p.nextRound = s.now + roundInterval
	h := newHunt(s, p)
	for _, leaf := range starved {
		if h.spent() {
			break
		}
		h.feed(leaf)
	}
	if h.taken != (vec{}) {
		s.reviewAt(p.nextRound)
	}
}

// starvedLeaves keeps each leaf's clock, and returns those whose time is up,
// the neediest first.
func (s *Scheduler) starvedLeaves(p *partition) []*account {
	var starved []*account
	var walk func(*account)
	walk = func(a *account) {
		if a.leafBooks == nil {
			for _, child := range a.children.accounts {
				walk(child)
			}
			return
		}
		switch {
		case a.taking && a.satisfaction() < 1-epsilon:
		case !a.starving():
			a.starvedSince, a.taking = never, false
		default:
			a.starvedSince = min(a.starvedSince, s.now)
			a.taking = s.now >= a.starvedSince+s.starvation
			if !a.taking {
				s.reviewAt(a.starvedSince + s.starvation)
			}
		}
		if a.taking {
			starved = append(starved, a)
		}
	}
	walk(p.root)
	slices.SortFunc(starved, func(a, b *account) int {
		return cmp.Or(cmp.Compare(a.satisfaction(), b.satisfaction()), cmp.Compare(a.queue.path, b.queue.path))
	})
	return starved
}

// satisfaction is the part of its share that the account holds.
func (a *account) satisfaction() float64 {
	p := a.partition
	if share := p.dominant(a.share); share > 0 {
		return p.dominant(a.used.amount()) / share
	}
	return 1
}

// starving reports whether a leaf is short of its share, and it or an ancestor
// is also short of what it was promised.
func (a *account) starving() bool {
	p := a.partition
	for ; a.parent != nil && a.satisfaction() < 1-epsilon; a = a.parent {
		q := a.queue
		if q.kind == queues.Capacity && p.dominant(a.used.amount()) < q.guaranteed()*(1-epsilon) ||
			q.kind == queues.Fair && (a.satisfaction() < fairThreshold || q.hasMin && q.partOfMin(&a.used) < 1) {
			return true
		}
	}
	return false
}

// staying is what the account will hold once its doomed containers are gone.
func (a *account) staying() vec { return a.used.plus(&a.doomed, -1) }

// keepsShare reports whether the account, left with rest by the loss of a
// container of the given size, still has its share.
//
// A share includes what other queues have no demand for. That part is no reason
// to keep a queue from its first task, so against such an ask the account keeps
// only its quota, and enough not to starve in its turn.
func (a *account) keepsShare(rest vec, size *vec, forFirst bool) bool {
	p, lost, floor := a.partition, size.amount(), a.share
	if forFirst {
		for d, share := range a.share {
			floor[d] = min(share, max(a.quota[d], share*fairThreshold))
		}
	}
	d := p.scarcest(&lost)
	return float64(rest[d]) >= floor[d]*(1-epsilon) && p.dominant(rest.amount()) >= p.dominant(floor)*(1-epsilon)
}

func (s *Scheduler) killOverdue(p *partition) {
	p.warned = slices.DeleteFunc(p.warned, func(c *Allocation) bool {
		if c.fate != warned && c.listedIn == p {
			c.listedIn = nil
		}
		return c.listedIn != p
	})
	for _, c := range p.warned {
		if c.fate != warned {
			continue
		}
		if c.killAt > s.now {
			s.reviewAt(c.killAt)
		} else if s.stillWanted(c) {
			s.setFate(c, killed)
		} else {
			s.dropClaims(c.node)
			s.spare(c)
		}
	}
}

// stillWanted reports whether the reason for a warning has lasted. The victim's
// queue may have given other containers back since.
func (s *Scheduler) stillWanted(c *Allocation) bool {
	if len(c.node.reservations) == 0 || c.node.reservations[0].kind != preempting {
		return c.node.partition.stuckSince != never
	}
	leaf := c.seat.leaf()
	forFirst := slices.ContainsFunc(c.node.reservations, func(r *reservation) bool { return r.ask.seat.leaf().tasks == 0 })
	return leaf.keepsShare(leaf.used.plus(&leaf.dying, -1).plus(&c.size, -1), &c.size, forFirst)
}

func (s *Scheduler) dropClaims(n *node) {
	for len(n.reservations) > 0 {
		s.unreserve(n.reservations[0])
	}
}

func (s *Scheduler) warn(c *Allocation) {
	c.killAt = s.now + s.grace
	s.setFate(c, warned)
	s.reviewAt(c.killAt)
}

// spare withdraws a container's warning, if it has one.
func (s *Scheduler) spare(c *Allocation) {
	if c.fate == warned {
		s.setFate(c, safe)
	}
}

// spareSurplus withdraws the warnings on n that its reservations can do without.
func (s *Scheduler) spareSurplus(n *node) {
	if n.doomed == (vec{}) || slices.ContainsFunc(n.reservations, func(r *reservation) bool { return r.forHeadroom }) {
		return
	}
	claimed := len(n.reservations) > 0 && n.reservations[0].kind == preempting
	for _, c := range slices.SortedFunc(slices.Values(n.allocations), oldestFirst) {
		if !claimed && c.Master && n.partition.stuckSince != never {
			continue // warned to break a deadlock
		}
		if surplus := n.open.plus(&n.doomed, 1); !claimed || surplus.covers(&c.size) {
			s.spare(c)
		}
	}
}

func (s *Scheduler) setFate(c *Allocation, to fate) {
	c.pretend(to)
	if p := c.node.partition; to == warned && c.listedIn != p {
		c.listedIn, p.warned = p, append(p.warned, c)
	}
	s.noticed = append(s.noticed, c)
}

// countDoomed enters a container that is warned or killed in the sums of those.
func (c *Allocation) countDoomed(by int) {
	if c.fate == safe {
		return
	}
	c.node.doomed.add(&c.size, by)
	for a := &c.seat.account; a != nil; a = a.parent {
		a.doomed.add(&c.size, by)
	}
	if c.fate == killed {
		c.seat.leaf().dying.add(&c.size, by)
	}
}

// announce adds to d what the caller has not yet heard about c.
func (s *Scheduler) announce(c *Allocation, d *Decisions) {
	deadline := s.epoch.Add(c.killAt)
	switch {
	case c.fate == warned && (c.told != warned || !c.Deadline.Equal(deadline)):
		c.Deadline, d.Warned = deadline, append(d.Warned, c)
	case c.fate == safe && c.told == warned:
		c.Deadline, d.Spared = time.Time{}, append(d.Spared, c)
	case c.fate == killed && c.told != killed:
		d.Killed = append(d.Killed, c)
	}
	c.told = c.fate
}
