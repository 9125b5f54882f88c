//go:build etcd

package rm

import (
	"fmt"
	"net/http"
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

func TestAStandbyTakesOver(t *testing.T) {
	c, ctx := newCluster(t, onEtcd(t)), t.Context()
	leads := func() bool { return errorOf(c.admin.Whoami(ctx, &pb.WhoamiRequest{})) == nil }
	eventually(t, "the first leads", leads)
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
	eventually(t, "the second leads", leads)
	m := c.nextMaster(c.node("n1"))
	got := must(m.download(digest))
	if got != "a bundle" || c.admin.report(id).State != pb.ApplicationState_APPLICATION_STATE_RUNNING {
		t.Errorf("the master read %q, and its report is %v", got, c.admin.report(id))
	}
}
