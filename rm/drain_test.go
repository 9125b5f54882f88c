package rm

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// expectNode checks the node n1.
func (c *cluster) expectNode(state pb.NodeState, diagnostics string) {
	c.t.Helper()
	got := must(c.admin.GetNode(c.t.Context(), &pb.GetNodeRequest{Name: "n1"})).Node
	if got.State != state || !strings.Contains(got.Diagnostics, diagnostics) {
		c.t.Errorf("got %v, want %v with %q", got, state, diagnostics)
	}
}

func (c *cluster) expectWaiting(id, reason string) {
	c.t.Helper()
	why := must(c.admin.ExplainApplication(c.t.Context(), &pb.ExplainApplicationRequest{ApplicationId: id})).Reasons
	if !strings.Contains(fmt.Sprint(why), reason) {
		c.t.Errorf("%s waits because %q, want %q", id, why, reason)
	}
}

func TestACordonOutlivesRestartsUntilItIsUndone(t *testing.T) {
	t.Parallel()
	c, ctx := newCluster(t, ""), t.Context()
	c.node("n1")
	must(c.admin.CordonNode(ctx, &pb.CordonNodeRequest{Node: "n1", Reason: "slow disk"}))
	id := must(c.admin.submit())
	c.restart()
	n := c.node("n1")
	c.expectNode(pb.NodeState_NODE_STATE_CORDONED, "slow disk")
	c.expectWaiting(id, "1 node cordoned")
	if page := must(c.admin.fetch("GET", "/ui/nodes", nil)); !strings.Contains(page, `data-state="cordoned"`) {
		t.Errorf("the page of nodes is %s", page)
	}

	must(c.admin.UncordonNode(ctx, &pb.UncordonNodeRequest{Node: "n1"}))
	c.expectNode(pb.NodeState_NODE_STATE_RUNNING, "")
	c.nextMaster(n)
	audit := fmt.Sprint(must(c.admin.ReadAudit(ctx, &pb.ReadAuditRequest{})))
	if !strings.Contains(audit, "slow disk") || !strings.Contains(audit, "UncordonNode") {
		t.Errorf("the audit log has %s", audit)
	}

	must(c.admin.DecommissionNode(ctx, &pb.DecommissionNodeRequest{Node: "n1", Grace: durationpb.New(time.Hour)}))
	_, err := c.admin.UncordonNode(ctx, &pb.UncordonNodeRequest{Node: "n1"})
	refused(t, err, connect.CodeFailedPrecondition, "exclude --remove n1")
}

func TestADrainWaitsForItsGraceAndBlamesNobody(t *testing.T) {
	withFakeClock(t, "timeouts: {node: 1h, master: 1h}", func(t *testing.T, c *cluster) {
		ctx, n := t.Context(), c.node("n1")
		id := must(c.admin.submit(func(s *pb.Submission) { s.MaxAttempts = 1 }))
		m := c.nextMaster(n)
		drain := &pb.DrainNodeRequest{Node: "n1", Grace: durationpb.New(10 * time.Second)}

		must(c.admin.DrainNode(ctx, drain))
		must(c.admin.UncordonNode(ctx, &pb.UncordonNodeRequest{Node: "n1"}))
		time.Sleep(11 * time.Second)
		must(c.admin.DrainNode(ctx, drain))
		time.Sleep(9 * time.Second)
		c.expectNode(pb.NodeState_NODE_STATE_DRAINING, "waits for its containers")
		if stops := n.orders().Stops; len(stops) > 0 {
			t.Fatalf("it was too early for %v", stops)
		}

		time.Sleep(2 * time.Second)
		c.expectNode(pb.NodeState_NODE_STATE_DRAINING, "stopping")
		n.says(m.container, pb.ContainerState_CONTAINER_STATE_ENDED, n.orders().Stops[0].Reason)
		c.expectNode(pb.NodeState_NODE_STATE_DRAINED, "")
		c.expectWaiting(id, "1 node drained")

		must(c.admin.UncordonNode(ctx, &pb.UncordonNodeRequest{Node: "n1"}))
		c.nextMaster(n)
	})
}

func TestADrainEndsWhenTheNodeHoldsNoApplicationsData(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "")
	n := c.node("n1")
	check(t, n.heartbeat(&pb.NodeStatus{Applications: []string{"application_1_0001"}}))
	must(c.admin.DrainNode(t.Context(), &pb.DrainNodeRequest{Node: "n1", Grace: durationpb.New(time.Hour)}))
	c.expectNode(pb.NodeState_NODE_STATE_DRAINING, "waits")
	check(t, n.heartbeat(nil))
	c.expectNode(pb.NodeState_NODE_STATE_DRAINED, "")
}

func TestApplicationsKeepOffNodesThatAreTooOldForThem(t *testing.T) {
	t.Parallel()
	c, ctx := newCluster(t, ""), t.Context()
	old := c.nodeOfLevel("old", 0)
	check(t, c.admin.setSecret("db", "hunter2"))
	withSecrets := must(c.admin.submit(withSecret("db")))
	c.expectWaiting(withSecrets, "1 node not yet upgraded")
	check(t, c.admin.kill(withSecrets))

	// What a master asks for holds for its tasks, and under the next ResourceManager for the next master.
	id := must(c.admin.submit())
	m := c.nextMaster(old)
	m.session = must(m.RegisterMaster(ctx, &pb.RegisterMasterRequest{MinFeatureLevel: 1})).Session
	must(m.allocate(&pb.AllocateRequest{Asks: []*pb.Ask{{Id: 1, Count: 1, Resource: small}}}))
	c.expectWaiting(id, "1 node not yet upgraded")
	old.says(m.container, pb.ContainerState_CONTAINER_STATE_ENDED, pb.ExitReason_EXIT_REASON_PREEMPTED)
	c.restart()
	old = c.nodeOfLevel("old", 0)
	c.expectWaiting(id, "1 node not yet upgraded")
	old.featureLevel = 1
	check(t, old.register(nil))
	c.nextMaster(old)
}
