package scheduler

import (
	"cmp"
	"iter"
	"slices"
)

// A seat is an application's account, with its asks and containers there.
//
// Placement is bound by cache misses, so here, as in account, node, ask and
// Allocation, the fields that every grant touches come first.
type seat struct {
	app   *app
	wants classSet // the classes in ready
	// The application's place in the order of arrival.
	priority  int
	submitted int64
	seq       uint64
	ready     []bucket  // the unparked asks
	inline    [2]bucket // backs ready, for the usual master and one size of task
	parked    askHeap
	// held is its containers, oldest first. A released one leaves a nil, though
	// never at the end.
	held     []*Allocation
	holding  int     // how many of held are not nil
	waiting  int     // containers that its asks are for
	pending  vec     // and what they amount to
	feasible verdict // the last ask to pass its check
	account

	// byNode may hold asks that are over.
	byNode map[*node][]*ask

	giving bool // it should come down to target
	target vec
	// Until keepUntil, and within the partition's era keepEra, it gives nothing.
	keepUntil instant
	keepEra   int
	kept      int // times over in this era
}

type bucket struct {
	class int
	asks  askHeap
}

// seat returns the application's account in p, opening it if need be.
func (a *app) seat(p *partition) *seat {
	for _, t := range a.seats {
		if t.partition == p {
			return t
		}
	}
	parent := p.account(a.queue)
	if a.queue.limitsUsers() {
		parent = parent.userAccount(a.User)
	}
	t := &seat{
		app: a, priority: a.Priority, submitted: a.submitted, seq: a.seq,
		account: account{partition: p, queue: a.queue, weight: a.weight()},
	}
	t.seat, t.ready = t, t.inline[:0]
	t.setCeiling()
	parent.adopt(&t.account)
	if a.seats == nil {
		a.seats = a.inline[:0]
	}
	a.seats = append(a.seats, t)
	p.era++
	return t
}

func (t *seat) leaf() *account {
	if t.parent.isUser {
		return t.parent.parent
	}
	return t.parent
}

func (t *seat) hold(c *Allocation) {
	if len(t.held) == cap(t.held) && 2*t.holding <= len(t.held) {
		t.held = slices.DeleteFunc(t.held, func(c *Allocation) bool { return c == nil })
		for i, c := range t.held {
			c.slot = int32(i)
		}
	}
	c.seat, c.slot, t.held = t, int32(len(t.held)), append(t.held, c)
	t.holding++
}

func (t *seat) drop(c *Allocation) {
	t.held[c.slot] = nil
	t.holding--
	if int(c.slot) == len(t.held)-1 {
		for len(t.held) > 0 && t.newest() == nil {
			t.held = t.held[:len(t.held)-1]
		}
	}
}

func (t *seat) newest() *Allocation {
	if len(t.held) == 0 {
		return nil
	}
	return t.held[len(t.held)-1]
}

func (t *seat) countPending(k *ask, by int) {
	was := t.waiting > 0
	t.waiting += by
	t.pending.add(&k.size, by)
	if k.master {
		t.leaf().admitted.add(&k.size, by)
	}
	if user := t.parent; user.isUser && was != (t.waiting > 0) {
		step, wasAsking := cmp.Compare(by, 0), user.asking > 0
		user.asking += step
		if wasAsking != (user.asking > 0) {
			user.parent.asking += step
			user.parent.limitUsers()
		}
	}
}

// offer puts an ask where the search will find it, and retract takes it out.
func (t *seat) offer(k *ask) {
	i := t.bucket(k.class)
	if i < 0 {
		// An empty bucket is used again, to keep its memory.
		i = slices.IndexFunc(t.ready, func(b bucket) bool { return len(b.asks) == 0 })
		if i < 0 {
			i, t.ready = len(t.ready), append(t.ready, bucket{})
		}
		t.ready[i].class = int(k.class)
	}
	t.ready[i].asks.push(k.entry())
	if t.wants&k.classBit() == 0 {
		t.wants |= k.classBit()
		t.refresh()
	}
}

func (t *seat) retract(k *ask) {
	asks := &t.ready[t.bucket(k.class)].asks
	asks.remove(k)
	if len(*asks) == 0 {
		t.wants &^= k.classBit()
		t.refresh()
	}
}

func (t *seat) bucket(class uint8) int {
	for i := range t.ready {
		if t.ready[i].class == int(class) {
			return i
		}
	}
	return -1
}

// first returns the seat's first unparked ask among the classes.
func (t *seat) first(classes classSet) *ask { return t.lead(classes, nil).top() }

// head returns the seat's first ask of all, or nil.
func (t *seat) head() *ask { return t.lead(t.wants, t.parked).top() }

func (t *seat) lead(classes classSet, best askHeap) askHeap {
	for _, b := range t.ready {
		if classes&(1<<b.class) != 0 && b.asks.leads(best) {
			best = b.asks
		}
	}
	return best
}

// asks yields the seat's active asks, in no useful order.
func (t *seat) asks() iter.Seq[*ask] {
	return func(yield func(*ask) bool) {
		for _, b := range append(slices.Clip(t.ready), bucket{asks: t.parked}) {
			for _, e := range b.asks {
				if !yield(e.ask) {
					return
				}
			}
		}
	}
}

func (k *ask) park(why wait) {
	k.seat.retract(k)
	k.seat.parked.push(k.entry())
	k.wait = why
	if why != forLocality {
		p := k.seat.partition
		k.parkedAt, p.parked = int32(len(p.parked)), append(p.parked, k)
	}
}

func (k *ask) unpark() {
	if k.wait == notParked {
		return
	}
	if p := k.seat.partition; k.wait != forLocality {
		end := len(p.parked) - 1
		last := p.parked[end]
		p.parked[k.parkedAt], last.parkedAt = last, k.parkedAt
		p.parked[end], p.parked = nil, p.parked[:end]
	}
	k.wait = notParked
	k.seat.parked.remove(k)
	k.seat.offer(k)
}

func (p *partition) unparkIf(helped func(*ask) bool) {
	for i := len(p.parked) - 1; i >= 0; i-- {
		if k := p.parked[i]; helped(k) {
			k.unpark()
		}
	}
}

func (p *partition) unparkAll() { p.unparkIf(func(*ask) bool { return true }) }
