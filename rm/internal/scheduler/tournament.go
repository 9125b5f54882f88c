package scheduler

// A tournament keeps the children of one account in serving order. It is a tournament tree: the
// leaves are the children's entries, and each inner entry is a copy of the winner of the two below
// it, with the classes that any child below it wants. Children that want nothing never win.
type tournament struct {
	accounts []*account
	entries  []entry // the root is at 1, and the children of i are at 2i and 2i+1
}

// An entry is the sort key of an account, and the classes that it wants.
//
// It holds no pointer, so the garbage collector skips it, and two siblings share a cache line. The
// compiler keeps a struct of up to four fields in registers, which is why two are grouped in
// entrant.
type entry struct {
	wants     classSet
	rank      float64 // lowest first; the rest break ties
	submitted int64
	entrant
}

type entrant struct {
	seq  uint32 // the order of arrival; it may wrap, as it only breaks ties
	slot int32  // the account's index in tournament.accounts
}

func (t *tournament) before(e, o entry) bool {
	switch {
	case e.wants == 0 || o.wants == 0:
		return o.wants == 0
	case e.rank != o.rank:
		return e.rank < o.rank
	case e.submitted != o.submitted:
		return e.submitted < o.submitted
	case e.seq != o.seq:
		return e.seq < o.seq
	}
	return t.accounts[e.slot].queue.path < t.accounts[o.slot].queue.path
}

func (t *tournament) top() entry {
	if len(t.entries) == 0 {
		return entry{}
	}
	return t.entries[1]
}

// leaf returns the entry of the account in slot.
func (t *tournament) leaf(slot int) *entry { return &t.entries[len(t.entries)/2+slot] }

func (t *tournament) add(a *account) {
	if width := len(t.entries) / 2; len(t.accounts) == width {
		old := t.entries[width:]
		t.entries = make([]entry, max(2, 4*width))
		for i, e := range old {
			t.set(i, e)
		}
	}
	a.slot = len(t.accounts)
	t.accounts = append(t.accounts, a)
}

func (t *tournament) remove(a *account) {
	end := len(t.accounts) - 1
	last, moved := t.accounts[end], *t.leaf(end)
	t.set(a.slot, entry{})
	t.set(end, entry{})
	t.accounts[a.slot], last.slot = last, a.slot
	t.accounts[end], t.accounts = nil, t.accounts[:end]
	if last != a {
		t.set(last.slot, moved)
	}
}

// set replaces the entry of the account in slot, and replays the matches above it until one ends
// as before.
func (t *tournament) set(slot int, e entry) {
	e.slot = int32(slot)
	if e.wants == 0 {
		e = entry{}
	}
	for i := len(t.entries)/2 + slot; ; i /= 2 {
		at := &t.entries[i]
		if at.rank == e.rank && at.wants == e.wants && at.entrant == e.entrant && at.submitted == e.submitted {
			return
		}
		*at = e
		if i == 1 {
			return
		}
		sibling := t.entries[i^1]
		wants := e.wants | sibling.wants
		if !t.before(e, sibling) {
			e = sibling
		}
		e.wants = wants
	}
}

// first returns the first account in order that wants one of the classes, of
// which there must be one.
func (t *tournament) first(classes classSet) *entry {
	return t.search(1, classes, nil)
}

// search returns the first account below entry i that wants one of the classes, unless best comes
// before it.
func (t *tournament) search(i int, classes classSet, best *entry) *entry {
	e := &t.entries[i]
	if e.wants&classes == 0 || best != nil && !t.before(*e, *best) {
		return best
	}
	if i >= len(t.entries)/2 {
		return e
	}
	if e.wants&^classes == 0 { // every class that is wanted below will do, so the winner is the answer
		return t.leaf(int(e.slot))
	}
	// Search the winner's side first: what it finds there usually rules out the other side at once.
	winner, loser := 2*i, 2*i+1
	if t.entries[winner].slot != e.slot {
		winner, loser = loser, winner
	}
	return t.search(loser, classes, t.search(winner, classes, best))
}
