package rm

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

const tenants = `
scheduler:
  queues:
    - {name: default}
    - name: research
      acl: {submit: ["@lab"], administer: [chief]}
      data: {read: [/data/lab]}
      queues: [{name: vision}, {name: safe, payloads: wasm}]
users:
  ana: {account: nobody, data: {write: [/home/ana]}}
`

func TestQueueRules(t *testing.T) {
	t.Parallel()
	c, ctx := newCluster(t, tenants), t.Context()
	ana, bo := c.user("ana", "lab"), c.user("bo")
	reads := func(path string) func(*pb.Submission) {
		return func(s *pb.Submission) { s.Master.Paths = []*pb.PathGrant{{Path: path}} }
	}
	vision, denied := inQueue("research.vision"), connect.CodePermissionDenied
	id := must(ana.submit(vision, reads("/data/lab/x")))
	refused(t, errorOf(bo.submit(vision)), denied, "acl.submit")
	refused(t, errorOf(ana.submit(reads("/data/lab/x"))), denied, "may read")
	refused(t, errorOf(ana.submit(inQueue("research.safe"), func(s *pb.Submission) {
		s.NativeTasks = true
	})), denied, "only wasm")
	refused(t, errorOf(ana.submit(func(s *pb.Submission) { s.HostNetwork = true })), denied, "host_network")
	move := &pb.UpdateApplicationRequest{ApplicationId: id, Queue: new("default")}
	refused(t, errorOf(ana.UpdateApplication(ctx, move)), denied, "may read")
	theirs := must(bo.submit())
	refused(t, errorOf(bo.UpdateApplication(ctx, &pb.UpdateApplicationRequest{
		ApplicationId: theirs, Queue: new("research.vision"),
	})), denied, "acl.submit")

	must(c.admin.EditQueueACL(ctx, &pb.EditQueueACLRequest{
		Queue: "research", Submit: &pb.ListEdit{Add: []string{"bo"}, Remove: []string{"@lab"}},
	}))
	must(c.admin.EditDataAccess(ctx, &pb.EditDataAccessRequest{
		Subject: &pb.EditDataAccessRequest_User{User: "bo"}, Read: &pb.ListEdit{Add: []string{"/srv"}},
	}))
	must(c.admin.SetQueueState(ctx, &pb.SetQueueStateRequest{Queue: "default", Stopped: true}))
	c.restart()
	ana, bo = c.as(ana.token), c.as(bo.token)
	must(bo.submit(vision, reads("/srv/x")))
	refused(t, errorOf(ana.submit(vision)), denied, "acl.submit")
	refused(t, errorOf(ana.submit()), connect.CodeFailedPrecondition, "stopped")

	n := c.node("n1")
	policy := must(n.GetPolicy(ctx, &pb.GetPolicyRequest{ApplicationId: id})).Policy
	data := &pb.DataAccess{Read: []string{"/data/lab"}, Write: []string{"/home/ana"}}
	if policy.Account != "nobody" || !proto.Equal(policy.Data, data) {
		t.Errorf("the node is told %v", policy)
	}
}

func TestApplicationACLs(t *testing.T) {
	t.Parallel()
	c := newCluster(t, tenants)
	ana := c.user("ana", "lab")
	digest := must(ana.upload("her bundle"))
	id := must(ana.submit(inQueue("research.vision"), func(s *pb.Submission) {
		s.ViewAcl, s.ModifyAcl, s.Blobs = []string{"@audit"}, []string{"deputy"}, []string{digest}
	}))
	for _, who := range []struct {
		party *party
		views bool
		kill  connect.Code
	}{
		{c.user("colleague", "lab"), false, connect.CodeNotFound},
		{c.user("viewer", "audit"), true, connect.CodePermissionDenied},
		{c.user("deputy"), true, 0},
		{c.user("chief"), true, 0},
	} {
		listed := must(who.party.ListApplications(t.Context(), &pb.ListApplicationsRequest{})).Reports
		_, blobErr := who.party.download(digest + "?application=" + id)
		if (len(listed) == 1) != who.views || (blobErr == nil) != who.views {
			t.Errorf("listed %v and read the bundle with %v, want to view it: %v", listed, blobErr, who.views)
		}
		if who.kill == 0 {
			check(t, who.party.kill(id))
		} else {
			refused(t, who.party.kill(id), who.kill, id)
		}
	}
}

