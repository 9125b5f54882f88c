package scale

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/bobbin-run/bobbin/amsdk"
	"github.com/bobbin-run/bobbin/internal/auth"
	"github.com/bobbin-run/bobbin/internal/door"
	"github.com/bobbin-run/bobbin/internal/ids"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// A master is amsdk's, with its node played as its transport.
type master struct {
	*amsdk.Master
	home  *node
	token string

	mu     sync.Mutex
	asked  map[amsdk.AskID]*task
	placed map[string]*task // by container
}

// A task is one container that a master wants. One with a negative length never ends.
type task struct {
	length  time.Duration
	granted time.Time
	// done is closed when it has ended or, if it never does, started.
	done chan struct{}
}

func runMaster(home *node, token string) error {
	s := home.simulator
	m := &master{home: home, token: token, asked: map[amsdk.AskID]*task{}, placed: map[string]*task{}}
	var err error
	if m.Master, err = amsdk.Register(s.ctx, amsdk.Options{Transport: m}); err != nil {
		return err
	}
	defer m.Close()
	select {
	case s.arrived <- m:
	case <-s.ctx.Done():
	}
	for event := range m.Events() {
		if err := m.handle(event); err != nil {
			return err
		}
	}
	return m.Err()
}

// run asks for a container, and returns once its task is done.
func (m *master) run(length time.Duration) (*task, error) {
	t := &task{length: length, done: make(chan struct{})}
	m.mu.Lock()
	m.asked[m.Ask(amsdk.Ask{Count: 1, Resource: containerSize})] = t
	m.mu.Unlock()
	_, err := receive(m.home.simulator.ctx, t.done)
	return t, err
}

func (m *master) handle(event amsdk.Event) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch event := event.(type) {
	case amsdk.Granted:
		t := m.asked[event.Ask]
		delete(m.asked, event.Ask)
		t.granted, m.placed[event.Container] = time.Now(), t
		m.Launch(event.Container, amsdk.Command("sleep", t.length.String(), event.Container))
	case amsdk.Started:
		if t := m.placed[event.GetId()]; t.length < 0 {
			close(t.done)
		}
	case amsdk.Exited:
		if event.GetReason() != amsdk.Completed {
			return fmt.Errorf("a task ended badly: %v", event.ContainerStatus)
		}
		close(m.placed[event.GetId()].done)
		delete(m.placed, event.GetId())
	case amsdk.Refused, amsdk.NodeLost, amsdk.PreemptionWarning:
		return fmt.Errorf("an event that nothing waits for: %#v", event)
	}
	return nil
}

// RoundTrip does what a node's gateway does. A call to another node, which can only be a
// start, does not pass the ResourceManager, and so is made in memory.
func (m *master) RoundTrip(r *http.Request) (*http.Response, error) {
	name, isNode := strings.CutSuffix(r.URL.Host, door.NodeSuffix)
	if !isNode {
		auth.SetBearer(r.Header, m.token)
		return m.home.gateway.RoundTrip(r)
	}
	defer r.Body.Close()
	body, err := io.ReadAll(r.Body)
	request := new(pb.StartContainerRequest)
	if err == nil {
		err = proto.Unmarshal(body, request)
	}
	if err != nil {
		return nil, err
	}
	argv := request.GetLaunch().GetNative().GetArgv()
	length, _ := time.ParseDuration(argv[1])
	id, _ := ids.ParseContainer(argv[2])
	target, err := m.home.reach(name)
	if err == nil {
		err = target.start(id, pb.ContainerRole_CONTAINER_ROLE_TASK, length)
	}
	if err != nil {
		return nil, err
	}
	header := http.Header{"Content-Type": {"application/proto"}}
	return &http.Response{StatusCode: http.StatusOK, Header: header, Body: io.NopCloser(bytes.NewReader(nil))}, nil
}
