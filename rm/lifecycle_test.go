package rm

import (
	"slices"
	"strings"
	"testing"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

const (
	running = pb.ContainerState_CONTAINER_STATE_RUNNING
	over    = pb.ContainerState_CONTAINER_STATE_ENDED
)

func TestAnApplicationsLife(t *testing.T) {
	t.Parallel()
	c, ctx := newCluster(t, ""), t.Context()
	id := must(c.admin.submit())
	if why := must(c.admin.ExplainApplication(ctx, &pb.ExplainApplicationRequest{ApplicationId: id})).Reasons; len(why) == 0 {
		t.Error("it waits for a node, and no reason is given")
	}
	n := c.node("n1")
	m := c.nextMaster(n)
	grant := m.obtain()
	token := n.verify(grant.Token)
	if token.Master || token.Node != "n1" || token.User != "admin" || token.Resource.Memory != 64<<20 {
		t.Errorf("the task's token says %+v", token)
	}
	n.says(grant.ContainerId, running, 0)
	must(m.FinishApplication(ctx, &pb.FinishApplicationRequest{Status: pb.FinalStatus_FINAL_STATUS_SUCCEEDED}))
	n.says(m.container, over, pb.ExitReason_EXIT_REASON_COMPLETED)

	if stops := n.orders().Stops; len(stops) != 1 || stops[0].ContainerId != grant.ContainerId {
		t.Fatalf("the task that is left is not being stopped: %v", stops)
	}
	if state := c.admin.report(id).State; state != pb.ApplicationState_APPLICATION_STATE_RUNNING {
		t.Errorf("it is %v while a task still runs", state)
	}
	n.says(grant.ContainerId, over, pb.ExitReason_EXIT_REASON_KILLED)
	report := c.admin.report(id)
	finished := report.State == pb.ApplicationState_APPLICATION_STATE_FINISHED
	if !finished || len(report.Containers) != 2 || report.Containers[0].Id != m.container {
		t.Errorf("got %v", report)
	}
	check(t, n.heartbeat(&pb.NodeStatus{Applications: []string{id}}))
	if got := n.orders().FinishedApplications; !slices.Equal(got, []string{id}) {
		t.Errorf("the node is told to clean up %v", got)
	}
	c.restart()
	if !proto.Equal(c.admin.report(id), report) {
		t.Errorf("after a restart the report is %v", c.admin.report(id))
	}
}

func TestSequenceNumbers(t *testing.T) {
	t.Parallel()
	c, ctx := newCluster(t, ""), t.Context()
	id, n := must(c.admin.submit()), c.node("n1")
	m := c.nextMaster(n)
	request := &pb.AllocateRequest{Asks: []*pb.Ask{
		{Id: 1, Count: 2, Resource: small},
		{Id: 2, Count: 1, Resource: &pb.Resource{MemoryBytes: 1 << 40, Millicores: 1}},
	}}
	first := must(m.allocate(request))
	if len(first.Refusals) != 1 || first.Refusals[0].AskId != 2 || !proto.Equal(first, must(m.Allocate(ctx, request))) {
		t.Errorf("the answer is %v, and should be the same twice", first)
	}
	if got := len(c.admin.report(id).Containers); got != 3 {
		t.Errorf("%d containers, want a master and two tasks", got)
	}
	request.Sequence += 2
	refused(t, errorOf(m.Allocate(ctx, request)), connect.CodeInvalidArgument, "does not follow 1")
	n.sequence++
	refused(t, n.heartbeat(nil), connect.CodeAborted, "register again")
}

func TestRepeatedSubmission(t *testing.T) {
	t.Parallel()
	c, request := newCluster(t, ""), &pb.SubmitApplicationRequest{RequestId: "r", Submission: submission()}
	id := must(c.admin.SubmitApplication(t.Context(), request)).Report.Id
	c.restart()
	if again := must(c.admin.SubmitApplication(t.Context(), request)).Report.Id; again != id {
		t.Errorf("got %s and then %s", id, again)
	}
	if next := must(c.admin.submit()); next <= id {
		t.Errorf("%s follows %s", next, id)
	}
	request.Submission.Name = "another"
	refused(t, errorOf(c.admin.SubmitApplication(t.Context(), request)), connect.CodeAlreadyExists, id)
}

func TestAttempts(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "")
	id, n := must(c.admin.submit()), c.node("n1")
	for _, reason := range []pb.ExitReason{
		pb.ExitReason_EXIT_REASON_PREEMPTED, pb.ExitReason_EXIT_REASON_FAILED,
		pb.ExitReason_EXIT_REASON_OUT_OF_MEMORY,
	} {
		m := c.nextMaster(n)
		n.says(m.container, over, reason)
		refused(t, errorOf(m.allocate(&pb.AllocateRequest{})), connect.CodePermissionDenied, "is over")
	}
	report := c.admin.report(id)
	failed := report.State == pb.ApplicationState_APPLICATION_STATE_FAILED
	if !failed || report.Attempt != 3 || !strings.Contains(report.Diagnostics, "ran out of memory") {
		t.Errorf("got %v", report)
	}
}

