package rm

import (
	"strings"
	"testing"

	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

func TestApplicationsRunOnlyOnNodesWithTheTraitsThatTheyNeed(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "")
	needs := func(traits ...string) func(*pb.Submission) { return func(s *pb.Submission) { s.Needs = traits } }
	n := c.node("n1")
	// A node that has told no traits may be one from before a restart.
	id := must(c.admin.submit(needs("linux/arm64")))
	n.traits = []string{"linux/amd64"}
	check(t, n.register(nil))
	c.expectWaiting(id, "1 node without linux/arm64")
	if _, err := c.admin.submit(needs("linux/amd64", "abacus")); err == nil || !strings.Contains(err.Error(), "linux/amd64 and abacus") {
		t.Errorf("an application that no node suits got %v", err)
	}
	n.traits = []string{"linux/arm64"}
	check(t, n.register(nil))
	c.nextMaster(n)
}
