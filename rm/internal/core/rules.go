package core

import (
	"slices"
	"time"

	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/rm/internal/refusal"
	"github.com/bobbin-run/bobbin/rm/internal/state"
	"github.com/bobbin-run/bobbin/rm/queues"
)

// SetNodeRules applies what administrators have said about nodes. Its lists are sorted.
func (c *Core) SetNodeRules(rules *state.NodeRules) {
	c.nodeRules = rules
	for _, n := range inOrder(c.nodes) {
		if !n.present() {
			c.updateAbsent(n)
			continue
		}
		c.updateState(n)
		c.updateScheduler(n)
		if until, _ := c.drainDeadline(n.name); until.After(c.now) {
			c.timers.add(until, func() {
				if n.present() {
					c.updateState(n)
				}
			})
		}
	}
}

// updateAbsent says of a node that has left whether the lists keep it out.
func (c *Core) updateAbsent(n *node) {
	const decommissioned = pb.NodeState_NODE_STATE_DECOMMISSIONED
	excluded, _ := c.exclusion(n.name)
	why := "was decommissioned: " + excluded
	if excluded == "" {
		why = "was decommissioned, and may now join again"
	}
	if (excluded != "" || n.report.State == decommissioned) && why != n.report.Diagnostics {
		c.setState(n, decommissioned, why)
	}
}

// exclusion says why the include and exclude lists keep a node out, if they do, and until when it
// may finish its work.
func (c *Core) exclusion(name string) (why string, until time.Time) {
	_, excluded := slices.BinarySearch(c.nodeRules.GetExclude(), name)
	_, included := slices.BinarySearch(c.nodeRules.GetInclude(), name)
	switch {
	case excluded:
		return "it is on the exclude list", c.nodeRules.DrainUntil[name].AsTime()
	case !included && len(c.nodeRules.GetInclude()) > 0:
		return "it is not on the include list", time.Time{}
	}
	return "", time.Time{}
}

// CheckNode refuses a node that the lists keep out, and that has no work left to finish.
func (c *Core) CheckNode(name string) error {
	excluded, _ := c.exclusion(name)
	draining := c.nodes[name] != nil && c.nodes[name].present()
	if excluded != "" && !draining {
		return refusal.Forbidden.Errorf("node %s may not take part: %s", name, excluded)
	}
	return nil
}

func (c *Core) label(report *pb.NodeReport) string {
	if label, set := c.nodeRules.GetLabels()[report.Name]; set {
		return label
	}
	return report.Label
}

// Reconfigure replaces the queues, or changes nothing.
func (c *Core) Reconfigure(config queues.Config) error { return c.scheduler.Reconfigure(config) }

// SetQueueState stops or starts a queue.
func (c *Core) SetQueueState(path string, stopped bool) error {
	return schedulerRefusal(c.scheduler.SetQueueState(path, stopped))
}

// Place returns the leaf queue that a user's application would go to.
func (c *Core) Place(user string, groups []string, requested string) (string, error) {
	path, err := c.scheduler.Place(user, groups, requested)
	return path, schedulerRefusal(err)
}

// Resolve returns the path of the queue that a person means by a name.
func (c *Core) Resolve(name string) (string, error) {
	path, err := c.scheduler.Resolve(name)
	return path, schedulerRefusal(err)
}

// Chain returns the configs from root down to a queue.
func (c *Core) Chain(path string) []queues.Queue { return c.scheduler.Chain(path) }
