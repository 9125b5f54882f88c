//go:build etcd

package rm

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"connectrpc.com/connect"

	"github.com/bobbin-run/bobbin/internal/auth"
	"github.com/bobbin-run/bobbin/internal/rpc"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/test/etcdtest"
)

func onEtcd(t *testing.T) string {
	return fmt.Sprintf("hosts: [127.0.0.1]\nblob_dir: shared\netcd: {endpoints: [%q]}", etcdtest.Start(t))
}

func TestRestoreIntoEtcd(t *testing.T) { testRestore(t, onEtcd(t)) }

func (c *cluster) awaitLead(p *party) {
	eventually(c.t, "it leads", func() bool { return errorOf(p.Whoami(c.t.Context(), &pb.WhoamiRequest{})) == nil })
}

// standby starts another ResourceManager, with a folder and a config of its own.
func (c *cluster) standby(settings string) *cluster {
	other := *c
	other.dir = c.t.TempDir()
	check(c.t, os.WriteFile(filepath.Join(other.dir, "authority.pem"), must(c.authority.Secret()), 0o600))
	other.configure(settings)
	other.start()
	return &other
}

func TestWhatIsInForceSurvivesAFailover(t *testing.T) {
	etcd, ctx := etcdtest.StartCluster(t, etcdtest.Options{Members: 3, TLS: true}), t.Context()
	shared := fmt.Sprintf("blob_dir: %q\netcd: {endpoints: [%s], ca: %q, certificate: %[3]q, key: %q}\n",
		t.TempDir(), strings.Join(etcd.Endpoints, ", "), etcd.Certificate, etcd.Key)
	open := shared + "scheduler: {queues: [{name: etl}]}\nusers: {ana: {data: {read: [/payroll]}}}"
	closed := shared + "scheduler: {queues: [{name: etl, acl: {submit: []}}]}"
	a := newCluster(t, open)
	a.awaitLead(a.admin)
	ana, b := a.user("ana"), a.standby(open)
	check(t, b.server.Reload(ctx))
	must(ana.submit(inQueue("etl")))

	// A reload closes the queue, takes a grant back and replaces the administrator's credential.
	a.secret = auth.NewSecret(auth.UserSecret)
	a.configure(closed)
	check(t, a.server.Reload(ctx))
	const difference = "differs in admin and scheduler and users"
	if err := b.server.Reload(ctx); !strings.Contains(fmt.Sprint(err), difference) || !b.server.standbyHealth(ctx).ConfigDiffers {
		t.Errorf("the standby reports %v", err)
	}

	defer etcd.Freeze(etcd.Followers()[0])()
	check(t, a.server.Close())
	admin, ana := b.as(a.secret), b.as(ana.token)
	b.awaitLead(admin)
	refused(t, errorOf(ana.submit(inQueue("etl"))), connect.CodePermissionDenied, "etl")
	refused(t, errorOf(b.admin.submit()), connect.CodeUnauthenticated, "")
	grants := must(admin.EditDataAccess(ctx, &pb.EditDataAccessRequest{Subject: &pb.EditDataAccessRequest_User{User: "ana"}}))
	if got := must(admin.GetConfig(ctx, &pb.GetConfigRequest{})).Difference; !strings.Contains(got, difference) ||
		len(grants.Data.GetRead()) > 0 {
		t.Errorf("the difference is %q, and ana has %v", got, grants)
	}
	entries := must(admin.ReadAudit(ctx, &pb.ReadAuditRequest{Caller: "ana"})).Entries
	if len(entries) != 2 || entries[0].Refusal != "" || entries[1].Refusal == "" {
		t.Errorf("the audit log has %v", entries)
	}

	// Nor does a routine reload of the old file reopen anything.
	refused(t, errorOf(admin.ReloadQueues(ctx, &pb.ReloadQueuesRequest{})), connect.CodeFailedPrecondition, "--force")
	must(admin.ReloadQueues(ctx, &pb.ReloadQueuesRequest{Force: true}))
	must(ana.submit(inQueue("etl")))
}

