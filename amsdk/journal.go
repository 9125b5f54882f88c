package amsdk

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"connectrpc.com/connect"

	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

const (
	// journalPrefix begins the keys of the journal's pages. It holds the format's version.
	journalPrefix = runnerPrefix + "1/"
	runnerPrefix  = "runner/"
	// A page is written again with each batch of results, until it is this large.
	fullPage = 8 << 10
	// maxJournal leaves the rest of the checkpoint to the master's own code.
	maxJournal = 14 << 20
)

// A journal lists a runner's results in the order in which they were reported, as
// JSON lines in the master's checkpoint. Once it is full, it records no more.
type journal struct {
	err error // from loading it

	past     []entry
	places   map[string]int // in past, by the task's name
	recalled map[int]*task  // those that have been added, and not replayed
	next     int            // no recalled task has an earlier place

	page        []byte
	pages, size int // of those before it
}

type entry struct {
	Task      string     `json:"task"`
	Tries     int        `json:"tries"`
	Container string     `json:"in,omitempty"`
	Node      string     `json:"on,omitempty"`
	Reason    ExitReason `json:"reason,omitempty"`
	ExitCode  int32      `json:"code,omitempty"`
	Output    string     `json:"output,omitempty"`
	Stdout    []byte     `json:"stdout,omitempty"`
	Err       string     `json:"error,omitempty"`
}

func (j *journal) load(m *Master) {
	if m.Attempt().Number == 1 {
		return
	}
	var saved map[string][]byte
	saved, j.err = m.Saved(m.alive)
	j.places, j.recalled = map[string]int{}, map[int]*task{}
	for _, key := range slices.Sorted(maps.Keys(saved)) {
		if !strings.HasPrefix(key, runnerPrefix) {
			continue
		}
		j.pages, j.size = j.pages+1, j.size+len(saved[key])
		for line := range strings.Lines(string(saved[key])) {
			var e entry
			if !strings.HasPrefix(key, journalPrefix) || json.Unmarshal([]byte(line), &e) != nil {
				j.err = fmt.Errorf("the checkpoint %q is not in a format that this runner reads", key)
				return
			}
			j.places[e.Task], j.past = len(j.past), append(j.past, e)
		}
	}
}

// recall reports whether an earlier attempt has the task's result, which is then due to be replayed.
func (j *journal) recall(t *task) bool {
	place, ok := j.places[t.name()]
	if ok {
		j.recalled[place], j.next = t, min(j.next, place)
	}
	return ok
}

// replay returns the earliest result that is due.
func (j *journal) replay() (Result, bool) {
	if len(j.recalled) == 0 {
		return Result{}, false
	}
	for j.recalled[j.next] == nil {
		j.next++
	}
	t, e := j.recalled[j.next], j.past[j.next]
	delete(j.recalled, j.next)
	result := Result{Group: t.group, Task: t.Task, Stdout: e.Stdout, Tries: e.Tries}
	if e.Container != "" {
		result.Status = &ContainerStatus{
			Id: e.Container, Node: e.Node, State: pb.ContainerState_CONTAINER_STATE_ENDED, Reason: e.Reason, ExitCode: e.ExitCode, Output: e.Output,
		}
	}
	if e.Err == "" {
		t.group.done++
	} else {
		result.Err = errors.New(e.Err)
		t.group.failures++
	}
	return result, true
}

// record returns once the results are durable.
func (j *journal) record(ctx context.Context, m *Master, results []Result) error {
	for i, result := range results {
		if j.size >= maxJournal {
			return nil
		}
		s := result.Status
		e := entry{
			Task: (&task{Task: result.Task, group: result.Group}).name(), Tries: result.Tries, Stdout: result.Stdout,
			Container: s.GetId(), Node: s.GetNode(), Reason: s.GetReason(), ExitCode: s.GetExitCode(), Output: s.GetOutput(),
		}
		if result.Err != nil {
			e.Err = fmt.Sprintf("%.8000s", result.Err)
		}
		line, err := json.Marshal(e)
		if err != nil {
			return err
		}
		j.page = append(append(j.page, line...), '\n')
		if len(j.page) < fullPage && i < len(results)-1 {
			continue
		}
		switch err := m.Save(ctx, fmt.Sprintf("%s%06d", journalPrefix, j.pages), j.page); {
		case connect.CodeOf(err) == connect.CodeFailedPrecondition: // The master's own code has filled the checkpoint.
			j.size = maxJournal
		case err != nil:
			return err
		case len(j.page) >= fullPage:
			j.page, j.pages, j.size = nil, j.pages+1, j.size+len(j.page)
		}
	}
	return nil
}

// inherit lets waiting tasks claim the containers that earlier attempts started
// for them, and reports whether any did. A gang needs all of its members running.
func (r *Runner) inherit(ctx context.Context) (claimed bool) {
	if len(r.inherited) == 0 {
		return false
	}
	runs := func(t *task) bool {
		status := r.inherited[t.name()]
		return status != nil && status.GetState() != pb.ContainerState_CONTAINER_STATE_ENDED
	}
	var heirs []*task
	for _, g := range r.groups {
		if !g.config.Gang {
			g.waiting = slices.DeleteFunc(g.waiting, func(t *task) bool {
				claims := runs(t) || r.inherited[t.name()] != nil && !g.config.Service
				if claims {
					heirs = append(heirs, t)
				}
				return claims
			})
		} else if len(g.gang) == 0 && !slices.ContainsFunc(g.waiting, func(t *task) bool { return !runs(t) }) {
			heirs = append(heirs, g.waiting...)
			g.gang, g.waiting, g.breaker = g.waiting, nil, nil
		}
	}
	for _, t := range heirs {
		status := r.inherited[t.name()]
		delete(r.inherited, t.name())
		r.begin(t, status.GetId())
		switch status.GetState() {
		case pb.ContainerState_CONTAINER_STATE_RUNNING:
			t.started(status)
		case pb.ContainerState_CONTAINER_STATE_ENDED:
			r.collect(ctx, t, status)
		}
	}
	return len(heirs) > 0
}
