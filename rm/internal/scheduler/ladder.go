package scheduler

// A ladder orders the children of one account. It is a tournament tree: each
// rung holds the first in order of the accounts below it, and the classes that
// any of them wants. Children that want nothing take no part.
type ladder struct {
	accounts []*account
	rungs    []rung // 1 is the top; account i is at len(rungs)/2 + i
}

// A rung holds no pointer, so the collector passes over it, and two siblings
// share a cache line. With four fields the compiler keeps it in registers.
type rung struct {
	wants     classSet
	rank      float64 // lowest first; the rest break ties
	submitted int64
	holder
}

type holder struct {
	seq  uint32 // of arrival; it may wrap, as it only orders ties
	slot int32  // of the account
}

func (l *ladder) before(r, o rung) bool {
	switch {
	case r.wants == 0 || o.wants == 0:
		return o.wants == 0
	case r.rank != o.rank:
		return r.rank < o.rank
	case r.submitted != o.submitted:
		return r.submitted < o.submitted
	case r.seq != o.seq:
		return r.seq < o.seq
	}
	return l.accounts[r.slot].queue.path < l.accounts[o.slot].queue.path
}

func (l *ladder) top() rung {
	if len(l.rungs) == 0 {
		return rung{}
	}
	return l.rungs[1]
}

func (l *ladder) add(a *account) {
	if width := len(l.rungs) / 2; len(l.accounts) == width {
		old := l.rungs[width:]
		l.rungs = make([]rung, max(2, 4*width))
		for i, r := range old {
			l.set(i, r)
		}
	}
	a.slot = len(l.accounts)
	l.accounts = append(l.accounts, a)
}

func (l *ladder) remove(a *account) {
	end := len(l.accounts) - 1
	last, moved := l.accounts[end], l.rungs[len(l.rungs)/2+end]
	l.set(a.slot, rung{})
	l.set(end, rung{})
	l.accounts[a.slot], last.slot = last, a.slot
	l.accounts[end], l.accounts = nil, l.accounts[:end]
	if last != a {
		l.set(last.slot, moved)
	}
}

// set enters the standing of the account in slot.
func (l *ladder) set(slot int, r rung) {
	r.slot = int32(slot)
	if r.wants == 0 {
		r = rung{}
	}
	for i := len(l.rungs)/2 + slot; ; i /= 2 {
		at := &l.rungs[i]
		if at.rank == r.rank && at.wants == r.wants && at.holder == r.holder && at.submitted == r.submitted {
			return
		}
		*at = r
		if i == 1 {
			return
		}
		sibling := l.rungs[i^1]
		wants := r.wants | sibling.wants
		if !l.before(r, sibling) {
			r = sibling
		}
		r.wants = wants
	}
}

// first returns the first account in order that wants one of the classes, of
// which there must be one.
func (l *ladder) first(classes classSet) *rung {
	return l.search(1, classes, nil)
}

// search returns the better of best and the first match below rung i.
func (l *ladder) search(i int, classes classSet, best *rung) *rung {
	r := &l.rungs[i]
	if r.wants&classes == 0 || best != nil && !l.before(*r, *best) {
		return best
	}
	if i >= len(l.rungs)/2 {
		return r
	}
	if r.wants&^classes == 0 { // everyone below matches, so the winner does
		return &l.rungs[len(l.rungs)/2+int(r.slot)]
	}
	near := 2 * i
	if l.rungs[near].slot != r.slot {
		near++
	}
	return l.search(near^1, classes, l.search(near, classes, best))
}
