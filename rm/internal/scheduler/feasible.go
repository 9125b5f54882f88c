package scheduler

import (
	"errors"
	"fmt"
)

// checkSizes refuses an application whose declared master and tasks could never
// run together.
func (s *Scheduler) checkSizes(spec App, q *queue) error {
	if spec.Gang < 0 || spec.Gang > MaxCount {
		return fmt.Errorf("a gang is of 1 to %d containers, not %d", MaxCount, spec.Gang)
	}
	if len(s.nodes) == 0 {
		return nil
	}
	master, err := s.vec(spec.Master)
	if err != nil {
		return fmt.Errorf("the master: %w", err)
	}
	task, err := s.vec(spec.Task)
	if err != nil {
		return err
	}
	if master != (vec{}) {
		if err := s.checkFits(q, spec.Label, &master, 1, &vec{}); err != nil {
			return fmt.Errorf("the master: %w", err)
		}
	}
	if task == (vec{}) {
		return nil
	}
	return s.checkFits(q, spec.Label, &task, max(spec.Gang, 1), &master)
}

func (s *Scheduler) checkAsk(ask *pendingAsk, patient bool) error {
	if ask.size == (vec{}) {
		return errors.New("a container needs some memory or CPU")
	}
	// This keeps every sum over one application's asks within an int64.
	for _, n := range ask.size {
		if float64(n)*float64(ask.count) > unbounded/16 {
			return fmt.Errorf("%d containers of %v are more than any cluster holds", ask.count, ask.resource)
		}
	}
	var own *appAccount
	for _, acct := range ask.app.accounts {
		limit, sum := noLimit(), acct.pending.plus(&ask.size, ask.count)
		if !limit.covers(&sum) {
			return errors.New("the application's asks add up to more than any cluster holds")
		}
		if acct.partition.label == ask.label && !ask.master {
			own = acct
		}
	}
	if patient {
		return nil
	}
	if own == nil {
		return s.checkFits(ask.app.queue, ask.label, &ask.size, ask.batch(), &vec{})
	}
	// An application asks for the same size again and again, so remember the last check that
	// passed.
	this := fitCheck{ask.shape, ask.batch(), own.containerCount - own.tasks, s.nodeChanges}
	if own.feasible == this {
		return nil
	}
	err := s.checkFits(ask.app.queue, ask.label, &ask.size, ask.batch(), &own.masters)
	if err == nil {
		own.feasible = this
	}
	return err
}

// A fitCheck holds everything that the result of checkFits depends on, except the application's
// queue.
type fitCheck struct {
	shape                       *shape
	batch, masters, nodeChanges int
}

// checkFits says why count containers of a size could never run at once in q,
// beside their master, even on an empty cluster with every known node in it.
func (s *Scheduler) checkFits(q *queue, label string, size *vec, count int, master *vec) error {
	i, ok := s.findPartition(label)
	if !ok || len(s.partitions[i].nodeSizes) == 0 {
		if label == "" {
			return errors.New("every node has a label; ask for one")
		}
		return fmt.Errorf("no node has the label %.100q", label)
	}
	p := s.partitions[i]
	alone, beside := emptySlots(p.nodeSizes, size, count, master)
	switch {
	case alone == 0:
		return fmt.Errorf("no node%s could hold a container of %v; the nearest has %v",
			labelled(label), s.resource(*size), s.resource(p.nearestNodeSize(size)))
	case alone < count:
		return fmt.Errorf("the nodes%s could hold only %d of a gang of %d containers of %v",
			labelled(label), alone, count, s.resource(*size))
	case beside < count:
		return fmt.Errorf("the nodes%s could not hold %s of %v beside the master's %v; ask for less, or add a node",
			labelled(label), plural(count, "container"), s.resource(*size), s.resource(*master))
	}
	what := "it asks for"
	if *master != (vec{}) {
		what = "with its master it needs"
	}
	return s.checkQueueHolds(q, label, master.plus(size, count), what)
}

// checkQueueHolds says why q could never hold need at once.
func (s *Scheduler) checkQueueHolds(q *queue, label string, need vec, what string) error {
	if !q.mayUse(label) {
		return fmt.Errorf("queue %s may not use nodes with the label %q; see its labels setting", q.path, label)
	}
	total := noLimit()
	if i, ok := s.findPartition(label); ok && len(s.partitions[i].nodeSizes) > 0 {
		total = s.partitions[i].known
	}
	for ; q != nil && q.limited; q = q.parent {
		if limit := q.ceiling(label, &total); !limit.covers(&need) {
			return fmt.Errorf("%s %v, and queue %s may never hold more than %s (%s)",
				what, s.resource(need), q.path, s.lacking(&limit, &limit, &need), q.maxSetting())
		}
	}
	return nil
}

