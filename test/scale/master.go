package scale

import (
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/bobbin-run/bobbin/internal/auth"
	"github.com/bobbin-run/bobbin/internal/ids"
	"github.com/bobbin-run/bobbin/internal/rpc"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	v1 "github.com/bobbin-run/bobbin/proto/bobbin/v1/bobbinv1connect"
)

// A master talks as one made with amsdk does: it always has a call for events
// outstanding, and the asks that come during one Allocate form the next.
type master struct {
	home    *node
	token   string
	rm      v1.MasterServiceClient
	session uint64
	changed chan struct{}

	mu     sync.Mutex
	asked  uint64
	unsent []*pb.Ask
	grants map[uint64]chan *pb.Grant           // by ask
	exits  map[string]chan *pb.ContainerStatus // by container
}

func runMaster(home *node, token string) error {
	s := home.simulator
	m := &master{
		home: home, token: token, changed: make(chan struct{}, 1),
		grants: map[uint64]chan *pb.Grant{}, exits: map[string]chan *pb.ContainerStatus{},
	}
	m.rm = v1.NewMasterServiceClient(m, rpc.ManagerURL, rpc.ClientOptions())
	registered, err := call(s.ctx, m.rm.RegisterMaster, &pb.RegisterMasterRequest{})
	if err != nil {
		return err
	}
	m.session = registered.Session
	s.spawn("the asks of "+registered.ApplicationId, m.sendAsks)
	s.spawn("the events of "+registered.ApplicationId, m.awaitEvents)
	select {
	case s.arrived <- m:
	case <-s.ctx.Done():
	}
	return nil
}

// Do sends a request as a node's gateway would.
func (m *master) Do(r *http.Request) (*http.Response, error) {
	auth.SetBearer(r.Header, m.token)
	return m.home.gateway.Do(r)
}

func (m *master) sendAsks() error {
	ctx := m.home.simulator.ctx
	for sequence := uint64(1); ; {
		if _, err := receive(ctx, m.changed); err != nil {
			return err
		}
		m.mu.Lock()
		asks := m.unsent
		m.unsent = nil
		m.mu.Unlock()
		if len(asks) == 0 {
			continue
		}
		answer, err := call(ctx, m.rm.Allocate, &pb.AllocateRequest{Session: m.session, Sequence: sequence, Asks: asks})
		if err != nil {
			return err
		}
		if len(answer.Refusals) > 0 {
			return fmt.Errorf("refused: %s", answer.Refusals[0].Reason)
		}
		sequence++
	}
}

func (m *master) awaitEvents() error {
	for cursor := uint64(0); ; {
		answer, err := call(m.home.simulator.ctx, m.rm.AwaitEvents, &pb.AwaitEventsRequest{Session: m.session, Cursor: cursor})
		if err != nil {
			return err
		}
		cursor = answer.Cursor
		for _, event := range answer.Events {
			if !m.handleEvent(event) {
				return fmt.Errorf("an event that nothing waits for: %v", event)
			}
		}
	}
}

func (m *master) handleEvent(event *pb.Event) (expected bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch kind := event.Kind.(type) {
	case *pb.Event_Granted:
		return deliver(m.grants, kind.Granted.AskId, kind.Granted)
	case *pb.Event_Exited:
		return kind.Exited.Reason == pb.ExitReason_EXIT_REASON_COMPLETED && deliver(m.exits, kind.Exited.Id, kind.Exited)
	}
	return event.GetStarted() != nil
}

func deliver[K comparable, V any](waiting map[K]chan V, key K, value V) bool {
	to, ok := waiting[key]
	if ok {
		delete(waiting, key)
		to <- value
	}
	return ok
}

// A task is a container that runs.
type task struct {
	master  *master
	node    *node
	id      ids.Container
	granted time.Time // when the master heard of it
}

// startTask asks for a container, and starts it on the node that it is granted on.
func (m *master) startTask() (*task, error) {
	granted := make(chan *pb.Grant, 1)
	m.mu.Lock()
	m.asked++
	m.grants[m.asked] = granted
	m.unsent = append(m.unsent, &pb.Ask{Id: m.asked, Count: 1, Resource: containerSize()})
	m.mu.Unlock()
	signal(m.changed)
	grant, err := receive(m.home.simulator.ctx, granted)
	if err != nil {
		return nil, err
	}
	t := &task{master: m, granted: time.Now()}
	if t.id, err = ids.ParseContainer(grant.ContainerId); err != nil {
		return nil, err
	}
	if t.node, err = m.home.reach(grant.Node); err != nil {
		return nil, err
	}
	return t, t.node.start(t.id)
}

// runFor lets a task end after some time, and returns once its master has heard.
func (t *task) runFor(d time.Duration) error {
	m, exited := t.master, make(chan *pb.ContainerStatus, 1)
	m.mu.Lock()
	m.exits[t.id.String()] = exited
	m.mu.Unlock()
	if _, err := receive(m.home.simulator.ctx, time.After(d)); err != nil {
		return err
	}
	t.node.finish(t.id, d)
	_, err := receive(m.home.simulator.ctx, exited)
	return err
}
