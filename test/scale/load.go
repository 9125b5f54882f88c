package scale

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// Hold has every master start so many tasks that never end.
func (c *Crowd) Hold(each int) error {
	var masters errgroup.Group
	masters.SetLimit(atOnce)
	for _, m := range slices.Repeat(c.masters, each) {
		masters.Go(func() error {
			_, err := m.startTask()
			return err
		})
	}
	return c.wait(&masters)
}

// Rest lets time pass, in which the crowd only shows that it lives.
func (c *Crowd) Rest(d time.Duration) error {
	_, err := receive(c.ctx, time.After(d))
	return err
}

// RoutineBeats counts the heartbeats so far that no change of a container set off.
func (c *Crowd) RoutineBeats() int64 { return c.routineBeats.Load() }

// Pace has the masters, in turn, ask for tasks at a fixed rate, however fast
// they are served. It returns the waits for the grants, shortest first. Each
// counts from when its ask was due, so a crowd that falls behind hides nothing.
func (c *Crowd) Pace(tasks, perSecond int, each time.Duration) ([]time.Duration, error) {
	var running errgroup.Group
	waits, start := make([]time.Duration, tasks), time.Now()
	for i := range tasks {
		due := start.Add(time.Duration(i) * time.Second / time.Duration(perSecond))
		if c.Rest(time.Until(due)) != nil {
			break
		}
		running.Go(func() error {
			t, err := c.masters[i%len(c.masters)].startTask()
			if err != nil {
				return err
			}
			waits[i] = t.granted.Sub(due)
			return t.runFor(each)
		})
	}
	err := c.drain(&running)
	slices.Sort(waits)
	return waits, err
}

// Saturate runs tasks that end as soon as they have started. Every master asks
// for its next when it hears that the last has ended.
func (c *Crowd) Saturate(tasks int) error {
	var running errgroup.Group
	var begun atomic.Int64
	for _, m := range c.masters {
		running.Go(func() error {
			for begun.Add(1) <= int64(tasks) {
				t, err := m.startTask()
				if err != nil {
					return err
				}
				if err := t.runFor(0); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return c.drain(&running)
}

// drain waits for tasks, and then for the history to have their logs.
func (c *Crowd) drain(tasks *errgroup.Group) error {
	err := c.wait(tasks)
	c.unsentLogs.Wait()
	return cmp.Or(context.Cause(c.ctx), err)
}
