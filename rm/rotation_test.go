package rm

import (
	"archive/zip"
	"context"
	"fmt"
	"io/fs"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	"github.com/bobbin-run/bobbin/internal/auth"
	"github.com/bobbin-run/bobbin/internal/rpc"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	v1 "github.com/bobbin-run/bobbin/proto/bobbin/v1/bobbinv1connect"
	"github.com/bobbin-run/bobbin/rm/internal/authority"
	"github.com/bobbin-run/bobbin/rm/internal/state"
)

func (c *cluster) keyring() *auth.Keyring {
	return must(auth.ParseKeyring(must(os.ReadFile(filepath.Join(c.dir, "authority.pem")))))
}

// changeKeyring edits the authority's file and puts it in force.
func (c *cluster) changeKeyring(change func(*auth.Keyring) error) *auth.Keyring {
	ring := c.keyring()
	check(c.t, change(ring))
	c.write("authority.pem", must(ring.Marshal()))
	if rotation := must(c.admin.authority().GetRotation(c.t.Context(), &pb.GetRotationRequest{})); rotation.Ca != ring.PEM() {
		c.t.Fatalf("straight after a change to the file, the authorities are %v, and not %v", rotation.Authorities, ring.IDs())
	}
	return ring
}

func (p *party) authority() v1.AuthorityServiceClient {
	return v1.NewAuthorityServiceClient(p.manager, rpc.ManagerURL)
}

// awaitRotation waits until an authority signs and exactly these daemons, as "name: step", have yet to move.
func (c *cluster) awaitRotation(signer *auth.Authority, want ...string) {
	c.t.Helper()
	eventually(c.t, fmt.Sprint("what is left is ", want), func() bool {
		rotation, err := c.admin.authority().GetRotation(c.t.Context(), &pb.GetRotationRequest{})
		var got []string
		for _, daemon := range rotation.GetPending() {
			got = append(got, daemon.Name+": "+daemon.Step)
		}
		signs := func(a *pb.AuthorityReport) bool { return a.Signs && a.Id == signer.ID() }
		return err == nil && slices.Equal(got, want) && slices.ContainsFunc(rotation.Authorities, signs)
	})
}

// follow starts a node from its files, which then calls the ResourceManager and follows rotations until it is stopped.
func (c *cluster) follow(name string, enrolment *rpc.Enrolment) (n *node, stop func()) {
	enrolment.Addresses = c.addresses
	n = &node{member: must(enrolment.Enrol(c.t.Context(), name)), address: "https://127.0.0.1:1"}
	n.party = c.through(n.member.Manager, "")
	check(c.t, n.register(nil))
	ctx, cancel := context.WithCancel(c.t.Context())
	var running sync.WaitGroup
	running.Go(func() { n.member.KeepFresh(ctx, slog.New(slog.DiscardHandler)) })
	running.Go(func() {
		for ctx.Err() == nil {
			_, _ = n.RenewTokens(ctx, &pb.RenewTokensRequest{}) // Any answer brings the announcement.
			time.Sleep(100 * time.Millisecond)
		}
	})
	stop = func() {
		cancel()
		running.Wait()
	}
	c.t.Cleanup(stop)
	return n, stop
}

func (c *cluster) nodeFiles(name string) *rpc.Enrolment {
	enrolment := c.enrolment("")
	check(c.t, os.WriteFile(enrolment.Certificate, must(c.authority.IssueNode(name, time.Hour)), 0o600))
	return enrolment
}

func TestARotationWaitsForEveryNodeAndLeavesTheOldAuthorityUseless(t *testing.T) {
	withFakeClock(t, "", func(t *testing.T, c *cluster) {
		const untrusting = ": trust the new authority"
		ctx, old := t.Context(), c.authority
		upFiles, downFiles := c.nodeFiles("up"), c.nodeFiles("down")
		_, stopUp := c.follow("up", upFiles)
		down, stopDown := c.follow("down", downFiles)
		stopDown()
		must(down.UnregisterNode(ctx, &pb.UnregisterNodeRequest{Session: down.session}))
		c.node("deaf") // It is up and never follows, like a node of an earlier version.

		next := c.changeKeyring((*auth.Keyring).Rotate).Newest()
		held := []string{"deaf" + untrusting, "down" + untrusting, "up: get a certificate from the new authority"}
		c.awaitRotation(old, held...)
		stopUp()
		c.restart()
		time.Sleep(10 * time.Second)
		c.awaitRotation(old, held...)

		_, stopUp = c.follow("up", upFiles)
		must(c.admin.DecommissionNode(ctx, &pb.DecommissionNodeRequest{Node: "deaf"}))
		c.awaitRotation(next, "down"+untrusting)
		stopUp()
		c.restart()
		c.awaitRotation(next, "down"+untrusting)
		c.follow("down", downFiles)
		c.awaitRotation(next)

		// Whoever has the old key can make a node's certificate, and be connected already.
		forger, stopForger := c.follow("up", upFiles)
		stopForger()
		check(t, forger.member.Identity.Use(must(old.IssueNode("up", time.Hour)), auth.NodeName("up")))
		forger.party = c.through(must(rpc.NewManager(c.addresses, forger.member.Identity, "")), "")
		call := func() error { return errorOf(forger.RenewTokens(ctx, &pb.RenewTokensRequest{})) }
		check(t, call())

		c.changeKeyring((*auth.Keyring).Retire)
		refused(t, call(), connect.CodeUnavailable, "retired authority")
		time.Sleep(5 * time.Second)
		refused(t, call(), connect.CodeUnavailable, "cannot reach")
		c.awaitRotation(next, "up: drop the old authority")
		_, stopUp = c.follow("up", upFiles)
		c.awaitRotation(next)
		stopUp()

		// Its config still names only the old authority.
		restarted := must(upFiles.Enrol(ctx, "up")).Identity
		if got := restarted.Trusted(); !slices.Equal(got, []string{next.ID()}) {
			t.Errorf("after a restart, the node trusts %v", got)
		}
		check(t, restarted.Follow(old.PEM()+next.PEM()))
		if restarted.PEM() != next.PEM() {
			t.Error("a ResourceManager with a stale file brought the old authority back")
		}
	})
}

