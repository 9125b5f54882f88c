package scheduler

import (
	"cmp"
	"slices"
	"time"
)

const (
	// A reservation expires if no container on its nodes ends for this long, since those
	// containers may be waiting for the very room that it holds. Each expiry doubles the time for
	// the ask's next reservation, so that in the end it outlasts tasks of any length.
	firstReservationTimeout = time.Minute
	// One node in reservedOneIn, and at least one, may be reserved at a time.
	reservedOneIn = 10
	// The node to reserve is the best of this many that would do.
	reserveSample = 32
)

// A reservation sets room aside for one container, or for a whole gang, as it
// comes free. A gang reserves all of its room in one step and shares no node
// with another reservation, so gangs cannot deadlock.
type reservation struct {
	ask        *pendingAsk
	kind       reservationKind
	placements []placement
	expires    instant
	slot       int  // in partition.reservations
	due        bool // in Scheduler.due
	over       bool
	// progressed is set when a container on one of its nodes has just ended.
	progressed bool
	// forHeadroom is set if its victims also make room under a queue's maximum.
	forHeadroom bool
}

type reservationKind uint8

const (
	accumulating     reservationKind = iota // keeps the room of tasks as they end
	preempting                              // keeps the room of containers that are being preempted for it
	excludingMasters                        // holds no room, but keeps new masters off nodes that have too many
)

func (ask *pendingAsk) hasRoomReserved() bool {
	return len(ask.reservations) > 0 && ask.reservations[0].kind != excludingMasters
}

// fullyReserved reports whether the ask has a reservation for every container that it still wants.
func (ask *pendingAsk) fullyReserved() bool { return len(ask.reservations)*ask.batch() >= ask.count }

func (ask *pendingAsk) reservationTimeout() time.Duration {
	return firstReservationTimeout << min(len(ask.expiredOn), 16)
}

// reserve makes reservations for the asks that have waited longest, among those
// with a right to the room.
func (s *Scheduler) reserve(p *partition) {
	budget := max(1, len(p.nodes.nodes)/reservedOneIn)
	for _, r := range p.reservations {
		if r.kind != preempting {
			budget -= len(r.placements)
		}
	}
	var waiting []*pendingAsk
	for _, acct := range p.appAccounts {
		ask := acct.head()
		if budget <= 0 || ask == nil || !ask.mayReserve() {
			continue
		}
		if at := ask.since + s.reserveAfter; at > s.now {
			s.reviewAt(at)
		} else {
			waiting = append(waiting, ask)
		}
	}
	slices.SortFunc(waiting, func(a, b *pendingAsk) int {
		return cmp.Or(cmp.Compare(a.since, b.since), cmp.Compare(a.seq, b.seq))
	})
	// Each round gives every ask one more reservation.
	for budget > 0 && len(waiting) > 0 {
		waiting = slices.DeleteFunc(waiting, func(ask *pendingAsk) bool {
			if budget <= 0 || !ask.mayReserve() {
				return true
			}
			kind := accumulating
			if !ask.placeable() {
				kind = excludingMasters
			} else if !ask.competesWithSmaller() {
				return true
			}
			placements := p.choosePlacements(ask, kind)
			if placements != nil {
				s.addReservation(ask, kind, placements, s.now+ask.reservationTimeout())
				budget -= len(placements)
			}
			return placements == nil
		})
	}
}

// mayReserve reports whether the ask needs one more reservation, and has a right to the room.
func (ask *pendingAsk) mayReserve() bool {
	if len(ask.reservations) > 0 && (ask.fullyReserved() || ask.reservations[0].kind != accumulating) {
		return false
	}
	if ask.wait == forLocality || ask.wait == forMasters {
		return false
	}
	acct, need := ask.owner, ask.need()
	// An ask beyond its share may still reserve once, if its own application's later asks keep passing it.
	passedOver := ask.overtaken && acct.reserved == vec{}
	if !ask.entitled() && !passedOver {
		return false
	}
	for a := acct.parent; a.parent != nil; a = a.parent {
		room := a.max.plus(&a.masters, -1).plus(&a.reserved, -1)
		if a.maxApplies() && !room.covers(&need) {
			return false
		}
		if a.reserved != (vec{}) && !a.withinShare(a.used.plus(&a.reserved, 1).plus(&need, 1)) {
			return false
		}
	}
	return true
}

// competesWithSmaller reports whether smaller asks have been competing with this one. Among asks
// of one size the serving order is enough, and a reservation would only jump the line.
func (ask *pendingAsk) competesWithSmaller() bool {
	need := ask.need()
	return slices.ContainsFunc(ask.owner.partition.classes, func(c class) bool {
		competes := c.asks > 0 || c.granted >= ask.since
		return competes && !c.size.covers(&need)
	})
}

// withinShare reports whether holding v would keep the account within its share.
func (a *account) withinShare(v vec) bool {
	p := a.partition
	return p.dominantShare(v.amount()) <= p.dominantShare(a.share)*(1+epsilon)
}

