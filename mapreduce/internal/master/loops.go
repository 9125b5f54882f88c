package master

import (
	"maps"
	"slices"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// A cursor is a place in the plan, up to which its stages have been added. Those of a
// loop are added once for each round, and only when the round before has not met the condition.
type cursor struct {
	next  int // the plan's stage to add
	round int // of the loop that it is in
	// latest has the plan's outputs, each as of its latest round. previous has them as of the start of this round.
	latest, previous []*output
	parts            map[string]int // the files that each folder has so far
	tasks, rounds    int            // so far, in all
}

func (c cursor) clone() cursor {
	c.latest, c.parts = slices.Clone(c.latest), maps.Clone(c.parts)
	return c
}

// A roundEnd is where a loop's condition decides what comes next.
type roundEnd struct {
	loop    *abi.Loop
	tallies []*output
	cursor  cursor
	stages  int // that the work had

	decided, met bool
}

// extend adds all the stages that are now known to be needed.
func (w *work) extend() error {
	for {
		if err := w.decide(); err != nil {
			return err
		}
		if n := len(w.rounds); w.cursor.next == len(w.plan.Stages) || n > 0 && !w.rounds[n-1].decided {
			return nil
		}
		if err := w.advance(); err != nil {
			return err
		}
	}
}

// advance adds the next stage, or else all those of the next round.
func (w *work) advance() error {
	c := &w.cursor
	i := slices.IndexFunc(w.plan.Loops, func(l abi.Loop) bool { return l.First == c.next })
	if i < 0 {
		return w.addPlanned()
	}
	loop := &w.plan.Loops[i]
	c.round, c.rounds, c.previous = c.round+1, c.rounds+1, slices.Clone(c.latest)
	for c.next < loop.End {
		if err := w.addPlanned(); err != nil {
			return err
		}
	}
	if len(loop.Until) == 0 || w.spec.Explain {
		c.endRound(loop, c.round == loop.Rounds || w.spec.Explain)
	} else {
		w.rounds = append(w.rounds, &roundEnd{loop: loop, tallies: pick(c.latest, loop.Until), cursor: c.clone(), stages: len(w.stages)})
	}
	return nil
}

func (c *cursor) endRound(loop *abi.Loop, isLast bool) {
	if isLast {
		c.round = 0
	} else {
		c.next = loop.First
	}
}

// decide looks at the conditions that are complete. One that was decided may since have come out the other
// way, if a lost task of a job that depends on chance has run again. All that came after it is then abandoned.
func (w *work) decide() error {
	isPending := func(o *output) bool { return !w.tracker.Delivered(o.stage) }
	for i, r := range w.rounds {
		met := totalOf(r.tallies).emitted == 0
		if r.decided && r.met == met || slices.ContainsFunc(r.tallies, isPending) {
			continue
		}
		if !met && r.cursor.round == r.loop.Rounds {
			return r.loop.Unmet()
		}
		for later := r.stages; later < len(w.stages); later++ {
			w.abandon(later)
		}
		r.decided, r.met, w.rounds, w.cursor = true, met, w.rounds[:i+1], r.cursor.clone()
		w.cursor.endRound(r.loop, met)
		break
	}
	return nil
}

func (w *work) abandon(number int) {
	w.tracker.Abandon(number)
	s := &w.stages[number]
	for _, result := range s.results {
		s.count(result.Result, -1)
	}
	clear(s.results)
	s.abandoned = true
}
