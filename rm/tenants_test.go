package rm

import (
	"strings"
	"testing"

	"connectrpc.com/connect"

	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

func TestOneUserCannotUseUpTheApplications(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "limits: {applications_per_user: 2}")
	ana := c.user("ana")
	first := must(ana.submit())
	must(ana.submit())
	refused(t, errorOf(ana.submit()), connect.CodeResourceExhausted, "limits.applications_per_user")
	must(c.admin.submit())

	c.restart()
	ana = c.as(ana.token)
	refused(t, errorOf(ana.submit()), connect.CodeResourceExhausted, "limits.applications_per_user")
	check(t, ana.kill(first))
	must(ana.submit())
}

func TestOneUserCannotPushOutTheReportsOfOthers(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "limits: {ended_applications: 3}")
	ana, bo := c.user("ana"), c.user("bo")
	run := func(p *party) string {
		id := must(p.submit())
		check(t, p.kill(id))
		return id
	}
	kept, dropped := run(ana), run(bo)
	for range 5 {
		run(bo)
	}
	if state := ana.report(kept).State; state != pb.ApplicationState_APPLICATION_STATE_KILLED {
		t.Errorf("ana's application is %v", state)
	}
	refused(t, errorOf(bo.GetApplication(t.Context(), &pb.GetApplicationRequest{ApplicationId: dropped})),
		connect.CodeNotFound, dropped)
}

func TestARefusedUpdateChangesNothing(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "scheduler: {queues: [{name: default}, {name: other}]}")
	id := must(c.admin.submit())
	_, err := c.admin.UpdateApplication(t.Context(), &pb.UpdateApplicationRequest{
		ApplicationId: id, Queue: new("other"), Priority: new(int32(5000)),
	})
	refused(t, err, connect.CodeFailedPrecondition, "priority 5000")
	if queue := c.admin.report(id).Queue; queue != "root.default" {
		t.Errorf("the application is in %s", queue)
	}
}

func TestWhatAMasterLeavesWithTheResourceManagerIsBounded(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "")
	n := c.node("n1")
	must(c.admin.submit())
	m := c.nextMaster(n)
	// No such container fits beside the master and the first one, so the asks stay.
	large := &pb.Resource{MemoryBytes: 3 << 30, Millicores: 100}
	ask := func(id uint64) []*pb.Refusal {
		return must(m.allocate(&pb.AllocateRequest{
			Asks: []*pb.Ask{{Id: id, Count: 2, Resource: large, Racks: []string{strings.Repeat("r", 6<<20)}}},
		})).Refusals
	}
	if refusals := append(ask(1), ask(2)...); len(refusals) > 0 {
		t.Fatalf("within the limit: %v", refusals)
	}
	if refusals := ask(3); len(refusals) != 1 || !strings.Contains(refusals[0].Reason, "limited to 16MiB") {
		t.Errorf("past the limit: %v", refusals)
	}
	must(m.allocate(&pb.AllocateRequest{Cancels: []*pb.Cancel{{AskId: 1}}}))
	if refusals := ask(4); len(refusals) > 0 {
		t.Errorf("after a cancellation: %v", refusals)
	}

	_, err := m.RegisterMaster(t.Context(), &pb.RegisterMasterRequest{
		Holding: []string{"container_1798185600000_0077_01_000002"},
	})
	refused(t, err, connect.CodeInvalidArgument, "is not a container of")
}

func TestCommandsActOnTheQueueThatWasMeant(t *testing.T) {
	t.Parallel()
	c := newCluster(t, `scheduler:
  queues: [{name: default}, {name: research, queues: [{name: vision}]}, {name: people, parent: true}]
  placement: [{user: cy, queue: "people.{user}", create: true}]`)
	ana, ctx := c.user("ana"), t.Context()
	restrict := func(queue string) (*pb.EditQueueACLResponse, error) {
		return c.admin.EditQueueACL(ctx, &pb.EditQueueACLRequest{Queue: queue, Submit: &pb.ListEdit{Add: []string{"cy"}}})
	}
	id := must(ana.submit())
	moved := must(ana.UpdateApplication(ctx, &pb.UpdateApplicationRequest{ApplicationId: id, Queue: new("vision")}))
	if moved.Report.Queue != "root.research.vision" {
		t.Errorf("moved to %s", moved.Report.Queue)
	}
	if !must(c.admin.EditQueueACL(ctx, &pb.EditQueueACLRequest{Queue: "vision"})).Open || must(restrict("vision")).Open {
		t.Error("a queue should be shown as open until it has a submit list")
	}
	refused(t, errorOf(ana.submit(inQueue("vision"))), connect.CodePermissionDenied, "root.research.vision")
	must(restrict("people.cy")) // before a rule creates it
	for _, typo := range []string{"visoin", "research.speech"} {
		refused(t, errorOf(restrict(typo)), connect.CodeNotFound, typo)
		grant := &pb.EditDataAccessRequest{
			Subject: &pb.EditDataAccessRequest_Queue{Queue: typo}, Read: &pb.ListEdit{Add: []string{"/data"}},
		}
		refused(t, errorOf(c.admin.EditDataAccess(ctx, grant)), connect.CodeNotFound, typo)
	}
}
