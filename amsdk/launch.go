package amsdk

import (
	"context"
	"fmt"
	"slices"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	"github.com/bobbin-run/bobbin/internal/protocol"
	"github.com/bobbin-run/bobbin/internal/rpc"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/proto/bobbin/v1/bobbinv1connect"
)

const (
	// maxNodeCalls bounds the calls to nodes that are under way at once.
	maxNodeCalls = 32
	// nodePatience is how long a launch or a stop is tried on a node that does not answer.
	nodePatience = time.Minute
)

// A holding is a container that the ResourceManager counts as this master's.
type holding struct {
	node  string
	grant *pb.Grant // nil if this attempt did not ask for the container
	// wanted ends the calls about the container when it is released or has exited.
	wanted  context.Context
	abandon context.CancelFunc
	// launched is nil until a launch begins, and closed once the node has answered it.
	launched chan struct{}

	started, released bool
	// gone means that the master's code is to hear no more of the container.
	gone bool
}

func (m *Master) hold(id, node string) *holding {
	h := &holding{node: node}
	h.wanted, h.abandon = context.WithCancel(m.alive)
	m.held[id] = h
	return h
}

// Launch starts a program in a granted container. If the node refuses, the
// container exits as [Failed] with the node's words; if the node cannot be reached,
// as [Lost]. A container that is launched already, or no longer held, is left as it is.
func (m *Master) Launch(container string, launch *Launch) {
	launch = proto.CloneOf(launch)
	m.mu.Lock()
	defer m.mu.Unlock()
	h := m.held[container]
	if h == nil || h.launched != nil || h.wanted.Err() != nil {
		return
	}
	h.launched = make(chan struct{})
	pending, lease := pendingLaunch{h, launch}, h.grant.GetLease()
	if err := protocol.CheckLaunch(launch); err != nil {
		m.launchAnswered(pending, err)
		return
	}
	if lease == "" {
		m.workers.Go(func() {
			_, err := callNode(h.wanted, m, pending.request(), m.node(h.node).StartContainer)
			m.mu.Lock()
			defer m.mu.Unlock()
			m.launchAnswered(pending, err)
		})
		return
	}
	if _, underWay := m.launches[lease]; !underWay {
		m.workers.Go(func() { m.launchInBatches(lease, h.node) })
	}
	m.launches[lease] = append(m.launches[lease], pending)
}

type pendingLaunch struct {
	*holding
	launch *Launch
}

func (p pendingLaunch) request() *pb.StartContainerRequest {
	return &pb.StartContainerRequest{Token: p.grant.GetToken(), Launch: p.launch}
}

// launchInBatches keeps one call under way for a lease, until no launch waits.
func (m *Master) launchInBatches(lease, node string) {
	const batchBytes = 1 << 20
	m.mu.Lock()
	defer m.mu.Unlock()
	defer delete(m.launches, lease)
	for len(m.launches[lease]) > 0 {
		waiting, request, size := m.launches[lease], &pb.StartContainersRequest{}, 0
		for _, p := range waiting[:min(len(waiting), maxBatch)] {
			size += proto.Size(p.launch)
			if size > batchBytes && len(request.Starts) > 0 {
				break
			}
			request.Starts = append(request.Starts, p.request())
		}
		m.launches[lease] = waiting[len(request.Starts):]
		m.mu.Unlock()
		errs := m.startAll(node, request)
		m.mu.Lock()
		for i, err := range errs {
			m.launchAnswered(waiting[i], err)
		}
	}
}

// startAll returns an error or nil for each start. It repeats them all if one may succeed later.
func (m *Master) startAll(node string, request *pb.StartContainersRequest) []error {
	errs := make([]error, len(request.Starts))
	_, err := callNode(m.alive, m, request, func(ctx context.Context, request *pb.StartContainersRequest) (any, error) {
		response, err := m.node(node).StartContainers(ctx, request)
		for i, outcome := range response.GetOutcomes()[:min(len(errs), len(response.GetOutcomes()))] {
			errs[i] = nil
			if outcome.GetCode() != 0 {
				errs[i] = rpc.Errorf(connect.Code(outcome.GetCode()), "%s", outcome.GetMessage())
			}
			if rpc.Transient(errs[i]) {
				err = errs[i]
			}
		}
		return nil, err
	})
	if err != nil {
		return slices.Repeat([]error{err}, len(errs))
	}
	return errs
}

