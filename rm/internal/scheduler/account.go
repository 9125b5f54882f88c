package scheduler

import (
	"math"
	"slices"

	"github.com/bobbin-run/bobbin/rm/queues"
)

// An account is the books of a queue, a user or an application in one
// partition. Accounts form a tree: queues, then users where a leaf limits
// them, then applications. An account other than root exists only while there
// is an application below it.
type account struct {
	parent      *account
	slot        int // in the parent's ladder
	partition   *partition
	queue       *queue // for a user or an application, its leaf
	seat        *seat  // set for an application
	weight      float64
	tasks       int // containers that are not masters
	order       order
	isUser      bool
	bounded     bool // max binds something
	hasMin      bool
	masterCount int32
	used        vec
	children    ladder

	// max is the bound in force: ceiling, or for a user what the other users
	// leave of it.
	max      vec
	reserved vec // set aside on nodes, and counted against max
	ceiling  vec
	masters  vec // the part of used that masters hold
	doomed   vec // the part that is warned or killed

	// reservations are those below a bounded account, which its headroom may
	// be holding back.
	reservations []*reservation
	user         string
	asking       int // seats below a user, or users below a leaf, that have asks

	// Worked out by the review.
	quota       amount // the share if every queue in use wanted everything
	base, extra amount // demand: for masters, and beyond them
	clipped     bool   // demand was cut down to what could be held
	room        amount // what there was to divide among the children
	share       amount

	*leafBooks
}

// leafBooks is what only the account of a leaf queue has.
type leafBooks struct {
	users        map[string]*account
	unadmitted   askHeap // masters over the queue's limit for them
	admitted     vec     // masters within it that have no container yet
	dying        vec     // the part of doomed that is killed
	spare        amount  // what it could hold beyond its room, at no other queue's cost
	listed       bool    // in Scheduler.admitting
	starvedSince instant
	taking       bool // starved for the whole timeout, and not yet made whole
}

// order is how an account ranks its children.
type order uint8

const (
	byMemory   order = iota // least memory over weight
	byDominant              // least dominant share over weight
	byArrival               // by the priority, then submission, of applications
)

func (p *partition) account(q *queue) *account {
	if a := p.accounts[q]; a != nil {
		return a
	}
	a := &account{partition: p, queue: q, weight: q.weight, order: q.order, hasMin: q.hasMin}
	if q.leaf {
		a.leafBooks = &leafBooks{starvedSince: never}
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
		} else if a.seat == nil {
			delete(a.partition.accounts, a.queue)
		}
	}
	a.refresh()
}

func (a *account) setCeiling() {
	switch p := a.partition; {
	case a.seat != nil:
		a.ceiling = noLimit()
	case a.isUser:
		a.ceiling = a.queue.userCeiling(&p.scale)
	default:
		a.ceiling = a.queue.ceiling(p.label, &p.scale)
	}
	a.max, a.bounded = a.ceiling, a.isUser || a.ceiling != noLimit()
}

// refresh re-ranks the account and its ancestors.
func (a *account) refresh() {
	for ; a.parent != nil; a = a.parent {
		a.parent.children.set(a.slot, a.rung())
	}
}

// rung is the account's standing among its siblings.
func (a *account) rung() rung {
	var r rung
	if t := a.seat; t != nil {
		r = rung{wants: t.wants, rank: -float64(t.priority), submitted: t.submitted, holder: holder{seq: uint32(t.seq)}}
	} else {
		r = a.children.top()
	}
	if r.wants != 0 && a.binds() {
		room := a.headroom()
		r.wants = a.partition.within(&room, r.wants)
	}
	if r.wants == 0 {
		return rung{}
	}
	r.slot = int32(a.slot)
	if a.parent.order != byArrival {
		r.rank = a.load(&a.used)
		if a.seat == nil {
			r.seq = 0 // queues that tie go by name
		}
	}
	return r
}

// load ranks an account by what it holds: first those below their minimum,
// then the rest by use over weight, and last those with no weight.
func (a *account) load(used *vec) float64 {
	const weightless = 1e6 // above any use over weight
	if a.hasMin {
		if f := a.queue.partOfMin(used); f < 1 {
			return f - 1
		}
	}
	use := float64(used[memory]) * a.partition.unit[memory]
	if a.parent.order == byDominant {
		use = a.partition.dominant(used.amount())
	}
	// Of two that hold the same, the one with more masters has fewer tasks to show for it.
	use *= 1 - epsilon*float64(a.masterCount)
	if a.weight == 0 {
		return weightless + use
	}
	return use / a.weight
}

// binds reports whether max holds now. A user's first task is always allowed.
func (a *account) binds() bool { return a.bounded && (!a.isUser || a.tasks > 0) }

func (a *account) headroom() vec {
	room := a.max
	for d := range room {
		room[d] -= a.used[d] + a.reserved[d]
	}
	return room
}

// limiter returns the account whose maximum keeps k from being granted, if any.
// An ask with a reservation has had its headroom set aside.
func (k *ask) limiter() *account {
	need := k.need()
	for a := k.seat.parent; a != nil; a = a.parent {
		if !a.binds() {
			continue
		}
		room := a.headroom()
		if k.hasRoomReserved() {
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
			whole := max(a.room[d]+a.spare[d], guarantee*float64(p.scale[d]))
			limit[d] = min(limit[d], portion(whole, part, d))
		}
	}
	changed := false
	for _, u := range a.children.accounts {
		u.ceiling = ceiling
		if u.max != limit {
			u.max, changed = limit, true
			a.children.set(u.slot, u.rung())
		}
	}
	if changed {
		a.refresh()
		p.unparkIf(func(k *ask) bool { return k.wait == forLimit && k.seat.parent.parent == a })
	}
}

// portion is a part of a total in dimension d. Named resources round up, or
// half of one GPU would be none.
func portion(total, part float64, d int) int64 {
	n := min(total*part, unbounded)
	if d >= firstNamed {
		return int64(math.Ceil(n * (1 - epsilon)))
	}
	return int64(n * (1 + 1e-14))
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
