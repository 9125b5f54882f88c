package scheduler

// A spot is a number of containers on one node.
type spot struct {
	node  *node
	count int
}

// place grants until nothing more fits. Reservations come first.
func (s *Scheduler) place() {
	for _, k := range s.fresh {
		k.since = s.now
	}
	s.fresh = emptied(s.fresh)
	for again := true; again; again = len(s.due) > 0 || len(s.admitting) > 0 {
		s.admitMasters()
		due := s.due
		s.due = nil // redeeming one may make another due
		for _, r := range due {
			s.redeem(r)
		}
		for _, p := range s.partitions {
			for k := p.next(); k != nil && len(s.due) == 0; k = p.next() {
				if why := s.try(k); why != notParked {
					k.park(why)
				}
			}
		}
	}
}

// next returns the first ask in serving order whose class fits on some node
// and under every maximum above it.
func (p *partition) next() *ask {
	classes := p.root.children.top().wants & p.nodes.fits()
	if classes == 0 {
		return nil
	}
	a := p.root
	for a.seat == nil {
		r := a.children.first(classes)
		a, classes = a.children.accounts[r.slot], classes&r.wants
	}
	return a.seat.first(classes)
}

// try grants k a container, or its whole gang, or says what it must wait for.
func (s *Scheduler) try(k *ask) wait {
	if k.limiter() != nil {
		return forLimit
	}
	if k.gang {
		spots := s.findGang(k)
		if spots == nil {
			return forRoom
		}
		s.serve(k, spots, nil)
		return notParked
	}
	n, why := s.findNode(k)
	if n != nil {
		s.serve(s.bestFor(n, k), []spot{{n, 1}}, nil)
	}
	return why
}

// serve grants k the spots. That uses up one of its reservations: r if given.
func (s *Scheduler) serve(k *ask, spots []spot, r *reservation) {
	t, count := k.seat, k.batch()
	if head := t.head(); head != k && head.size != k.size {
		head.overtaken = true
	}
	for _, at := range spots {
		for range at.count {
			s.grant(k, at.node)
		}
	}
	if r == nil && len(k.reservations) > 0 {
		r = k.reservations[len(k.reservations)-1]
	}
	if r != nil {
		s.unreserve(r)
	}
	k.overtaken, k.lapsed = false, nil
	t.partition.classes[k.class].granted = s.now
	s.noteGrant(t, k)
	s.reduce(k, count)
}

func (s *Scheduler) findNode(k *ask) (*node, wait) {
	guard := newMasterGuard(k)
	why := forRoom
	accepts := func(n *node) bool {
		if !n.open.covers(&k.size) {
			return false
		}
		if k.master {
			why = forMasters
		}
		return guard.allows(n)
	}
	if k.preference != nil {
		if n := s.findPreferred(k, accepts); n != nil {
			return n, notParked
		}
	}
	for n := range k.seat.partition.nodes.withRoom(k.classBit()) {
		if !accepts(n) {
			continue
		}
		if s.holdsOut(k) {
			return nil, forLocality
		}
		return n, notParked
	}
	return nil, why
}

// findGang returns room for all of a gang, or nil. It draws on the gang's own
// reservation, then on the nodes that it prefers, then on any.
func (s *Scheduler) findGang(k *ask) []spot {
	p, left := k.seat.partition, k.count
	var spots []spot
	seen := map[*node]bool{}
	take := func(n *node, room *vec) bool {
		if count := min(left, room.holds(&k.size)); count > 0 && !seen[n] && k.app.mayUse(n) {
			spots, seen[n], left = append(spots, spot{n, count}), true, left-count
		}
		return left == 0
	}
	if k.hasRoomReserved() {
		for _, at := range k.reservations[0].spots {
			if room := at.node.open.plus(&k.size, at.count); take(at.node, &room) {
				return spots
			}
		}
	}
	if k.preference != nil {
		for _, name := range k.nodes {
			if n := s.nodes[name]; n != nil && n.partition == p && take(n, &n.open) {
				return spots
			}
		}
		for _, r := range s.preferredRacks(k) {
			for n := range r.withRoom(k.classBit()) {
				if take(n, &n.open) {
					return spots
				}
			}
		}
	}
	for n := range p.nodes.withRoom(k.classBit()) {
		if take(n, &n.open) {
			return spots
		}
	}
	return nil
}

// wake unparks the asks that may gain from room on n, or from the headroom that
// came with it.
func (s *Scheduler) wake(n *node) {
	p := n.partition
	p.unparkIf(func(k *ask) bool {
		if k.wait == forLimit {
			return k.limiter() == nil
		}
		if !n.open.covers(&k.size) || !k.app.mayUse(n) {
			return false
		}
		need := k.need()
		return !k.gang || p.free.covers(&need)
	})
	s.wakeLocal(n)
}
