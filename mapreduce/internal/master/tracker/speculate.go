package tracker

import (
	"cmp"
	"slices"
	"time"
)

// minStraggle is how long an attempt runs before it can be a straggler. Less
// would be spent on starting a worker for the copy.
const minStraggle = 5 * time.Second

// typical is the mean time that a stage's winners took.
func (s *stage) typical() time.Duration { return s.spent / time.Duration(s.timed) }

// suspectFrom is when an attempt could first deserve a copy, or zero for never.
func (t *Tracker) suspectFrom(r *running) time.Time {
	s := t.stages[r.Stage]
	if t.nodes < 2 || s.timed == 0 || s.tasks[r.Index].copied || !t.fed(r.Stage) {
		return time.Time{}
	}
	return r.started.Add(max(minStraggle, 2*s.typical()))
}

// stragglers lists the attempts that should get a copy now, oldest first: those
// that a fresh attempt of the usual speed would overtake. Copies use only room
// that no waiting task wants, and are about a tenth of what runs.
func (t *Tracker) stragglers() (slow []*running) {
	copies := 0
	for _, r := range t.running {
		if r.speculative {
			copies++
		}
		if from := t.suspectFrom(r); !from.IsZero() && !t.now.Before(from) {
			elapsed, typical := t.now.Sub(r.started).Seconds(), t.stages[r.Stage].typical().Seconds()
			// At its pace so far it needs elapsed*(1-fraction)/fraction more, and a copy needs the typical time.
			wouldBeOvertaken := elapsed*(1-r.fraction) >= typical*r.fraction
			stalled := t.now.Sub(r.advanced) >= from.Sub(r.started)
			if wouldBeOvertaken || stalled {
				slow = append(slow, r)
			}
		}
	}
	if len(slow) == 0 || t.waiting() > 0 {
		return nil
	}
	slices.SortFunc(slow, func(a, b *running) int { return cmp.Compare(a.ID, b.ID) })
	room := max(1, (len(t.running)-copies)/10) - copies
	return slow[:max(0, min(room, len(slow)))]
}

// speculate starts a copy of a straggler that runs on another node.
func (t *Tracker) speculate(node string) (Attempt, bool) {
	for _, slow := range t.stragglers() {
		if slow.Node != node {
			r := t.run(slow.Stage, slow.Index, node)
			r.speculative, t.stages[r.Stage].tasks[r.Index].copied = true, true
			t.stages[r.Stage].copies++
			return r.Attempt, true
		}
	}
	return Attempt{}, false
}

// twin returns the running attempt at a task, other than a itself, or nil.
func (t *Tracker) twin(a Attempt) *running {
	if t.stages[a.Stage].tasks[a.Index].copied {
		for _, r := range t.running {
			if r.Stage == a.Stage && r.Index == a.Index && r.ID != a.ID {
				return r
			}
		}
	}
	return nil
}
