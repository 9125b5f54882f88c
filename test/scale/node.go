package scale

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/bobbin-run/bobbin/internal/auth"
	"github.com/bobbin-run/bobbin/internal/ids"
	"github.com/bobbin-run/bobbin/internal/protocol"
	"github.com/bobbin-run/bobbin/internal/rpc"
	"github.com/bobbin-run/bobbin/nodeagent/tracker"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	v1 "github.com/bobbin-run/bobbin/proto/bobbin/v1/bobbinv1connect"
)

const (
	nodesPerRack = 40
	// policyLife is how long a NodeManager goes by a policy that it has fetched.
	policyLife = 2 * time.Second
	// newsDelay is how long a NodeManager keeps a container's start to itself.
	newsDelay = 40 * time.Millisecond
	// output is what every container prints.
	output = "The task has done its work.\n"
)

// A node is a NodeManager as its ResourceManager sees it: the real tracker, over containers that are only statuses.
type node struct {
	v1.UnimplementedContainerServiceHandler
	simulator  *Simulator
	name, rack string
	identity   *auth.Identity
	// A node calls over one connection, and relays its containers' calls over another.
	manager, gateway *rpc.Manager
	client           v1.TrackerServiceClient
	verifier         auth.Verifier
	changed          chan struct{}

	mu          sync.Mutex
	registering bool                           // its last status was for a registration
	containers  map[string]*pb.ContainerStatus // until their ends are delivered
	told        map[string]bool                // the live ones that a status has listed
	logs        []*pb.ContainerLog             // not yet offered
	policies    map[string]time.Time           // when each application's was fetched
	located     map[string]bool                // the nodes whose addresses it knows
}

func newNode(s *Simulator, number int) (n *node, err error) {
	n = &node{
		simulator:  s,
		name:       fmt.Sprint("node-", number),
		rack:       fmt.Sprint("rack-", number/nodesPerRack),
		changed:    make(chan struct{}, 1),
		containers: map[string]*pb.ContainerStatus{},
		told:       map[string]bool{},
		policies:   map[string]time.Time{},
		located:    map[string]bool{},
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
	n.manager.Multiplex()
	n.gateway.Multiplex()
	n.client = v1.NewTrackerServiceClient(n.manager, rpc.ManagerURL, rpc.ClientOptions())
	return n, n.identity.Use(pair, auth.NodeName(n.name))
}

func (n *node) register(address string) error {
	t := &tracker.Tracker{Client: n.client, Node: n, Logs: n, Log: slog.New(slog.DiscardHandler), Description: &pb.RegisterNodeRequest{
		Address: address, Rack: n.rack, Isolation: "cgroup", Capacity: &pb.Resource{MemoryBytes: 128 << 30, Millicores: 32_000},
		FeatureLevel: protocol.FeatureLevel,
	}}
	if err := t.Register(n.simulator.ctx); err != nil {
		return fmt.Errorf("%s: %w", n.name, err)
	}
	n.simulator.spawn(n.name, func() error { return t.Run(n.simulator.ctx) })
	return nil
}

func (n *node) Changed() <-chan struct{} { return n.changed }

func (n *node) Status(scope tracker.Scope) *pb.NodeStatus {
	if scope == tracker.Live {
		n.simulator.routineBeats.Add(1)
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.registering = scope == tracker.Everything
	status := &pb.NodeStatus{Applications: slices.Collect(maps.Keys(n.policies))}
	for id, container := range n.containers {
		if scope > tracker.News || !n.told[id] {
			status.Containers, n.told[id] = append(status.Containers, container), container.Ended == nil
		}
	}
	return status
}

func (n *node) Delivered(status *pb.NodeStatus) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.registering {
		n.simulator.registered.Add(1)
	}
	for _, container := range status.Containers {
		if container.Ended != nil {
			delete(n.containers, container.Id)
			delete(n.told, container.Id)
		}
	}
}

func (n *node) Obey(orders *pb.Orders) {
	n.verifier.SetKeys(orders.Keys)
	for _, stop := range orders.Stops {
		n.simulator.end(fmt.Errorf("%s is to stop %s: %s", n.name, stop.ContainerId, stop.Diagnostics))
	}
}

func (n *node) Offer() (logs []*pb.ContainerLog) {
	n.mu.Lock()
	defer n.mu.Unlock()
	logs, n.logs = n.logs, nil
	return logs
}

func (n *node) Settle(containers []string) { n.simulator.unsettled.Add(-int64(len(containers))) }

// StartContainer is how the ResourceManager starts a master.
func (n *node) StartContainer(_ context.Context, request *pb.StartContainerRequest) (*pb.StartContainerResponse, error) {
	token, err := n.verifier.Verify(request.Token, time.Now())
	if err != nil {
		return nil, err
	}
	n.simulator.spawn("the master in "+token.Container.String(), func() error {
		if err := n.start(token.Container, pb.ContainerRole_CONTAINER_ROLE_MASTER, -1); err != nil {
			return err
		}
		return runMaster(n, request.Token)
	})
	return &pb.StartContainerResponse{}, nil
}

// start runs a container for some time or, if that is negative, for ever.
func (n *node) start(id ids.Container, role pb.ContainerRole, length time.Duration) error {
	app := id.Application.String()
	n.mu.Lock()
	stale := time.Since(n.policies[app]) > policyLife
	if stale {
		n.policies[app] = time.Now()
	}
	n.mu.Unlock()
	if stale {
		if _, err := call(n.simulator.ctx, n.client.GetPolicy, &pb.GetPolicyRequest{ApplicationId: app}); err != nil {
			return err
		}
	}
	running := &pb.ContainerStatus{
		Id: id.String(), Node: n.name, Role: role, Name: "task", Isolation: "cgroup", Resource: protocol.ToProto(containerSize),
		State: pb.ContainerState_CONTAINER_STATE_RUNNING, Started: timestamppb.Now(),
		Usage: &pb.Usage{CpuSeconds: 0.5, MemoryBytes: 1 << 30, PeakMemoryBytes: 1 << 30, DiskBytes: 1 << 20, Pids: 4},
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.containers[running.Id] = running
	if length < 0 || length > newsDelay {
		time.AfterFunc(newsDelay, func() { signal(n.changed) })
	}
	if length >= 0 {
		n.simulator.unsettled.Add(1)
		time.AfterFunc(length, func() { n.finish(running) })
	}
	return nil
}

func (n *node) finish(running *pb.ContainerStatus) {
	ended := proto.CloneOf(running)
	ended.State, ended.Reason = pb.ContainerState_CONTAINER_STATE_ENDED, pb.ExitReason_EXIT_REASON_COMPLETED
	ended.Ended = timestamppb.Now()
	n.mu.Lock()
	defer n.mu.Unlock()
	n.containers[ended.Id], n.told[ended.Id] = ended, false
	n.logs = append(n.logs, &pb.ContainerLog{ContainerId: ended.Id, Stdout: []byte(output)})
	signal(n.changed)
}

// reach returns another node, after asking for its address if this is the first time.
func (n *node) reach(name string) (peer *node, err error) {
	n.mu.Lock()
	known := n.located[name]
	n.located[name] = true
	n.mu.Unlock()
	if !known {
		_, err = call(n.simulator.ctx, n.client.Locate, &pb.LocateRequest{Target: &pb.LocateRequest_Node{Node: name}})
	}
	return n.simulator.nodes[auth.NodeName(name)], err
}
