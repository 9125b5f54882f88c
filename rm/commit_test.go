package rm

import (
	"testing"

	"connectrpc.com/connect"

	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

func (m *master) beginCommit() error {
	return errorOf(m.BeginCommit(m.t.Context(), &pb.BeginCommitRequest{}))
}

func TestAKillBeforeTheCommitPreventsIt(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "")
	id := must(c.admin.submit())
	m := c.nextMaster(c.node("n1"))
	check(t, c.admin.kill(id))
	refused(t, m.beginCommit(), connect.CodePermissionDenied, id)
}

func TestACommitOutlastsAKillAndTheLastMaster(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "")
	id := must(c.admin.submit(func(s *pb.Submission) { s.MaxAttempts = 1 }))
	n := c.node("n1")
	first := c.nextMaster(n)
	check(t, first.beginCommit())
	check(t, c.admin.kill(id))
	n.says(first.container, over, pb.ExitReason_EXIT_REASON_FAILED)

	second := c.nextMaster(n)
	refused(t, first.beginCommit(), connect.CodePermissionDenied, "is over")
	check(t, second.beginCommit())
	must(second.FinishApplication(t.Context(), &pb.FinishApplicationRequest{
		Status: pb.FinalStatus_FINAL_STATUS_SUCCEEDED,
	}))
	n.says(second.container, over, pb.ExitReason_EXIT_REASON_COMPLETED)
	eventually(t, "it has succeeded", func() bool {
		return c.admin.report(id).FinalStatus == pb.FinalStatus_FINAL_STATUS_SUCCEEDED
	})
}

func TestAMasterLearnsWhichApplicationsHaveEnded(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "")
	killed := must(c.admin.submit())
	check(t, c.admin.kill(killed))
	own := must(c.admin.submit())
	m := c.nextMaster(c.node("n1"))
	ended := func(id string) *bool {
		return must(m.GetLiveness(t.Context(), &pb.GetLivenessRequest{ApplicationId: id})).Ended
	}
	if got := ended(killed); got == nil || !*got {
		t.Error("a killed application has not ended")
	}
	if got := ended(own); got == nil || *got {
		t.Error("the master's own application does not run")
	}
	if got := ended("application_1798185600000_0001"); got != nil {
		t.Errorf("an application of another cluster has ended: %v", *got)
	}
}
