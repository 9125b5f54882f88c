package scheduler

// breakDeadlock deals with masters that did not declare their tasks' size, and
// are now in the way: no task runs, and each waits for room that a master holds.
// The newest is preempted, even with preemption off, and what it asked for counts
// as declared when it comes back.
func (s *Scheduler) breakDeadlock(p *partition) {
	victim := p.deadlockVictim()
	if victim == nil {
		if p.stuckSince != never {
			p.stuckSince = never
			for _, c := range p.warned {
				s.spareSurplus(c.node)
			}
		}
		return
	}
	p.stuckSince = min(p.stuckSince, s.now)
	if at := p.stuckSince + s.starvation; at > s.now {
		s.reviewAt(at)
	} else if p.root.doomed == (vec{}) {
		k := victim.seat.head()
		k.app.task, k.app.Gang, k.app.Label = k.size, k.batch(), k.label
		s.warn(victim)
	}
}

func (p *partition) deadlockVictim() *Allocation {
	if p.root.tasks > 0 {
		return nil
	}
	var newest *Allocation
	for _, t := range p.seats {
		master := t.newest()
		if master == nil {
			continue
		}
		if k := t.head(); k == nil || !k.crowdedOut() {
			return nil
		}
		if newest == nil || master.seq > newest.seq {
			newest = master
		}
	}
	return newest
}

// crowdedOut reports whether masters keep k from ever fitting, though it would
// fit if its own were alone and in the best place.
func (k *ask) crowdedOut() bool {
	t, need, blocked := k.seat, k.need(), !k.placeable()
	for a := t.leaf(); a != nil; a = a.parent {
		if alone := a.max.plus(&t.masters, -1); !alone.covers(&need) {
			return false
		}
		room := a.max.plus(&a.masters, -1)
		blocked = blocked || !room.covers(&need)
	}
	if !blocked {
		return false
	}
	var usable []model
	for _, n := range t.partition.nodes.nodes {
		if k.app.mayUse(n) {
			usable = append(usable, model{n.capacity, 1})
		}
	}
	_, slots := emptySlots(usable, &k.size, k.batch(), &t.masters)
	return slots >= k.batch()
}
