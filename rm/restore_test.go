package rm

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

func TestBackupAndRestore(t *testing.T) {
	t.Parallel()
	testRestore(t, "")
}

// testRestore restores a backup into a ResourceManager with the given settings.
func testRestore(t *testing.T, settings string) {
	c, ctx := newCluster(t, ""), t.Context()
	ana := c.user("ana")
	digest := must(ana.upload("a bundle"))
	must(ana.PushBundle(ctx, &pb.PushBundleRequest{Name: "job", Digest: digest}))
	killed, waiting := must(ana.submit()), must(ana.submit())
	check(t, ana.kill(killed))
	backup := must(c.admin.fetch(http.MethodGet, "/admin/backup", nil))
	forgotten := must(ana.submit())
	check(t, c.server.Close())

	restore := func(data, want string) {
		t.Helper()
		file := filepath.Join(t.TempDir(), "backup.zip")
		check(t, os.WriteFile(file, []byte(data), 0o600))
		err := Restore(ctx, must(Load(c.file())), file)
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Fatalf("got %v, want %q", err, want)
		}
	}
	restore(backup, "already has a cluster's state")
	check(t, os.RemoveAll(filepath.Join(c.dir, "data")))
	c.configure(settings)
	restore(backup[:len(backup)-30], "cut short")
	restore(strings.Replace(backup, "a bundle", "a bungle", 1), "damaged")
	restore(backup, "")
	if listed := must(Credentials(ctx, must(Load(c.file())))); len(listed) != 2 || listed[1].Owner != "ana" {
		t.Errorf("the credentials are %v", listed)
	}

	c.start()
	ana = c.as(ana.token)
	eventually(t, "it leads", func() bool { return errorOf(ana.Whoami(ctx, &pb.WhoamiRequest{})) == nil })
	bundle := must(ana.GetBundle(ctx, &pb.GetBundleRequest{Reference: "job"})).Bundle
	if got := must(ana.download(bundle.Digest)); got != "a bundle" {
		t.Errorf("the bundle holds %q", got)
	}
	a, b := ana.report(killed).State, ana.report(waiting).State
	if a != pb.ApplicationState_APPLICATION_STATE_KILLED || b != pb.ApplicationState_APPLICATION_STATE_ACCEPTED {
		t.Errorf("the applications are %v and %v", a, b)
	}
	if must(ana.submit()) == forgotten {
		t.Errorf("%s was handed out twice", forgotten)
	}
}
