package containers

import (
	"context"
	"slices"
	"time"

	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

const (
	// turnWait is how long a container waits in its lease. It then gives way, so that its task can run elsewhere.
	turnWait = time.Second
	// minFollowers is how many must wait in a lease for the report of an end to be held back.
	minFollowers = 8
)

// joinLease queues a container behind those that share its room. The manager's lock is held.
func (c *Container) joinLease() {
	c.turn = make(chan struct{})
	name := c.status.GetLease()
	if name == "" || len(c.app.leases[name]) == 0 {
		close(c.turn)
	}
	if name != "" {
		c.app.leases[name] = append(c.app.leases[name], c)
	}
}

// leaveLease lets the next container have its turn.
func (c *Container) leaveLease() {
	c.m.mu.Lock()
	defer c.m.mu.Unlock()
	name := c.status.GetLease()
	queue := c.app.leases[name]
	i := slices.Index(queue, c)
	if i < 0 {
		return
	}
	c.app.leases[name] = slices.Delete(queue, i, i+1)
	if len(queue) == 1 {
		delete(c.app.leases, name)
	} else if i == 0 {
		close(queue[0].turn)
	}
}

// followers counts the containers that wait in its lease. The manager's lock is held.
func (c *Container) followers() int { return max(0, len(c.app.leases[c.status.GetLease()])-1) }

func (c *Container) awaitTurn(ctx context.Context) error {
	select {
	case <-c.turn:
	case <-ctx.Done():
	case <-time.After(turnWait):
		c.Stop(pb.ExitReason_EXIT_REASON_KILLED, "it gave way without starting, since the tasks before it took long")
	}
	return ctx.Err()
}
