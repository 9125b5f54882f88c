package scheduler

import (
	"math"
	"slices"

	"github.com/bobbin-run/bobbin/rm/queues"
)

// An account records what a queue, a user or an application holds and wants in one partition.
// Accounts form a tree: queues, then users where a leaf queue limits them or shares between them,
// then applications. An account other than root exists only while there is an application below it.
type account struct {
	parent      *account
	slot        int // its index among the parent's children
	partition   *partition
	queue       *queue      // for a user or an application, the leaf queue that it is in
	asApp       *appAccount // set if this is an application's account
	weight      float64
	tasks       int // containers that are not masters
	order       order
	isUser      bool
	bounded     bool // max limits at least one resource
	hasMin      bool
	masterCount int32
	used        vec
	children    tournament

	// max is the limit in force. It equals ceiling, except that a user's falls as other users ask.
	max      vec
	reserved vec // set aside on nodes, and counted against max
	ceiling  vec // the limit that the configuration sets
	masters  vec // the part of used that masters hold
	marked   vec // the part of used that is being preempted: warned or killed

	// reservations are those of the asks below a bounded account. When it releases a container,
	// they are tried again, since max may have been what held them back.
	reservations []*reservation
	user         string
	asking       int // how many children have asks: a user's applications, or a leaf's users

	// The review computes the rest.
	quota                   amount // the share that it would get if every queue in use wanted everything
	baseDemand, extraDemand amount // its demand: for masters, which cannot be scaled down, and for the rest
	unsatisfied             bool   // it wants more than its ceiling or its share gives it
	room                    amount // what there was to divide among the children
	share                   amount // its fair share, given everyone's present demand

	*leafState
	*claimState
}

// leafState is what only the account of a leaf queue has. It is nil in every other account.
type leafState struct {
	users map[string]*account
	idle  amount // what it could hold beyond its room, because no other queue wants it
}

// order is how an account ranks its children.
type order uint8

const (
	byMemory   order = iota // least memory over weight
	byDominant              // least dominant share over weight
	byArrival               // by the priority, then submission, of applications
)

// account returns the queue's account, and opens it and its ancestors' if need be.
func (p *partition) account(q *queue) *account {
	if a := p.accounts[q]; a != nil {
		return a
	}
	a := &account{partition: p, queue: q, weight: q.weight, order: q.order, hasMin: q.hasMin}
	if q.leaf {
		a.leafState, a.claimState = &leafState{}, newClaimState()
	}
	a.setCeiling()
	if q.parent != nil {
		p.account(q.parent).adopt(a)
	}
	p.accounts[q] = a
	return a
}

func (a *account) adopt(child *account) {
	child.parent = a
	a.children.add(child)
}

func (a *account) userAccount(name string) *account {
	if a.users == nil {
		a.users = map[string]*account{}
	}
	if a.users[name] == nil {
		u := &account{partition: a.partition, queue: a.queue, order: byArrival, isUser: true, user: name}
		if a.queue.sharesByUser() {
			u.order, u.weight, u.claimState = byMemory, 1, newClaimState()
		}
		u.setCeiling()
		a.adopt(u)
		a.users[name] = u
	}
	return a.users[name]
}

// close removes an empty account, and the ancestors that this leaves empty.
func (a *account) close() {
	for ; a.parent != nil && len(a.children.accounts) == 0; a = a.parent {
		a.parent.children.remove(a)
		if a.isUser {
			delete(a.parent.users, a.user)
		} else if a.asApp == nil {
			delete(a.partition.accounts, a.queue)
		}
	}
	a.refresh()
}

func (a *account) setCeiling() {
	switch p := a.partition; {
	case a.asApp != nil:
		a.ceiling = noLimit()
	case a.isUser:
		a.ceiling = a.queue.userCeiling(&p.scale)
	default:
		a.ceiling = a.queue.ceiling(p.label, &p.scale)
	}
	a.max, a.bounded = a.ceiling, a.isUser && a.queue.limitsUsers() || a.ceiling != noLimit()
}

// refresh re-ranks the account and its ancestors.
func (a *account) refresh() {
	for ; a.parent != nil; a = a.parent {
		a.parent.children.set(a.slot, a.entry())
	}
}

