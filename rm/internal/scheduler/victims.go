package scheduler

import (
	"cmp"
	"slices"

	"github.com/bobbin-run/bobbin/rm/queues"
)

// A hunt is one round's search for containers to preempt. It warns a container
// only as part of a set that makes room on one node for a particular ask, and
// reserves that room in the same step.
type hunt struct {
	s *Scheduler
	p *partition
	// prey is the leaves that were above their shares when the round began.
	prey map[*account]bool
	// nodes holds those where room is coming free already, then those of the
	// prey's containers, in the order in which these would be taken.
	nodes  []*node
	listed map[*node]bool
	// searched is how many of the nodes have been found to be of no use.
	searched map[trail]int
	taken    vec
}

// A trail stands for the asks to which the same victims are of the same use.
type trail struct {
	size   vec
	parent *account // of the starved leaf
}

func newHunt(s *Scheduler, p *partition) *hunt {
	h := &hunt{s: s, p: p, prey: map[*account]bool{}, listed: map[*node]bool{}, searched: map[trail]int{}}
	var containers []*Allocation
	for _, t := range p.seats {
		leaf := t.leaf()
		if _, known := h.prey[leaf]; !known {
			h.prey[leaf] = leaf.exposed()
		}
		if h.prey[leaf] || t.doomed != (vec{}) {
			containers = append(containers, t.held...)
		}
	}
	containers = slices.DeleteFunc(containers, func(c *Allocation) bool { return c == nil })
	slices.SortFunc(containers, victimOrder)
	for _, c := range containers {
		if !h.listed[c.node] {
			h.listed[c.node], h.nodes = true, append(h.nodes, c.node)
		}
	}
	return h
}

// victimOrder puts the doomed first, masters last, and otherwise the newest first.
func victimOrder(a, b *Allocation) int {
	stage := func(c *Allocation) int {
		switch {
		case c.fate != safe:
			return 0
		case c.Master:
			return 2
		}
		return 1
	}
	return cmp.Or(cmp.Compare(stage(a), stage(b)), oldestFirst(b, a))
}

// exposed reports whether a leaf may lose containers.
func (a *account) exposed() bool {
	q, staying := a.queue, a.staying()
	if q.kind == queues.Capacity && a.partition.dominant(staying.amount()) <= q.guaranteed()*(1+deadZone) {
		return false
	}
	return or(q.config.Preemptable, true) && !a.within(staying)
}

func (h *hunt) spent() bool { return h.p.dominant(h.taken.amount()) >= roundPart*(1-epsilon) }

// feed makes room for a starved leaf's applications in turn, until the leaf has
// its share or the round is spent.
func (h *hunt) feed(leaf *account) {
	seats := leaf.appendSeats(nil)
	slices.SortFunc(seats, func(a, b *seat) int { return compareApps(a.app, b.app) })
	for len(seats) > 0 && !h.spent() {
		seats = slices.DeleteFunc(seats, func(t *seat) bool { return h.spent() || !h.feedSeat(t) })
	}
	// A queue that got all it could must starve anew before it takes again.
	if !h.spent() && leaf.reserved == (vec{}) && !leaf.starving() {
		leaf.starvedSince, leaf.taking = never, false
	}
}

// feedSeat makes room for the seat's first ask that lacks it.
func (h *hunt) feedSeat(t *seat) bool {
	var k *ask
	for other := range t.asks() {
		covered := len(other.reservations)*other.batch() >= other.count && other.reservations[0].kind == preempting
		if !covered && (k == nil || other.before(k)) {
			k = other
		}
	}
	if k == nil || k.wait == forLocality || k.wait == forMasters || len(h.nodes) == 0 {
		return false
	}
	// Room that the ask is gathering slowly is given up only for something better.
	var gathering []*reservation
	if len(k.reservations) > 0 && k.reservations[0].kind != preempting {
		gathering = slices.Clone(k.reservations)
	}
	for _, r := range gathering {
		r.book(-1)
	}
	plan := h.plan(k)
	for _, r := range gathering {
		r.book(+1)
	}
	if plan == nil {
		return false
	}
	for _, r := range gathering {
		h.s.unreserve(r)
	}
	for _, at := range plan.spots {
		if n := at.node; len(n.reservations) > 0 && n.reservations[0].kind != preempting {
			h.s.unreserve(n.reservations[0])
		}
	}
	r := h.s.setAside(k, preempting, plan.spots, h.s.now+h.s.grace+killPatience)
	r.forHeadroom = plan.forHeadroom
	for _, c := range plan.victims {
		h.s.warn(c)
		h.taken.add(&c.size, 1)
	}
	return true
}

