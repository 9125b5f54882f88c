package scheduler

import (
	"cmp"
	"slices"

	"github.com/bobbin-run/bobbin/rm/queues"
)

// A preemptionRound is one search for containers to preempt. It warns a container only as part of
// a set that makes room on one node for a particular ask, and reserves that room in the same step.
type preemptionRound struct {
	s *Scheduler
	p *partition
	// overShare says which claimants could lose containers when the round began.
	overShare map[*account]bool
	// nodes are the candidates: first those where room is coming free already, then those with
	// containers of the claimants in overShare, in the order in which these would be taken.
	nodes  []*node
	listed map[*node]bool
	// nodesOf has those among them with containers of each leaf that shares between users.
	nodesOf map[*account][]*node
	// searched is how many of the nodes, from the first, have been found to be of no use to such
	// an ask.
	searched map[searchKey]int
	taken    vec // what the round has warned
}

// A searchKey stands for all the asks that the same victims would help.
type searchKey struct {
	size   vec
	within *account // the starved leaf, if only its own nodes are searched, and otherwise its parent
	first  bool
}

func newPreemptionRound(s *Scheduler, p *partition) *preemptionRound {
	round := &preemptionRound{
		s: s, p: p, overShare: map[*account]bool{}, listed: map[*node]bool{}, searched: map[searchKey]int{},
		nodesOf: map[*account][]*node{},
	}
	var containers []*Allocation
	for _, acct := range p.appAccounts {
		claimant := acct.claimant()
		if _, known := round.overShare[claimant]; !known {
			round.overShare[claimant] = claimant.preemptable()
		}
		if round.overShare[claimant] || acct.marked != (vec{}) {
			containers = append(containers, acct.containers...)
		}
	}
	containers = slices.DeleteFunc(containers, func(c *Allocation) bool { return c == nil })
	slices.SortFunc(containers, victimOrder)
	type leafOnNode struct {
		leaf *account
		node *node
	}
	seen := map[leafOnNode]bool{}
	for _, c := range containers {
		if at := (leafOnNode{c.owner.leaf(), c.node}); c.owner.queue.sharesByUser() && !seen[at] {
			seen[at], round.nodesOf[at.leaf] = true, append(round.nodesOf[at.leaf], c.node)
		}
		if !round.listed[c.node] {
			round.listed[c.node], round.nodes = true, append(round.nodes, c.node)
		}
	}
	return round
}

// victimOrder puts those that are already being preempted first, masters last, and otherwise the
// newest first.
func victimOrder(a, b *Allocation) int {
	stage := func(c *Allocation) int {
		switch {
		case c.state != safe:
			return 0
		case c.Master:
			return 2
		}
		return 1
	}
	return cmp.Or(cmp.Compare(stage(a), stage(b)), oldestFirst(b, a))
}

// preemptable reports whether a claimant may lose containers.
func (a *account) preemptable() bool {
	q, staying := a.queue, a.staying()
	if q.kind == queues.Capacity && a.partition.dominantShare(staying.amount()) <= q.guaranteed()*(1+deadZone) {
		return false
	}
	return or(q.config.Preemptable, true) && !a.withinShare(staying)
}

func (round *preemptionRound) atLimit() bool {
	return round.p.dominantShare(round.taken.amount()) >= roundPart*(1-epsilon)
}

// relieve makes room for a starved claimant's applications in turn, until it has its share or the
// round has taken all that it may.
func (round *preemptionRound) relieve(claimant *account) {
	apps := claimant.appendApps(nil)
	apps = slices.DeleteFunc(apps, func(acct *appAccount) bool { return acct.waiting == 0 })
	if len(apps) == 0 {
		return
	}
	slices.SortFunc(apps, func(a, b *appAccount) int { return compareApps(a.app, b.app) })
	if claimant.isUser && claimant.tasks == 0 {
		round.evictMasters(apps[0].head())
	}
	for len(apps) > 0 && !round.atLimit() {
		apps = slices.DeleteFunc(apps, func(acct *appAccount) bool { return round.atLimit() || !round.relieveApp(acct) })
	}
	// One that no longer starves must wait out the whole timeout before it preempts again.
	if !round.atLimit() && claimant.reserved == (vec{}) && !claimant.starving() {
		claimant.starvedSince, claimant.mayPreempt = never, false
	}
}