func TestCredentials(t *testing.T) {
	t.Parallel()
	c, ctx := newCluster(t, ""), t.Context()
	whoami := func(p *party) error { return errorOf(p.Whoami(ctx, &pb.WhoamiRequest{})) }
	before := c.user("ana")
	after := c.as(must(c.admin.RotateUser(ctx, &pb.RotateUserRequest{Name: "ana"})).Token)
	refused(t, whoami(before), connect.CodeUnauthenticated, "rotated")
	id := must(after.submit(func(s *pb.Submission) { s.Master.Env = map[string]string{"KEY": "her-own-secret"} }))
	must(c.admin.RevokeUser(ctx, &pb.RevokeUserRequest{Name: "ana"}))
	refused(t, whoami(after), connect.CodeUnauthenticated, "revoked")
	if report := c.admin.report(id); report.State != pb.ApplicationState_APPLICATION_STATE_KILLED {
		t.Errorf("a revoked user's application is %v", report.State)
	}
	refused(t, errorOf(c.admin.RevokeUser(ctx, &pb.RevokeUserRequest{Name: "admin"})),
		connect.CodeFailedPrecondition, "last administrator")

	var actions []string
	for _, e := range must(c.admin.ReadAudit(ctx, &pb.ReadAuditRequest{})).Entries {
		actions = append(actions, e.Caller+" "+e.Action+map[bool]string{true: " refused"}[e.Refusal != ""])
	}
	want := []string{
		"admin AddUser", "admin RotateUser", "nobody Whoami refused", "ana SubmitApplication",
		"admin RevokeUser", "nobody Whoami refused", "admin RevokeUser refused",
	}
	if !slices.Equal(actions, want) {
		t.Errorf("the audit log has %q", actions)
	}
	read := func(name string) string { return string(must(os.ReadFile(filepath.Join(c.dir, "data", name)))) }
	for _, secret := range []string{c.secret, before.token, after.token} {
		if strings.Contains(read("state.db")+read("audit.log"), secret) || strings.Contains(read("audit.log"), "her-own-secret") {
			t.Error("a secret is on the disk")
		}
	}

	lost := c.admin.token
	c.secret = "a new credential"
	c.configure("")
	c.restart()
	check(t, whoami(c.admin))
	refused(t, whoami(c.as(lost)), connect.CodeUnauthenticated, "")
}

func TestJoinTokens(t *testing.T) {
	t.Parallel()
	c, ctx := newCluster(t, ""), t.Context()
	token := must(c.admin.CreateJoinToken(ctx, &pb.CreateJoinTokenRequest{Node: "n1"})).Token
	for _, try := range []struct{ node, token, want string }{
		{"n2", token, "is for node n1"}, {"n1", token + "x", "unknown or has expired"},
		{"n1", token, ""}, {"n1", token, "has been used"},
	} {
		member, err := c.enrolment(try.token).Enrol(ctx, try.node)
		if try.want == "" {
			check(t, err)
			joined := &node{party: c.through(member.Manager, ""), address: "https://n1"}
			check(t, joined.register(nil))
		} else if err == nil || !strings.Contains(err.Error(), try.want) {
			t.Errorf("%s: got %v, want %q", try.node, err, try.want)
		}
	}
}

func TestCertificatesTokensAndKeysRenew(t *testing.T) {
	withFakeClock(t, "timeouts: {certificate: 6s, token: 5s, signing_key: 5s, node: 1m}", func(t *testing.T, c *cluster) {
		must(c.admin.submit())
		n := c.node("n1")
		var renewing sync.WaitGroup
		defer renewing.Wait()
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		renewing.Go(func() { n.member.KeepFresh(ctx, slog.New(slog.DiscardHandler)) })
		m := c.nextMaster(n)
		first, firstKeys := m.party, n.orders().Keys
		for range 14 { // until everything that was first issued has expired
			time.Sleep(500 * time.Millisecond)
			n.manager.Close() // so that a new connection checks both certificates again
			renewed := must(n.RenewTokens(ctx, &pb.RenewTokensRequest{ContainerIds: []string{m.container}}))
			m.party = c.as(renewed.Tokens[m.container])
			must(m.allocate(&pb.AllocateRequest{}))
		}
		refused(t, errorOf(first.RegisterMaster(ctx, &pb.RegisterMasterRequest{})), connect.CodeUnauthenticated, "")
		fresh := 0
		for id := range n.orders().Keys {
			if firstKeys[id] == nil {
				fresh++
			}
		}
		if fresh == 0 {
			t.Error("the keys have not rolled")
		}
	})
}

func TestReload(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "scheduler:\n  queues: [{name: a}, {name: b}]")
	reload := func(settings string) error {
		c.configure(settings)
		return errorOf(c.admin.ReloadQueues(t.Context(), &pb.ReloadQueuesRequest{}))
	}
	id := must(c.admin.submit(inQueue("a")))
	refused(t, reload("scheduler:\n  queues:\n    - {name: a}\n    - {name: c, wieght: 2}"),
		connect.CodeFailedPrecondition, `rm.yaml:8: unknown key "wieght"`)
	refused(t, reload("scheduler:\n  queues: [{name: c}]"), connect.CodeFailedPrecondition, "root.a")
	refused(t, errorOf(c.admin.submit(inQueue("c"))), connect.CodeNotFound, "c")
	moved := must(c.admin.UpdateApplication(t.Context(), &pb.UpdateApplicationRequest{
		ApplicationId: id, Queue: new("b"), Priority: new(int32(7)),
	})).Report
	if moved.Queue != "root.b" || moved.Priority != 7 {
		t.Errorf("got %v", moved)
	}
	check(t, reload("scheduler:\n  queues: [{name: b}, {name: c}]"))
	must(c.admin.submit(inQueue("c")))
}
