package core

import (
	"slices"
	"time"

	"github.com/bobbin-run/bobbin/internal/protocol"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/rm/internal/scheduler"
)

// A lease is the room of one allocation, and the containers that take turns in it. It starts with
// one, and most never have another. But a short task would spend most of its life waiting for its
// grant and its start. So when one completes, its room may be granted several times ahead, and the
// node then runs those containers one after another.
type lease struct {
	*scheduler.Allocation
	// name is that of its first container. Only the later ones carry it.
	name    string
	members []*container // those that are live
}

const (
	// leaseAhead is how much work a lease holds, judged by the run time of its last container. It
	// is also about how long another application waits for the room. A container that runs for
	// more than half of it is not followed.
	leaseAhead = 200 * time.Millisecond
	maxLeased  = 64
)

func (c *Core) newLease(allocation *scheduler.Allocation) *lease {
	l := &lease{Allocation: allocation}
	c.leases[allocation] = l
	return l
}

// leave takes an ended container out of its lease, which is then extended or, once empty, released.
func (c *Core) leave(ctr *container) {
	l := ctr.lease
	l.members = slices.DeleteFunc(l.members, func(member *container) bool { return member == ctr })
	c.extend(l, ctr)
	if len(l.members) == 0 {
		c.scheduler.Release(l.Allocation)
		delete(c.leases, l.Allocation)
	}
}

// extend fills a lease up once it is half empty, so that grants and starts go in batches.
func (c *Core) extend(l *lease, ended *container) {
	app, status := ended.app, ended.status
	completed := status.Reason == pb.ExitReason_EXIT_REASON_COMPLETED && status.Started != nil
	if !completed || app.session == nil || app.phase != active || ended.node.report.FeatureLevel < protocol.LevelLeases {
		return
	}
	ran := status.Ended.AsTime().Sub(status.Started.AsTime())
	depth := int(leaseAhead / max(ran, leaseAhead/maxLeased))
	if depth < 2 || len(l.members) > depth/2 {
		return
	}
	ask, count := c.scheduler.Extend(l.Allocation, depth-len(l.members))
	for range count {
		c.grant(l, ask)
	}
}

// recoverLease finds or makes the lease of a container that an earlier core granted.
func (c *Core) recoverLease(app *application, n *node, reported *pb.ContainerStatus) (*lease, error) {
	master := reported.Role == pb.ContainerRole_CONTAINER_ROLE_MASTER
	if reported.Lease != "" && !master {
		for _, other := range n.containers {
			if other.app == app && other.status.Lease == reported.Lease {
				return other.lease, nil
			}
		}
	}
	allocation, err := c.scheduler.Recover(app.name, n.name, protocol.FromProto(reported.Resource), master)
	if err != nil {
		return nil, err
	}
	l := c.newLease(allocation)
	l.name = reported.Lease
	return l, nil
}
