package scale

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/bobbin-run/bobbin/internal/auth"
	"github.com/bobbin-run/bobbin/internal/ids"
	"github.com/bobbin-run/bobbin/internal/rpc"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	v1 "github.com/bobbin-run/bobbin/proto/bobbin/v1/bobbinv1connect"
)

const (
	nodesPerRack = 40
	// policyLife is how long a NodeManager goes by a policy that it has fetched.
	policyLife = 2 * time.Second
	// startTime is about what a NodeManager takes to start a container whose files it has.
	startTime = 10 * time.Millisecond
	// output is what every container prints.
	output = "The task has done its work.\n"
)

// A node is a NodeManager as its ResourceManager sees it.
type node struct {
	v1.UnimplementedContainerServiceHandler
	simulator  *Simulator
	name, rack string
	identity   *auth.Identity
	// A node calls over one connection, and relays its containers' calls over another.
	manager, gateway *rpc.Manager
	tracker          v1.TrackerServiceClient
	verifier         auth.Verifier
	changed          chan struct{}
	uploading        sync.Mutex // a node uploads one log at a time

	mu         sync.Mutex
	containers map[string]*pb.ContainerStatus // until their ends are delivered
	policies   map[string]time.Time           // when each application's was fetched
	located    map[string]bool                // the nodes whose addresses it knows
}

func newNode(s *Simulator, number int) (n *node, err error) {
	n = &node{
		simulator: s, name: fmt.Sprint("node-", number), rack: fmt.Sprint("rack-", number/nodesPerRack), changed: make(chan struct{}, 1),
		containers: map[string]*pb.ContainerStatus{}, policies: map[string]time.Time{}, located: map[string]bool{},
	}
	if n.identity, err = auth.Trust(s.authority.PEM()); err != nil {
		return nil, err
	}
	pair, err := s.authority.IssueNode(n.name, auth.DefaultCertificateLifetime)
	if err != nil {
		return nil, err
	}
	if n.manager, err = rpc.NewManager(s.managers, n.identity, ""); err != nil {
		return nil, err
	}
	if n.gateway, err = rpc.NewManager(s.managers, n.identity.Anonymous(), ""); err != nil {
		return nil, err
	}
	n.tracker = v1.NewTrackerServiceClient(n.manager, rpc.ManagerURL, rpc.ClientOptions())
	return n, n.identity.Use(pair, auth.NodeName(n.name))
}

func (n *node) register(address string) error {
	session, err := call(n.simulator.ctx, n.tracker.RegisterNode, &pb.RegisterNodeRequest{
		Address: address, Rack: n.rack, Isolation: "cgroup", Capacity: &pb.Resource{MemoryBytes: 128 << 30, Millicores: 32_000},
	})
	if err != nil {
		return fmt.Errorf("register %s: %w", n.name, err)
	}
	n.verifier.SetKeys(session.Orders.Keys)
	n.simulator.spawn("the heartbeat of "+n.name, func() error { return n.sendHeartbeats(session) })
	n.simulator.spawn("the orders of "+n.name, func() error { return n.awaitOrders(session) })
	return nil
}

func (n *node) sendHeartbeats(session *pb.RegisterNodeResponse) error {
	ctx, interval := n.simulator.ctx, session.HeartbeatInterval
	for sequence := uint64(1); ; sequence++ {
		select {
		case <-ctx.Done():
			return nil
		case <-n.changed:
		case <-time.After(interval.AsDuration()):
			n.simulator.routineBeats.Add(1)
		}
		request := &pb.HeartbeatRequest{Session: session.Session, Sequence: sequence, Status: n.takeStatus()}
		answer, err := call(ctx, n.tracker.Heartbeat, request)
		if err != nil {
			return err
		}
		interval = cmp.Or(answer.HeartbeatInterval, interval)
	}
}

// takeStatus returns what the node holds, and forgets the containers that have ended.
func (n *node) takeStatus() *pb.NodeStatus {
	n.mu.Lock()
	defer n.mu.Unlock()
	status := &pb.NodeStatus{Containers: slices.Collect(maps.Values(n.containers)), Applications: slices.Collect(maps.Keys(n.policies))}
	maps.DeleteFunc(n.containers, func(_ string, k *pb.ContainerStatus) bool { return k.State == pb.ContainerState_CONTAINER_STATE_ENDED })
	return status
}