func TestAStandbyTakesOver(t *testing.T) {
	c, ctx := newCluster(t, onEtcd(t)), t.Context()
	c.awaitLead(c.admin)
	first, digest := c.server, must(c.admin.upload("a bundle"))
	input := []byte(strings.Repeat("larger than etcd takes ", 150_000))
	id := must(c.admin.submit(func(s *pb.Submission) { s.Master.Input, s.Blobs = input, []string{digest} }))

	c.start()
	refused(t, errorOf(c.admin.submit()), connect.CodeUnavailable, "is a standby")
	browser := rpc.NewTransport(must(auth.Trust(c.authority.PEM())), "127.0.0.1")
	defer browser.CloseIdleConnections()
	eventually(t, "the standby redirects a browser", func() bool {
		response, err := browser.RoundTrip(must(http.NewRequestWithContext(ctx, http.MethodGet,
			c.server.Address()+"/ws/v1/cluster/apps?user=a", nil)))
		check(t, err)
		defer response.Body.Close()
		return response.Header.Get("Location") == first.Address()+"/ws/v1/cluster/apps?user=a"
	})

	check(t, first.Close())
	c.awaitLead(c.admin)
	m := c.nextMaster(c.node("n1"))
	got := must(m.download(digest))
	if got != "a bundle" || c.admin.report(id).State != pb.ApplicationState_APPLICATION_STATE_RUNNING {
		t.Errorf("the master read %q, and its report is %v", got, c.admin.report(id))
	}
}

func TestARotationWaitsForAStandbyAndSurvivesAFailover(t *testing.T) {
	settings := fmt.Sprintf("blob_dir: %q\netcd: {endpoints: [%q]}", t.TempDir(), etcdtest.Start(t))
	first, ctx := newCluster(t, settings), t.Context()
	first.awaitRotation(first.authority)
	second := &cluster{t: t, network: loopback{}, dir: t.TempDir(), authority: first.authority, secret: first.secret}
	copyKeyring := func() { second.write("authority.pem", must(first.keyring().Marshal())) }
	copyKeyring()
	second.configure(settings)
	second.start()
	forget := &pb.ForgetManagerRequest{Manager: second.server.Address()}
	eventually(t, "the standby has reported, so that it can be forgotten", func() bool {
		return errorOf(first.admin.authority().ForgetManager(ctx, forget)) == nil
	})
	first.addresses = append(first.addresses, second.addresses...)
	node, _ := first.follow("n1", first.nodeFiles("n1"))

	// A node that does not follow holds the rotation until the standby has reported again.
	first.node("deaf")
	next := first.changeKeyring((*auth.Keyring).Rotate).Newest()
	standbyLags, nodeWaits := second.server.Address()+": trust the new authority", "n1: get a certificate from the new authority"
	first.awaitRotation(first.authority, standbyLags, "deaf: trust the new authority", nodeWaits)
	must(first.admin.DecommissionNode(ctx, &pb.DecommissionNodeRequest{Node: "deaf"}))
	first.awaitRotation(first.authority, standbyLags, nodeWaits)
	copyKeyring()
	first.awaitRotation(next)

	first.changeKeyring((*auth.Keyring).Retire)
	first.awaitRotation(next, second.server.Address()+": drop the old authority")
	check(t, first.server.Close())
	second.awaitRotation(next) // It leads with the stale file.
	eventually(t, "the node reaches the second", func() bool {
		return errorOf(node.RenewTokens(ctx, &pb.RenewTokensRequest{})) == nil
	})
	copyKeyring()
	eventually(t, "the second has dropped the old authority", func() bool {
		return must(second.admin.authority().GetAuthority(ctx, &pb.GetAuthorityRequest{})).Ca == next.PEM()
	})
	if got := node.member.Identity.PEM(); got != next.PEM() {
		t.Errorf("the node trusts %s", got)
	}
}
