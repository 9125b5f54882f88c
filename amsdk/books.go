package amsdk

import (
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/bobbin-run/bobbin/internal/protocol"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// books is all that a master would have to tell a ResourceManager that knew
// nothing. Everything in this file runs under Master.mu.
type books struct {
	lastAsk AskID
	// asks holds those that wait, each with the count that it still waits for.
	asks map[AskID]*pb.Ask
	// held holds each container until the ResourceManager reports its end.
	held        map[string]*holding
	blacklist   *pb.Blacklist
	progress    *Progress
	trackingURL string
	share       *pb.Resource
	nodes       int32

	// launches holds, by lease, those that wait for the call to its node that is under way.
	launches map[string][]pendingLaunch

	unsent changes
	tasks  []*TaskAttempt // not answered for yet, in any session
	queue  []Event        // not delivered yet
}

// changes are what the current session has not been told.
type changes struct {
	asks        []*pb.Ask
	cancels     []*pb.Cancel
	releases    []string
	blacklist   *pb.Blacklist
	progress    *Progress
	trackingURL *string
}

// maxBatch bounds each list in one request.
const maxBatch = 1000

// take moves changes into a request, and returns nil if there are none.
func (c *changes) take(tasks []*TaskAttempt) *pb.AllocateRequest {
	request := &pb.AllocateRequest{Tasks: tasks, Asks: takeBatch(&c.asks), Releases: takeBatch(&c.releases), Blacklist: c.blacklist}
	if len(c.asks) == 0 { // a cancel must not overtake its ask
		request.Cancels = takeBatch(&c.cancels)
	}
	request.Progress, c.progress, c.blacklist = c.progress, nil, nil
	request.TrackingUrl, c.trackingURL = c.trackingURL, nil
	if proto.Size(request) == 0 {
		return nil
	}
	return request
}

func (c *changes) urgent() bool { return len(c.asks)+len(c.cancels)+len(c.releases) > 0 }

func takeBatch[T any](list *[]T) []T {
	n := min(len(*list), maxBatch)
	batch := (*list)[:n:n]
	*list = (*list)[n:]
	return batch
}

// resync starts a new session's changes from the books, and catches up with
// what happened between the sessions.
func (m *Master) resync(running []*ContainerStatus) {
	m.unsent = changes{blacklist: m.blacklist, progress: m.progress, trackingURL: m.unsent.trackingURL}
	for _, id := range slices.Sorted(maps.Keys(m.asks)) {
		m.unsent.asks = append(m.unsent.asks, proto.CloneOf(m.asks[id]))
	}
	for id, h := range m.held {
		if h.released {
			m.unsent.releases = append(m.unsent.releases, id)
		}
	}
	for _, status := range running {
		if status.GetState() == pb.ContainerState_CONTAINER_STATE_RUNNING {
			m.started(status)
		} else if m.held[status.GetId()] == nil {
			m.disown(status.GetId(), status.GetNode())
		}
	}
	m.changed.wake()
}

// record enters one answer's events in the books, and passes on those that are news.
func (m *Master) record(answer *pb.AwaitEventsResponse) {
	// The share goes first, so that the master judges the grants by it.
	if !proto.Equal(answer.GetShare(), m.share) || answer.GetNodes() != m.nodes {
		m.share, m.nodes = answer.GetShare(), answer.GetNodes()
		event := ShareChanged{Nodes: int(m.nodes)}
		if m.share != nil {
			event.Share = new(protocol.FromProto(m.share))
		}
		m.emit(event)
	}
	for _, event := range answer.GetEvents() {
		switch kind := event.GetKind().(type) {
		case *pb.Event_Granted:
			m.granted(kind.Granted)
		case *pb.Event_Started:
			m.started(kind.Started)
		case *pb.Event_Exited:
			m.exited(kind.Exited)
			delete(m.held, kind.Exited.GetId())
		case *pb.Event_Preemption:
			m.warned(kind.Preemption)
		case *pb.Event_NodeLost:
			m.emit(NodeLost{kind.NodeLost})
		}
	}
}

func (m *Master) granted(grant *pb.Grant) {
	id, askID := grant.GetContainerId(), AskID(grant.GetAskId())
	if m.held[id] != nil {
		return
	}
	ask := m.asks[askID]
	if ask == nil { // it crossed a cancel
		m.disown(id, grant.GetNode())
		return
	}
	ask.Count--
	if ask.GetCount() == 0 {
		delete(m.asks, askID)
	}
	m.hold(id, grant.GetNode()).grant = grant
	m.emit(Granted{
		Container: id, Ask: askID, Node: grant.GetNode(), Rack: grant.GetRack(),
		Resource: protocol.FromProto(grant.GetResource()), Lease: grant.GetLease(),
	})
}

func (m *Master) refused(refusal *pb.Refusal) {
	if id := AskID(refusal.GetAskId()); m.asks[id] != nil {
		delete(m.asks, id)
		m.emit(Refused{id, refusal.GetReason()})
	}
}

func (m *Master) started(status *ContainerStatus) {
	switch h := m.held[status.GetId()]; {
	case h == nil:
		m.disown(status.GetId(), status.GetNode())
	case !h.started && !h.gone:
		h.started = true
		m.emit(Started{status})
	}
}

func (m *Master) exited(status *ContainerStatus) {
	if h := m.held[status.GetId()]; h != nil && !h.gone {
		h.gone = true
		h.abandon()
		m.emit(Exited{status})
	}
}

func (m *Master) warned(warning *pb.PreemptionWarning) {
	if h := m.held[warning.GetContainerId()]; h == nil || h.gone {
		return
	}
	event := PreemptionWarning{Container: warning.GetContainerId()}
	if warning.GetDeadline() != nil {
		event.Deadline = warning.GetDeadline().AsTime()
	}
	m.emit(event)
}

// adopt holds a container that an earlier attempt launched.
func (m *Master) adopt(status *ContainerStatus) {
	h := m.hold(status.GetId(), status.GetNode())
	h.started = status.GetState() == pb.ContainerState_CONTAINER_STATE_RUNNING
	h.launched = make(chan struct{})
	close(h.launched)
}

// disown gives back a container that the master's own code never hears of.
func (m *Master) disown(id, node string) {
	m.hold(id, node).gone = true
	m.release(id)
}
