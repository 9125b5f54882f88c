package core

import (
	"fmt"
	"time"

	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/rm/internal/state"
)

// A drain and a decommission empty a node in the same way: it gets no new containers, and until a
// deadline it waits for those that it has, and for the applications whose data it holds. They
// differ in how they end. A drained node stays in the cluster, and a decommissioned one leaves.

// drainDeadline reports whether a node is to be emptied, and by when.
func (c *Core) drainDeadline(name string) (until time.Time, draining bool) {
	if excluded, until := c.exclusion(name); excluded != "" {
		return until, true
	}
	deadline := c.nodeRules.GetCordons()[name].GetDrainUntil()
	return deadline.AsTime(), deadline != nil
}

// evict stops a node's containers, in a way that does not count against their applications.
func (c *Core) evict(n *node) {
	for _, ctr := range inOrder(n.containers) {
		c.stop(ctr, pb.ExitReason_EXIT_REASON_NODE_LOST, fmt.Sprintf("node %s was drained", n.name))
	}
}

func waitsUntil(deadline time.Time) string {
	return "waits for its containers and their applications until " + deadline.UTC().Format(time.RFC3339)
}

// describeCordon adds to what a cordoned node does the administrator's reason, and any problem with its health.
func describeCordon(what string, cordon *state.Cordon, n *node) string {
	if cordon.Reason != "" {
		what += " (" + cordon.Reason + ")"
	}
	if n.problem != "" {
		what += "; it is also unhealthy: " + n.problem
	}
	return what
}
