package scheduler

import (
	"cmp"
	"time"

	"github.com/bobbin-run/bobbin/internal/resource"
)

// Allocation is one container's claim on a node. Callers only read it.
type Allocation struct {
	*shape
	app        *app
	seat       *seat
	node       *node
	slot       int32 // in the seat
	fate, told fate  // told is what the caller last heard

	Master   bool
	Locality Locality
	App      string
	Resource resource.Resource
	Ask      uint64
	Node     string
	// Deadline is when a warned container will be killed.
	Deadline time.Time

	seq      uint64
	killAt   instant
	listedIn *partition // whose list of the warned has it
}

type fate uint8

const (
	safe fate = iota
	warned
	killed
	released
)

func oldestFirst(a, b *Allocation) int { return cmp.Compare(a.seq, b.seq) }

// Recover puts on the books a container that was found running after a restart.
// No limit applies to it.
func (s *Scheduler) Recover(id, nodeName string, r resource.Resource, master bool) (*Allocation, error) {
	a, err := s.app(id)
	if err != nil {
		return nil, err
	}
	n := s.nodes[nodeName]
	if n == nil {
		return nil, notFound("the scheduler has no node " + nodeName)
	}
	if err := s.learn(namesIn(r)); err != nil {
		return nil, err
	}
	shape, err := s.shape(r, n.partition.label)
	if err != nil {
		return nil, err
	}
	if !a.running {
		s.unhold(a)
		s.start(a)
	}
	s.seq++
	c := &Allocation{App: id, Node: nodeName, Resource: r, Master: master, app: a, node: n, seq: s.seq, shape: shape}
	s.charge(c)
	return c, nil
}

// Release frees a container's resources. Releasing it again does nothing.
func (s *Scheduler) Release(c *Allocation) {
	if c == nil || c.fate == released {
		return
	}
	s.spare(c)
	s.uncharge(c)
	c.fate, s.recent = released, c.app
	if len(c.node.reservations) > 0 {
		s.spareSurplus(c.node)
	}
	s.forgetIfDone(c.app)
}

// grant gives k one container on n. The caller reduces the ask.
func (s *Scheduler) grant(k *ask, n *node) {
	s.seq++
	c := &Allocation{
		App: k.app.ID, Ask: k.id, Node: n.name, Resource: k.resource, Master: k.master, Locality: s.locality(k, n),
		app: k.app, node: n, seq: s.seq, shape: k.shape,
	}
	s.charge(c)
	s.granted = append(s.granted, c)
	n.partition.nodes.cursor = n.slot[inPartition] + 1
	n.rack.nodes.cursor = n.slot[inRack] + 1
}

func (s *Scheduler) charge(c *Allocation) {
	n := c.node
	c.app.seat(n.partition).hold(c)
	n.allocations = append(n.allocations, c)
	s.book(c, +1)
}

func (s *Scheduler) uncharge(c *Allocation) {
	t, n := c.seat, c.node
	t.drop(c)
	n.allocations = without(n.allocations, c)
	s.book(c, -1)

	if c.Master {
		s.reconsiderMasters(t.leaf())
		n.partition.unparkIf(func(k *ask) bool { return k.wait == forMasters })
	}
	for _, r := range n.reservations {
		r.progressed = true
		s.retry(r)
	}
	for a := t.parent; a != nil; a = a.parent {
		if a.bounded && a.reserved != (vec{}) {
			for _, r := range a.reservations {
				s.retry(r)
			}
		}
	}
	s.wake(n)
}

// book enters a container in every sum, or with by -1 takes it out.
func (s *Scheduler) book(c *Allocation, by int) {
	n := c.node
	n.free.add(&c.size, -by)
	n.open.add(&c.size, -by)
	if n.usable() {
		n.partition.free.add(&c.size, -by)
	}
	if c.Master {
		n.masters.add(&c.size, by)
	}
	n.reindex()
	for a := &c.seat.account; a != nil; a = a.parent {
		a.used.add(&c.size, by)
		if c.Master {
			a.masters.add(&c.size, by)
			a.masterCount += int32(by)
		} else {
			a.tasks += by
		}
	}
	if c.fate == killed {
		c.countDoomed(by)
	}
	c.seat.refresh()
	s.changed = true
}
