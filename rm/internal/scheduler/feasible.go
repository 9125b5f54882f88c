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

func (s *Scheduler) checkAsk(k *ask, patient bool) error {
	if k.size == (vec{}) {
		return errors.New("a container needs some memory or CPU")
	}
	// This keeps every sum over one application's asks within an int64.
	for _, n := range k.size {
		if float64(n)*float64(k.count) > unbounded/16 {
			return fmt.Errorf("%d containers of %v are more than any cluster holds", k.count, k.resource)
		}
	}
	var own *seat
	for _, t := range k.app.seats {
		if limit, sum := noLimit(), t.pending.plus(&k.size, k.count); !limit.covers(&sum) {
			return errors.New("the application's asks add up to more than any cluster holds")
		}
		if t.partition.label == k.label && !k.master {
			own = t
		}
	}
	if patient {
		return nil
	}
	if own == nil {
		return s.checkFits(k.app.queue, k.label, &k.size, k.batch(), &vec{})
	}
	// An application asks for the same size again and again.
	this := verdict{k.shape, k.batch(), own.holding - own.tasks, s.layout}
	if own.feasible == this {
		return nil
	}
	err := s.checkFits(k.app.queue, k.label, &k.size, k.batch(), &own.masters)
	if err == nil {
		own.feasible = this
	}
	return err
}

// A verdict is what a check of an ask depended on, beside the application's queue.
type verdict struct {
	shape                  *shape
	batch, masters, layout int
}

// checkFits says why count containers of a size could never run at once in q,
// beside their master, even on an empty cluster with every known node in it.
func (s *Scheduler) checkFits(q *queue, label string, size *vec, count int, master *vec) error {
	i, ok := s.findPartition(label)
	if !ok || len(s.partitions[i].models) == 0 {
		if label == "" {
			return errors.New("every node has a label; ask for one")
		}
		return fmt.Errorf("no node has the label %.100q", label)
	}
	p := s.partitions[i]
	alone, beside := emptySlots(p.models, size, count, master)
	switch {
	case alone == 0:
		return fmt.Errorf("no node%s could hold a container of %v; the nearest has %v",
			labelled(label), s.resource(*size), s.resource(p.nearestModel(size)))
	case alone < count:
		return fmt.Errorf("the nodes%s could hold only %d of a gang of %d containers of %v", labelled(label), alone, count, s.resource(*size))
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
	if i, ok := s.findPartition(label); ok && len(s.partitions[i].models) > 0 {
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

// emptySlots counts the containers of a size that empty nodes hold,
// alone and with a master in the best place. It stops once there are enough.
func emptySlots(models []model, size *vec, enough int, master *vec) (alone, beside int) {
	displaced := -1
	for i := range models {
		m := &models[i]
		each := m.capacity.holds(size)
		alone += each * m.count
		if m.capacity.covers(master) {
			rest := m.capacity.plus(master, -1)
			if lost := each - rest.holds(size); displaced < 0 || lost < displaced {
				displaced = lost
			}
		}
		if displaced >= 0 && alone-displaced >= enough {
			break
		}
	}
	return alone, alone - max(displaced, 0)
}

func (p *partition) nearestModel(size *vec) vec {
	var nearest vec
	want, best := size.amount(), -1.0
	for _, m := range p.models {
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
			slots += n.besideMasters().holds(size)
			if slots >= enough {
				break
			}
		}
	}
	return slots
}

// placeable reports whether tasks ending could ever make room for k.
func (k *ask) placeable() bool {
	p := k.seat.partition
	c := &p.classes[k.class]
	if k.gang || len(k.app.blacklist) > 0 || c.size != k.size {
		return p.slotsBesideMasters(k.app, &k.size, k.batch()) >= k.batch()
	}
	if !c.checked {
		c.checked, c.placeable = true, p.slotsBesideMasters(k.app, &k.size, 1) > 0
	}
	return c.placeable
}

func (a *app) mayUse(n *node) bool { return n.usable() && !a.blacklist[n.name] }

// A masterGuard keeps masters from filling the room that tasks need. A master
// is placed only where its own tasks would still fit beside all masters. So the
// newest application can always finish, then the one before it, and so on.
type masterGuard struct {
	ask *ask
	// spare is how many more tasks fit than the application needs at once.
	spare int
	on    bool
}

func newMasterGuard(k *ask) masterGuard {
	a := k.app
	if !k.master || a.task == (vec{}) || a.Label != k.label {
		return masterGuard{ask: k}
	}
	gang := max(a.Gang, 1)
	need := k.size.plus(&a.task, gang)
	for at := k.seat.leaf(); at != nil; at = at.parent {
		if room := at.max.plus(&at.masters, -1); !room.covers(&need) {
			return masterGuard{ask: k, on: true, spare: -1}
		}
	}
	// With this many to spare, the master can go anywhere.
	displaced := 0
	for d, n := range a.task {
		if n > 0 {
			displaced = max(displaced, int(min(k.size[d]/n, MaxCount))+1)
		}
	}
	spare := k.seat.partition.slotsBesideMasters(a, &a.task, gang+displaced) - gang
	return masterGuard{ask: k, on: spare < displaced, spare: spare}
}

// allows reports whether the ask may go on n, room permitting.
func (g *masterGuard) allows(n *node) bool {
	k := g.ask
	if !k.app.mayUse(n) || k.master && len(n.reservations) > 0 && n.reservations[0].kind == barring {
		return false
	}
	if !g.on {
		return true
	}
	before := n.besideMasters()
	after := before.plus(&k.size, -1)
	return before.holds(&k.app.task)-after.holds(&k.app.task) <= g.spare
}
