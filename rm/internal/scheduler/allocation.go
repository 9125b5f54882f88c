package scheduler

import (
	"cmp"
	"time"

	"github.com/bobbin-run/bobbin/internal/resource"
)

// Allocation is one container's claim on a node. Callers only read it.
type Allocation struct {
	*shape
	app              *app
	owner            *appAccount
	node             *node
	slot             int32           // its index in owner.containers
	state, announced allocationState // announced is the state that the caller last heard of
	surplusMaster    bool            // it is warned because its user is over the limit on masters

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
	listedIn *partition // the partition whose list of warned containers holds it, or nil
}

// allocationState says how far the preemption or release of a container has gone.
type allocationState uint8

const (
	safe allocationState = iota
	warned
	killed
	released
)

func oldestFirst(a, b *Allocation) int { return cmp.Compare(a.seq, b.seq) }

// Recover records a container that was found running after a restart. No limit applies to it.
func (s *Scheduler) Recover(id, nodeName string, r resource.Resource, master bool) (*Allocation, error) {
	a, err := s.app(id)
	if err != nil {
		return nil, err
	}
	n := s.nodes[nodeName]
	if n == nil {
		return nil, notFound("the scheduler has no node " + nodeName)
	}
	if err := s.registerNames(namesIn(r)); err != nil {
		return nil, err
	}
	shape, err := s.shape(r, n.partition.label)
	if err != nil {
		return nil, err
	}
	if !a.running {
		s.removeNonRunnable(a)
		s.start(a)
	}
	s.seq++
	c := &Allocation{App: id, Node: nodeName, Resource: r, Master: master, app: a, node: n, seq: s.seq, shape: shape}
	s.charge(c)
	return c, nil
}

// Release frees a container's resources. Releasing it again does nothing.
func (s *Scheduler) Release(c *Allocation) {
	if c == nil || c.state == released {
		return
	}
	s.withdrawWarning(c)
	s.uncharge(c)
	c.state, s.recent = released, c.app
	if len(c.node.reservations) > 0 {
		s.withdrawNeedlessWarnings(c.node)
	}
	s.forgetIfDone(c.app)
}

// grant gives the ask one container on n. The caller reduces the ask.
func (s *Scheduler) grant(ask *pendingAsk, n *node) {
	s.seq++
	c := &Allocation{
		App: ask.app.ID, Ask: ask.id, Node: n.name, Resource: ask.resource,
		Master: ask.master, Locality: s.locality(ask, n),
		app: ask.app, node: n, seq: s.seq, shape: ask.shape,
	}
	s.charge(c)
	s.granted = append(s.granted, c)
	n.partition.nodes.cursor = n.slot[inPartition] + 1
	n.rack.nodes.cursor = n.slot[inRack] + 1
}

// charge records a container on its node and in its application's account.
func (s *Scheduler) charge(c *Allocation) {
	n := c.node
	c.app.accountIn(n.partition).addContainer(c)
	n.allocations = append(n.allocations, c)
	s.addToSums(c, +1)
}

// uncharge undoes charge, and wakes whatever may have been waiting for the room.
func (s *Scheduler) uncharge(c *Allocation) {
	acct, n := c.owner, c.node
	acct.removeContainer(c)
	n.allocations = without(n.allocations, c)
	s.addToSums(c, -1)

	if c.Master {
		s.reconsiderMasters(acct.claimant())
		n.partition.unparkIf(func(ask *pendingAsk) bool { return ask.wait == forMasters })
	}
	for _, r := range n.reservations {
		r.progressed = true
		s.markDue(r)
	}
	for a := acct.parent; a != nil; a = a.parent {
		if a.bounded && a.reserved != (vec{}) {
			for _, r := range a.reservations {
				s.markDue(r)
			}
		}
	}
	s.wake(n)
}

// addToSums adds a container to its node's and accounts' sums, or with by -1 takes it out.
func (s *Scheduler) addToSums(c *Allocation, by int) {
	n := c.node
	n.free.add(&c.size, -by)
	n.unreserved.add(&c.size, -by)
	if n.usable() {
		n.partition.free.add(&c.size, -by)
	}
	if c.Master {
		n.masters.add(&c.size, by)
	}
	n.reindex()
	for a := &c.owner.account; a != nil; a = a.parent {
		a.used.add(&c.size, by)
		if c.Master {
			a.masters.add(&c.size, by)
			a.masterCount += int32(by)
		} else {
			a.tasks += by
		}
	}
	if c.state == killed {
		c.countMarked(by)
	}
	c.owner.refresh()
	s.changed = true
}
