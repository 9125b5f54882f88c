package tracker

import "slices"

// maxUnreachable is how often a task's output may be out of its readers' reach.
// It ends a job whose nodes reach the master and not each other.
const maxUnreachable = 10

// isKept reports whether an attempt's output counts, and lies on its node.
func (t *Tracker) isKept(a Attempt) bool {
	s := t.stages[a.Stage]
	return a.ID != 0 && s.storage&OnNode != 0 && s.tasks[a.Index].winner == a
}

// LoseOutput takes back the win of a damaged output, as a failure of its task,
// and returns as Fail does. It ignores an attempt that is not the winner, since
// many readers may complain of one output.
func (t *Tracker) LoseOutput(a Attempt) (failures int, giveUp bool) {
	if !t.isKept(a) {
		return 0, false
	}
	t.stages[a.Stage].requeue(a.Index)
	t.markInputLost(a.Stage)
	return t.blame(a, Failed)
}

// LoseUnreachable is LoseOutput for an output whose node does not answer, or no longer
// has it. The node is blamed, and all of its outputs go together.
func (t *Tracker) LoseUnreachable(a Attempt) (times int, giveUp bool) {
	if !t.isKept(a) {
		return 0, false
	}
	task := &t.stages[a.Stage].tasks[a.Index]
	task.unreachable++
	t.BlameNode(a.Node)
	t.LoseNode(a.Node)
	return task.unreachable, task.unreachable >= maxUnreachable
}

// LoseNode takes back the wins of all outputs on a node, through no fault of theirs.
func (t *Tracker) LoseNode(node string) {
	for number, s := range t.stages {
		before := s.done
		for i, task := range s.tasks {
			if task.winner.Node == node && t.isKept(task.winner) {
				s.requeue(i)
			}
		}
		if s.done < before {
			t.markInputLost(number)
		}
	}
}

// requeue takes back a task's win, if it has one.
func (s *stage) requeue(index int) {
	if s.tasks[index].winner.ID != 0 {
		s.tasks[index].winner = Attempt{}
		s.done--
		s.waiting = append(s.waiting, index)
	}
}

// Revoke takes back a task's win together with its durable outputs, and blames nobody.
func (t *Tracker) Revoke(stage, index int) {
	s := t.stages[stage]
	s.requeue(index)
	if s.tasks[index].delivered {
		s.tasks[index].delivered = false
		s.delivered--
	}
}

func (t *Tracker) markInputLost(stage int) {
	for _, r := range t.running {
		if r.inputLost.IsZero() && t.reads(r.Stage, stage) {
			r.inputLost = t.now
		}
	}
}

// RollBack undoes all that was made from a stage's outputs, because one of them
// was made again and came out differently. Readers of the old and of the new
// would otherwise count some records twice, and others not at all. It returns
// the stages that start over.
func (t *Tracker) RollBack(stage int) []int {
	tainted := []int{stage}
	for number := range t.stages {
		if !slices.ContainsFunc(tainted, func(parent int) bool { return t.reads(number, parent) }) {
			continue
		}
		tainted = append(tainted, number)
		t.startOver(number)
	}
	return tainted[1:]
}

func (t *Tracker) startOver(stage int) {
	for id, r := range t.running {
		if r.Stage == stage {
			delete(t.running, id)
		}
	}
	s := t.stages[stage]
	s.done, s.delivered, s.waiting = 0, 0, s.waiting[:0]
	for i := range slices.Backward(s.tasks) {
		s.tasks[i].winner, s.tasks[i].delivered = Attempt{}, false
		s.waiting = append(s.waiting, i)
	}
}

// Abandon undoes a stage that the job no longer needs. It runs again only if a later stage reads it.
func (t *Tracker) Abandon(stage int) {
	t.startOver(stage)
	t.stages[stage].storage = 0
}

// Restore makes an attempt of an earlier master its task's winner, before any
// has started. It reports false if there is no such task.
func (t *Tracker) Restore(a Attempt) bool {
	if a.ID == 0 || uint(a.Stage) >= uint(len(t.stages)) || uint(a.Index) >= uint(len(t.stages[a.Stage].tasks)) {
		return false
	}
	t.Revoke(a.Stage, a.Index)
	s := t.stages[a.Stage]
	for i, index := range slices.Backward(s.waiting) { // tasks won in about the order of the line
		if index == a.Index {
			s.waiting = slices.Delete(s.waiting, i, i+1)
			break
		}
	}
	s.win(a)
	return true
}
