package core

import (
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/bobbin-run/bobbin/internal/ids"
	"github.com/bobbin-run/bobbin/internal/protocol"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/rm/internal/refusal"
)

// A modelNode keeps a NodeManager's side of the tracker protocol.
type modelNode struct {
	w        *world
	name     string
	capacity *pb.Resource
	cutUntil time.Time

	// These outlive the agent, and go with the machine.
	containers map[string]*pb.ContainerStatus
	apps       map[string]bool

	// These go with the agent.
	agent             int // its incarnation; odd while it is down
	session, sequence uint64
	pending           *pb.HeartbeatRequest // sent and not yet answered
	acknowledged      map[string]bool      // ended containers that the core has heard of
}

func newModelNode(w *world, name string) *modelNode {
	cores := int64(3 + w.rand.IntN(4))
	n := &modelNode{w: w, name: name, capacity: &pb.Resource{MemoryBytes: cores << 30, Millicores: cores * 1000}}
	n.wipe()
	n.restartAgent(w.upTo(10 * time.Second))
	return n
}

func (n *modelNode) reachable() bool { return n.agent%2 == 0 && !n.w.now.Before(n.cutUntil) }

func (n *modelNode) wipe() {
	n.containers, n.apps = map[string]*pb.ContainerStatus{}, map[string]bool{}
}

func (n *modelNode) restartAgent(outage time.Duration) {
	n.agent += 1 + n.agent%2
	n.session = 0
	down := n.agent
	n.w.after(outage, func() {
		if n.agent == down {
			n.agent++
			n.tick(n.agent)
		}
	})
}

func (n *modelNode) status() *pb.NodeStatus {
	status := &pb.NodeStatus{Applications: slices.Sorted(maps.Keys(n.apps))}
	for _, k := range inOrder(n.containers) {
		if !n.acknowledged[k.Id] {
			status.Containers = append(status.Containers, k)
		}
	}
	return status
}

// tick registers or sends a heartbeat, and fetches orders.
func (n *modelNode) tick(agent int) {
	if n.agent != agent {
		return
	}
	w, session := n.w, n.session
	next := func(err error) bool {
		w.after(500*time.Millisecond, func() { n.tick(agent) })
		if n.agent == agent && refusal.KindOf(err) == refusal.SessionOver {
			n.session = 0
		}
		return n.agent == agent && err == nil
	}
	if session == 0 {
		n.acknowledged = map[string]bool{}
		request := &pb.RegisterNodeRequest{Capacity: n.capacity, FeatureLevel: protocol.FeatureLevel, Status: n.status()}
		register := func(c *Core) (*pb.RegisterNodeResponse, error) { return c.RegisterNode(n.name, request) }
		call(w, n, register, func(r *pb.RegisterNodeResponse, err error) {
			if next(err) {
				n.session, n.sequence, n.pending = r.Session, 0, nil
			}
		})
		return
	}
	if n.pending == nil {
		n.sequence++
		n.pending = &pb.HeartbeatRequest{Session: session, Sequence: n.sequence, Status: n.status()}
	}
	request := n.pending
	heartbeat := func(c *Core) (*pb.HeartbeatResponse, error) { return c.Heartbeat(n.name, request) }
	call(w, n, heartbeat, func(_ *pb.HeartbeatResponse, err error) {
		if next(err) {
			for _, k := range request.Status.Containers {
				n.acknowledged[k.Id] = k.State == pb.ContainerState_CONTAINER_STATE_ENDED
			}
			n.pending = nil
		}
	})
	getOrders := func(c *Core) (*pb.Orders, error) { return c.Orders(n.name, session) }
	call(w, n, getOrders, func(orders *pb.Orders, err error) {
		if err == nil && n.session == session {
			n.obey(orders)
		}
	})
}

func (n *modelNode) obey(orders *pb.Orders) {
	for _, stop := range orders.Stops {
		if n.containers[stop.ContainerId] == nil {
			n.containers[stop.ContainerId] = &pb.ContainerStatus{Id: stop.ContainerId}
		}
		if n.end(stop.ContainerId, stop.Reason) {
			n.w.logf("  ordered: %s", stop.Diagnostics)
		} else {
			delete(n.acknowledged, stop.ContainerId)
		}
	}
	for _, app := range orders.FinishedApplications {
		for _, k := range inOrder(n.containers) {
			if id, _ := ids.ParseContainer(k.Id); id.Application.String() == app {
				n.end(k.Id, pb.ExitReason_EXIT_REASON_KILLED)
			}
		}
		delete(n.apps, app)
	}
}

func (n *modelNode) runs(id string) bool {
	return n.containers[id].GetState() == pb.ContainerState_CONTAINER_STATE_RUNNING
}

func (n *modelNode) start(k Container) {
	w, name := n.w, k.ID.String()
	if n.containers[name] != nil || w.started[name] {
		return
	}
	used := k.Resource.Millicores
	for _, other := range n.containers {
		if n.runs(other.Id) {
			if k.Lease != "" && other.Lease == k.Lease {
				return // It is not its turn, and its master tries again.
			}
			used += other.Resource.Millicores
		}
	}
	if used > n.capacity.Millicores {
		// Only a grant that the core no longer knows of can find its node full.
		if w.seen["rm crash"]+w.seen["partition"]+w.seen["agent restart"]+w.seen["node crash"] == 0 && w.loss == 0 {
			w.failf("%s would put node %s over its capacity", name, n.name)
		}
		return
	}
	status := &pb.ContainerStatus{
		Id: name, Role: pb.ContainerRole_CONTAINER_ROLE_TASK, Resource: k.Resource,
		State: pb.ContainerState_CONTAINER_STATE_RUNNING, Started: timestamppb.New(w.now), Lease: k.Lease,
	}
	w.logf("%s starts on %s", name, n.name)
	w.started[name], n.containers[name], n.apps[k.ID.Application.String()] = true, status, true
	if k.Master {
		status.Role = pb.ContainerRole_CONTAINER_ROLE_MASTER
		startModelMaster(n, k.ID)
		return
	}
	if k.Lease != "" {
		w.note("leased task", name)
	}
	w.after(w.upTo(pick(w, 20*time.Second, 20*time.Second, 80*time.Millisecond)), func() {
		if n.runs(name) {
			n.end(name, pb.ExitReason_EXIT_REASON_COMPLETED)
		}
	})
}

func (n *modelNode) end(id string, reason pb.ExitReason) (changed bool) {
	if n.containers[id].State == pb.ContainerState_CONTAINER_STATE_ENDED {
		return false
	}
	n.w.logf("%s ends: %v", id, reason)
	status := proto.CloneOf(n.containers[id])
	status.State, status.Reason, status.Ended = pb.ContainerState_CONTAINER_STATE_ENDED, reason, timestamppb.New(n.w.now)
	n.containers[id] = status
	return true
}
