package scheduler

import (
	"cmp"
	"math"
	"math/bits"
	"slices"
)

// A partition is the nodes with one label. Each is scheduled by itself, with its own account for
// every queue.
type partition struct {
	label     string
	root      *account
	accounts  map[*queue]*account
	nodes     nodeIndex
	racks     map[string]*rack
	nodeSizes []nodeSize

	known vec // capacity of all nodes, unavailable ones included

	abilities abilities // of the usable nodes
	total     vec       // capacity of the nodes that take containers
	free      vec       // what is not allocated on those
	// scale is the value of total that ranks and maximums were last computed for, and unit is
	// 1/scale in each dimension. Each review brings them up to date.
	scale vec
	unit  amount

	classes []class
	parked  []*pendingAsk

	reservations []*reservation
	warned       []*Allocation // may also hold some whose warning has ended
	nextRound    instant       // when the next round of preemption may start
	stuckSince   instant       // when masters began to block each other, or never
	reserveFrom  int           // where the search for a node to reserve resumes

	appAccounts []*appAccount // as of the last review
	contended   bool          // the last review found an application short of its share
	generation  int           // grows with each new application or reservation, which ends every back-off
}

// A nodeSize is a size of node, and how many the partition has.
type nodeSize struct {
	capacity vec
	count    int
}

type rack struct {
	// searched is set once an ask has searched the rack. Until then, nodes' tree is not kept up to
	// date.
	searched bool
	nodes    nodeIndex
	// waiting may hold asks that no longer wait for this rack.
	waiting []*pendingAsk
}

// A class is the asks of one size. Once there are more sizes than a classSet has bits, a class
// also takes in sizes near its own. Its bit then means only "may fit", and an ask that turns out
// not to fit is parked.
type class struct {
	size    vec // the least of its asks, in every dimension
	asks    int
	granted instant // when one of its asks was last granted
	// placeable caches [pendingAsk.placeable] for this size until the next review, if checked is
	// set.
	placeable, checked bool
}

// A classSet has one bit for each of a partition's classes.
type classSet uint64

const maxClasses = 64

func (p *partition) allClasses() classSet { return 1<<len(p.classes) - 1 }

func (s *Scheduler) findPartition(label string) (int, bool) {
	return slices.BinarySearchFunc(s.partitions, label, func(p *partition, label string) int {
		return cmp.Compare(p.label, label)
	})
}

// partition returns the partition for label, making it if need be.
func (s *Scheduler) partition(label string) *partition {
	i, ok := s.findPartition(label)
	if !ok {
		p := &partition{label: label, racks: map[string]*rack{}, stuckSince: never}
		p.resetAccounts(s.root)
		s.partitions = slices.Insert(s.partitions, i, p)
	}
	return s.partitions[i]
}

// resetAccounts drops all accounts, and starts again with a new tree of queues.
func (p *partition) resetAccounts(root *queue) {
	p.accounts, p.appAccounts = map[*queue]*account{}, nil
	p.root = p.account(root)
}

func (s *Scheduler) dropEmptyPartitions() {
	s.partitions = slices.DeleteFunc(s.partitions, func(p *partition) bool {
		return len(p.nodes.nodes) == 0 && len(p.root.children.accounts) == 0
	})
}

// rescale brings ranks and maximums up to date with the partition's size.
func (p *partition) rescale() {
	if p.scale == p.total {
		return
	}
	p.scale, p.unit = p.total, amount{}
	for d, n := range p.scale {
		if n > 0 {
			p.unit[d] = 1 / float64(n)
		}
	}
	p.root.rerank((*account).setCeiling)
	p.unparkAll()
}

// rerank ranks everything below a afresh, after applying update to it.
func (a *account) rerank(update func(*account)) {
	for _, child := range a.children.accounts {
		child.rerank(update)
		update(child)
		a.children.set(child.slot, child.entry())
	}
}

// dominantShare is the largest fraction of any of the partition's resources that a amounts to.
func (p *partition) dominantShare(a amount) float64 {
	d := p.dominantResource(&a)
	return a[d] * p.unit[d]
}

// dominantResource is the resource of which a takes the largest fraction.
func (p *partition) dominantResource(a *amount) int {
	best, most := memory, 0.0
	for d := range a {
		if f := a[d] * p.unit[d]; f > most {
			best, most = d, f
		}
	}
	return best
}

// classify returns the class for asks of this size: the one that has the size, or a new one, or
// one without asks, or else the nearest.
func (p *partition) classify(size *vec) int {
	idle := -1
	for i := range p.classes {
		c := &p.classes[i]
		if c.size[memory] == size[memory] && c.size == *size {
			return i
		}
		if c.asks == 0 {
			idle = i
		}
	}
	least, i := *size, idle
	switch {
	case len(p.classes) < maxClasses:
		i, p.classes = len(p.classes), append(p.classes, class{})
	case idle < 0:
		i = p.nearestClass(size)
		for d := range least {
			least[d] = min(least[d], p.classes[i].size[d])
		}
	}
	if c := &p.classes[i]; c.size != least {
		c.size, c.checked = least, false
		for _, n := range p.nodes.nodes {
			fits := n.fits &^ (1 << i)
			if n.usable() && n.unreserved.covers(&least) {
				fits |= 1 << i
			}
			n.setFits(fits)
		}
		if c.asks > 0 { // the class may now fit under a maximum
			p.root.rerank(func(*account) {})
		}
	}
	return i
}

func (p *partition) nearestClass(size *vec) int {
	nearest, least := 0, math.Inf(1)
	for i := range p.classes {
		distance := 0.0
		for d, n := range p.classes[i].size {
			if n != size[d] {
				distance += math.Abs(float64(n-size[d])) / float64(max(n, size[d]))
			}
		}
		if distance < least {
			nearest, least = i, distance
		}
	}
	return nearest
}

// classesFitting returns those of the classes that fit in room.
func (p *partition) classesFitting(room *vec, classes classSet) classSet {
	for rest := classes; rest != 0; rest &= rest - 1 {
		if i := bits.TrailingZeros64(uint64(rest)); !room.covers(&p.classes[i].size) {
			classes &^= 1 << i
		}
	}
	return classes
}

func (p *partition) countNodeSize(capacity *vec, by int) {
	p.known.add(capacity, by)
	i := slices.IndexFunc(p.nodeSizes, func(m nodeSize) bool { return m.capacity == *capacity })
	if i < 0 {
		i, p.nodeSizes = len(p.nodeSizes), append(p.nodeSizes, nodeSize{capacity: *capacity})
	}
	p.nodeSizes[i].count += by
	if p.nodeSizes[i].count == 0 {
		p.nodeSizes = slices.Delete(p.nodeSizes, i, i+1)
	}
}
