package scheduler

// breakDeadlock handles masters that did not declare their tasks' size and now block one another:
// no task runs, and each master waits for room that another holds. The newest is preempted, even
// with preemption off. What it was asking for becomes its declared size, so that its next attempt
// starts only where its tasks fit too.
func (s *Scheduler) breakDeadlock(p *partition) {
	victim := p.deadlockVictim()
	if victim == nil {
		if p.stuckSince != never {
			p.stuckSince = never
			for _, c := range p.warned {
				s.withdrawNeedlessWarnings(c.node)
			}
		}
		return
	}
	p.stuckSince = min(p.stuckSince, s.now)
	if at := p.stuckSince + s.starvation; at > s.now {
		s.reviewAt(at)
	} else if p.root.marked == (vec{}) {
		ask := victim.owner.head()
		ask.app.task, ask.app.Gang, ask.app.Label = ask.size, ask.batch(), ask.label
		s.warn(victim)
	}
}

// deadlockVictim returns the newest master if all of them are blocked, and otherwise nil.
func (p *partition) deadlockVictim() *Allocation {
	if p.root.tasks > 0 {
		return nil
	}
	var newest *Allocation
	for _, acct := range p.appAccounts {
		master := acct.newest()
		if master == nil {
			continue
		}
		if ask := acct.head(); ask == nil || !ask.crowdedOut() {
			return nil
		}
		if newest == nil || master.seq > newest.seq {
			newest = master
		}
	}
	return newest
}

// crowdedOut reports whether it is other applications' masters that keep the ask from ever
// fitting: it would fit if its own master were the only one, and on the node that suits it best.
func (ask *pendingAsk) crowdedOut() bool {
	acct, need, blocked := ask.owner, ask.need(), !ask.placeable()
	for a := acct.leaf(); a != nil; a = a.parent {
		if alone := a.max.plus(&acct.masters, -1); !alone.covers(&need) {
			return false
		}
		room := a.max.plus(&a.masters, -1)
		blocked = blocked || !room.covers(&need)
	}
	if !blocked {
		return false
	}
	var usable []nodeSize
	for _, n := range acct.partition.nodes.nodes {
		if ask.app.mayUse(n) {
			usable = append(usable, nodeSize{n.capacity, 1})
		}
	}
	_, slots := emptySlots(usable, &ask.size, ask.batch(), &acct.masters)
	return slots >= ask.batch()
}
