package scheduler

import (
	"cmp"
	"maps"
	"slices"
)

// Under the policy "users", one user's many applications must not keep another's from starting. Taking
// tasks does not help if it is their masters that are in the way, or a limit on running applications.
// So whole applications are evicted: they are preempted, and wait to start again. Unlike the victims
// of a preemption round, their containers are not tied to a reservation.

// evicted reports whether the container's application should make way as a whole.
func (c *Allocation) evicted() bool {
	return !c.app.running && !c.app.removed || c.surplusMaster && c.owner.claimant().overMasterLimit(&vec{})
}

// overMasterLimit reports whether a claimant's masters, apart from those that are leaving, hold
// more than it would be granted now. Its limit falls as other users and queues arrive.
func (a *account) overMasterLimit(leaving *vec) bool {
	limit, staying := a.masterLimit(), a.masters.plus(leaving, -1)
	return !limit.covers(&staying)
}

// evictMasters makes room for an ask that would not fit even if every task ended. On the first node
// where that is enough, it warns masters of the users who are over their limit on masters.
func (round *preemptionRound) evictMasters(ask *pendingAsk) {
	if ask.wait != forMasters && ask.placeable() && !ask.lacksRoomForTasks() {
		return
	}
	need := ask.size
	if ask.master && ask.app.Label == ask.label {
		need.add(&ask.app.task, 1)
	}
	for _, n := range round.p.nodes.nodes {
		if !ask.app.mayUse(n) || !n.capacity.covers(&need) {
			continue
		}
		if victims, enough := surplusMasters(n, &need, ask.owner.claimant()); enough {
			for _, c := range victims {
				round.s.warn(c)
				c.surplusMaster = true
				round.taken.add(&c.size, 1)
			}
			return
		}
	}
}

// lacksRoomForTasks reports whether the ask is for a master whose tasks would not fit beside the
// other masters.
func (ask *pendingAsk) lacksRoomForTasks() bool {
	guard := newMasterGuard(ask)
	return guard.on && !slices.ContainsFunc(ask.owner.partition.nodes.nodes, guard.allows)
}

// surplusMasters returns the masters that must leave n for need to fit beside the others, and
// whether there are enough that may go. Those with the fewest tasks go first. It changes nothing.
func surplusMasters(n *node, need *vec, starved *account) (victims []*Allocation, enough bool) {
	room := *n.besideMasters()
	var candidates []*Allocation
	for _, c := range n.allocations {
		if c.Master && c.state != safe {
			room.add(&c.size, 1)
		} else if c.Master && c.owner.queue.evictable() && c.owner.claimant() != starved {
			candidates = append(candidates, c)
		}
	}
	slices.SortFunc(candidates, func(a, b *Allocation) int {
		return cmp.Or(cmp.Compare(a.owner.tasks, b.owner.tasks), oldestFirst(b, a))
	})
	for _, c := range candidates {
		user := c.owner.claimant()
		isLast := user.masters.plus(&user.markedMasters, -1) == c.size
		if !room.covers(need) && !isLast && user.overMasterLimit(&user.markedMasters) {
			c.setStateInSums(warned)
			room.add(&c.size, 1)
			victims = append(victims, c)
		}
	}
	for _, c := range victims {
		c.setStateInSums(safe)
	}
	return victims, room.covers(need)
}

func (q *queue) evictable() bool { return q.sharesByUser() && or(q.config.Preemptable, true) }

// shareRunningLimits lets each application that has waited too long for a queue's max_running_apps
// take the place of one whose user runs at least two more there.
func (s *Scheduler) shareRunningLimits() {
	type waiter struct {
		queue *queue
		user  string
	}
	hopeless := map[waiter]bool{}
	for _, a := range slices.Clone(s.nonRunnable) {
		w := waiter{a.queue, a.User}
		if !s.preemption || !a.queue.sharesByUser() || hopeless[w] {
			continue
		}
		a.heldSince = min(a.heldSince, s.now)
		if due := a.heldSince + s.starvation; due > s.now {
			s.reviewAt(due)
		} else {
			hopeless[w] = !s.replaceRunningApp(a)
		}
	}
	for _, a := range s.nonRunnable {
		for c := range a.containers() {
			if c.state == safe {
				s.warn(c)
			}
		}
	}
}

// replaceRunningApp starts a in place of the last application of the user who runs the most, and
// reports whether it could.
func (s *Scheduler) replaceRunningApp(a *app) bool {
	limit := s.runningLimit(a.User, a.queue, nil)
	if limit == nil || limit.user != "" || limit.running == 0 {
		return false
	}
	runningBy := limit.queue.runningBy
	heaviest := slices.MaxFunc(slices.Collect(maps.Keys(runningBy)), func(x, y string) int {
		return cmp.Or(cmp.Compare(runningBy[x], runningBy[y]), cmp.Compare(x, y))
	})
	if runningBy[heaviest] < runningBy[a.User]+2 {
		return false
	}
	var victim *app
	for _, other := range s.apps {
		eligible := other.running && other.User == heaviest && limit.queue.contains(other.queue) && other.queue.evictable()
		if eligible && (victim == nil || compareApps(other, victim) > 0) {
			victim = other
		}
	}
	if victim == nil {
		return false
	}
	victim.countRunning(-1)
	if s.runningLimit(a.User, a.queue, nil) != nil { // a second limit is in the way too
		victim.countRunning(+1)
		return false
	}
	for _, ask := range victim.asks.sorted() {
		s.withdraw(ask)
	}
	victim.running = false
	s.addNonRunnable(victim)
	s.removeNonRunnable(a)
	s.start(a)
	s.recheck = true // the victim may also have counted against the limit of a queue further down
	return true
}
