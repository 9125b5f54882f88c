package core

import (
	"container/heap"
	"time"
)

type timer struct {
	at    time.Time
	order uint64 // breaks ties
	fire  func()
}

// timers is a heap. A timer cannot be cancelled; it checks on firing whether it still matters.
type timers struct {
	pending []timer
	made    uint64
}

func (t *timers) add(at time.Time, fire func()) {
	t.made++
	heap.Push(t, timer{at, t.made, fire})
}

func (t *timers) fire(now time.Time) {
	for t.Len() > 0 && !t.pending[0].at.After(now) {
		heap.Pop(t).(timer).fire()
	}
}

func (t *timers) next() time.Time {
	if t.Len() == 0 {
		return time.Time{}
	}
	return t.pending[0].at
}

func (t *timers) Len() int      { return len(t.pending) }
func (t *timers) Swap(i, j int) { t.pending[i], t.pending[j] = t.pending[j], t.pending[i] }
func (t *timers) Push(x any)    { t.pending = append(t.pending, x.(timer)) }

func (t *timers) Less(i, j int) bool {
	a, b := t.pending[i], t.pending[j]
	return a.at.Before(b.at) || a.at.Equal(b.at) && a.order < b.order
}

func (t *timers) Pop() any {
	last := t.pending[t.Len()-1]
	t.pending[t.Len()-1] = timer{}
	t.pending = t.pending[:t.Len()-1]
	return last
}

// stalled is how late a timer must be to show that this process was not running.
const stalled = time.Second

// monitor calls expire once timeout has passed since the time that heard returns. It stops if
// heard returns zero. So a sign of life sets no timer: it only updates that time.
//
// If the ResourceManager itself was stalled, it could not have heard anything, so the wait starts
// again.
func (c *Core) monitor(timeout time.Duration, heard func() time.Time, expire func()) {
	var arm func(at time.Time)
	arm = func(at time.Time) {
		c.timers.add(at, func() {
			switch last := heard(); {
			case last.IsZero():
			case c.now.Sub(at) > stalled:
				arm(c.now.Add(timeout))
			case c.now.Sub(last) < timeout:
				arm(last.Add(timeout))
			default:
				expire()
			}
		})
	}
	arm(c.now.Add(timeout))
}