// relieveApp makes room for the application's first ask that lacks it, and reports whether it
// could.
func (round *preemptionRound) relieveApp(acct *appAccount) bool {
	var ask *pendingAsk
	for other := range acct.asks() {
		covered := other.fullyReserved() && other.reservations[0].kind == preempting
		if !covered && (ask == nil || other.before(ask)) {
			ask = other
		}
	}
	if ask == nil || ask.wait == forLocality || ask.wait == forMasters || len(round.nodes) == 0 {
		return false
	}
	// Plan as if the ask's ordinary reservations were gone, but drop them only if there is a plan.
	var ordinary []*reservation
	if len(ask.reservations) > 0 && ask.reservations[0].kind != preempting {
		ordinary = slices.Clone(ask.reservations)
	}
	for _, r := range ordinary {
		r.addToSums(-1)
	}
	plan := round.plan(ask)
	for _, r := range ordinary {
		r.addToSums(+1)
	}
	if plan == nil {
		return false
	}
	for _, r := range ordinary {
		round.s.unreserve(r)
	}
	for _, at := range plan.placements {
		if n := at.node; len(n.reservations) > 0 && !n.reservedAs(preempting) {
			round.s.unreserve(n.reservations[0])
		}
	}
	r := round.s.addReservation(ask, preempting, plan.placements, round.s.now+round.s.grace+killTimeout)
	r.forHeadroom = plan.forHeadroom
	for _, c := range plan.victims {
		round.s.warn(c)
		round.taken.add(&c.size, 1)
	}
	return true
}

// A plan is room for an ask's next grant, and the containers that must go to make it. While the
// plan is being made, its victims count as warned in the sums.
type plan struct {
	ask         *pendingAsk
	placements  []placement
	victims     []*Allocation
	placed      int  // containers, in all the placements
	forHeadroom bool // a maximum above the ask's claimant is in the way too
	// first is set if the ask's claimant has no task, and none on the way.
	first bool
	// internal is set if the ask's queue may not grow, so that the victims must be its other users.
	internal bool
}

// plan returns how to make room for the ask's next grant, or nil. It changes nothing.
func (round *preemptionRound) plan(ask *pendingAsk) *plan {
	claimant, leaf, need := ask.owner.claimant(), ask.owner.leaf(), ask.need()
	first := claimant.hasNoTask() && !ask.gang
	if !ask.mayClaim() || !first && !claimant.shareHasRoomFor(&need) {
		return nil
	}
	for a := ask.owner.parent; a != claimant.parent; a = a.parent {
		if a.maxRulesOut(&need) {
			return nil // its own queue's or user's maximum is in the way, which no preemption changes
		}
	}
	pl, guard := &plan{ask: ask, first: first}, newMasterGuard(ask)
	if claimant.isUser {
		pl.internal = leaf.maxRulesOut(&need) || !leaf.hasNoTask() && !leaf.shareHasRoomFor(&need)
	}
	// use places as many containers as it can on n, and reports whether that completes the plan.
	use := func(n *node) bool {
		at := placement{node: n}
		for pl.placed < ask.batch() && guard.allows(n) && n.capacity.covers(&ask.size) && round.addVictims(pl, at) {
			at.count++
			pl.placed++
		}
		if at.count > 0 {
			pl.placements = append(pl.placements, at)
		}
		return pl.placed == ask.batch()
	}
	if ask.gang { // it first counts on the room that is free already
		for n := range round.p.nodes.withRoom(ask.classBit()) {
			if !round.listed[n] && len(n.reservations) == 0 && use(n) {
				break
			}
		}
	}
	// search skips the nodes that were of no use to a like ask, unless this one has conditions of its own.
	typical := !ask.gang && !guard.on && !ask.avoidsNodes()
	search := func(nodes []*node, within *account) {
		key, i := searchKey{ask.size, within, first}, 0
		if typical {
			i = round.searched[key]
		}
		for i < len(nodes) && !use(nodes[i]) {
			i++
		}
		if typical {
			round.searched[key] = i
		}
	}
	if !pl.internal || !typical {
		search(round.nodes, leaf.parent)
	}
	if typical && pl.placed == 0 { // what was of no use to another queue may hold this one's own victims
		search(round.nodesOf[leaf], leaf)
	}
	for _, c := range pl.victims {
		c.setStateInSums(safe)
	}
	if pl.placed < ask.batch() {
		return nil
	}
	return pl
}

