package scheduler

import (
	"errors"
	"fmt"
	"slices"
)

// Check audits the books: it works out every sum and index afresh from the
// containers, asks and reservations, and reports where they differ.
func (s *Scheduler) Check() error {
	au := audit{books: map[*account]*sums{}}
	nodes, asks := 0, 0
	for _, p := range s.partitions {
		au.nodes(s, p)
		asks += au.account(p.root)
		nodes += len(p.nodes.nodes)
	}
	au.expect(nodes == len(s.nodes), "%d nodes are known and %d are indexed", len(s.nodes), nodes)
	au.apps(s, asks)
	slices.Sort(au.faults)
	var errs []error
	for _, fault := range au.faults {
		errs = append(errs, errors.New(fault))
	}
	return errors.Join(errs...)
}

type audit struct {
	books  map[*account]*sums
	faults []string
}

type sums struct {
	used, masters, doomed, reserved vec
	tasks                           int
}

func (au *audit) expect(ok bool, format string, args ...any) {
	if !ok {
		au.faults = append(au.faults, fmt.Sprintf(format, args...))
	}
}

// post applies an entry to a seat and every account above it.
func (au *audit) post(t *seat, entry func(*sums)) {
	for a := &t.account; a != nil; a = a.parent {
		if au.books[a] == nil {
			au.books[a] = &sums{}
		}
		entry(au.books[a])
	}
}

func (m *sums) count(c *Allocation) {
	m.used.add(&c.size, 1)
	if c.Master {
		m.masters.add(&c.size, 1)
	} else {
		m.tasks++
	}
	if c.fate != safe {
		m.doomed.add(&c.size, 1)
	}
}

func (au *audit) nodes(s *Scheduler, p *partition) {
	var known, total, free vec
	var fits classSet
	for i, n := range p.nodes.nodes {
		var m sums
		for _, c := range n.allocations {
			au.expect(c.node == n && c.fate != released && s.apps[c.App] == c.app && slices.Contains(c.app.seats, c.seat) && c.seat.held[c.slot] == c,
				"node %s holds an orphaned container of %s", n.name, c.App)
			m.count(c)
			au.post(c.seat, func(m *sums) { m.count(c) })
			au.expect(c.fate != warned || c.listedIn == p, "a warning to %s has no deadline", c.App)
		}
		for _, r := range n.reservations {
			k := r.ask
			au.expect(!r.over && k.state == active && n.usable(), "node %s is reserved for an ask that cannot use it", n.name)
			if at := slices.IndexFunc(r.spots, func(at spot) bool { return at.node == n }); r.kind != barring && k.seat != nil {
				m.reserved.add(&k.size, r.spots[at].count)
				au.post(k.seat, func(m *sums) { m.reserved.add(&k.size, r.spots[at].count) })
			}
		}
		au.expect(n.free == n.capacity.plus(&m.used, -1) && n.open == n.free.plus(&m.reserved, -1) && n.masters == m.masters && n.doomed == m.doomed,
			"the sums of node %s do not match its containers", n.name)
		var want classSet
		known.add(&n.capacity, 1)
		if n.usable() {
			total.add(&n.capacity, 1)
			free.add(&n.free, 1)
			want = p.within(&n.open, 1<<len(p.classes)-1)
		}
		au.expect(s.nodes[n.name] == n && n.fits == want && p.nodes.tree[len(p.nodes.tree)/2+i] == want &&
			(!n.rack.searched || n.rack.nodes.tree[len(n.rack.nodes.tree)/2+n.slot[inRack]] == want), "the index of node %s is stale", n.name)
		fits |= want
	}
	au.expect(known == p.known && total == p.total && free == p.free && fits == p.nodes.fits(),
		"the totals of partition %q do not match its nodes", p.label)
}

// account checks a and all below it, and returns how many asks they hold.
func (au *audit) account(a *account) (asks int) {
	name := a.queue.path
	if t := a.seat; t != nil {
		name, asks = t.app.ID, au.seat(t)
	} else if a.leafBooks != nil {
		asks = len(a.unadmitted)
	}
	au.expect(sums{a.used, a.masters, a.doomed, a.reserved, a.tasks} == or(au.books[a], sums{}), "the sums of %s do not match its containers", name)
	var top rung
	var wants classSet
	for i, child := range a.children.accounts {
		asks += au.account(child)
		r := child.rung()
		au.expect(child.parent == a && child.slot == i && a.children.rungs[len(a.children.rungs)/2+i] == r, "a rank in %s is stale", name)
		wants |= r.wants
		if r.wants != 0 && a.children.before(r, top) {
			top = r
		}
	}
	top.wants = wants
	au.expect(top == a.children.top(), "the order of %s is stale", name)
	return asks
}

func (au *audit) seat(t *seat) (asks int) {
	var pending vec
	var wants classSet
	waiting := 0
	for k := range t.asks() {
		asks++
		au.expect(k.seat == t && k.count > 0 && t.app.asks.list[k.listedAt] == k && len(k.reservations) <= k.count, "%s has an orphaned ask", t.app.ID)
		pending.add(&k.size, k.count)
		waiting += k.count
		if k.wait == notParked {
			wants |= k.classBit()
		}
	}
	au.expect(pending == t.pending && waiting == t.waiting && wants == t.wants, "the demand of %s does not match its asks", t.app.ID)
	return asks
}

func (au *audit) apps(s *Scheduler, queued int) {
	apps, running := map[*queue]int{}, map[*queue]int{}
	held := 0
	for _, a := range s.apps {
		au.expect(s.queues[a.queue.path] == a.queue && a.queue.leaf, "%s is in no leaf queue", a.ID)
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
	au.expect(queued == 0 && held == len(s.held), "an ask or an application is not in line")
	for _, q := range s.queues {
		au.expect(q.apps == apps[q] && q.running == running[q], "queue %s miscounts its applications", q.path)
	}
}
