package amsdk

import (
	"context"
	"fmt"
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
	m.workers.Go(func() {
		defer close(h.launched)
		err := m.start(h, launch)
		m.mu.Lock()
		defer m.mu.Unlock()
		if err == nil || h.started || h.wanted.Err() != nil {
			return
		}
		status := &ContainerStatus{
			Id: container, Node: h.node, Role: pb.ContainerRole_CONTAINER_ROLE_TASK, Name: launch.GetName(),
			Resource: h.grant.GetResource(), State: pb.ContainerState_CONTAINER_STATE_ENDED, Reason: Failed, ExitCode: -1,
			Diagnostics: fmt.Sprintf("launch on %s: %s", h.node, rpc.Message(err)),
		}
		if rpc.Transient(err) {
			status.Reason = Lost
		}
		m.exited(status)
		m.release(container)
	})
}

func (m *Master) start(h *holding, launch *Launch) error {
	if err := protocol.CheckLaunch(launch); err != nil {
		return err
	}
	request := &pb.StartContainerRequest{Token: h.grant.GetToken(), Launch: launch}
	_, err := callNode(h.wanted, m, request, m.node(h.node).StartContainer)
	if connect.CodeOf(err) == connect.CodeAlreadyExists { // an earlier try arrived
		return nil
	}
	return err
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
