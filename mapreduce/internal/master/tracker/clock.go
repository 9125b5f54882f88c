package tracker

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

const (
	// yieldAfter is how long a reader whose input is lost may go without progress
	// before it is stopped. It may have fetched all that it needs. If not, it holds
	// a container that the map which must run again could use.
	yieldAfter = 3 * time.Second
	// reviewEvery is how often a slow attempt is checked for whether it needs a speculative copy.
	reviewEvery = time.Second
)

// SetTime gives the time of the calls that follow.
func (t *Tracker) SetTime(now time.Time) { t.now = now }

// Review does what the passing of time calls for. It returns the attempts that
// have made no progress for too long, oldest first, for the caller to fail.
func (t *Tracker) Review() (overdue []Attempt) {
	maps.DeleteFunc(t.retries, func(_ *task, r retry) bool { return !r.until.After(t.now) })
	var stalled []uint64
	for _, r := range t.running {
		if at := r.yieldAt(); !at.IsZero() && !at.After(t.now) {
			stalled = append(stalled, r.ID)
		} else if !r.advanced.Add(t.timeout).After(t.now) {
			overdue = append(overdue, r.Attempt)
		}
	}
	slices.Sort(stalled)
	for _, id := range stalled {
		t.Fail(id, Interrupted)
	}
	t.reviewBlacklist()
	slices.SortFunc(overdue, func(a, b Attempt) int { return cmp.Compare(a.ID, b.ID) })
	return overdue
}

func (r *running) yieldAt() time.Time {
	if r.inputLost.IsZero() {
		return time.Time{}
	}
	return later(r.inputLost, r.advanced).Add(yieldAfter)
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// NextReview is when something may change though nothing happens, or zero.
func (t *Tracker) NextReview() (next time.Time) {
	consider := func(at time.Time) {
		if at.After(t.now) && (next.IsZero() || at.Before(next)) {
			next = at
		}
	}
	consider(t.blacklistEnds)
	for _, r := range t.retries {
		consider(r.until)
	}
	for _, r := range t.running {
		consider(r.advanced.Add(t.timeout))
		consider(r.yieldAt())
		if from := t.suspectFrom(r); !from.IsZero() {
			consider(later(from, t.now.Add(reviewEvery)))
		}
	}
	return next
}
