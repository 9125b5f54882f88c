package tracker

import "slices"

// lookAhead bounds the waiting tasks that are compared for one start.
const lookAhead = 2000

// Prefer makes a node start the task of a stage that is nearest to it, and among
// equals the next in line. Distances are zero or more. The stage need not exist yet.
func (t *Tracker) Prefer(stage int, distance func(index int, node string) int) {
	if t.distances == nil {
		t.distances = map[int]func(int, string) int{}
	}
	t.distances[stage] = distance
}

// bringNearest moves the task that a node should start to the head of its stage's line.
func (t *Tracker) bringNearest(stage int, node string) {
	distance, s := t.distances[stage], t.stages[stage]
	if distance == nil {
		return
	}
	best := len(s.waiting) - 1
	least := distance(s.waiting[best], node)
	for i := best - 1; i >= max(len(s.waiting)-lookAhead, 0) && least > 0; i-- {
		if d := distance(s.waiting[i], node); d < least {
			best, least = i, d
		}
	}
	nearest := s.waiting[best]
	s.waiting = append(slices.Delete(s.waiting, best, best+1), nearest)
}

// Waiting returns the nth task in a stage's line, counting round from its head.
func (t *Tracker) Waiting(stage, n int) (index int, ok bool) {
	line := t.stages[stage].waiting
	if len(line) == 0 {
		return 0, false
	}
	return line[len(line)-1-n%len(line)], true
}
