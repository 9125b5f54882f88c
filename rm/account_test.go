package rm

import (
	"testing"

	"connectrpc.com/connect"

	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

func TestEachUserHasAUnixIdentity(t *testing.T) {
	t.Parallel()
	c, ctx := newCluster(t, "users: {ana: {account: root}}"), t.Context()
	n := c.node("n1")
	for _, test := range []struct {
		user *party
		want string
	}{
		{c.user("ana"), "root"},
		{c.user("bo"), "2078492107:2078492107"}, // Files carry this number, so it is the same in every release.
		{c.admin, ""},
	} {
		id := must(test.user.submit())
		c.nextMaster(n)
		policy := must(n.GetPolicy(ctx, &pb.GetPolicyRequest{ApplicationId: id})).Policy
		me := must(test.user.Whoami(ctx, &pb.WhoamiRequest{})).User
		if policy.Account != test.want || me.Account != test.want {
			t.Errorf("%s is told %q, and the node %q; want %q", me.Name, me.Account, policy.Account, test.want)
		}
	}
	c.user("u2291")
	_, err := c.admin.AddUser(ctx, &pb.AddUserRequest{Name: "u13784"})
	refused(t, err, connect.CodeAlreadyExists, "same Unix identity as the user u2291")
}

func TestOnlyALoopbackClusterIsLocal(t *testing.T) {
	for listen, want := range map[string]bool{
		"127.0.0.1:1": true, "[::1]:1": true, "localhost:1": true, ":1": false, "0.0.0.0:1": false, "rm.example.org:1": false,
	} {
		if got := (&Config{Listen: listen}).forService(nil).Local; got != want {
			t.Errorf("%s is local: %v", listen, got)
		}
	}
}