// mayClaim reports whether the application's share is reason enough to preempt for the ask. Where a
// user is the claimant, a part of a container is enough: the parts that several applications are
// owed may add up to whole containers of their user's share.
func (ask *pendingAsk) mayClaim() bool {
	acct := ask.owner
	if !acct.claimant().isUser || ask.gang {
		return ask.entitled()
	}
	holding := acct.used.plus(&acct.reserved, 1)
	return acct.owed(&ask.size, &holding) > countEpsilon
}

func (a *account) hasNoTask() bool { return a.tasks == 0 && a.reserved == vec{} }

// shareHasRoomFor reports whether need, on top of what the account holds and has reserved, is within its share.
func (a *account) shareHasRoomFor(need *vec) bool {
	return a.withinShare(a.used.plus(&a.reserved, 1).plus(need, 1))
}

func (a *account) maxRulesOut(need *vec) bool {
	room := a.headroom()
	return a.maxApplies() && !room.covers(need)
}

// setStateInSums changes a container's state and the sums that follow from it, but tells nobody.
func (c *Allocation) setStateInSums(to allocationState) {
	c.countMarked(-1)
	c.state = to
	c.countMarked(+1)
}

// addVictims adds to the plan the victims that make room for one more container on
// the node, or leaves it as it is and returns false.
func (round *preemptionRound) addVictims(pl *plan, at placement) bool {
	var chosen []*Allocation
	for _, c := range slices.SortedFunc(slices.Values(at.node.allocations), victimOrder) {
		if c.state == safe && round.mayTake(c, pl) && pl.helpedBy(c, at) {
			c.setStateInSums(warned)
			chosen = append(chosen, c)
		}
	}
	enough := !pl.helpedBy(nil, at)
	// A large victim may have made smaller ones before it needless.
	for _, c := range slices.Backward(chosen) {
		c.setStateInSums(safe)
		if enough && pl.helpedBy(nil, at) {
			c.setStateInSums(warned)
			pl.victims = append(pl.victims, c)
		}
	}
	return enough
}

// helpedBy reports whether one more container on the node still lacks something
// that c holds: room there, or headroom under a maximum. With no c, it reports
// whether anything is lacking at all.
func (pl *plan) helpedBy(c *Allocation, at placement) bool {
	ask, n := pl.ask, at.node
	lacks := func(room vec, count int) bool {
		for d, each := range ask.size {
			if each > 0 && room[d] < each*int64(count) && (c == nil || c.size[d] > 0) {
				return true
			}
		}
		return false
	}
	room := n.free
	if n.reservedAs(preempting) {
		room = n.unreserved
	}
	if lacks(room.plus(&n.marked, 1), at.count+1) {
		return true
	}
	for a := ask.owner.claimant().parent; a != nil; a = a.parent {
		if !a.bounded {
			continue
		}
		pl.forHeadroom = pl.forHeadroom || lacks(a.headroom(), pl.placed+1)
		if lacks(a.headroom().plus(&a.marked, 1), pl.placed+1) && (c == nil || a.queue.contains(c.owner.queue)) {
			return true
		}
	}
	return false
}

// mayTake reports whether c may be preempted for a plan. Its queue must keep its share, or within one
// queue its user, and so must each ancestor that does not also hold the ask. A master goes only after
// all of its tasks.
func (round *preemptionRound) mayTake(c *Allocation, pl *plan) bool {
	taker, acct, claimant := pl.ask.owner, c.owner, c.owner.claimant()
	if !round.overShare[claimant] || claimant == taker.claimant() || pl.internal && acct.queue != taker.queue {
		return false
	}
	if c.Master && acct.staying() != acct.masters {
		return false
	}
	opponent := acct.opponent(taker)
	if opponent != claimant && (claimant.withinShare(claimant.staying()) || opponent.withinShare(opponent.used)) {
		return false // another queue takes only from the users above their shares, in a queue above its own
	}
	for a := opponent; !a.contains(taker); a = a.parent {
		if !a.keepsShare(a.staying().plus(&c.size, -1), &c.size, pl.first) {
			return false
		}
	}
	return true
}
