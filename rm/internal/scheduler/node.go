package scheduler

import (
	"errors"
	"fmt"
	"slices"

	"github.com/bobbin-run/bobbin/internal/resource"
)

// Node describes a machine.
type Node struct {
	Name, Rack, Label string
	Capacity          resource.Resource
	// Unavailable, if set, says why the node takes no new containers, such as
	// "unhealthy", "decommissioning" or "lost". Its size is still known, so an
	// ask that only it could hold waits rather than being refused.
	Unavailable string
	// FeatureLevel is higher for a newer node. See [App.MinFeatureLevel].
	FeatureLevel int
	// Traits are what it has that other nodes may lack, each once. See [App.Needs].
	Traits []string
}

type node struct {
	partition         *partition
	rack              *rack
	fits              classSet // the classes that fit in unreserved
	slot              [2]int   // its index in the partition's and in the rack's nodeIndex, by scope
	allocations       []*Allocation
	reservations      []*reservation // any number of the kind preempting, or else at most one
	name, unavailable string
	// free is what no container holds. unreserved is free less what is reserved, which any ask may
	// take.
	unreserved, free vec

	capacity vec
	masters  vec // held by masters
	marked   vec // held by containers that are warned or killed
	rackName string
	level    int // Node.FeatureLevel
	traits   []string
}

func (n *node) usable() bool { return n.unavailable == "" }

// reservedAs reports whether the node has reservations of the given kind.
func (n *node) reservedAs(kind reservationKind) bool {
	return len(n.reservations) > 0 && n.reservations[0].kind == kind
}

// SetNode adds a node, or updates it. Its containers stay, even if they no
// longer fit.
func (s *Scheduler) SetNode(spec Node) error {
	if spec.Name == "" {
		return errors.New("a node needs a name")
	}
	err := s.registerNames(namesIn(spec.Capacity))
	capacity, invalid := s.vec(spec.Capacity)
	if err == nil {
		err = invalid
	}
	if err != nil {
		return fmt.Errorf("node %s: %w", spec.Name, err)
	}
	p, n := s.partition(spec.Label), s.nodes[spec.Name]
	limit, known := noLimit(), p.known.plus(&capacity, 2)
	if !limit.covers(&known) {
		return fmt.Errorf("node %s takes the cluster past the limit of 2^61 of one resource", spec.Name)
	}
	sameTraits := n != nil && n.rackName == spec.Rack && n.unavailable == spec.Unavailable &&
		n.level == spec.FeatureLevel && slices.Equal(n.traits, spec.Traits)
	var running []*Allocation
	switch {
	case n == nil:
		n = &node{name: spec.Name}
		s.nodes[n.name] = n
	case sameTraits && n.partition == p && n.capacity == capacity:
		return nil
	default:
		running = s.unlink(n)
	}
	n.partition, n.rackName, n.unavailable, n.level, n.traits = p, spec.Rack, spec.Unavailable, spec.FeatureLevel, spec.Traits
	n.capacity, n.free, n.unreserved = capacity, capacity, capacity
	if p.racks[n.rackName] == nil {
		p.racks[n.rackName] = &rack{nodes: nodeIndex{scope: inRack}}
	}
	n.rack = p.racks[n.rackName]
	p.nodes.add(n)
	n.rack.nodes.add(n)
	n.count(+1)
	n.reindex()
	for _, c := range running {
		s.charge(c)
	}
	p.unparkAll()
	s.wakeLocal(n)
	s.changed = true
	return nil
}

// RemoveNode forgets a node and releases its containers.
func (s *Scheduler) RemoveNode(name string) {
	n := s.nodes[name]
	if n == nil {
		return
	}
	for len(n.allocations) > 0 {
		s.Release(n.allocations[len(n.allocations)-1])
	}
	s.unlink(n)
	delete(s.nodes, name)
	s.changed = true
}

// unlink takes a node out of its partition and returns its containers, which are counted nowhere
// until they are charged again.
func (s *Scheduler) unlink(n *node) []*Allocation {
	s.nodeChanges++
	s.dropReservations(n)
	running := slices.SortedFunc(slices.Values(n.allocations), oldestFirst)
	for _, c := range running {
		s.withdrawWarning(c)
		s.uncharge(c)
	}
	n.count(-1)
	n.partition.nodes.remove(n)
	n.rack.nodes.remove(n)
	if len(n.rack.nodes.nodes) == 0 {
		delete(n.partition.racks, n.rackName)
	}
	return running
}

// count adds an empty node to its partition's totals, or takes it out.
func (n *node) count(by int) {
	p := n.partition
	p.countNodeSize(&n.capacity, by)
	if n.usable() {
		p.total.add(&n.capacity, by)
		p.free.add(&n.capacity, by)
		p.abilities.add(n, by)
	}
}

// reindex updates the indexes after a change to the node's unreserved room.
func (n *node) reindex() {
	var fits classSet
	if p := n.partition; n.usable() {
		fits = p.classesFitting(&n.unreserved, p.allClasses())
	}
	n.setFits(fits)
}

func (n *node) setFits(fits classSet) {
	if fits != n.fits {
		n.fits = fits
		n.partition.nodes.set(n.slot[inPartition], fits)
		if r := n.rack; r.searched {
			r.nodes.set(n.slot[inRack], fits)
		}
	}
}

// besideMasters is the room that the node would have once its tasks ended.
func (n *node) besideMasters() *vec {
	room := n.capacity.plus(&n.masters, -1)
	return &room
}
