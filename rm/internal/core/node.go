package core

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/bobbin-run/bobbin/internal/protocol"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/rm/internal/refusal"
	"github.com/bobbin-run/bobbin/rm/internal/scheduler"
)

// A node is present from its registration until it is lost, shuts down or is
// decommissioned. It stays on the list after that, and may register again.
//
//	RUNNING <-> UNHEALTHY, either -> DECOMMISSIONING -> DECOMMISSIONED
//	RUNNING or UNHEALTHY <-> CORDONED <-> DRAINING -> DRAINED, which an administrator can undo too
//	any but DECOMMISSIONED -> LOST or SHUTDOWN
type node struct {
	name     string
	report   *pb.NodeReport // the core's own copy; its label is the one in the node's config
	dirty    bool           // the report is newer than the store
	session  uint64         // zero unless the node has registered with this core and is present
	sequence uint64
	interval time.Duration // between its heartbeats, as it was last told
	expected bool          // it was present under the previous ResourceManager, and has not registered again
	heard    time.Time     // when it last called; zero unless it is present
	problem  string        // from its health checks
	usable   bool          // it takes new work, and counts in Core.usable
	watched  bool          // its silence is being timed

	containers map[string]*container
	apps       []string // those that it says it holds, sorted
	orphans    []string // containers that it runs and should not, until it reports their end

	orders      *pb.Orders
	ordersStale bool
}

// usableNodes sums the nodes that take new work.
type usableNodes struct {
	nodes    int32
	capacity tally
}

func (n *node) present() bool { return !n.heard.IsZero() }

func (c *Core) addNode(report *pb.NodeReport) *node {
	n := &node{name: report.Name, report: report, containers: map[string]*container{}, orders: &pb.Orders{}}
	c.nodes[n.name] = n
	return n
}

// RegisterNode starts a node's session, and takes in what the node holds.
func (c *Core) RegisterNode(name string, request *pb.RegisterNodeRequest) (*pb.RegisterNodeResponse, error) {
	if err := c.CheckNode(name); err != nil {
		return nil, err
	}
	if err := protocol.CheckTraits(request.Traits); err != nil {
		return nil, schedulerRefusal(err)
	}
	report := &pb.NodeReport{
		Name: name, Address: request.Address, Rack: request.Rack, Label: request.Label,
		Isolation: request.Isolation, Capacity: request.Capacity,
		Version: request.Version, FeatureLevel: request.FeatureLevel,
		Traits: slices.Compact(slices.Sorted(slices.Values(request.Traits))),
	}
	if err := c.scheduler.SetNode(c.forScheduler(report, "registering")); err != nil {
		return nil, schedulerRefusal(err)
	}
	n := c.nodes[name]
	if n == nil {
		n = c.addNode(report)
	}
	c.setUsable(n, false)
	n.report, n.session, n.sequence, n.orphans = report, c.newSession(), 0, nil
	c.heardFrom(n)
	c.changed(Orders, name) // to end a long poll of its previous session

	// A node that has restarted may have lost some of what it had.
	reported := map[string]bool{}
	for _, status := range request.Status.GetContainers() {
		reported[status.Id] = true
	}
	for _, ctr := range inOrder(n.containers) {
		if ctr.started() && !reported[ctr.name] {
			c.lose(ctr, fmt.Sprintf("node %s restarted without it", name))
		}
	}
	for _, id := range n.apps {
		if app := c.apps[id]; app != nil && !slices.Contains(request.Status.GetApplications(), id) {
			c.tellNodeLost(app, name)
		}
	}
	c.takeStatus(n, request.Status)
	if n.expected {
		c.lastReturn = c.now
	}
	c.stopExpecting(n)
	c.markOrdersStale(n)
	c.refreshOrders()
	n.interval = c.heartbeatInterval()
	return &pb.RegisterNodeResponse{
		Session: n.session, Orders: n.orders, HeartbeatInterval: durationpb.New(n.interval),
	}, nil
}

// heartbeatInterval grows with the cluster, since heartbeats would otherwise be most of a large
// cluster's calls. It is a millisecond for each node, and at least a second. Nodes send news at
// once, so a long interval delays nothing. A node can always miss several heartbeats before it is
// lost.
func (c *Core) heartbeatInterval() time.Duration {
	const step = 100 * time.Millisecond
	spread := (time.Duration(c.usable.nodes) * time.Millisecond).Truncate(step)
	interval := min(max(time.Second, spread), c.config.NodeTimeout/5)
	if interval > 2800*time.Millisecond && interval < 4*time.Second { // After 3 s an idle connection would send a ping as well.
		return 2800 * time.Millisecond
	}
	return interval
}