func (n *node) awaitOrders(session *pb.RegisterNodeResponse) error {
	orders := session.Orders
	for {
		request := &pb.AwaitOrdersRequest{Session: session.Session, Version: orders.Version}
		answer, err := call(n.simulator.ctx, n.tracker.AwaitOrders, request)
		if err != nil {
			return err
		}
		orders = answer.Orders
		if len(orders.Stops) > 0 {
			return fmt.Errorf("stop %s: %s", orders.Stops[0].ContainerId, orders.Stops[0].Diagnostics)
		}
	}
}

// StartContainer is how the ResourceManager starts a master.
func (n *node) StartContainer(_ context.Context, request *pb.StartContainerRequest) (*pb.StartContainerResponse, error) {
	token, err := n.verifier.Verify(request.Token, time.Now())
	if err != nil {
		return nil, err
	}
	n.simulator.spawn("the master in "+token.Container.String(), func() error {
		if err := n.start(token.Container); err != nil {
			return err
		}
		return runMaster(n, request.Token)
	})
	return &pb.StartContainerResponse{}, nil
}

// start returns once a container runs.
func (n *node) start(id ids.Container) error {
	ctx, app := n.simulator.ctx, id.Application.String()
	n.mu.Lock()
	stale := time.Since(n.policies[app]) > policyLife
	if stale {
		n.policies[app] = time.Now()
	}
	n.mu.Unlock()
	if stale {
		if _, err := call(ctx, n.tracker.GetPolicy, &pb.GetPolicyRequest{ApplicationId: app}); err != nil {
			return err
		}
	}
	_, err := receive(ctx, time.After(startTime))
	n.report(id, &pb.ContainerStatus{State: pb.ContainerState_CONTAINER_STATE_RUNNING, Started: timestamppb.Now(), Usage: usage()})
	return err
}

// finish ends a container that has run for some time, and sends its log to the history.
func (n *node) finish(id ids.Container, ran time.Duration) {
	n.simulator.unsentLogs.Add(1)
	n.report(id, &pb.ContainerStatus{
		State: pb.ContainerState_CONTAINER_STATE_ENDED, Reason: pb.ExitReason_EXIT_REASON_COMPLETED,
		Started: timestamppb.New(time.Now().Add(-ran)), Ended: timestamppb.Now(), Usage: usage(),
	})
	n.simulator.spawn("the log of "+id.String(), func() error {
		defer n.simulator.unsentLogs.Done()
		n.uploading.Lock()
		defer n.uploading.Unlock()
		_, err := call(n.simulator.ctx, n.sendLog, id)
		return err
	})
}

func usage() *pb.Usage {
	return &pb.Usage{CpuSeconds: 0.5, MemoryBytes: 1 << 30, PeakMemoryBytes: 1 << 30, DiskBytes: 1 << 20, Pids: 4}
}

func (n *node) report(id ids.Container, status *pb.ContainerStatus) {
	status.Id, status.Node, status.Name, status.Isolation, status.Resource = id.String(), n.name, "task", "cgroup", containerSize()
	n.mu.Lock()
	defer n.mu.Unlock()
	n.containers[status.Id] = status
	signal(n.changed)
}

func (n *node) sendLog(ctx context.Context, id ids.Container) (status int, err error) {
	url := fmt.Sprintf("%s/logs/%v?stdout=%d", rpc.ManagerURL, id, len(output))
	request, err := http.NewRequestWithContext(ctx, http.MethodPut, url, strings.NewReader(output))
	if err != nil {
		return 0, err
	}
	response, err := n.manager.Do(request)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	return response.StatusCode, rpc.ResponseError(response)
}

// reach returns another node, after asking for its address if this is the first time.
func (n *node) reach(name string) (peer *node, err error) {
	n.mu.Lock()
	known := n.located[name]
	n.located[name] = true
	n.mu.Unlock()
	if !known {
		_, err = call(n.simulator.ctx, n.tracker.Locate, &pb.LocateRequest{Target: &pb.LocateRequest_Node{Node: name}})
	}
	return n.simulator.nodes[auth.NodeName(name)], err
}
