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

// A preference is where an ask would like to run. Its clock starts when the ask
// first turns down a node, so that time spent in a full cluster does not count.
type preference struct {
	nodes, racks []string
	accepts      Locality // the worst that will do; NoPreference until the clock starts
	relaxAt      instant
}

// A relaxation is when an ask settles for the next degree of locality.
type relaxation struct {
	at  instant
	ask *ask
}

func (s *Scheduler) locality(k *ask, n *node) Locality {
	switch {
	case k.preference == nil:
		return NoPreference
	case slices.Contains(k.nodes, n.name):
		return NodeLocal
	case slices.Contains(s.preferredRacks(k), n.rack):
		return RackLocal
	}
	return OffRack
}

// preferredRacks returns the racks that k names, and those of its nodes. The
// result lasts until the next call.
func (s *Scheduler) preferredRacks(k *ask) []*rack {
	p, racks := k.seat.partition, s.scratch.racks[:0]
	for _, name := range k.nodes {
		if n := s.nodes[name]; n != nil && n.partition == p && !slices.Contains(racks, n.rack) {
			racks = append(racks, n.rack)
		}
	}
	for _, name := range k.racks {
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

// waitsForNode reports whether k still insists on its nodes. It does not wait
// for nodes that could never take it.
func (s *Scheduler) waitsForNode(k *ask) bool {
	return k.accepts <= NodeLocal && s.localityWait > 0 && slices.ContainsFunc(k.nodes, func(name string) bool {
		n := s.nodes[name]
		return n != nil && n.partition == k.seat.partition && k.app.mayUse(n) && n.capacity.covers(&k.size)
	})
}

func (s *Scheduler) findPreferred(k *ask, accepts func(*node) bool) *node {
	for _, name := range k.nodes {
		if n := s.nodes[name]; n != nil && n.partition == k.seat.partition && accepts(n) {
			return n
		}
	}
	if s.waitsForNode(k) {
		return nil
	}
	for _, r := range s.preferredRacks(k) {
		for n := range r.withRoom(k.classBit()) {
			if accepts(n) {
				return n
			}
		}
	}
	return nil
}

// holdsOut reports whether k turns down a node that it does not prefer, and
// starts its clock the first time.
func (s *Scheduler) holdsOut(k *ask) bool {
	if k.preference == nil || k.accepts == OffRack || s.localityWait == 0 {
		return false
	}
	racks := s.preferredRacks(k)
	if len(racks) == 0 {
		return false
	}
	if k.accepts == NoPreference {
		for _, r := range racks {
			r.waiting = appendLive(r.waiting, k, (*ask).insists)
		}
		if s.waitsForNode(k) {
			s.insist(k, NodeLocal)
		} else {
			s.insist(k, RackLocal)
		}
	}
	return true
}

func (k *ask) insists() bool { return k.count > 0 && k.accepts != OffRack }

func (s *Scheduler) insist(k *ask, on Locality) {
	k.accepts = on
	if on != OffRack {
		k.relaxAt = s.now + s.localityWait
		s.relaxing = append(s.relaxing, relaxation{k.relaxAt, k})
	}
}

func (s *Scheduler) relaxLocality() {
	for len(s.relaxing) > 0 && (s.relaxing[0].at <= s.now || s.relaxing[0].ask.count == 0) {
		k := s.relaxing[0].ask
		s.relaxing[0], s.relaxing = relaxation{}, s.relaxing[1:]
		if k.count > 0 {
			s.insist(k, k.accepts+1)
			k.unpark()
		}
	}
}

// wakeLocal unparks the asks that were holding out for n or its rack.
func (s *Scheduler) wakeLocal(n *node) {
	if len(n.rack.waiting) == 0 {
		return
	}
	n.rack.waiting = slices.DeleteFunc(n.rack.waiting, func(k *ask) bool {
		if k.wait == forLocality && n.open.covers(&k.size) && (k.accepts == RackLocal || slices.Contains(k.nodes, n.name)) {
			k.unpark()
		}
		return !k.insists()
	})
}

// notePreferences files a newly active ask under the nodes that it prefers.
func (s *Scheduler) notePreferences(k *ask) {
	if k.preference == nil || k.gang || k.master {
		return
	}
	t := k.seat
	for _, name := range k.nodes {
		if n := s.nodes[name]; n != nil {
			if t.byNode == nil {
				t.byNode = map[*node][]*ask{}
			}
			t.byNode[n] = appendLive(t.byNode[n], k, func(k *ask) bool { return k.count > 0 })
		}
	}
}

// bestFor returns the ask that should have the container which k has won on n:
// k, or if n means nothing to k, an equal ask of the application that prefers n.
func (s *Scheduler) bestFor(n *node, k *ask) *ask {
	t := k.seat
	if k.preference == nil || k.master || len(k.reservations) > 0 || slices.Contains(k.nodes, n.name) {
		return k
	}
	local := t.byNode[n]
	for len(local) > 0 && local[0].seat != t {
		local = local[1:]
		t.byNode[n] = local
	}
	if len(local) > 0 && local[0].size == k.size && local[0].priority == k.priority {
		return local[0]
	}
	return k
}

// appendLive appends k, first dropping the asks that are not live if the list
// would otherwise have to grow.
func appendLive(list []*ask, k *ask, live func(*ask) bool) []*ask {
	if len(list) == cap(list) {
		list = slices.DeleteFunc(list, func(k *ask) bool { return !live(k) })
		list = slices.Grow(list, len(list))
	}
	return append(list, k)
}
