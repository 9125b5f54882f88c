package master

import (
	"fmt"
	"slices"
	"time"

	"github.com/bobbin-run/bobbin/mapreduce/internal/master/tracker"
	mapreducev1 "github.com/bobbin-run/bobbin/proto/bobbin/mapreduce/v1"
)

const (
	// linger keeps an idle worker for the next stage, if that is near.
	linger = time.Second
	// How long a worker may take to call: from its launch, which includes
	// compiling the job, and from the start of its process.
	launchTimeout = 15 * time.Minute
	callTimeout   = 2 * time.Minute
)

// containers is what a pool does to the cluster. No method waits.
type containers interface {
	// want sets how many more workers are asked for.
	want(n int)
	// avoid names the nodes on which no more workers are wanted.
	avoid(nodes []string)
	launch(id string)
	release(id string)
	// timeOut stops a container from outside, since a guest that spins stalls its worker.
	timeOut(id, why string)
}

// A pool matches a job's tasks with its workers. Events change its books, and
// then balance acts on them. One goroutine calls all of its methods.
type pool struct {
	work       *work
	containers containers
	now        time.Time
	share      int // workers that the job should hold

	workers       []*worker // oldest first, without those that were let go
	byID          map[string]*worker
	leaving       map[string]bool // told to exit, and not gone yet
	startFailures int             // since a worker last called
}

// A worker is starting, idle with a call waiting, or busy with an assignment.
type worker struct {
	id, node  string
	call      chan<- *mapreducev1.NextTaskResponse // has room for its one answer
	doing     *assignment
	due       time.Time // when a starting worker is replaced, or an idle one let go
	preempted bool
}

func (w *worker) starting() bool { return w.call == nil && w.doing == nil }

func newPool(w *work, c containers, share int) *pool {
	return &pool{work: w, containers: c, share: share, byID: map[string]*worker{}, leaving: map[string]bool{}}
}

// shortfall is how many more workers there is work for.
func (p *pool) shortfall() int {
	if p.work.finished() {
		return 0
	}
	n, unwanted := p.work.demand(), p.work.tracker.Unwanted()
	for _, w := range p.workers {
		if w.doing == nil && !slices.Contains(unwanted, w.node) {
			n--
		}
	}
	return max(n, 0)
}

// setTime gives the time of the events that follow.
func (p *pool) setTime(now time.Time) {
	p.now = now
	p.work.tracker.SetTime(now)
}

func (p *pool) granted(id, node string) {
	if p.shortfall() == 0 {
		p.containers.release(id)
		return
	}
	w := &worker{id: id, node: node, due: p.now.Add(launchTimeout)}
	p.workers, p.byID[id] = append(p.workers, w), w
	p.containers.launch(id)
}

func (p *pool) started(id string) {
	if w := p.byID[id]; w != nil && w.starting() {
		w.due = p.now.Add(callTimeout)
	}
}

func (p *pool) warned(id string, preempted bool) {
	if w := p.byID[id]; w != nil {
		w.preempted = preempted
	}
}

// ended takes note of a container that is gone. Its cause counts against its
// task, or against the job if it never got as far as calling.
func (p *pool) ended(id string, cause tracker.Cause, message string) {
	delete(p.leaving, id)
	w := p.byID[id]
	if w == nil {
		return
	}
	p.remove(w)
	if w.doing != nil {
		p.work.fail(w.doing, cause, message+p.work.whereabouts(w.doing))
	} else if w.call == nil && cause != tracker.Interrupted {
		p.work.tracker.BlameNode(w.node)
		p.startFailures++
		if p.startFailures >= p.work.spec.MaxAttempts {
			p.work.giveUp(fmt.Errorf("no worker could start, in %d tries: %s", p.startFailures, message))
		}
	}
}

func (p *pool) remove(w *worker) {
	delete(p.byID, w.id)
	p.workers = slices.DeleteFunc(p.workers, func(other *worker) bool { return other == w })
}

// called takes a worker's call, which reports its last task and asks for another.
func (p *pool) called(id string, result *mapreducev1.Result, answer chan<- *mapreducev1.NextTaskResponse) {
	w := p.byID[id]
	switch {
	case w == nil:
		answer <- &mapreducev1.NextTaskResponse{}
		return
	case w.doing == nil:
		p.startFailures = 0
	case w.doing.ID == result.GetAttempt():
		p.work.report(w.doing, result)
	default: // the answer with its task was lost
		answer <- &mapreducev1.NextTaskResponse{Task: w.doing.task}
		return
	}
	w.doing, w.call, w.due = nil, answer, p.now.Add(linger)
}

func (p *pool) advanced(id string, report *mapreducev1.ReportProgressRequest) {
	if w := p.byID[id]; w != nil && w.doing != nil && w.doing.ID == report.Attempt {
		w.doing.place = report.Place
		if report.Status != "" {
			w.doing.place += " (" + report.Status + ")"
			p.work.status = report.Status
		}
		p.work.tracker.Advance(report.Attempt, report.Fraction)
	}
}

// balance stops the workers that are stuck or of no use, gives tasks to idle ones or lets
// them go, and asks for what is missing. It returns when it needs to run again
// even if nothing happens, or zero.
func (p *pool) balance() time.Time {
	p.stopStuck()
	for _, w := range slices.Clone(p.workers) {
		if w.call != nil {
			p.employ(w)
		}
	}
	p.containers.avoid(p.work.tracker.Unwanted())
	p.containers.want(p.shortfall())

	wake := p.work.tracker.NextReview()
	for _, w := range p.workers {
		if w.doing == nil && w.due.After(p.now) && (wake.IsZero() || w.due.Before(wake)) {
			wake = w.due
		}
	}
	return wake
}

func (p *pool) stopStuck() {
	overdue := p.work.tracker.Review()
	for _, w := range slices.Clone(p.workers) {
		switch {
		case w.doing != nil && !p.work.tracker.Running(w.doing.ID):
			// A guest cannot be interrupted, so its worker goes with it.
			p.containers.release(w.id)
			p.ended(w.id, tracker.Interrupted, "another attempt won, or its input was lost")
		case w.doing != nil && slices.Contains(overdue, w.doing.Attempt):
			p.timeOut(w, tracker.Exhausted, fmt.Sprintf("the task timed out after %v without progress: "+
				"look for an endless loop, or raise --task-timeout", p.work.spec.TaskTimeout))
		case w.starting() && !w.due.After(p.now):
			p.timeOut(w, tracker.Failed, "the worker on node "+w.node+" never called its master")
		}
	}
}

func (p *pool) timeOut(w *worker, cause tracker.Cause, why string) {
	p.containers.timeOut(w.id, why)
	p.ended(w.id, cause, why)
	p.leaving[w.id] = true
}

// employ answers an idle worker, unless it is worth keeping without a task.
func (p *pool) employ(w *worker) {
	// The job keeps one worker however small its share. That worker would otherwise be given back and granted without end.
	withinShare := len(p.workers) <= max(p.share, 1)
	usable := !w.preempted && !p.work.tracker.Blacklisted(w.node)
	if !p.work.finished() && usable && withinShare {
		w.doing = p.work.assign(w.id, w.node)
		if w.doing != nil {
			w.call <- &mapreducev1.NextTaskResponse{Task: w.doing.task}
			w.call = nil
			return
		}
		if !p.work.planned() || w.due.After(p.now) {
			return
		}
	}
	w.call <- &mapreducev1.NextTaskResponse{}
	p.remove(w)
	p.leaving[w.id] = true
}