func (c *Core) heardFrom(n *node) {
	n.heard = c.now
	if n.watched {
		return
	}
	n.watched = true
	c.monitor(c.config.NodeTimeout, func() time.Time {
		n.watched = n.present()
		if n.present() && c.lastReturn.After(n.heard) { // Thousands return at once, and its calls may be waiting behind theirs.
			return c.lastReturn
		}
		return n.heard
	}, func() {
		n.watched = false
		c.removeNode(n, pb.NodeState_NODE_STATE_LOST, fmt.Sprintf("was silent for %v (timeouts.node)",
			c.config.NodeTimeout))
	})
}

func (c *Core) nodeInSession(name string, session uint64) (*node, error) {
	if err := c.CheckNode(name); err != nil {
		return nil, err
	}
	if n := c.nodes[name]; n != nil && n.session != 0 && n.session == session {
		return n, nil
	}
	return nil, errRegisterAgain()
}

// Heartbeat takes in a node's status. A repeated call only counts as a sign of life.
func (c *Core) Heartbeat(name string, request *pb.HeartbeatRequest) (*pb.HeartbeatResponse, error) {
	n, err := c.nodeInSession(name, request.Session)
	if err != nil {
		return nil, err
	}
	switch request.Sequence {
	case n.sequence:
		c.heardFrom(n)
		n.interval = 0 // the last answer was lost, so tell it the interval again
	case n.sequence + 1:
		n.sequence++
		c.heardFrom(n)
		c.takeStatus(n, request.Status)
	default:
		return nil, errRegisterAgain()
	}
	response := &pb.HeartbeatResponse{}
	if interval := c.heartbeatInterval(); interval != n.interval {
		n.interval, response.HeartbeatInterval = interval, durationpb.New(interval)
	}
	return response, nil
}

// UnregisterNode takes a node's last status.
func (c *Core) UnregisterNode(name string, request *pb.UnregisterNodeRequest) error {
	n, err := c.nodeInSession(name, request.Session)
	if err != nil {
		return err
	}
	c.takeStatus(n, request.Status)
	if n.present() {
		c.removeNode(n, pb.NodeState_NODE_STATE_SHUTDOWN, "was shut down")
	}
	return nil
}

func (c *Core) takeStatus(n *node, status *pb.NodeStatus) {
	apps := slices.Clone(status.GetApplications())
	slices.Sort(apps)
	if !slices.Equal(apps, n.apps) {
		c.setApps(n, apps)
		c.markOrdersStale(n)
	}
	n.problem = status.GetProblem()
	for _, reported := range status.GetContainers() {
		ctr := n.containers[reported.Id]
		if ctr == nil {
			ctr = c.adopt(n, reported)
		}
		if ctr != nil {
			c.observe(ctr, reported)
		}
		c.setOrphan(n, reported.Id, ctr == nil && reported.State != pb.ContainerState_CONTAINER_STATE_ENDED)
	}
	c.updateState(n)
}

func (c *Core) setOrphan(n *node, name string, orphan bool) {
	switch i, listed := slices.BinarySearch(n.orphans, name); {
	case orphan == listed:
		return
	case orphan:
		n.orphans = slices.Insert(n.orphans, i, name)
	default:
		n.orphans = slices.Delete(n.orphans, i, i+1)
	}
	c.markOrdersStale(n)
}

func (c *Core) setApps(n *node, apps []string) {
	for _, id := range n.apps {
		if app := c.apps[id]; app != nil {
			delete(app.nodes, n.name)
		}
	}
	n.apps = apps
	for _, id := range n.apps {
		if app := c.apps[id]; app != nil {
			app.nodes[n.name] = n
		}
	}
}

// updateState works out the state of a present node from its health and the administrators' rules.
func (c *Core) updateState(n *node) {
	state, why := pb.NodeState_NODE_STATE_RUNNING, ""
	excluded, _ := c.exclusion(n.name)
	cordon := c.nodeRules.GetCordons()[n.name]
	until, draining := c.drainDeadline(n.name)
	idle := !n.expected && len(n.containers)+len(n.apps) == 0
	waiting := draining && !idle && c.now.Before(until)
	switch {
	case excluded != "" && waiting:
		state, why = pb.NodeState_NODE_STATE_DECOMMISSIONING, waitsUntil(until)
	case excluded != "":
		c.removeNode(n, pb.NodeState_NODE_STATE_DECOMMISSIONED, "was decommissioned: "+excluded)
		return
	case waiting:
		state, why = pb.NodeState_NODE_STATE_DRAINING, describeCordon(waitsUntil(until), cordon, n)
	case draining && (n.expected || len(n.containers) > 0):
		c.evict(n)
		state, why = pb.NodeState_NODE_STATE_DRAINING, describeCordon("is stopping its containers", cordon, n)
	case draining:
		state, why = pb.NodeState_NODE_STATE_DRAINED, describeCordon("was drained", cordon, n)
	case cordon != nil:
		state, why = pb.NodeState_NODE_STATE_CORDONED, describeCordon("takes no new containers", cordon, n)
	case n.session == 0:
		why = "has not reported since the ResourceManager started"
	case n.problem != "":
		state, why = pb.NodeState_NODE_STATE_UNHEALTHY, n.problem
	}
	if state != n.report.State || why != n.report.Diagnostics {
		c.setState(n, state, why)
	}
}

