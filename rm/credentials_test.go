package rm

import (
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"connectrpc.com/connect"
	"github.com/google/go-cmp/cmp"

	"github.com/bobbin-run/bobbin/internal/rpc"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	v1 "github.com/bobbin-run/bobbin/proto/bobbin/v1/bobbinv1connect"
	"github.com/bobbin-run/bobbin/test/oidctest"
)

func TestARestoreListsTheCredentialsThatItBringsBackAndRotatesThem(t *testing.T) {
	t.Parallel()
	provider := oidctest.Start(t, oidctest.Person{Subject: "1", Name: "cy"})
	c, ctx := newCluster(t, provider.Settings()+"endpoints: {lake: {kind: s3, url: 'https://s3.invalid'}}"), t.Context()
	ana, cy := c.user("ana"), must(c.logIn(provider, "1"))
	leaked := must(ana.newToken("", "leaked", time.Hour))
	c.user("ben")
	must(c.admin.RevokeUser(ctx, &pb.RevokeUserRequest{Name: "ben"}))
	join := must(c.admin.CreateJoinToken(ctx, &pb.CreateJoinTokenRequest{Node: "new"})).Token
	must(v1.NewStorageServiceClient(ana.manager, rpc.ManagerURL).SetCredential(ctx,
		&pb.SetCredentialRequest{Endpoint: "lake", Credential: &pb.StorageCredential{KeyId: "key", Secret: "hush"}}))
	check(t, ana.setSecret("db", "hunter2"))
	backup := filepath.Join(c.dir, "backup.zip")
	check(t, os.WriteFile(backup, []byte(must(c.admin.fetch(http.MethodGet, "/admin/backup", nil))), 0o600))
	check(t, ana.revokeToken(leaked.Token.Id))
	check(t, c.server.Close())
	check(t, os.RemoveAll(filepath.Join(c.dir, "data")))

	config := must(Load(c.file()))
	if _, err := Credentials(ctx, config); err == nil {
		t.Error("a cluster without state has credentials")
	}
	check(t, Restore(ctx, config, backup))
	full := errors.New("the disk is full")
	if err := RotateTokens(ctx, config, func([]NewToken) error { return full }); !errors.Is(err, full) {
		t.Errorf("got %v, want %v", err, full)
	}
	credentials := must(Credentials(ctx, config))
	var listed []string
	for _, credential := range credentials {
		listed = append(listed, credential.Kind+"/"+credential.Owner+"/"+credential.Name)
	}
	want := []string{
		"token/admin/client file", "token/ana/client file", "token/ana/leaked", "login/cy/test",
		"provider account/cy/" + provider.Issuer, "join token/new/", "storage credential/ana/lake", "secret/ana/db",
	}
	if diff := cmp.Diff(want, listed); diff != "" || credentials[2].ID != leaked.Token.Id {
		t.Fatal(diff, credentials)
	}

	var rotated []NewToken
	check(t, RotateTokens(ctx, config, func(tokens []NewToken) error {
		rotated = tokens
		return nil
	}))
	c.start()
	for _, old := range []string{c.secret, ana.token, leaked.Secret, cy.token} {
		c.as(old).isShutOut()
	}
	refused(t, errorOf(c.as(join).JoinCluster(ctx, &pb.JoinClusterRequest{Node: "new"})), connect.CodeUnauthenticated, "unknown")
	if len(rotated) != 3 || !must(c.as(rotated[0].Secret).self()).Admin {
		t.Fatalf("the new tokens are %v", rotated)
	}
	if got := c.as(rotated[2].Secret).currentToken(); got.Name != "leaked" || got.Expires.AsTime() != leaked.Token.Expires.AsTime() {
		t.Errorf("%v replaces %v", got, leaked.Token)
	}
	must(c.logIn(provider, "1"))
	if got := c.as(rotated[0].Secret).auditedActions("a local command"); got != "Restore RotateTokens" {
		t.Errorf("the audit log has %q", got)
	}
}