// A plan is room for an ask's next grant, and who must go to make it. While it
// is being made, its victims count as doomed.
type plan struct {
	ask         *ask
	spots       []spot
	victims     []*Allocation
	placed      int
	forHeadroom bool
	// first is set if the ask's queue has no task, and none on the way.
	first bool
}

func (h *hunt) plan(k *ask) *plan {
	leaf, need := k.seat.leaf(), k.need()
	first := leaf.tasks == 0 && leaf.reserved == vec{} && !k.gang
	if !k.entitled() || !first && !leaf.within(leaf.used.plus(&leaf.reserved, 1).plus(&need, 1)) {
		return nil
	}
	for a := k.seat.parent; a != leaf.parent; a = a.parent {
		if room := a.headroom(); a.binds() && !room.covers(&need) {
			return nil // no other queue's container is in the way
		}
	}
	pl, guard := &plan{ask: k, first: first}, newMasterGuard(k)
	// use plans for as many as it can on n, and reports whether that completes the plan.
	use := func(n *node) bool {
		at := spot{node: n}
		for pl.placed < k.batch() && guard.allows(n) && n.capacity.covers(&k.size) && h.clear(pl, at) {
			at.count++
			pl.placed++
		}
		if at.count > 0 {
			pl.spots = append(pl.spots, at)
		}
		return pl.placed == k.batch()
	}
	// A gang first counts on the room that is free already.
	for n := range h.p.nodes.withRoom(k.classBit()) {
		if !k.gang || !h.listed[n] && len(n.reservations) == 0 && use(n) {
			break
		}
	}
	key, i := trail{k.size, leaf.parent}, 0
	typical := !k.gang && !guard.on && len(k.app.blacklist) == 0
	if typical {
		i = h.searched[key]
	}
	for i < len(h.nodes) && !use(h.nodes[i]) {
		i++
	}
	if typical {
		h.searched[key] = i
	}
	for _, c := range pl.victims {
		c.pretend(safe)
	}
	if pl.placed < k.batch() {
		return nil
	}
	return pl
}

// pretend changes a container's fate in the sums alone.
func (c *Allocation) pretend(to fate) {
	c.countDoomed(-1)
	c.fate = to
	c.countDoomed(+1)
}

// clear adds to the plan the victims that make room for one more container on
// the node, or leaves it as it is and returns false.
func (h *hunt) clear(pl *plan, at spot) bool {
	var chosen []*Allocation
	for _, c := range slices.SortedFunc(slices.Values(at.node.allocations), victimOrder) {
		if c.fate == safe && h.mayTake(c, pl) && pl.helpedBy(c, at) {
			c.pretend(warned)
			chosen = append(chosen, c)
		}
	}
	enough := !pl.helpedBy(nil, at)
	// A large victim may have made smaller ones before it needless.
	for _, c := range slices.Backward(chosen) {
		c.pretend(safe)
		if enough && pl.helpedBy(nil, at) {
			c.pretend(warned)
			pl.victims = append(pl.victims, c)
		}
	}
	return enough
}

// helpedBy reports whether one more container on the node still lacks something
// that c holds: room there, or headroom under a maximum. With no c, it reports
// whether anything is lacking at all.
func (pl *plan) helpedBy(c *Allocation, at spot) bool {
	k, n := pl.ask, at.node
	lacks := func(room vec, count int) bool {
		for d, each := range k.size {
			if each > 0 && room[d] < each*int64(count) && (c == nil || c.size[d] > 0) {
				return true
			}
		}
		return false
	}
	room := n.free
	if len(n.reservations) > 0 && n.reservations[0].kind == preempting {
		room = n.open
	}
	if lacks(room.plus(&n.doomed, 1), at.count+1) {
		return true
	}
	for a := k.seat.leaf().parent; a != nil; a = a.parent {
		if !a.bounded {
			continue
		}
		pl.forHeadroom = pl.forHeadroom || lacks(a.headroom(), pl.placed+1)
		if lacks(a.headroom().plus(&a.doomed, 1), pl.placed+1) && (c == nil || a.queue.contains(c.seat.queue)) {
			return true
		}
	}
	return false
}

// mayTake reports whether c may be preempted for a plan: every queue that would lose
// it, up to the one that holds both, keeps its share.
func (h *hunt) mayTake(c *Allocation, pl *plan) bool {
	k, t, leaf := pl.ask, c.seat, c.seat.leaf()
	if !h.prey[leaf] || leaf.queue == k.seat.queue {
		return false
	}
	if c.Master && t.staying() != t.masters {
		return false
	}
	for a := leaf; !a.queue.contains(k.seat.queue); a = a.parent {
		if !a.keepsShare(a.staying().plus(&c.size, -1), &c.size, pl.first) {
			return false
		}
	}
	return true
}
