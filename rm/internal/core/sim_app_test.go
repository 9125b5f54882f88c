package core

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/bobbin-run/bobbin/internal/ids"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/rm/internal/refusal"
	"github.com/bobbin-run/bobbin/rm/internal/state"
)

var (
	simMaster = &pb.Resource{MemoryBytes: 128 << 20, Millicores: 100}
	simTask   = &pb.Resource{MemoryBytes: 512 << 20, Millicores: 1000}
)

// A modelClient submits one application, may kill it, and watches it to its end.
type modelClient struct {
	w          *world
	request    string
	submission *pb.Submission
	tasks      int
	kills      bool

	id      string
	crashes int32 // of its masters, by their own fault
	// promised is the end that the core has acknowledged to someone.
	promised []pb.ApplicationState
	final    *pb.ApplicationReport
}

func newModelClient(w *world, i int) *modelClient {
	m := &modelClient{w: w, request: fmt.Sprint("request-", i), tasks: w.rand.IntN(12), kills: w.chance(0.2)}
	m.submission = &pb.Submission{
		Name: m.request, Queue: pick(w, "a", "b"), MasterResource: simMaster,
		TaskResource: simTask, MaxAttempts: 2, KeepContainers: w.chance(0.5),
	}
	w.after(w.upTo(faultPeriod), m.submit)
	return m
}

func (m *modelClient) submit() {
	call(m.w, nil, func(c *Core) (string, error) {
		return c.Submit(Submission{
			Submission: m.submission, RequestID: m.request, User: "ana",
		}, func(string) error { return nil })
	}, func(id string, err error) {
		if err != nil {
			m.w.after(time.Second, m.submit)
			return
		}
		m.w.logf("%s is %s", m.request, id)
		m.id = id
		m.watch()
		if m.kills {
			m.w.after(m.w.upTo(30*time.Second), m.kill)
		}
	})
}

func (m *modelClient) kill() {
	call(m.w, nil, func(c *Core) (bool, error) { return true, c.Kill(m.id, "enough") }, func(_ bool, err error) {
		if err != nil {
			m.kill()
		} else if m.w.disk[state.ApplicationKey(m.id)].(*state.Application).Verdict == nil {
			m.w.failf("the kill of %s was acknowledged and not stored", m.id)
		}
	})
}

func (m *modelClient) watch() {
	w := m.w
	call(w, nil, func(c *Core) (*pb.ApplicationReport, error) {
		app, err := c.Application(m.id)
		if err != nil {
			w.failf("%s was acknowledged and is gone", m.id)
		}
		report := app.Brief()
		if m.final != nil && (report.State != m.final.State || !app.Ended()) {
			w.failf("%s was %v and is now %v", m.id, m.final.State, report.State)
		}
		return report, nil
	}, func(report *pb.ApplicationReport, err error) {
		w.after(3*time.Second, m.watch)
		if err == nil && m.final == nil && report.State >= pb.ApplicationState_APPLICATION_STATE_FINISHED {
			m.final = report
			m.checkEnd()
		}
	})
}

func (m *modelClient) checkEnd() {
	w := m.w
	w.note(strings.TrimPrefix(m.final.State.String(), "APPLICATION_STATE_"), m.id+" "+m.final.Diagnostics)
	// Where messages are lost, a master may be silent for too long through no fault of its own.
	silenced := strings.Contains(m.final.Diagnostics, "timeouts.master") && w.loss > 0
	switch m.final.State {
	case pb.ApplicationState_APPLICATION_STATE_KILLED:
		if !m.kills {
			w.failf("nobody killed %s", m.id)
		}
	case pb.ApplicationState_APPLICATION_STATE_FAILED:
		tooEarly := m.crashes < m.submission.MaxAttempts && !silenced
		afterSuccess := len(m.promised) > 0 && !m.kills
		if tooEarly || afterSuccess {
			w.failf("%s failed after %d crashes of its master: %s", m.id, m.crashes, m.final.Diagnostics)
		}
	}
	if w.disk[state.ReportKey(m.id)] == nil {
		w.failf("the end of %s was shown and not stored", m.id)
	}
}

// A modelMaster keeps the SDK's side of the master protocol, and runs its
// application's tasks until enough have completed.
type modelMaster struct {
	w      *world
	node   *modelNode
	id     ids.Container
	client *modelClient

	session, sequence, cursor uint64
	pending                   *pb.AllocateRequest
	asks                      uint64
	asked, completed          int // containers that are still to be granted, and that have completed
	holding                   map[string]*pb.Grant
	exited                    map[string]bool
}

func startModelMaster(n *modelNode, id ids.Container) {
	w := n.w
	m := &modelMaster{w: w, node: n, id: id, holding: map[string]*pb.Grant{}, exited: map[string]bool{}}
	name := w.disk[state.ApplicationKey(id.Application.String())].(*state.Application).Report.Name
	m.client = w.clients[slices.IndexFunc(w.clients, func(c *modelClient) bool { return c.request == name })]
	if id.Attempt > 1 {
		w.note("later attempt", id.String())
	}
	if w.faulty(0.25) {
		w.after(w.upTo(20*time.Second), func() {
			if m.alive() {
				m.client.crashes++
				n.end(id.String(), pb.ExitReason_EXIT_REASON_FAILED)
			}
		})
	}
	m.step()
}

