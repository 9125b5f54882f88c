package scheduler

import (
	"iter"
	"slices"
)

// Locality says how well a container's node matched its ask's preferences.
type Locality uint8

// The degrees of locality.
const (
	NoPreference Locality = iota
	NodeLocal
	RackLocal
	OffRack
)

func (l Locality) String() string {
	return [...]string{"no preference", "node-local", "rack-local", "off-rack"}[l]
}

// A preference is where an ask would like to run. As in delay scheduling, the ask turns down other
// nodes for a while, then settles for its racks, and then for any node. The wait starts when it
// first turns down a node, so that time spent in a full cluster does not count.
type preference struct {
	nodes, racks []string
	accepts      Locality // the worst that will do; NoPreference until the wait starts
	relaxAt      instant
}

// A relaxation is when an ask settles for the next degree of locality.
type relaxation struct {
	at  instant
	ask *pendingAsk
}

func (s *Scheduler) locality(ask *pendingAsk, n *node) Locality {
	switch {
	case ask.preference == nil:
		return NoPreference
	case slices.Contains(ask.nodes, n.name):
		return NodeLocal
	case slices.Contains(s.preferredRacks(ask), n.rack):
		return RackLocal
	}
	return OffRack
}

// preferredRacks returns the racks that the ask names, and those of its nodes. The result is valid
// until the next call.
func (s *Scheduler) preferredRacks(ask *pendingAsk) []*rack {
	p, racks := ask.owner.partition, s.scratch.racks[:0]
	for _, name := range ask.nodes {
		if n := s.nodes[name]; n != nil && n.partition == p && !slices.Contains(racks, n.rack) {
			racks = append(racks, n.rack)
		}
	}
	for _, name := range ask.racks {
		if r := p.racks[name]; r != nil && !slices.Contains(racks, r) {
			racks = append(racks, r)
		}
	}
	s.scratch.racks = racks
	return racks
}

func (r *rack) withRoom(class classSet) iter.Seq[*node] {
	if !r.searched {
		r.searched = true
		for i, n := range r.nodes.nodes {
			r.nodes.set(i, n.fits)
		}
	}
	return r.nodes.withRoom(class)
}

// waitsForNode reports whether the ask still accepts only its preferred nodes. It does not wait
// for nodes that could never take it.
func (s *Scheduler) waitsForNode(ask *pendingAsk) bool {
	return ask.accepts <= NodeLocal && s.localityWait > 0 && slices.ContainsFunc(ask.nodes, func(name string) bool {
		n := s.nodes[name]
		return n != nil && n.partition == ask.owner.partition && ask.app.mayUse(n) && n.capacity.covers(&ask.size)
	})
}

func (s *Scheduler) findPreferred(ask *pendingAsk, accepts func(*node) bool) *node {
	for _, name := range ask.nodes {
		if n := s.nodes[name]; n != nil && n.partition == ask.owner.partition && accepts(n) {
			return n
		}
	}
	if s.waitsForNode(ask) {
		return nil
	}
	for _, r := range s.preferredRacks(ask) {
		for n := range r.withRoom(ask.classBit()) {
			if accepts(n) {
				return n
			}
		}
	}
	return nil
}

// holdsOut reports whether the ask turns down a node that it does not prefer. The first time, it
// starts the ask's wait.
func (s *Scheduler) holdsOut(ask *pendingAsk) bool {
	if ask.preference == nil || ask.accepts == OffRack || s.localityWait == 0 {
		return false
	}
	racks := s.preferredRacks(ask)
	if len(racks) == 0 {
		return false
	}
	if ask.accepts == NoPreference {
		for _, r := range racks {
			r.waiting = appendLive(r.waiting, ask, (*pendingAsk).awaitsLocality)
		}
		if s.waitsForNode(ask) {
			s.requireLocality(ask, NodeLocal)
		} else {
			s.requireLocality(ask, RackLocal)
		}
	}
	return true
}

// awaitsLocality reports whether the ask is outstanding, and does not yet accept every node.
func (ask *pendingAsk) awaitsLocality() bool { return ask.count > 0 && ask.accepts != OffRack }

// requireLocality sets the worst locality that the ask accepts, and when it will accept the next.
func (s *Scheduler) requireLocality(ask *pendingAsk, on Locality) {
	ask.accepts = on
	if on != OffRack {
		ask.relaxAt = s.now + s.localityWait
		s.relaxing = append(s.relaxing, relaxation{ask.relaxAt, ask})
	}
}

func (s *Scheduler) relaxLocality() {
	for len(s.relaxing) > 0 && (s.relaxing[0].at <= s.now || s.relaxing[0].ask.count == 0) {
		ask := s.relaxing[0].ask
		s.relaxing[0], s.relaxing = relaxation{}, s.relaxing[1:]
		if ask.count > 0 {
			s.requireLocality(ask, ask.accepts+1)
			ask.unpark()
		}
	}
}

// wakeLocal unparks the asks that were holding out for n or its rack.
func (s *Scheduler) wakeLocal(n *node) {
	if len(n.rack.waiting) == 0 {
		return
	}
	n.rack.waiting = slices.DeleteFunc(n.rack.waiting, func(ask *pendingAsk) bool {
		suits := func() bool { return ask.accepts == RackLocal || slices.Contains(ask.nodes, n.name) }
		if ask.wait == forLocality && n.unreserved.covers(&ask.size) && suits() {
			ask.unpark()
		}
		return !ask.awaitsLocality()
	})
}

// notePreferences files a newly active ask under the nodes that it prefers.
func (s *Scheduler) notePreferences(ask *pendingAsk) {
	if ask.preference == nil || ask.gang || ask.master {
		return
	}
	acct := ask.owner
	for _, name := range ask.nodes {
		if n := s.nodes[name]; n != nil {
			if acct.byNode == nil {
				acct.byNode = map[*node][]*pendingAsk{}
			}
			acct.byNode[n] = appendLive(acct.byNode[n], ask, func(ask *pendingAsk) bool { return ask.count > 0 })
		}
	}
}

// bestFor returns the ask that should get the container which this one has won on n. If this ask
// does not prefer n, and one of the same application, size and priority does, that one gets it.
func (s *Scheduler) bestFor(n *node, ask *pendingAsk) *pendingAsk {
	acct := ask.owner
	if ask.preference == nil || ask.master || len(ask.reservations) > 0 || slices.Contains(ask.nodes, n.name) {
		return ask
	}
	local := acct.byNode[n]
	for len(local) > 0 && local[0].owner != acct {
		local = local[1:]
		acct.byNode[n] = local
	}
	if len(local) > 0 && local[0].size == ask.size && local[0].priority == ask.priority {
		return local[0]
	}
	return ask
}

// appendLive appends an ask, first dropping the asks that are not live if the list
// would otherwise have to grow.
func appendLive(list []*pendingAsk, ask *pendingAsk, live func(*pendingAsk) bool) []*pendingAsk {
	if len(list) == cap(list) {
		list = slices.DeleteFunc(list, func(ask *pendingAsk) bool { return !live(ask) })
		list = slices.Grow(list, len(list))
	}
	return append(list, ask)
}
