package tracker

// Ready returns, by stage, the tasks that wait for nothing but a worker. The next to start is last. The caller must not change the lists.
func (t *Tracker) Ready() map[int][]int {
	waiting := map[int][]int{}
	for _, stage := range t.ready() {
		waiting[stage] = t.stages[stage].waiting
	}
	return waiting
}

// Reuse gives a waiting task a winner that never ran, whose outputs are said to be on a node.
func (t *Tracker) Reuse(stage, index int, node string) Attempt {
	t.lastID++
	a := Attempt{ID: t.lastID, Stage: stage, Index: index, Node: node}
	delete(t.retries, &t.stages[stage].tasks[index])
	t.Restore(a)
	return a
}

// Forget takes back a task's win if its outputs have yet to be read, and blames nobody.
func (t *Tracker) Forget(stage, index int) {
	if t.isKept(t.Winner(stage, index)) {
		t.stages[stage].requeue(index)
	}
}
