package scheduler

import (
	"cmp"
	"iter"
	"slices"
)

// An appAccount is an application's account in one partition, with its asks and containers there.
//
// Placement's speed is bound by cache misses. So here, as in account, node, pendingAsk and
// Allocation, the fields that every grant touches come first.
type appAccount struct {
	app   *app
	wants classSet // the classes in ready
	// The application's place in the order of arrival.
	priority  int
	submitted int64
	seq       uint64
	ready     []bucket  // the asks that are not parked, by class
	inline    [2]bucket // backs ready, for the usual master and one size of task
	parked    askHeap
	// containers are oldest first. A released one leaves a nil, though never at the end.
	containers     []*Allocation
	containerCount int      // how many of containers are not nil
	waiting        int      // containers that its asks are for
	pending        vec      // and what they amount to
	feasible       fitCheck // the last ask to pass its check
	account

	// byNode lists the asks that prefer each node. It may also hold asks that have ended.
	byNode map[*node][]*pendingAsk

	giving bool // it should come down to target
	target vec
	// It is asked to give nothing back until backoffUntil, unless the partition's generation has
	// moved on from backoffGeneration.
	backoffUntil      instant
	backoffGeneration int
	backoffDoublings  int // how often the back-off has doubled in this generation
}

// A bucket is an application's ready asks of one class.
type bucket struct {
	class int
	asks  askHeap
}

// accountIn returns the application's account in p, opening it if need be.
func (a *app) accountIn(p *partition) *appAccount {
	for _, acct := range a.accounts {
		if acct.partition == p {
			return acct
		}
	}
	parent := p.account(a.queue)
	if a.queue.limitsUsers() || a.queue.sharesByUser() {
		parent = parent.userAccount(a.User)
	}
	acct := &appAccount{
		app: a, priority: a.Priority, submitted: a.submitted, seq: a.seq,
		account: account{partition: p, queue: a.queue, weight: a.weight()},
	}
	acct.asApp, acct.ready = acct, acct.inline[:0]
	acct.setCeiling()
	parent.adopt(&acct.account)
	if a.accounts == nil {
		a.accounts = a.inline[:0]
	}
	a.accounts = append(a.accounts, acct)
	p.generation++
	return acct
}

// leaf returns the account of the application's queue.
func (acct *appAccount) leaf() *account {
	if acct.parent.isUser {
		return acct.parent.parent
	}
	return acct.parent
}

func (acct *appAccount) addContainer(c *Allocation) {
	if n := len(acct.containers); n == cap(acct.containers) && 2*acct.containerCount <= n {
		// At least half are gaps, so close those rather than grow.
		acct.containers = slices.DeleteFunc(acct.containers, func(c *Allocation) bool { return c == nil })
		for i, c := range acct.containers {
			c.slot = int32(i)
		}
	}
	c.owner, c.slot = acct, int32(len(acct.containers))
	acct.containers = append(acct.containers, c)
	acct.containerCount++
}

func (acct *appAccount) removeContainer(c *Allocation) {
	acct.containers[c.slot] = nil
	acct.containerCount--
	if int(c.slot) == len(acct.containers)-1 {
		for len(acct.containers) > 0 && acct.newest() == nil {
			acct.containers = acct.containers[:len(acct.containers)-1]
		}
	}
}

func (acct *appAccount) newest() *Allocation {
	if len(acct.containers) == 0 {
		return nil
	}
	return acct.containers[len(acct.containers)-1]
}

// countPending changes the application's demand by so many containers of the ask. When a user
// starts or stops asking, the limits of all the queue's users change.
func (acct *appAccount) countPending(ask *pendingAsk, by int) {
	was := acct.waiting > 0
	acct.waiting += by
	acct.pending.add(&ask.size, by)
	if ask.master {
		acct.claimant().admitted.add(&ask.size, by)
	}
	if user := acct.parent; user.isUser && user.bounded && was != (acct.waiting > 0) {
		step, wasAsking := cmp.Compare(by, 0), user.asking > 0
		user.asking += step
		if wasAsking != (user.asking > 0) {
			user.parent.asking += step
			user.parent.limitUsers()
		}
	}
}

// enqueue puts an ask where the search will find it, and dequeue takes it out.
func (acct *appAccount) enqueue(ask *pendingAsk) {
	i := acct.bucket(ask.class)
	if i < 0 {
		// An empty bucket is used again, to keep its memory.
		i = slices.IndexFunc(acct.ready, func(b bucket) bool { return len(b.asks) == 0 })
		if i < 0 {
			i, acct.ready = len(acct.ready), append(acct.ready, bucket{})
		}
		acct.ready[i].class = int(ask.class)
	}
	acct.ready[i].asks.push(ask.heapEntry())
	if acct.wants&ask.classBit() == 0 {
		acct.wants |= ask.classBit()
		acct.refresh()
	}
}

func (acct *appAccount) dequeue(ask *pendingAsk) {
	asks := &acct.ready[acct.bucket(ask.class)].asks
	asks.remove(ask)
	if len(*asks) == 0 {
		acct.wants &^= ask.classBit()
		acct.refresh()
	}
}

func (acct *appAccount) bucket(class uint8) int {
	for i := range acct.ready {
		if acct.ready[i].class == int(class) {
			return i
		}
	}
	return -1
}

// first returns the application's first ready ask among the classes.
func (acct *appAccount) first(classes classSet) *pendingAsk {
	return acct.firstHeap(classes, nil).top()
}

// head returns the application's first ask, parked or not, or nil.
func (acct *appAccount) head() *pendingAsk { return acct.firstHeap(acct.wants, acct.parked).top() }

// firstHeap returns the heap whose top comes first: best, or that of one of the classes.
func (acct *appAccount) firstHeap(classes classSet, best askHeap) askHeap {
	for _, b := range acct.ready {
		if classes&(1<<b.class) != 0 && b.asks.leads(best) {
			best = b.asks
		}
	}
	return best
}

// asks yields the application's active asks, in no useful order.
func (acct *appAccount) asks() iter.Seq[*pendingAsk] {
	return func(yield func(*pendingAsk) bool) {
		for _, b := range append(slices.Clip(acct.ready), bucket{asks: acct.parked}) {
			for _, e := range b.asks {
				if !yield(e.ask) {
					return
				}
			}
		}
	}
}

// park takes an ask out of the search. One that waits for locality is woken through its racks or
// by time, so it is not on the partition's list.
func (ask *pendingAsk) park(why wait) {
	ask.owner.dequeue(ask)
	ask.owner.parked.push(ask.heapEntry())
	ask.wait = why
	if why != forLocality {
		p := ask.owner.partition
		ask.parkedAt, p.parked = int32(len(p.parked)), append(p.parked, ask)
	}
}

func (ask *pendingAsk) unpark() {
	if ask.wait == notParked {
		return
	}
	if p := ask.owner.partition; ask.wait != forLocality {
		end := len(p.parked) - 1
		last := p.parked[end]
		p.parked[ask.parkedAt], last.parkedAt = last, ask.parkedAt
		p.parked[end], p.parked = nil, p.parked[:end]
	}
	ask.wait = notParked
	ask.owner.parked.remove(ask)
	ask.owner.enqueue(ask)
}

func (p *partition) unparkIf(helped func(*pendingAsk) bool) {
	for i := len(p.parked) - 1; i >= 0; i-- {
		if ask := p.parked[i]; helped(ask) {
			ask.unpark()
		}
	}
}

func (p *partition) unparkAll() { p.unparkIf(func(*pendingAsk) bool { return true }) }
