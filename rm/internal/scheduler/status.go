package scheduler

import (
	"cmp"
	"slices"

	"github.com/bobbin-run/bobbin/internal/resource"
	"github.com/bobbin-run/bobbin/rm/queues"
)

// The states of a queue.
const (
	QueueRunning  = "RUNNING"
	QueueDraining = "DRAINING" // stopped, and still holds applications
	QueueStopped  = "STOPPED"
)

// QueueStatus describes a queue, summed over all node labels.
type QueueStatus struct {
	Path  string
	State string
	// Guarantee is the queue's capacity or minimum.
	Guarantee resource.Resource
	// Max is the most that it can hold of the cluster as it is now. A maximum that the config gives
	// as an amount holds for each label separately, and is reported once.
	Max resource.Resource
	// Steady is its share if every queue wanted everything, and Share its share
	// of what is wanted now.
	Steady, Share resource.Resource
	Allocated     resource.Resource
	// Demand is what it holds and what it is waiting for.
	Demand resource.Resource
	// WaitingApps hold no container yet, and RunningApps are the rest.
	RunningApps, WaitingApps int
	// HeldBackApps are the running ones of which [Scheduler.HeldBack] is true. One with an unmanaged master counts as waiting.
	HeldBackApps int
	Containers   int
	// Pending counts the containers that are asked for.
	Pending  int64
	Children []QueueStatus
}

// tally is a QueueStatus being summed.
type tally struct {
	guarantee, max, steady, share, allocated, demand amount
	running, waiting, heldBack, containers           int
	pending                                          int64
}

// Queues returns the status of root and every queue below it, children by name.
func (s *Scheduler) Queues() QueueStatus {
	tallies := make(map[*queue]*tally, len(s.queues))
	for _, q := range s.queues {
		tallies[q] = &tally{}
	}
	for _, p := range s.partitions {
		p.tally(tallies, s.root, p.total.amount(), p.total)
	}
	for _, a := range s.apps {
		var asked vec
		var pending int64
		for _, ask := range a.asks.list {
			pending += int64(ask.count)
			asked.add(&ask.size, ask.count)
		}
		demand, holding := asked.amount(), a.containerCount()
		heldBack := holding > 0 && a.heldBack()
		for q := a.queue; q != nil; q = q.parent {
			t := tallies[q]
			t.demand.add(&demand, 1)
			t.pending += pending
			t.containers += holding
			if heldBack {
				t.heldBack++
			}
			if holding > 0 {
				t.running++
			} else {
				t.waiting++
			}
		}
	}
	return s.status(s.root, tallies)
}

func (p *partition) tally(tallies map[*queue]*tally, q *queue, steady amount, most vec) {
	t := tallies[q]
	for d, n := range q.ceiling(p.label, &p.total) {
		most[d] = min(most[d], n)
		t.max[d] += float64(most[d])
	}
	t.steady.add(&steady, 1)
	if !q.hasMin { // a minimum is reported once, and not summed over partitions
		guarantee := q.guarantee(&p.total)
		t.guarantee.add(&guarantee, 1)
	}
	if a := p.accounts[q]; a != nil {
		used := a.used.amount()
		t.share.add(&a.share, 1)
		t.allocated.add(&used, 1)
		t.demand.add(&used, 1)
	}
	for i, part := range apportion(&steady, q.children, p.label, &p.total) {
		p.tally(tallies, q.children[i], part, most)
	}
}

func (s *Scheduler) status(q *queue, tallies map[*queue]*tally) QueueStatus {
	t := tallies[q]
	if q.hasMin {
		t.guarantee = q.min.amount()
	}
	for above := q; above != nil; above = above.parent {
		for d, most := range above.max {
			t.max[d] = min(t.max[d], float64(most))
		}
	}
	status := QueueStatus{
		Path: q.path, State: QueueRunning,
		Guarantee: s.resource(t.guarantee.vec()), Max: s.resource(t.max.vec()),
		Steady: s.resource(t.steady.vec()), Share: s.resource(t.share.vec()),
		Allocated: s.resource(t.allocated.vec()), Demand: s.resource(t.demand.vec()),
		RunningApps: t.running, WaitingApps: t.waiting, Containers: t.containers, Pending: t.pending,
		HeldBackApps: t.heldBack,
	}
	if q.stoppedAtOrAbove() != nil {
		status.State = QueueStopped
		if q.apps > 0 {
			status.State = QueueDraining
		}
	}
	for _, child := range q.children {
		status.Children = append(status.Children, s.status(child, tallies))
	}
	slices.SortFunc(status.Children, func(a, b QueueStatus) int { return cmp.Compare(a.Path, b.Path) })
	return status
}

// Waiting reports whether an application has asks that are not granted yet.
func (s *Scheduler) Waiting(id string) bool {
	a := s.apps[id]
	return a != nil && len(a.asks.list) > 0
}

// HeldBack reports whether an application has a master, and waits for a first container to work in.
func (s *Scheduler) HeldBack(id string) bool {
	a := s.apps[id]
	return a != nil && a.heldBack()
}

func (a *app) heldBack() bool {
	for c := range a.containers() {
		if !c.Master {
			return false
		}
	}
	return len(a.asks.list) > 0 && !slices.ContainsFunc(a.asks.list, func(ask *pendingAsk) bool { return ask.master })
}

// Kind says which scheduler this is.
func (s *Scheduler) Kind() queues.Kind { return s.root.kind }
