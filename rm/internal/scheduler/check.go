package scheduler

import (
	"errors"
	"fmt"
	"slices"
)

// Check computes every sum and index afresh from the containers, asks and reservations, and
// reports where the stored ones differ. It looks at everything, so it is for tests.
func (s *Scheduler) Check() error {
	ch := checker{sums: map[*account]*sums{}}
	nodes, asks := 0, 0
	for _, p := range s.partitions {
		ch.nodes(s, p)
		asks += ch.account(p.root)
		nodes += len(p.nodes.nodes)
	}
	ch.expect(nodes == len(s.nodes), "%d nodes are known and %d are indexed", len(s.nodes), nodes)
	ch.apps(s, asks)
	slices.Sort(ch.faults)
	var errs []error
	for _, fault := range ch.faults {
		errs = append(errs, errors.New(fault))
	}
	return errors.Join(errs...)
}

type checker struct {
	sums   map[*account]*sums
	faults []string
}

type sums struct {
	accountSums
	killed, markedMasters vec // only some accounts keep these
}

type accountSums struct {
	used, masters, marked, reserved vec
	tasks                           int
}

func (ch *checker) expect(ok bool, format string, args ...any) {
	if !ok {
		ch.faults = append(ch.faults, fmt.Sprintf(format, args...))
	}
}

// post applies a change to the sums of an application's account and of every account above it.
func (ch *checker) post(acct *appAccount, change func(*sums)) {
	for a := &acct.account; a != nil; a = a.parent {
		if ch.sums[a] == nil {
			ch.sums[a] = &sums{}
		}
		change(ch.sums[a])
	}
}

func (m *sums) count(c *Allocation) {
	m.used.add(&c.size, 1)
	if c.Master {
		m.masters.add(&c.size, 1)
	} else {
		m.tasks++
	}
	if c.state != safe {
		m.marked.add(&c.size, 1)
	}
	if c.state != safe && c.Master {
		m.markedMasters.add(&c.size, 1)
	}
	if c.state == killed {
		m.killed.add(&c.size, 1)
	}
}

func (ch *checker) nodes(s *Scheduler, p *partition) {
	var known, total, free vec
	var fits classSet
	for i, n := range p.nodes.nodes {
		var m sums
		for _, c := range n.allocations {
			onNode := c.node == n && c.state != released
			owned := s.apps[c.App] == c.app && slices.Contains(c.app.accounts, c.owner) && c.owner.containers[c.slot] == c
			ch.expect(onNode && owned, "node %s holds an orphaned container of %s", n.name, c.App)
			m.count(c)
			ch.post(c.owner, func(m *sums) { m.count(c) })
			ch.expect(c.state != warned || c.listedIn == p, "a warning to %s has no deadline", c.App)
		}
		for _, r := range n.reservations {
			ask := r.ask
			ch.expect(!r.over && ask.state == active && n.usable(), "node %s is reserved for an ask that cannot use it",
				n.name)
			if r.kind != excludingMasters && ask.owner != nil {
				at := slices.IndexFunc(r.placements, func(at placement) bool { return at.node == n })
				m.reserved.add(&ask.size, r.placements[at].count)
				ch.post(ask.owner, func(m *sums) { m.reserved.add(&ask.size, r.placements[at].count) })
			}
		}
		roomAddsUp := n.free == n.capacity.plus(&m.used, -1) && n.unreserved == n.free.plus(&m.reserved, -1)
		ch.expect(roomAddsUp && n.masters == m.masters && n.marked == m.marked,
			"the sums of node %s do not match its containers", n.name)
		var want classSet
		known.add(&n.capacity, 1)
		if n.usable() {
			total.add(&n.capacity, 1)
			free.add(&n.free, 1)
			want = p.classesFitting(&n.unreserved, p.allClasses())
		}
		inPartitionIndex := p.nodes.at(i) == want
		inRackIndex := !n.rack.searched || n.rack.nodes.at(n.slot[inRack]) == want
		ch.expect(s.nodes[n.name] == n && n.fits == want && inPartitionIndex && inRackIndex,
			"the index of node %s is stale", n.name)
		fits |= want
	}
	ch.expect(known == p.known && total == p.total && free == p.free && fits == p.nodes.fits(),
		"the totals of partition %q do not match its nodes", p.label)
}

// account checks a and all below it, and returns how many asks they hold.
func (ch *checker) account(a *account) (asks int) {
	name := a.queue.path
	if acct := a.asApp; acct != nil {
		name, asks = acct.app.ID, ch.appAccount(acct)
	} else if a.claimState != nil {
		asks = len(a.unadmitted)
		recount := or(ch.sums[a], sums{})
		ch.expect(a.killed == recount.killed && a.markedMasters == recount.markedMasters,
			"%s miscounts what is being preempted", a.name())
	}
	stored := accountSums{a.used, a.masters, a.marked, a.reserved, a.tasks}
	ch.expect(stored == or(ch.sums[a], sums{}).accountSums, "the sums of %s do not match its containers", name)
	var top entry
	var wants classSet
	for i, child := range a.children.accounts {
		asks += ch.account(child)
		e := child.entry()
		ch.expect(child.parent == a && child.slot == i && *a.children.leaf(i) == e, "a rank in %s is stale", name)
		wants |= e.wants
		if e.wants != 0 && a.children.before(e, top) {
			top = e
		}
	}
	top.wants = wants
	ch.expect(top == a.children.top(), "the order of %s is stale", name)
	return asks
}

func (ch *checker) appAccount(acct *appAccount) (asks int) {
	claimant := acct.claimant()
	ownUser := claimant.isUser && claimant.user == acct.app.User
	ch.expect(ownUser == acct.queue.sharesByUser(), "%s has the wrong claimant, %s", acct.app.ID, claimant.name())
	var pending vec
	var wants classSet
	waiting := 0
	for ask := range acct.asks() {
		asks++
		owned := ask.owner == acct && acct.app.asks.list[ask.listedAt] == ask
		ch.expect(owned && ask.count > 0 && len(ask.reservations) <= ask.count, "%s has an orphaned ask", acct.app.ID)
		pending.add(&ask.size, ask.count)
		waiting += ask.count
		if ask.wait == notParked {
			wants |= ask.classBit()
		}
	}
	ch.expect(pending == acct.pending && waiting == acct.waiting && wants == acct.wants,
		"the demand of %s does not match its asks", acct.app.ID)
	return asks
}

func (ch *checker) apps(s *Scheduler, queued int) {
	apps, running := map[*queue]int{}, map[*queue]int{}
	held := 0
	for _, a := range s.apps {
		ch.expect(s.queues[a.queue.path] == a.queue && a.queue.leaf, "%s is in no leaf queue", a.ID)
		for q := a.queue; q != nil; q = q.parent {
			apps[q]++
			if a.running {
				running[q]++
			}
		}
		if a.running {
			queued -= len(a.asks.list)
		} else if !a.removed {
			held++
		}
	}
	ch.expect(queued == 0 && held == len(s.nonRunnable), "an ask or an application is not in line")
	for _, q := range s.queues {
		ch.expect(q.apps == apps[q] && q.running == running[q], "queue %s miscounts its applications", q.path)
	}
}
