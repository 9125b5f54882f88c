package core

import "time"

// A Wait is how long an application waited in its queue: for its master's container, and then for
// its first task's. The time that the master takes to start is no part of it.
type Wait struct {
	Queue  string
	Length time.Duration
}

// A waitClock measures one application's [Wait].
type waitClock struct {
	elapsed time.Duration // before since
	since   time.Time     // zero while the clock is paused
	done    bool
}

func (w *waitClock) resume(now time.Time) {
	if !w.done && w.since.IsZero() {
		w.since = now
	}
}

func (w *waitClock) pause(now time.Time) { w.elapsed, w.since = w.read(now), time.Time{} }

func (w *waitClock) read(now time.Time) time.Duration {
	if w.since.IsZero() {
		return w.elapsed
	}
	return w.elapsed + now.Sub(w.since)
}

// endWait reports an application's wait, once. An application from before a restart is left out,
// since the start of its wait is not known.
func (c *Core) endWait(app *application) {
	if !app.wait.done && !app.recovered {
		c.effects.Waits = append(c.effects.Waits, Wait{app.record.Report.Queue, app.wait.read(c.now)})
	}
	app.wait = waitClock{done: true}
}

// LongestWaits returns, for each queue in which an application still waits, the longest such wait.
func (c *Core) LongestWaits() map[string]time.Duration {
	longest := map[string]time.Duration{}
	for _, app := range c.apps {
		if !app.wait.since.IsZero() && c.scheduler.Waiting(app.name) {
			queue := app.record.Report.Queue
			longest[queue] = max(longest[queue], app.wait.read(c.now))
		}
	}
	return longest
}
