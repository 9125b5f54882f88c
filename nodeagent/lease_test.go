package nodeagent

import (
	"testing"

	"github.com/bobbin-run/bobbin/internal/auth"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

func inLease(t *auth.Token) { t.Lease = "first" }

func TestTheContainersOfALeaseRunInTurn(t *testing.T) {
	n := newCluster(t).node("a")
	grants, request := []*grant{n.grant(1, inLease), n.grant(1, inLease), n.grant(1, inLease)}, &pb.StartContainersRequest{}
	for _, g := range append(grants, grants[0]) {
		request.Starts = append(request.Starts, &pb.StartContainerRequest{Token: g.text(), Launch: shell("true")})
	}
	outcomes := must(n.asManager().StartContainers(t.Context(), request)).Outcomes
	if len(outcomes) != 4 || outcomes[2].Code != 0 || outcomes[3].Code == 0 {
		t.Errorf("three tokens and a spent one had the outcomes %v", outcomes)
	}
	for i, g := range grants[1:] {
		before, after := grants[i].end(), g.end()
		if after.Started != nil && after.Started.AsTime().Before(before.Ended.AsTime()) { // On a slow machine it may give way.
			t.Errorf("%v started before the end of %v", after, before)
		}
	}
}

func TestAContainerGivesWayBehindALongOne(t *testing.T) {
	n := newCluster(t).node("a")
	long, waiting := n.grant(1, inLease), n.grant(1, inLease)
	check(t, long.start(shell("sleep 1000")))
	check(t, waiting.start(shell("true")))
	if status := waiting.wantEnd(pb.ExitReason_EXIT_REASON_KILLED, "gave way"); status.Started != nil || status.Lease != "first" {
		t.Errorf("it ended as %v", status)
	}
}
