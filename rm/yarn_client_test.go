//go:build etcd

package rm

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/bobbin-run/bobbin/test/peers"
)

func TestYARNsPythonClient(t *testing.T) {
	bin, err := peers.InstallYARNClient(t.Context())
	check(t, err)
	settings := onEtcd(t) + "\nscheduler: {kind: capacity, max_priority: 9, queues: [{name: a, capacity: 50}, {name: b, capacity: 50}]}"
	c := newCluster(t, settings)
	c.awaitLead(c.admin)
	standby, n, ana := c.standby(settings), c.node("n1"), c.user("ana")
	id := must(ana.submit(inQueue("a")))
	c.nextMaster(n)
	eventually(t, "the standby knows the active one", func() bool { return standby.server.election.Leader() != "" })

	ca := filepath.Join(t.TempDir(), "ca.pem")
	check(t, os.WriteFile(ca, []byte(c.authority.PEM()), 0o600))
	client := exec.CommandContext(t.Context(), filepath.Join(bin, "python"), "testdata/yarn_client.py",
		standby.server.Address(), c.server.Address(), id)
	// A bare environment keeps proxies and other authorities out of it.
	client.Env = []string{"TOKEN=" + ana.token, "CA=" + ca, "HADOOP_CONF_DIR=" + t.TempDir()}
	if output, err := client.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	if report := ana.report(id); report.Queue != "root.b" || report.Priority != 4 {
		t.Errorf("the client left the application as %v", report)
	}
}
