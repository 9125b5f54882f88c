package amsdk

import (
	"slices"
	"time"
)

const (
	firstPause = time.Second
	// longestPause is also how long a try must last for the pauses to start afresh.
	longestPause = time.Minute
)

// Running returns the containers in which the group's tasks have started, in the order of the tasks.
func (g *Group) Running() []*ContainerStatus {
	var tasks []*task
	for _, t := range g.runner.running {
		if t.group == g && t.live != nil && !t.removed {
			tasks = append(tasks, t)
		}
	}
	slices.SortFunc(tasks, func(a, b *task) int { return a.index - b.index })
	statuses := make([]*ContainerStatus, len(tasks))
	for i, t := range tasks {
		statuses[i] = t.live
	}
	return statuses
}

// Remove takes tasks out of a service, and stops those that run. Their IDs may be
// added again, and later tasks take their indexes. It does nothing to a group that is no service.
func (g *Group) Remove(ids ...string) {
	if !g.config.Service {
		return
	}
	for _, id := range ids {
		if index, ok := g.indexes[id]; ok {
			g.vacant = append(g.vacant, index)
			delete(g.indexes, id)
		}
	}
	slices.Sort(g.vacant)
	gone := func(t *task) bool { return !g.has(t.ID) }
	g.waiting, g.paused = slices.DeleteFunc(g.waiting, gone), slices.DeleteFunc(g.paused, gone)
	if g.asked > len(g.waiting) {
		g.runner.cancel(g) // and ask again for those that are left
	}
	for container, t := range g.runner.running {
		if t.group == g && !t.removed && gone(t) {
			t.removed = true
			g.runner.master.Stop(container, Killed, "it was removed from its service")
		}
	}
}

func (t *task) started(status *ContainerStatus) {
	t.live = status
	if t.lease != "" {
		t.group.runner.master.ReportTask(t.attempt(status))
	}
	if t.group.config.Started != nil && !t.removed {
		t.group.config.Started(t.Task, status)
	}
}

// backOff delays the next try of a service's task, unless its end was the cluster's doing.
func (g *Group) backOff(t *task) {
	if time.Since(t.granted) >= longestPause {
		t.pause = 0
	}
	if reason := t.status.GetReason(); reason != Preempted && reason != Lost {
		t.pause = min(max(2*t.pause, firstPause), longestPause)
		t.ready = t.ready.Add(t.pause)
		g.failures++
	}
	g.paused = append(g.paused, t)
}

// endPauses lets the tasks whose pause is over wait for containers. It returns the
// earlier of wake and the end of the next pause. The zero time means never.
func (g *Group) endPauses(wake time.Time) time.Time {
	g.paused = slices.DeleteFunc(g.paused, func(t *task) bool {
		over := !time.Now().Before(t.ready)
		if over {
			g.waiting = append(g.waiting, t)
		} else if wake.IsZero() || t.ready.Before(wake) {
			wake = t.ready
		}
		return over
	})
	return wake
}
