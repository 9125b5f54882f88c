package scheduler

import (
	"cmp"
	"slices"
	"time"
)

const (
	// A reservation lapses if no container on its nodes ends for this long,
	// since they may be waiting for the very room that it holds. Each lapse
	// doubles the time, so tasks of any length are outlasted in the end.
	reservationPatience = time.Minute
	// One node in reservedOneIn, and at least one, may be reserved at a time.
	reservedOneIn = 10
	// The node to reserve is the best of this many that would do.
	reserveSample = 32
)

// A reservation sets room aside for one container, or for a whole gang, as it
// comes free. A gang reserves all of its room in one step and shares no node
// with another reservation, so gangs cannot deadlock.
type reservation struct {
	ask     *ask
	kind    reservationKind
	spots   []spot
	expires instant
	slot    int  // in partition.reservations
	due     bool // in Scheduler.due
	over    bool
	// progressed is set when a container on one of its nodes has just ended.
	progressed bool
	// forHeadroom is set if its victims also make way under a maximum.
	forHeadroom bool
}

type reservationKind uint8

const (
	gathering  reservationKind = iota // waits for tasks to end
	preempting                        // waits for its victims
	barring                           // holds no room, but keeps new masters off nodes that masters crowd
)

func (k *ask) hasRoomReserved() bool {
	return len(k.reservations) > 0 && k.reservations[0].kind != barring
}

func (k *ask) patience() time.Duration { return reservationPatience << min(len(k.lapsed), 16) }

// reserve makes reservations for the asks that have waited longest, among those
// with a right to the room.
func (s *Scheduler) reserve(p *partition) {
	budget := max(1, len(p.nodes.nodes)/reservedOneIn)
	for _, r := range p.reservations {
		if r.kind != preempting {
			budget -= len(r.spots)
		}
	}
	var waiting []*ask
	for _, t := range p.seats {
		k := t.head()
		if budget <= 0 || k == nil || !k.mayReserve() {
			continue
		}
		if at := k.since + s.reserveAfter; at > s.now {
			s.reviewAt(at)
		} else {
			waiting = append(waiting, k)
		}
	}
	slices.SortFunc(waiting, func(a, b *ask) int { return cmp.Or(cmp.Compare(a.since, b.since), cmp.Compare(a.seq, b.seq)) })
	// Each round gives every ask one more reservation.
	for budget > 0 && len(waiting) > 0 {
		waiting = slices.DeleteFunc(waiting, func(k *ask) bool {
			if budget <= 0 || !k.mayReserve() {
				return true
			}
			kind := gathering
			if !k.placeable() {
				kind = barring
			} else if !k.undercut() {
				return true
			}
			spots := p.chooseSpots(k, kind)
			if spots != nil {
				s.setAside(k, kind, spots, s.now+k.patience())
				budget -= len(spots)
			}
			return spots == nil
		})
	}
}

func (k *ask) mayReserve() bool {
	if n := len(k.reservations); n > 0 && (n*k.batch() >= k.count || k.reservations[0].kind != gathering) {
		return false
	}
	if k.wait == forLocality || k.wait == forMasters {
		return false
	}
	t, need := k.seat, k.need()
	// An application that keeps passing over its own ask is held to its order.
	if !k.entitled() && (!k.overtaken || t.reserved != vec{}) {
		return false
	}
	for a := t.parent; a.parent != nil; a = a.parent {
		room := a.max.plus(&a.masters, -1).plus(&a.reserved, -1)
		if a.binds() && !room.covers(&need) {
			return false
		}
		if a.reserved != (vec{}) && !a.within(a.used.plus(&a.reserved, 1).plus(&need, 1)) {
			return false
		}
	}
	return true
}

// undercut reports whether smaller asks have been competing with k. Among equals,
// the serving order is enough, and a reservation would only jump it.
func (k *ask) undercut() bool {
	need := k.need()
	return slices.ContainsFunc(k.seat.partition.classes, func(c class) bool {
		return (c.asks > 0 || c.granted >= k.since) && !c.size.covers(&need)
	})
}

// within reports whether holding v would keep the account within its share.
func (a *account) within(v vec) bool {
	p := a.partition
	return p.dominant(v.amount()) <= p.dominant(a.share)*(1+epsilon)
}