func TestOldFilesStillFindTheClusterAfterTwoRotations(t *testing.T) {
	t.Parallel()
	c, ctx := newCluster(t, ""), t.Context()
	var newest *auth.Authority
	for range 2 {
		newest = c.changeKeyring((*auth.Keyring).Rotate).Newest()
		c.awaitRotation(newest)
		c.changeKeyring((*auth.Keyring).Retire)
	}
	ana := c.user("ana") // She trusts only the first authority.
	must(ana.Whoami(ctx, &pb.WhoamiRequest{}))
	if got := must(ana.manager.FollowAuthority(ctx)); got != newest.PEM() {
		t.Errorf("the client came to trust %q", got)
	}
	join := must(c.admin.CreateJoinToken(ctx, &pb.CreateJoinTokenRequest{Node: "late"}))
	files := c.enrolment(join.Token)
	must(files.Enrol(ctx, "late"))
	files.JoinToken = ""
	if got := must(files.Enrol(ctx, "late")).Identity.Issuer(); got != newest.ID() {
		t.Errorf("the node's certificate is from %q", got)
	}

	stranger := c.through(must(rpc.NewManager(c.addresses, must(auth.Trust(must(auth.NewAuthority()).PEM())), "x")), "x")
	refused(t, errorOf(stranger.Whoami(ctx, &pb.WhoamiRequest{})), connect.CodeUnauthenticated, "not this cluster's")
}

func TestAFaultyAuthorityFileChangesNothing(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "")
	ring := c.keyring()
	check(t, ring.Rotate())
	rotating := must(ring.Marshal())
	check(t, ring.Retire())
	for fault, text := range map[string][]byte{
		"cut short":           rotating[:len(rotating)-40],
		"want a certificate":  nil,
		"lacks the authority": must(ring.Marshal()),
	} {
		c.write("authority.pem", text)
		if err := c.server.ReloadCertificates(); !strings.Contains(fmt.Sprint(err), fault) {
			t.Errorf("got %v, want %q", err, fault)
		}
		check(t, errorOf(c.shown(auth.ManagerName, c.authority.PEM())))
	}
}

func TestSealedRecordsAndOlderBackupsOutliveTheirAuthority(t *testing.T) {
	withFakeClock(t, "endpoints: {lake: {kind: s3, url: 'https://127.0.0.1:1'}}", func(t *testing.T, c *cluster) {
		c.durable = true
		c.restart()
		storage := v1.NewStorageServiceClient(c.admin.manager, rpc.ManagerURL)
		credential := &pb.StorageCredential{KeyId: "id", Secret: "hush"}
		must(storage.SetCredential(t.Context(), &pb.SetCredentialRequest{Endpoint: "lake", Credential: credential}))
		backUp := func() string { return must(c.admin.fetch(http.MethodGet, "/admin/backup", nil)) }
		opensWith := func(a *auth.Authority) bool {
			backup := backUp()
			archive := must(zip.NewReader(strings.NewReader(backup), int64(len(backup))))
			var record state.Credential
			check(t, proto.Unmarshal(must(fs.ReadFile(archive, "records/credential/admin/lake")), &record))
			keys := must((&auth.Keyring{Authorities: []*auth.Authority{a}}).SealingKeys())
			plain, _ := must(authority.NewSealer(keys...)).Open(record.Sealed, []byte("admin/lake"))
			return strings.Contains(string(plain), "hush")
		}
		c.write("before.zip", []byte(backUp()))

		next := c.changeKeyring((*auth.Keyring).Rotate).Newest()
		c.awaitRotation(next)
		if !opensWith(c.authority) {
			t.Error("during the rotation, the old key does not open the record")
		}
		c.changeKeyring((*auth.Keyring).Retire)
		resealed := func() bool { return opensWith(next) && !opensWith(c.authority) }
		eventually(t, "only the new key opens the record", resealed)

		check(t, c.server.Close())
		check(t, os.RemoveAll(filepath.Join(c.dir, "data")))
		check(t, Restore(t.Context(), must(Load(c.file())), filepath.Join(c.dir, "before.zip")))
		c.start()
		eventually(t, "only the new key opens the restored record", resealed)
	})
}