// entry is the account's place in its parent's order. It is zero if the account wants nothing that
// fits under its maximum.
func (a *account) entry() entry {
	var e entry
	if acct := a.asApp; acct != nil {
		e = entry{
			wants: acct.wants, rank: -float64(acct.priority), submitted: acct.submitted,
			entrant: entrant{seq: uint32(acct.seq)},
		}
	} else {
		e = a.children.top()
	}
	if e.wants != 0 && a.maxApplies() {
		room := a.headroom()
		e.wants = a.partition.classesFitting(&room, e.wants)
	}
	if e.wants == 0 {
		return entry{}
	}
	e.slot = int32(a.slot)
	if a.parent.order != byArrival {
		e.rank = a.load(&a.used)
		if a.asApp == nil && !a.isUser {
			e.seq = 0 // queues that tie go by name
		}
	}
	return e
}

// load ranks an account by what it holds. The lowest load is served first: accounts below their
// minimum, which get a negative one, then the rest by use over weight, and last those with no
// weight.
func (a *account) load(used *vec) float64 {
	const weightless = 1e6 // above any use over weight
	if a.hasMin {
		if f := a.queue.partOfMin(used); f < 1 {
			return f - 1
		}
	}
	use := float64(used[memory]) * a.partition.unit[memory]
	if a.parent.order == byDominant {
		use = a.partition.dominantShare(used.amount())
	}
	// Break a tie in favour of the account with more masters, since it has fewer tasks.
	use *= 1 - epsilon*float64(a.masterCount)
	if a.weight == 0 {
		return weightless + use
	}
	return use / a.weight
}

// maxApplies reports whether max is enforced now. A user's first task is always allowed.
func (a *account) maxApplies() bool { return a.bounded && (!a.isUser || a.tasks > 0) }

// headroom is what max leaves after what is used and reserved.
func (a *account) headroom() vec {
	room := a.max
	for d := range room {
		room[d] -= a.used[d] + a.reserved[d]
	}
	return room
}

// blockingAccount returns the account whose maximum keeps the ask from being granted, if any. An
// ask with a reservation may use the headroom that reservations have set aside.
func (ask *pendingAsk) blockingAccount() *account {
	need := ask.need()
	for a := ask.owner.parent; a != nil; a = a.parent {
		if !a.maxApplies() {
			continue
		}
		room := a.headroom()
		if ask.hasRoomReserved() {
			room.add(&a.reserved, 1)
		}
		if !room.covers(&need) {
			return a
		}
	}
	return nil
}

// limitUsers sets the limits of a leaf's users: an equal split of what the
// queue could hold among those with asks, but no less than the minimum percent.
func (a *account) limitUsers() {
	p, q := a.partition, a.queue
	ceiling := q.userCeiling(&p.scale)
	limit := ceiling
	if part := q.userPart(a.asking); part < 1 {
		guarantee := q.guaranteed()
		for d := range limit {
			whole := max(a.room[d]+a.idle[d], guarantee*float64(p.scale[d]))
			limit[d] = min(limit[d], portion(whole, part, d))
		}
	}
	changed := false
	for _, u := range a.children.accounts {
		u.ceiling = ceiling
		if u.max != limit {
			u.max, changed = limit, true
			a.children.set(u.slot, u.entry())
		}
	}
	if changed {
		a.refresh()
		p.unparkIf(func(ask *pendingAsk) bool { return ask.wait == forLimit && ask.owner.parent.parent == a })
	}
}

// portion is a part of a total in dimension d. Named resources round up, or
// half of one GPU would be none.
func portion(total, part float64, d int) int64 {
	n := min(total*part, unbounded)
	if d >= firstNamed {
		return int64(math.Ceil(n * (1 - epsilon)))
	}
	return int64(n * (1 + 1e-14)) // so that a rounding error does not cost a whole unit
}

func (q *queue) limitsUsers() bool {
	return q.kind == queues.Capacity && (q.config.UserLimitFactor != nil || q.userPart(math.MaxInt) < 1)
}

// userPart is the part of the queue that each of so many users may hold.
func (q *queue) userPart(users int) float64 {
	return max(1/float64(max(users, 1)), or(q.config.MinUserLimitPercent, 100)/100)
}

func (q *queue) userCeiling(total *vec) vec {
	limit := noLimit()
	if factor := q.config.UserLimitFactor; factor != nil {
		part := q.guaranteed() * *factor
		for d := range limit {
			limit[d] = portion(float64(total[d]), part, d)
		}
	}
	return limit
}

// without returns list with item, which must be in it, left out.
func without[T comparable](list []T, item T) []T {
	i := slices.Index(list, item)
	return slices.Delete(list, i, i+1)
}