func TestAPreemptedMasterThatExitsFirstUsesNoAttempt(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "")
	id, n := must(c.admin.submit(func(s *pb.Submission) { s.MaxAttempts = 1 })), c.node("n1")
	m := c.nextMaster(n)
	must(c.admin.PreemptContainer(t.Context(), &pb.PreemptContainerRequest{ContainerId: m.container}))
	refused(t, errorOf(m.allocate(&pb.AllocateRequest{})), connect.CodePermissionDenied, "is over")
	n.says(m.container, over, pb.ExitReason_EXIT_REASON_FAILED)
	eventually(t, "it has a second attempt", func() bool { return c.admin.report(id).Attempt == 2 })
}

func TestSilenceAndUnusedGrants(t *testing.T) {
	withFakeClock(t, "timeouts: {grant: 3s, master: 5s, node: 8s}", func(t *testing.T, c *cluster) {
		id, n := must(c.admin.submit()), c.node("n1")
		m := c.nextMaster(n)
		for container, want := range map[string]string{
			m.obtain().ContainerId: "timeouts.grant", m.container: "timeouts.master",
		} {
			eventually(t, want+" has struck", func() bool {
				check(t, n.heartbeat(nil))
				return slices.ContainsFunc(n.orders().Stops, func(s *pb.StopOrder) bool {
					return s.ContainerId == container && strings.Contains(s.Diagnostics, want)
				})
			})
		}
		eventually(t, "the node is lost", func() bool {
			return c.admin.report(id).Containers[0].Reason == pb.ExitReason_EXIT_REASON_NODE_LOST
		})
		check(t, n.register(&pb.NodeStatus{Containers: []*pb.ContainerStatus{{Id: m.container, State: running}}}))
		if stops := n.orders().Stops; len(stops) != 1 || stops[0].ContainerId != m.container {
			t.Errorf("the node that came back is told to stop %v", stops)
		}
	})
}

