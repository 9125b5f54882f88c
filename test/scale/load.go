package scale

import (
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// Hold has every master start so many tasks that never end.
func (s *Simulator) Hold(each int) error {
	var masters errgroup.Group
	masters.SetLimit(len(s.masters))
	for _, m := range slices.Repeat(s.masters, each) {
		masters.Go(func() error {
			_, err := m.run(-1)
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
			t, err := s.masters[i%len(s.masters)].run(each)
			if err == nil {
				waits[i] = t.granted.Sub(due)
			}
			return err
		})
	}
	err := s.wait(&running)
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
				if _, err := m.run(0); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return s.wait(&running)
}

// AwaitLogs returns once the history has stored the log of every task.
func (s *Simulator) AwaitLogs() error { return s.await(func() bool { return s.unsettled.Load() == 0 }) }

// AwaitRegistrations returns once every node has registered for the second time.
func (s *Simulator) AwaitRegistrations() error {
	return s.await(func() bool { return s.registered.Load() >= 2*int64(len(s.nodes)) })
}

func (s *Simulator) await(done func() bool) (err error) {
	for err == nil && !done() {
		err = s.Idle(20 * time.Millisecond)
	}
	return err
}