// chooseSpots picks unreserved nodes for k's next grant: those nearest to having
// room, and where it has not waited in vain before.
func (p *partition) chooseSpots(k *ask, kind reservationKind) []spot {
	type candidate struct {
		spot
		distance float64
	}
	if kind == barring && k.master {
		return nil
	}
	var found []candidate
	guard, slots, nodes := newMasterGuard(k), 0, p.nodes.nodes
	for range nodes {
		p.reserveFrom = (p.reserveFrom + 1) % len(nodes)
		n := nodes[p.reserveFrom]
		room := &n.capacity
		if kind == gathering {
			room = n.besideMasters()
		}
		count := min(room.holds(&k.size), k.batch())
		if count == 0 || len(n.reservations) > 0 || !guard.allows(n) {
			continue
		}
		free, want := n.free.amount(), k.size.amount().times(float64(count))
		distance := 1 - free.fraction(&want)
		for _, tried := range k.lapsed {
			if tried == n {
				distance++
			}
		}
		found = append(found, candidate{spot{n, count}, distance})
		slots += count
		if slots >= k.batch() && len(found) >= reserveSample {
			break
		}
	}
	if slots < k.batch() {
		return nil
	}
	slices.SortStableFunc(found, func(a, b candidate) int { return cmp.Compare(a.distance, b.distance) })
	var spots []spot
	for left := k.batch(); left > 0; found = found[1:] {
		at := spot{found[0].node, min(found[0].count, left)}
		spots, left = append(spots, at), left-at.count
	}
	return spots
}

func (s *Scheduler) setAside(k *ask, kind reservationKind, spots []spot, expires instant) *reservation {
	p := k.seat.partition
	r := &reservation{ask: k, kind: kind, spots: spots, expires: expires, slot: len(p.reservations)}
	p.reservations = append(p.reservations, r)
	k.reservations = append(k.reservations, r)
	for _, at := range spots {
		at.node.reservations = append(at.node.reservations, r)
	}
	for a := k.seat.parent; a != nil; a = a.parent {
		if a.queue.mayBind() || a.isUser {
			a.reservations = append(a.reservations, r)
		}
	}
	r.book(+1)
	p.era++
	s.retry(r)
	s.reviewAt(expires)
	return r
}

// mayBind reports whether the queue has a maximum at any size of cluster.
func (q *queue) mayBind() bool { return !q.config.Max.IsZero() || q.config.MaxCapacity != nil }

func (s *Scheduler) unreserve(r *reservation) {
	k, p := r.ask, r.ask.seat.partition
	r.over, s.changed = true, true
	end := len(p.reservations) - 1
	last := p.reservations[end]
	p.reservations[r.slot], last.slot = last, r.slot
	p.reservations[end], p.reservations = nil, p.reservations[:end]
	k.reservations = without(k.reservations, r)
	for a := k.seat.parent; a != nil; a = a.parent {
		if a.queue.mayBind() || a.isUser {
			a.reservations = without(a.reservations, r)
		}
	}
	r.book(-1)
	for _, at := range r.spots {
		n := at.node
		n.reservations = without(n.reservations, r)
		for _, other := range n.reservations {
			s.retry(other)
		}
		s.spareSurplus(n)
		s.wake(n)
	}
}

func (r *reservation) book(by int) {
	if r.kind == barring {
		return
	}
	k := r.ask
	for _, at := range r.spots {
		at.node.open.add(&k.size, -by*at.count)
		at.node.reindex()
		for a := &k.seat.account; a != nil; a = a.parent {
			a.reserved.add(&k.size, by*at.count)
		}
	}
	k.seat.refresh()
}

func (s *Scheduler) retry(r *reservation) {
	if !r.due {
		r.due = true
		s.due = append(s.due, r)
	}
}

// redeem grants a reservation's ask if there is room now, there or anywhere.
func (s *Scheduler) redeem(r *reservation) {
	r.due = false
	if r.over {
		return
	}
	k := r.ask
	if r.progressed && r.kind == gathering {
		r.progressed, r.expires = false, s.now+k.patience()
	}
	if r.kind == barring {
		if !slices.ContainsFunc(r.spots, func(at spot) bool { return at.node.besideMasters().holds(&k.size) < at.count }) {
			s.unreserve(r)
			s.setAside(k, gathering, r.spots, s.now+k.patience())
		}
		return
	}
	if k.limiter() != nil {
		return
	}
	if slices.ContainsFunc(r.spots, func(at spot) bool { return at.node.free.holds(&k.size) < at.count }) {
		if k.wait != forLocality {
			s.try(k)
		}
	} else if guard := newMasterGuard(k); guard.allows(r.spots[0].node) {
		s.serve(k, r.spots, r)
	} else {
		s.unreserve(r)
	}
}

// reviewReservations ends those that have lapsed, and retries the rest.
func (s *Scheduler) reviewReservations(p *partition) {
	for _, r := range slices.Clone(p.reservations) {
		if r.expires > s.now {
			s.reviewAt(r.expires)
			s.retry(r)
			continue
		}
		k := r.ask
		k.since, k.lapsed = s.now, append(k.lapsed, r.spots[0].node)
		s.unreserve(r)
	}
}
