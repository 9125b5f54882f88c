package task

import "sync"

// Progress is how far a task is, for another goroutine to read. A task makes
// progress by taking input, not by emitting, so a loop that emits for ever
// still times out.
type Progress struct {
	mu    sync.Mutex
	state Snapshot
}

// A Snapshot is a task's progress at one moment.
type Snapshot struct {
	Steps    int64 // grows whenever the task gets further
	Fraction float64
	Place    string
	Status   string
}

// Snapshot returns the progress so far.
func (p *Progress) Snapshot() Snapshot {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.state
}

// SetStatus notes the task's own words on how it is doing, which count as a step.
func (p *Progress) SetStatus(status string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.state.Steps, p.state.Status = p.state.Steps+1, status
}

// Step notes that the task has got further.
func (p *Progress) Step() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.state.Steps++
}

func (p *Progress) reach(fraction float64, place string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.state = Snapshot{p.state.Steps + 1, fraction, place, p.state.Status}
}
