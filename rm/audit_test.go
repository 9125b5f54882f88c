package rm

import (
	"fmt"
	"strings"
	"testing"
	"time"

	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// auditedActions returns what one caller did, oldest first.
func (p *party) auditedActions(caller string) string {
	var actions []string
	for _, entry := range must(p.ReadAudit(p.t.Context(), &pb.ReadAuditRequest{Caller: caller})).Entries {
		actions = append(actions, entry.Action)
	}
	return strings.Join(actions, " ")
}

func TestChangesToNodesAndCredentialsAreAuditedWithoutTheirSecrets(t *testing.T) {
	t.Parallel()
	c, ctx := newCluster(t, ""), t.Context()
	c.node("n1")
	ana := c.user("ana")
	token := must(c.admin.newToken("ana", "nightly", time.Hour))
	check(t, c.admin.revokeToken(token.Token.Id))
	join := must(c.admin.CreateJoinToken(ctx, &pb.CreateJoinTokenRequest{Node: "n2"}))
	check(t, c.admin.setSecret("db", "hunter2"))
	must(c.admin.CordonNode(ctx, &pb.CordonNodeRequest{Node: "n1"}))
	must(c.admin.DrainNode(ctx, &pb.DrainNodeRequest{Node: "n1"}))
	must(c.admin.UncordonNode(ctx, &pb.UncordonNodeRequest{Node: "n1"}))
	check(t, c.removeUser("ana"))
	c.restart()

	const want = "AddUser CreateToken RevokeToken CreateJoinToken SetSecret CordonNode DrainNode UncordonNode RemoveUser"
	if got := c.admin.auditedActions("admin"); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	log := fmt.Sprint(must(c.admin.ReadAudit(ctx, &pb.ReadAuditRequest{})))
	for _, secret := range []string{ana.token, token.Secret, join.Token, "hunter2"} {
		if strings.Contains(log, secret) {
			t.Errorf("%q is in the audit log: %s", secret, log)
		}
	}
}
