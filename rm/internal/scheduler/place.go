package scheduler

// A placement is a number of containers on one node.
type placement struct {
	node  *node
	count int
}

// place grants until nothing more fits. Reservations come first.
func (s *Scheduler) place() {
	for _, ask := range s.newAsks {
		ask.since = s.now
	}
	s.newAsks = emptied(s.newAsks)
	for again := true; again; again = len(s.due) > 0 || len(s.admitting) > 0 {
		s.admitMasters()
		due := s.due
		s.due = nil // trying one may make another due
		for _, r := range due {
			s.tryReservation(r)
		}
		for _, p := range s.partitions {
			for ask := p.next(); ask != nil && len(s.due) == 0; ask = p.next() {
				if why := s.try(ask); why != notParked {
					ask.park(why)
				}
			}
		}
	}
}

// next returns the first ask in serving order whose class fits on some node
// and under every maximum above it.
func (p *partition) next() *pendingAsk {
	classes := p.root.children.top().wants & p.nodes.fits()
	if classes == 0 {
		return nil
	}
	a := p.root
	for a.asApp == nil {
		e := a.children.first(classes)
		a, classes = a.children.accounts[e.slot], classes&e.wants
	}
	return a.asApp.first(classes)
}

// try grants the ask a container, or its whole gang, or says what it must wait for.
func (s *Scheduler) try(ask *pendingAsk) wait {
	if ask.blockingAccount() != nil {
		return forLimit
	}
	if ask.gang {
		placements := s.findGang(ask)
		if placements == nil {
			return forRoom
		}
		s.serve(ask, placements, nil)
		return notParked
	}
	n, why := s.findNode(ask)
	if n != nil {
		s.serve(s.bestFor(n, ask), []placement{{n, 1}}, nil)
	}
	return why
}

// serve grants the ask's next containers at the given places. That uses up one of its
// reservations, if it has any: r, or the latest if r is nil.
func (s *Scheduler) serve(ask *pendingAsk, placements []placement, r *reservation) {
	acct, count := ask.owner, ask.batch()
	if head := acct.head(); head != ask && head.size != ask.size {
		head.overtaken = true
	}
	for _, at := range placements {
		for range at.count {
			s.grant(ask, at.node)
		}
	}
	if r == nil && len(ask.reservations) > 0 {
		r = ask.reservations[len(ask.reservations)-1]
	}
	if r != nil {
		s.unreserve(r)
	}
	ask.overtaken, ask.expiredOn = false, nil
	acct.partition.classes[ask.class].granted = s.now
	s.noteGrant(acct, ask)
	s.reduce(ask, count)
}

// findNode returns a node for one container of the ask, or says what the ask must wait for.
func (s *Scheduler) findNode(ask *pendingAsk) (*node, wait) {
	guard := newMasterGuard(ask)
	why := forRoom
	accepts := func(n *node) bool {
		if !n.unreserved.covers(&ask.size) {
			return false
		}
		if ask.master {
			why = forMasters
		}
		return guard.allows(n)
	}
	if ask.preference != nil {
		if n := s.findPreferred(ask, accepts); n != nil {
			return n, notParked
		}
	}
	for n := range ask.owner.partition.nodes.withRoom(ask.classBit()) {
		if !accepts(n) {
			continue
		}
		if s.holdsOut(ask) {
			return nil, forLocality
		}
		return n, notParked
	}
	return nil, why
}

// findGang returns room for all of a gang, or nil. It draws on the gang's own
// reservation, then on the nodes that it prefers, then on any.
func (s *Scheduler) findGang(ask *pendingAsk) []placement {
	p, left := ask.owner.partition, ask.count
	var placements []placement
	seen := map[*node]bool{}
	// take places as many as fit in room, and reports whether the gang is complete.
	take := func(n *node, room *vec) bool {
		count := min(left, room.slotsFor(&ask.size))
		if count > 0 && !seen[n] && ask.app.mayUse(n) {
			placements = append(placements, placement{n, count})
			seen[n] = true
			left -= count
		}
		return left == 0
	}
	if ask.hasRoomReserved() {
		for _, at := range ask.reservations[0].placements {
			room := at.node.unreserved.plus(&ask.size, at.count)
			if take(at.node, &room) {
				return placements
			}
		}
	}
	if ask.preference != nil {
		for _, name := range ask.nodes {
			if n := s.nodes[name]; n != nil && n.partition == p && take(n, &n.unreserved) {
				return placements
			}
		}
		for _, r := range s.preferredRacks(ask) {
			for n := range r.withRoom(ask.classBit()) {
				if take(n, &n.unreserved) {
					return placements
				}
			}
		}
	}
	for n := range p.nodes.withRoom(ask.classBit()) {
		if take(n, &n.unreserved) {
			return placements
		}
	}
	return nil
}

// wake unparks the asks that may be helped now that room has come free on n, and with it headroom
// under some maximums.
func (s *Scheduler) wake(n *node) {
	p := n.partition
	p.unparkIf(func(ask *pendingAsk) bool {
		if ask.wait == forLimit {
			return ask.blockingAccount() == nil
		}
		if !n.unreserved.covers(&ask.size) || !ask.app.mayUse(n) {
			return false
		}
		need := ask.need()
		return !ask.gang || p.free.covers(&need)
	})
	s.wakeLocal(n)
}