func TestNodeStates(t *testing.T) {
	t.Parallel()
	c, ctx := newCluster(t, ""), t.Context()
	n := c.node("n1")
	expect := func(state pb.NodeState, diagnostics string) {
		t.Helper()
		got := must(c.admin.ListNodes(ctx, &pb.ListNodesRequest{})).Nodes[0]
		if got.State != state || !strings.Contains(got.Diagnostics, diagnostics) {
			t.Errorf("got %v, want %v", got, state)
		}
	}
	check(t, n.heartbeat(&pb.NodeStatus{Problem: "the disk is full"}))
	expect(pb.NodeState_NODE_STATE_UNHEALTHY, "the disk is full")
	id := must(c.admin.submit())
	if report := c.admin.report(id); len(report.Containers) > 0 {
		t.Errorf("an unhealthy node got %v", report.Containers)
	}
	check(t, n.heartbeat(nil))
	m := c.nextMaster(n)

	must(c.admin.DecommissionNode(ctx, &pb.DecommissionNodeRequest{Node: "n1", Grace: durationpb.New(3600e9)}))
	check(t, n.heartbeat(&pb.NodeStatus{
		Containers: []*pb.ContainerStatus{{Id: m.container, State: over}}, Applications: []string{id},
	}))
	expect(pb.NodeState_NODE_STATE_DECOMMISSIONING, "waits")
	check(t, n.heartbeat(nil))
	expect(pb.NodeState_NODE_STATE_DECOMMISSIONED, "exclude list")
	refused(t, n.register(nil), connect.CodePermissionDenied, "exclude list")

	must(c.admin.EditNodeLists(ctx, &pb.EditNodeListsRequest{Exclude: &pb.ListEdit{Remove: []string{"n1"}}}))
	check(t, n.register(nil))
	m = c.nextMaster(n)
	must(c.admin.EditNodeLists(ctx, &pb.EditNodeListsRequest{Include: &pb.ListEdit{Add: []string{"n2"}}}))
	expect(pb.NodeState_NODE_STATE_DECOMMISSIONED, "include list")
	refused(t, errorOf(m.allocate(&pb.AllocateRequest{})), connect.CodePermissionDenied, "is over")
}

func TestOnlyTheLatestEndedApplicationsAreKept(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "limits: {ended_applications: 3}")
	waiting, killed := must(c.admin.submit()), []string{}
	for range 5 {
		killed = append(killed, must(c.admin.submit()))
		check(t, c.admin.kill(killed[len(killed)-1]))
	}
	c.restart()
	var listed []string
	for request := (&pb.ListApplicationsRequest{Limit: 3}); ; request.Before = listed[len(listed)-1] {
		page := must(c.admin.ListApplications(t.Context(), request))
		for _, report := range page.Reports {
			listed = append(listed, report.Id)
		}
		if !page.More {
			break
		}
	}
	if want := []string{killed[4], killed[3], killed[2], waiting}; !slices.Equal(listed, want) {
		t.Errorf("got %v, want %v", listed, want)
	}
}

func TestAFollowerIsSparedWhatItKnows(t *testing.T) {
	t.Parallel()
	c, ctx := newCluster(t, ""), t.Context()
	id, n := must(c.admin.submit()), c.node("n1")
	m := c.nextMaster(n)
	task := m.obtain().ContainerId
	before := c.admin.report(id).Version
	check(t, n.heartbeat(&pb.NodeStatus{Containers: []*pb.ContainerStatus{
		{
			Id: task, State: over, Reason: pb.ExitReason_EXIT_REASON_COMPLETED,
			EmptyLogs: []pb.LogStream{pb.LogStream_LOG_STREAM_STDERR},
		},
	}}))
	m.obtain()
	for since, want := range map[uint64]int{0: 3, before: 3, c.admin.report(id).Version: 2} {
		request := &pb.GetApplicationRequest{ApplicationId: id, SinceVersion: since}
		if got := must(c.admin.GetApplication(ctx, request)).Report.Containers; len(got) != want {
			t.Errorf("since version %d it lists %v, want %d containers", since, got, want)
		}
	}

	// The node would say that either log is large.
	read := func(stream pb.LogStream) (*pb.ReadLogResponse, error) {
		return c.admin.ReadLog(ctx, &pb.ReadLogRequest{Range: &pb.LogRange{ContainerId: task, Stream: stream}})
	}
	if page := must(read(pb.LogStream_LOG_STREAM_STDERR)).Page; !page.Complete || page.Size > 0 {
		t.Errorf("the empty log reads as %v", page)
	}
	if page := must(read(pb.LogStream_LOG_STREAM_STDOUT)).Page; page.Size == 0 {
		t.Errorf("the other log reads as %v", page)
	}
}