// emptySlots counts how many containers of a size fit on empty nodes: alone, and beside a master
// that is put where it displaces the fewest. It stops counting once there are enough.
func emptySlots(sizes []nodeSize, size *vec, enough int, master *vec) (alone, beside int) {
	displaced := -1
	for i := range sizes {
		m := &sizes[i]
		each := m.capacity.slotsFor(size)
		alone += each * m.count
		if m.capacity.covers(master) {
			rest := m.capacity.plus(master, -1)
			if lost := each - rest.slotsFor(size); displaced < 0 || lost < displaced {
				displaced = lost
			}
		}
		if displaced >= 0 && alone-displaced >= enough {
			break
		}
	}
	return alone, alone - max(displaced, 0)
}

func (p *partition) nearestNodeSize(size *vec) vec {
	var nearest vec
	want, best := size.amount(), -1.0
	for _, m := range p.nodeSizes {
		has := m.capacity.amount()
		if f := has.fraction(&want); f > best {
			nearest, best = m.capacity, f
		}
	}
	return nearest
}

// slotsBesideMasters counts the containers of a size that an application could
// run once all tasks had ended. It stops at enough.
func (p *partition) slotsBesideMasters(a *app, size *vec, enough int) int {
	slots := 0
	for _, n := range p.nodes.nodes {
		if a.mayUse(n) {
			slots += n.besideMasters().slotsFor(size)
			if slots >= enough {
				break
			}
		}
	}
	return slots
}

// placeable reports whether the ask would fit once all tasks had ended, with only the masters
// left.
func (ask *pendingAsk) placeable() bool {
	p := ask.owner.partition
	c := &p.classes[ask.class]
	if ask.gang || ask.avoidsNodes() || c.size != ask.size {
		return p.slotsBesideMasters(ask.app, &ask.size, ask.batch()) >= ask.batch()
	}
	if !c.checked {
		c.checked, c.placeable = true, p.slotsBesideMasters(ask.app, &ask.size, 1) > 0
	}
	return c.placeable
}

func (a *app) mayUse(n *node) bool {
	return n.usable() && n.level >= a.MinFeatureLevel && n.lacks(a) == "" && !a.blacklist[n.name]
}

// A masterGuard keeps masters from filling the room that tasks need. A master
// is placed only where its own tasks would still fit beside all masters. So the
// newest application can always finish, then the one before it, and so on.
type masterGuard struct {
	ask *pendingAsk
	// slack is how many more tasks fit than the application needs at once.
	slack int
	on    bool // false if the master may go on any node
}

func newMasterGuard(ask *pendingAsk) masterGuard {
	a := ask.app
	if !ask.master || a.task == (vec{}) || a.Label != ask.label {
		return masterGuard{ask: ask}
	}
	gang := max(a.Gang, 1)
	need := ask.size.plus(&a.task, gang)
	for at := ask.owner.leaf(); at != nil; at = at.parent {
		if room := at.max.plus(&at.masters, -1); !room.covers(&need) {
			return masterGuard{ask: ask, on: true, slack: -1}
		}
	}
	// displaced is the most tasks that the master can push off a node. With that much slack, it
	// can go anywhere.
	displaced := 0
	for d, n := range a.task {
		if n > 0 {
			displaced = max(displaced, int(min(ask.size[d]/n, MaxCount))+1)
		}
	}
	slack := ask.owner.partition.slotsBesideMasters(a, &a.task, gang+displaced) - gang
	return masterGuard{ask: ask, on: slack < displaced, slack: slack}
}

// allows reports whether the ask may go on n, room permitting.
func (g *masterGuard) allows(n *node) bool {
	ask := g.ask
	if !ask.app.mayUse(n) || ask.master && n.reservedAs(excludingMasters) {
		return false
	}
	if !g.on {
		return true
	}
	before := n.besideMasters()
	after := before.plus(&ask.size, -1)
	return before.slotsFor(&ask.app.task)-after.slotsFor(&ask.app.task) <= g.slack
}