// launchAnswered ends a container whose launch has failed. The caller holds m.mu.
func (m *Master) launchAnswered(p pendingLaunch, err error) {
	defer close(p.launched)
	arrivedBefore := connect.CodeOf(err) == connect.CodeAlreadyExists
	if err == nil || arrivedBefore || p.started || p.wanted.Err() != nil {
		return
	}
	status := &ContainerStatus{
		Id: p.grant.GetContainerId(), Node: p.node, Role: pb.ContainerRole_CONTAINER_ROLE_TASK, Name: p.launch.GetName(),
		Resource: p.grant.GetResource(), State: pb.ContainerState_CONTAINER_STATE_ENDED, Reason: Failed, ExitCode: -1,
		Diagnostics: fmt.Sprintf("launch on %s: %s", p.node, rpc.Message(err)),
	}
	if rpc.Transient(err) {
		status.Reason = Lost
	}
	m.exited(status)
	m.release(status.Id)
}

// Stop ends a container's program with SIGTERM and, after a grace period, by
// force. The reason, [Killed] or [TimedOut], and why show in its status. A
// container that is not launched, or whose node does not answer, is released.
func (m *Master) Stop(container string, reason ExitReason, why string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	h := m.held[container]
	if h == nil || h.wanted.Err() != nil {
		return
	}
	if h.launched == nil {
		m.release(container)
		return
	}
	m.workers.Go(func() {
		<-h.launched
		request := &pb.StopContainerRequest{ContainerId: container, Reason: reason, Diagnostics: diagnostics(why)}
		if _, err := callNode(h.wanted, m, request, m.node(h.node).StopContainer); err != nil {
			m.Release(container)
		}
	})
}

// Release gives a container back, and has it stopped if it runs.
func (m *Master) Release(container string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.release(container)
}

func (m *Master) release(container string) {
	if h := m.held[container]; h != nil && !h.released {
		h.released = true
		h.abandon()
		m.unsent.releases = append(m.unsent.releases, container)
		m.changed.wake()
	}
}

// Status asks the node of a launched container for its state and live usage.
func (m *Master) Status(ctx context.Context, container string) (*ContainerStatus, error) {
	m.mu.Lock()
	var node string
	var launched chan struct{}
	if h := m.held[container]; h != nil {
		node, launched = h.node, h.launched
	}
	m.mu.Unlock()
	if launched == nil {
		return nil, fmt.Errorf("%s is not launched, or has exited", container)
	}
	select {
	case <-launched:
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	answer, err := callNode(ctx, m, &pb.GetContainerRequest{ContainerId: container}, m.node(node).GetContainer)
	if err != nil {
		return nil, fmt.Errorf("ask %s about %s: %w", node, container, err)
	}
	return answer.GetStatus(), nil
}

func (m *Master) node(name string) bobbinv1connect.ContainerServiceClient {
	return bobbinv1connect.NewContainerServiceClient(m.client, nodeURL(name), rpc.ClientOptions())
}

// callNode is [call] for a node, which unlike the ResourceManager may be gone for good.
func callNode[Request, Response any](
	ctx context.Context, m *Master, request Request, method func(context.Context, Request) (Response, error),
) (Response, error) {
	ctx, cancel := context.WithTimeout(ctx, nodePatience)
	defer cancel()
	return call(ctx, request, func(ctx context.Context, request Request) (response Response, err error) {
		select {
		case m.nodeCalls <- struct{}{}:
			defer func() { <-m.nodeCalls }()
			return method(ctx, request)
		case <-ctx.Done():
			return response, connect.NewError(connect.CodeDeadlineExceeded, ctx.Err())
		}
	})
}
