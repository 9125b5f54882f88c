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
func (s *Simulator) Hold(each int) error {
	var masters errgroup.Group
	masters.SetLimit(atOnce)
	for _, m := range slices.Repeat(s.masters, each) {
		masters.Go(func() error {
			_, err := m.startTask()
			return err
		})
	}
	return s.wait(&masters)
}

// Idle lets time pass, in which the nodes send only heartbeats.
func (s *Simulator) Idle(d time.Duration) error {
	_, err := receive(s.ctx, time.After(d))
	return err
}

// RoutineBeats counts the heartbeats so far that no change of a container set off.
func (s *Simulator) RoutineBeats() int64 { return s.routineBeats.Load() }

// Pace has the masters, in turn, ask for tasks at a fixed rate, however fast
// they are served. It returns the waits for the grants, shortest first. Each
// counts from when its ask was due, so a simulator that falls behind hides nothing.
func (s *Simulator) Pace(tasks, perSecond int, each time.Duration) ([]time.Duration, error) {
	var running errgroup.Group
	waits, start := make([]time.Duration, tasks), time.Now()
	for i := range tasks {
		due := start.Add(time.Duration(i) * time.Second / time.Duration(perSecond))
		if s.Idle(time.Until(due)) != nil {
			break
		}
		running.Go(func() error {
			t, err := s.masters[i%len(s.masters)].startTask()
			if err != nil {
				return err
			}
			waits[i] = t.granted.Sub(due)
			return t.runFor(each)
		})
	}
	err := s.drain(&running)
	slices.Sort(waits)
	return waits, err
}

// Saturate runs tasks that end as soon as they have started. Every master asks
// for its next when it hears that the last has ended.
func (s *Simulator) Saturate(tasks int) error {
	var running errgroup.Group
	var begun atomic.Int64
	for _, m := range s.masters {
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
	return s.drain(&running)
}

// drain waits for tasks, and then for the history to have their logs.
func (s *Simulator) drain(tasks *errgroup.Group) error {
	err := s.wait(tasks)
	s.unsentLogs.Wait()
	return cmp.Or(context.Cause(s.ctx), err)
}