// unavailable is why a node in each state gets no new work, in the scheduler's words.
var unavailable = map[pb.NodeState]string{
	pb.NodeState_NODE_STATE_UNHEALTHY:       "unhealthy",
	pb.NodeState_NODE_STATE_DECOMMISSIONING: "decommissioning",
	pb.NodeState_NODE_STATE_CORDONED:        "cordoned",
	pb.NodeState_NODE_STATE_DRAINING:        "draining",
	pb.NodeState_NODE_STATE_DRAINED:         "drained",
	pb.NodeState_NODE_STATE_LOST:            "lost",
	pb.NodeState_NODE_STATE_SHUTDOWN:        "shut down",
}

func (c *Core) setState(n *node, state pb.NodeState, why string) {
	n.report.State, n.report.Diagnostics = state, why
	c.saveNode(n)
	c.updateScheduler(n)
}

// updateScheduler tells the scheduler what a node can do now.
func (c *Core) updateScheduler(n *node) {
	reason := unavailable[n.report.State]
	if n.session == 0 {
		reason = cmp.Or(reason, "yet to report")
	}
	if n.report.State == pb.NodeState_NODE_STATE_DECOMMISSIONED {
		c.scheduler.RemoveNode(n.name)
	} else if err := c.scheduler.SetNode(c.forScheduler(n.report, reason)); err != nil {
		reason, n.report.Diagnostics = "refused", err.Error()
	}
	c.setUsable(n, reason == "")
}

func (c *Core) forScheduler(report *pb.NodeReport, unavailable string) scheduler.Node {
	return scheduler.Node{
		Name: report.Name, Rack: report.Rack, Label: c.label(report),
		Capacity: protocol.FromProto(report.Capacity), Unavailable: unavailable, FeatureLevel: int(report.FeatureLevel),
		Traits: report.Traits,
	}
}

func (c *Core) setUsable(n *node, usable bool) {
	if n.usable == usable {
		return
	}
	sign := int32(-1)
	n.usable = usable
	if usable {
		sign = 1
	}
	c.usable.nodes += sign
	c.usable.capacity.add(protocol.FromProto(n.report.Capacity), int64(sign))
}

// removeNode gives up all that was on a node. what says why, and follows the node's name in
// messages.
func (c *Core) removeNode(n *node, state pb.NodeState, what string) {
	affected := map[string]*application{}
	if n.expected { // nobody knows what it held
		affected = c.unended()
	}
	for _, id := range n.apps {
		if app := c.apps[id]; app != nil {
			affected[id] = app
		}
	}
	for _, ctr := range inOrder(n.containers) {
		affected[ctr.app.name] = ctr.app
		c.lose(ctr, fmt.Sprintf("node %s %s", n.name, what))
	}
	for _, app := range inOrder(affected) {
		c.tellNodeLost(app, n.name)
	}
	c.setApps(n, nil)
	if n.session != 0 {
		n.report.LastHeartbeat = timestamppb.New(n.heard)
	}
	n.session, n.heard, n.orphans = 0, time.Time{}, nil
	c.setState(n, state, what)
	c.changed(Orders, n.name)
	c.stopExpecting(n)
}

// Address returns where a present node listens.
func (c *Core) Address(name string) (string, error) {
	if n := c.nodes[name]; n != nil && n.present() {
		return n.report.Address, nil
	}
	return "", refusal.NotFound.Errorf("node %.80q is not in the cluster now", name)
}

// MasterNode returns the name of the node that runs an application's master, or nothing if that is unmanaged.
func (c *Core) MasterNode(id string) (string, error) {
	app, err := c.find(id)
	switch {
	case err != nil:
		return "", err
	case app.attempt.master != nil:
		return app.attempt.master.node.name, nil
	case app.phase > active:
		return "", refusal.NotFound.Errorf("%s has ended", id)
	case app.unmanaged():
		return "", nil
	}
	return "", refusal.Unavailable.Errorf("%s has no master at the moment", id)
}