func (m *modelMaster) alive() bool { return m.node.runs(m.id.String()) }

// ask makes a call and, if it succeeds, takes the next step after ok.
func ask[T any](m *modelMaster, f func(*Core) (T, error), ok func(T)) {
	w, app := m.w, m.id.Application.String()
	call(w, m.node, func(c *Core) (T, error) {
		result, err := f(c)
		if err == nil {
			if m.id.Attempt < w.latestObeyed[app] {
				w.failf("%v was obeyed after attempt %d", m.id, w.latestObeyed[app])
			}
			w.latestObeyed[app] = m.id.Attempt
		}
		return result, err
	}, func(result T, err error) {
		switch {
		case !m.alive():
			return
		case err == nil:
			ok(result)
		case refusal.KindOf(err) == refusal.SessionOver:
			m.session = 0
		}
		w.after(300*time.Millisecond, m.step)
	})
}

func (m *modelMaster) step() {
	if !m.alive() {
		return
	}
	m.startTasks()
	switch missing := m.client.tasks - m.completed - len(m.holding) - m.asked; {
	case m.session == 0:
		m.register()
	case m.completed >= m.client.tasks:
		m.finish()
	case m.pending != nil:
		request := m.pending
		allocate := func(c *Core) (*pb.AllocateResponse, error) { return c.Allocate(m.id, request) }
		ask(m, allocate, func(r *pb.AllocateResponse) {
			m.pending = nil
			if len(r.Refusals) > 0 && !m.client.kills {
				m.w.failf("%v was refused: %v", m.id, r.Refusals[0].Reason)
			}
		})
	case missing > 0:
		m.sequence, m.asks, m.asked = m.sequence+1, m.asks+1, m.asked+missing
		m.pending = &pb.AllocateRequest{
			Session: m.session, Sequence: m.sequence,
			Asks: []*pb.Ask{{Id: m.asks, Count: int32(missing), Resource: simTask, Leasable: true}},
		}
		m.step()
	default:
		request := &pb.AwaitEventsRequest{Session: m.session, Cursor: m.cursor}
		ask(m, func(c *Core) (*pb.AwaitEventsResponse, error) { return c.Events(m.id, request) }, m.hear)
	}
}

func (m *modelMaster) register() {
	request := &pb.RegisterMasterRequest{Holding: slices.Sorted(maps.Keys(m.holding))}
	register := func(c *Core) (*pb.RegisterMasterResponse, error) { return c.RegisterMaster(m.id, request) }
	ask(m, register, func(r *pb.RegisterMasterResponse) {
		m.session, m.sequence, m.cursor, m.asked, m.pending = r.Session, 0, 0, 0, nil
		for _, k := range r.Running {
			m.w.note("adopted task", k.Id)
			m.holding[k.Id] = nil
		}
	})
}

func (m *modelMaster) hear(r *pb.AwaitEventsResponse) {
	m.cursor = r.Cursor
	for _, event := range r.Events {
		switch kind := event.Kind.(type) {
		case *pb.Event_Granted:
			id := kind.Granted.ContainerId
			m.asked--
			if m.asked < 0 || m.w.started[id] {
				m.w.failf("%v was granted %s, which it did not ask for or which is not new", m.id, id)
			}
			m.holding[id] = kind.Granted
		case *pb.Event_Started:
			m.holding[kind.Started.Id] = nil
		case *pb.Event_Exited:
			id := kind.Exited.Id
			if m.exited[id] {
				m.w.failf("%v heard twice of the end of %s", m.id, id)
			}
			m.exited[id] = true
			delete(m.holding, id)
			if kind.Exited.Reason == pb.ExitReason_EXIT_REASON_COMPLETED {
				m.completed++
			}
		}
	}
}

func (m *modelMaster) startTasks() {
	for _, grant := range inOrder(m.holding) {
		if grant != nil && m.node.reachable() {
			id, _ := ids.ParseContainer(grant.ContainerId)
			node := m.w.node(grant.Node)
			m.w.send(node, func() { node.start(Container{ID: id, Resource: grant.Resource, Lease: grant.Lease}) })
		}
	}
}

func (m *modelMaster) finish() {
	request := &pb.FinishApplicationRequest{Status: pb.FinalStatus_FINAL_STATUS_SUCCEEDED}
	ask(m, func(c *Core) (bool, error) { return true, c.Finish(m.id, request) }, func(bool) {
		m.client.promised = append(m.client.promised, pb.ApplicationState_APPLICATION_STATE_FINISHED)
		m.node.end(m.id.String(), pb.ExitReason_EXIT_REASON_COMPLETED)
	})
}
