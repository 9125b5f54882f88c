package scheduler

import (
	"cmp"
	"math"
	"math/bits"
	"slices"
)

// A partition is the nodes with one label. Each is scheduled by itself, with
// its own books for every queue.
type partition struct {
	label    string
	root     *account
	accounts map[*queue]*account
	nodes    nodeIndex
	racks    map[string]*rack
	models   []model

	known vec // capacity, with the nodes that are away
	total vec // capacity of the nodes that take containers
	free  vec // what is not allocated on those
	// scale is the total that ranks and maximums were last worked out for, and
	// unit its inverse. They follow total at each review.
	scale vec
	unit  amount

	classes []class
	parked  []*ask

	reservations []*reservation
	warned       []*Allocation // may hold some that no longer are
	nextRound    instant       // of preemption
	stuckSince   instant       // when masters began to block each other, or never
	reserveFrom  int           // where the search for a node to reserve resumes

	seats     []*seat // as of the last review
	contended bool    // the last review found an application short of its share
	era       int     // advances when giving containers back may newly be of use
}

// A model is a size of node, and how many the partition has.
type model struct {
	capacity vec
	count    int
}

type rack struct {
	// nodes is kept up to date only once an ask has searched it.
	searched bool
	nodes    nodeIndex
	// waiting may hold asks that no longer wait for this rack.
	waiting []*ask
}

// A class is the asks of one size. Once there are more sizes than a classSet
// has bits, a class also takes in sizes near its own: its bit then says "may
// fit", and an ask that does not is parked.
type class struct {
	size    vec // the least of its asks, in every dimension
	asks    int
	granted instant // when one of them last was
	// placeable caches, for one review, whether any node could hold the size.
	placeable, checked bool
}

type classSet uint64

const maxClasses = 64

func (s *Scheduler) findPartition(label string) (int, bool) {
	return slices.BinarySearchFunc(s.partitions, label, func(p *partition, label string) int { return cmp.Compare(p.label, label) })
}

// partition returns the partition for label, making it if need be.
func (s *Scheduler) partition(label string) *partition {
	i, ok := s.findPartition(label)
	if !ok {
		p := &partition{label: label, racks: map[string]*rack{}, stuckSince: never}
		p.plant(s.root)
		s.partitions = slices.Insert(s.partitions, i, p)
	}
	return s.partitions[i]
}

// plant starts empty books for a tree of queues.
func (p *partition) plant(root *queue) {
	p.accounts, p.seats = map[*queue]*account{}, nil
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
		a.children.set(child.slot, child.rung())
	}
}

// dominant is the largest fraction of any resource that a amounts to.
func (p *partition) dominant(a amount) float64 {
	d := p.scarcest(&a)
	return a[d] * p.unit[d]
}

// scarcest is the resource of which a takes the largest fraction.
func (p *partition) scarcest(a *amount) int {
	best, most := memory, 0.0
	for d := range a {
		if f := a[d] * p.unit[d]; f > most {
			best, most = d, f
		}
	}
	return best
}

// classify returns the class for asks of this size.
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
			if n.usable() && n.open.covers(&least) {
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

// within returns those of the classes that fit in room.
func (p *partition) within(room *vec, classes classSet) classSet {
	for rest := classes; rest != 0; rest &= rest - 1 {
		if i := bits.TrailingZeros64(uint64(rest)); !room.covers(&p.classes[i].size) {
			classes &^= 1 << i
		}
	}
	return classes
}

func (p *partition) countModel(capacity *vec, by int) {
	p.known.add(capacity, by)
	i := slices.IndexFunc(p.models, func(m model) bool { return m.capacity == *capacity })
	if i < 0 {
		i, p.models = len(p.models), append(p.models, model{capacity: *capacity})
	}
	p.models[i].count += by
	if p.models[i].count == 0 {
		p.models = slices.Delete(p.models, i, i+1)
	}
}
