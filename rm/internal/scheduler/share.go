package scheduler

import "slices"

// epsilon absorbs rounding where shares are compared, as a relative error.
const epsilon = 1e-9

// scratch is memory that is used again from one call to the next.
type scratch struct {
	shapes [256]*shape
	asks   []*ask
	racks  []*rack
	jars   []jar
	marks  []mark
	seats  []*seat
}

// setQuotas divides the partition among the queues that are in use, whatever
// their demand. Masters are limited by this share rather than the true one,
// since an application shows no demand until its master runs.
func (s *Scheduler) setQuotas(p *partition) {
	var walk func(*account)
	walk = func(a *account) {
		if a.queue.leaf {
			s.reconsiderMasters(a)
			return
		}
		children := make([]*queue, len(a.children.accounts))
		for i, child := range a.children.accounts {
			children[i] = child.queue
		}
		for i, quota := range apportion(&a.quota, children, p.label, &p.scale) {
			a.children.accounts[i].quota = quota
			walk(a.children.accounts[i])
		}
	}
	p.root.quota = p.scale.amount()
	walk(p.root)
}

// setShares works out what every account would hold if resources were a liquid,
// poured in serving order until each had what it wants or none was left.
func (s *Scheduler) setShares(p *partition) {
	p.seats = emptied(p.seats)
	for i := range p.classes {
		p.classes[i].checked = false
	}
	p.measure(p.root)
	s.divide(p.root, p.scale.amount(), amount{})
}

// measure sums demand from the bottom up. A master is all or nothing, so masters
// are kept apart as a base: only the rest of a demand is scaled down, and keeps
// the proportions of the tasks.
func (p *partition) measure(a *account) {
	a.base, a.extra, a.share, a.clipped = amount{}, amount{}, amount{}, false
	if t := a.seat; t != nil {
		p.seats = append(p.seats, t)
		base, all := t.masters, t.used.plus(&t.pending, 1)
		if base == (vec{}) && t.waiting > 0 && t.head().master {
			base = t.head().size
		}
		all.add(&base, -1)
		a.base, a.extra = base.amount(), all.amount()
	}
	for _, child := range a.children.accounts {
		p.measure(child)
		a.base.add(&child.base, 1)
		a.extra.add(&child.extra, 1)
		a.clipped = a.clipped || child.clipped
	}
	isQueue := a.seat == nil && !a.isUser
	if isQueue {
		// Masters beyond a queue's quota have no better claim than tasks.
		f := a.quota.fraction(&a.base)
		a.extra.add(&a.base, 1-f)
		a.base = a.base.times(f)
	}
	var room amount
	for d := range room {
		room[d] = float64(min(a.ceiling[d], p.scale[d])) - a.base[d]
		// A shortage of something that few ask for must not shrink the demand
		// of all the others in the queue.
		if p.scale[d] == 0 || d >= firstNamed && a.seat == nil {
			a.extra[d] = max(0, min(a.extra[d], room[d]))
		}
	}
	if f := room.fraction(&a.extra); f < 1 {
		a.extra, a.clipped = a.extra.times(f), true
	}
}

// divide shares out room below a, and sets a's share to what was taken of it.
// Spare is what lies beyond the room and is in nobody's share.
func (s *Scheduler) divide(a *account, room, spare amount) {
	for d := range room {
		room[d] = min(room[d], float64(a.ceiling[d]))
		spare[d] = min(spare[d], float64(a.ceiling[d])-room[d])
	}
	a.room, a.share = room, amount{}
	if a.order == byArrival {
		s.divideInOrder(a)
		if a.leafBooks != nil && a.users != nil {
			a.spare = spare
			a.limitUsers()
		}
		return
	}
	left := s.divideByWeight(a)
	// A queue's share has the proportions of its demand as a whole, which may
	// not be those of a fair division within it. So those that want more also
	// get to draw on what nobody else could use.
	hungry := 0.0
	for _, child := range a.children.accounts {
		if child.clipped {
			hungry++
		}
	}
	for _, child := range a.children.accounts {
		if child.seat == nil {
			room, spare := child.share, spare
			if child.clipped {
				room.add(&left, 1/hungry)
			} else {
				spare.add(&left, 1)
			}
			s.divide(child, room, spare)
		}
		a.share.add(&child.share, 1)
	}
}

// divideInOrder serves the applications below a one after another. Where users
// are limited, each user gets an equal part before anyone gets more.
func (s *Scheduler) divideInOrder(a *account) {
	seats := a.appendSeats(s.scratch.seats[:0])
	slices.SortFunc(seats, func(x, y *seat) int { return compareApps(x.app, y.app) })
	give := func(t *seat, want *amount, userPart float64) {
		f := 1.0
		for at := t.parent; at != a.parent; at = at.parent {
			room := at.ceiling.amount()
			for d := range room {
				if at == a {
					room[d] = a.room[d]
				} else if at.isUser {
					room[d] = min(room[d], a.room[d]*userPart)
				}
			}
			room.add(&at.share, -1)
			f = min(f, room.fraction(want))
		}
		for at := &t.account; at != a.parent; at = at.parent {
			at.share.add(want, f)
		}
		*want = want.times(1 - f)
	}
	for _, t := range seats {
		if t.base != (amount{}) {
			base := t.base
			give(t, &base, 1)
		}
	}
	if a.leafBooks != nil && a.users != nil {
		for _, t := range seats {
			give(t, &t.extra, a.queue.userPart(len(a.users)))
		}
	}
	for _, t := range seats {
		give(t, &t.extra, 1)
	}
	s.scratch.seats = emptied(seats)
}

func (a *account) appendSeats(seats []*seat) []*seat {
	if a.seat != nil {
		return append(seats, a.seat)
	}
	for _, child := range a.children.accounts {
		seats = child.appendSeats(seats)
	}
	return seats
}

// owed is how many more containers of a size fit in the seat's share, going by
// the resource that the size takes most of. It is negative above the share.
func (t *seat) owed(size, holding *vec) float64 {
	each := size.amount()
	d := t.partition.scarcest(&each)
	if each[d] == 0 {
		return 0
	}
	return (t.share[d] - float64(holding[d])) / each[d]
}

// sliver is the least part of a container that counts as a share at all, and
// the error allowed in counting containers.
const sliver = 1e-6

// entitled reports whether k's next grant is within its application's share, or
// the application has some share and no task to show for it.
func (k *ask) entitled() bool {
	t := k.seat
	holding := t.used.plus(&t.reserved, 1)
	owed := t.owed(&k.size, &holding)
	return owed+sliver >= float64(k.batch()) || owed > sliver && t.tasks == 0 && t.reserved == vec{}
}