// choosePlacements picks unreserved nodes for the ask's next grant. It prefers those that are
// nearest to having room, and those where no reservation of the ask has expired.
func (p *partition) choosePlacements(ask *pendingAsk, kind reservationKind) []placement {
	type candidate struct {
		placement
		distance float64
	}
	if kind == excludingMasters && ask.master {
		return nil
	}
	var found []candidate
	guard, slots, nodes := newMasterGuard(ask), 0, p.nodes.nodes
	for range nodes {
		p.reserveFrom = (p.reserveFrom + 1) % len(nodes)
		n := nodes[p.reserveFrom]
		room := &n.capacity
		if kind == accumulating {
			room = n.besideMasters()
		}
		count := min(room.slotsFor(&ask.size), ask.batch())
		if count == 0 || len(n.reservations) > 0 || !guard.allows(n) {
			continue
		}
		free, want := n.free.amount(), ask.size.amount().times(float64(count))
		distance := 1 - free.fraction(&want)
		for _, tried := range ask.expiredOn {
			if tried == n {
				distance++
			}
		}
		found = append(found, candidate{placement{n, count}, distance})
		slots += count
		if slots >= ask.batch() && len(found) >= reserveSample {
			break
		}
	}
	if slots < ask.batch() {
		return nil
	}
	slices.SortStableFunc(found, func(a, b candidate) int { return cmp.Compare(a.distance, b.distance) })
	var placements []placement
	for left := ask.batch(); left > 0; found = found[1:] {
		at := placement{found[0].node, min(found[0].count, left)}
		placements = append(placements, at)
		left -= at.count
	}
	return placements
}

func (s *Scheduler) addReservation(
	ask *pendingAsk, kind reservationKind, placements []placement, expires instant,
) *reservation {
	p := ask.owner.partition
	r := &reservation{ask: ask, kind: kind, placements: placements, expires: expires, slot: len(p.reservations)}
	p.reservations = append(p.reservations, r)
	ask.reservations = append(ask.reservations, r)
	for _, at := range placements {
		at.node.reservations = append(at.node.reservations, r)
	}
	for a := ask.owner.parent; a != nil; a = a.parent {
		if a.queue.hasMaximum() || a.isUser {
			a.reservations = append(a.reservations, r)
		}
	}
	r.addToSums(+1)
	p.generation++
	s.markDue(r)
	s.reviewAt(expires)
	return r
}

// hasMaximum reports whether the queue has a maximum at any size of cluster.
func (q *queue) hasMaximum() bool { return !q.config.Max.IsZero() || q.config.MaxCapacity != nil }

func (s *Scheduler) unreserve(r *reservation) {
	ask, p := r.ask, r.ask.owner.partition
	r.over, s.changed = true, true
	end := len(p.reservations) - 1
	last := p.reservations[end]
	p.reservations[r.slot], last.slot = last, r.slot
	p.reservations[end], p.reservations = nil, p.reservations[:end]
	ask.reservations = without(ask.reservations, r)
	for a := ask.owner.parent; a != nil; a = a.parent {
		if a.queue.hasMaximum() || a.isUser {
			a.reservations = without(a.reservations, r)
		}
	}
	r.addToSums(-1)
	for _, at := range r.placements {
		n := at.node
		n.reservations = without(n.reservations, r)
		for _, other := range n.reservations {
			s.markDue(other)
		}
		s.withdrawNeedlessWarnings(n)
		s.wake(n)
	}
}

// addToSums sets the reservation's room aside on its nodes and in its accounts, or with by -1
// frees it.
func (r *reservation) addToSums(by int) {
	if r.kind == excludingMasters {
		return
	}
	ask := r.ask
	for _, at := range r.placements {
		at.node.unreserved.add(&ask.size, -by*at.count)
		at.node.reindex()
		for a := &ask.owner.account; a != nil; a = a.parent {
			a.reserved.add(&ask.size, by*at.count)
		}
	}
	ask.owner.refresh()
}

// markDue has the next placement try the reservation.
func (s *Scheduler) markDue(r *reservation) {
	if !r.due {
		r.due = true
		s.due = append(s.due, r)
	}
}

// tryReservation grants a reservation's ask if there is room now, there or anywhere.
func (s *Scheduler) tryReservation(r *reservation) {
	r.due = false
	if r.over {
		return
	}
	ask := r.ask
	if r.progressed && r.kind == accumulating {
		r.progressed, r.expires = false, s.now+ask.reservationTimeout()
	}
	if r.kind == excludingMasters {
		crowded := func(at placement) bool { return at.node.besideMasters().slotsFor(&ask.size) < at.count }
		if !slices.ContainsFunc(r.placements, crowded) { // enough masters have left, so now wait for tasks to end
			s.unreserve(r)
			s.addReservation(ask, accumulating, r.placements, s.now+ask.reservationTimeout())
		}
		return
	}
	if ask.blockingAccount() != nil {
		return
	}
	if slices.ContainsFunc(r.placements, func(at placement) bool { return at.node.free.slotsFor(&ask.size) < at.count }) {
		if ask.wait != forLocality {
			s.try(ask) // the reserved nodes are not ready, but another may be
		}
		return
	}
	guard := newMasterGuard(ask)
	if guard.allows(r.placements[0].node) {
		s.serve(ask, r.placements, r)
	} else {
		s.unreserve(r)
	}
}

// reviewReservations ends those that have expired, and has the rest tried again.
func (s *Scheduler) reviewReservations(p *partition) {
	for _, r := range slices.Clone(p.reservations) {
		if r.expires > s.now {
			s.reviewAt(r.expires)
			s.markDue(r)
			continue
		}
		ask := r.ask
		ask.since, ask.expiredOn = s.now, append(ask.expiredOn, r.placements[0].node)
		s.unreserve(r)
	}
}
