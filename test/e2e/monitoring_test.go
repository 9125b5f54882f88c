//go:build slow

package e2e

import (
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/bobbin-run/bobbin/amsdk/client"
	"github.com/bobbin-run/bobbin/internal/auth"
	"github.com/bobbin-run/bobbin/internal/rpc"
)

func (sh *Shell) prints(t *testing.T, pattern string, args ...string) {
	t.Helper()
	if got := sh.Must(args...); !regexp.MustCompile(pattern).MatchString(got) {
		t.Errorf("bobbin %s does not match %s:\n%s", strings.Join(args, " "), pattern, got)
	}
}

func TestHistoryOutlivesNodesAndRestarts(t *testing.T) {
	t.Parallel()
	cluster := NewShell(t).InitCluster(1)
	cluster.Manager.Append("timeouts: {node: 3s}\nhistory: {log: 1KiB}")
	cluster.Start()
	sh, node := cluster.Admin, cluster.Nodes[0]
	sh.Run("exec", "-n", "2", "sh", "-c", `seq 1000; echo "task $BOBBIN_INDEX" >&2; exit $BOBBIN_INDEX`)
	// Whatever a killed agent has not yet handed over, the next one does.
	node.Restart(syscall.SIGKILL)
	Eventually(t, "the node has handed over its logs", func() bool {
		return len(must(filepath.Glob(sh.Path("cluster/data/*/blobs/history/*/*.log")))) == 2 // The master wrote nothing.
	})
	sh.prints(t, `^1\n2\n(?s:.*)\n500\n`, "app", "logs", "1", "--container", "task 0", "--stdout")
	node.Stop(syscall.SIGKILL)
	cluster.Manager.Restart(syscall.SIGTERM)

	abridged := sh.Run("app", "logs", "1", "--container", "task 0", "--stdout")
	keptEnds := regexp.MustCompile(`^1\n2\n(?s:.*)left out of the history(?s:.*)\n1000\n$`).MatchString(abridged.Stdout)
	if !keptEnds || abridged.Status != 1 || !strings.Contains(abridged.Stderr, "wrote 3,893 bytes to stdout") {
		t.Errorf("an abridged log gave %+v", abridged)
	}
	sh.prints(t, `^$`, "app", "logs", "1", "--container", "1", "--stdout")
	sh.prints(t, `^==> \S+ stdout <==\n999\n1000\n==> \S+ stderr <==\ntask 1\n$`, "app", "logs", "0001", "--failed", "--lines", "2")
	sh.prints(t, `(?m)^task +1 +1 (?s:.*)^task +1 +1 +failed .*node-1`, "app", "tasks", "1", "--failed")
	sh.prints(t, `(?m)^admin +root.default +1 +3 `, "admin", "usage")
	sh.prints(t, `^application_\d+_0001\tFAILED`, "__complete", "app", "logs", "")
	sh.prints(t, `^node-1\n`, "__complete", "node", "status", "")
	sh.prints(t, `(?m)^default$`, "__complete", "exec", "--queue", "")
	sh.Run("app", "status", "2").expect(t, 1, `^$`, "no application")
}

func TestADecommissionedNodeLeavesItsLogs(t *testing.T) {
	t.Parallel()
	cluster := NewShell(t).StartCluster(1)
	sh := cluster.Admin
	job := sh.Start("exec", "sh", "-c", "echo begun; sleep 600")
	job.Await("begun")
	sh.prints(t, `1 node, 2 containers(?s:.*)\nroot.default +1 +0 (?s:.*)\n0001 +admin +root.default +RUNNING +2 `, "top")
	sh.Must("admin", "node", "decommission", "node-1", "--grace", "1h")
	sh.Must("app", "kill", "1")
	cluster.Nodes[0].Wait()
	sh.prints(t, `^begun\n$`, "app", "logs", "1", "--container", "2", "--stdout")
}

func TestNodesAreScrapedDirectlyOrThroughTheManager(t *testing.T) {
	t.Parallel()
	sh := NewShell(t).With("BOBBIN_LOG_FORMAT=json")
	var credential struct{ Token, Hash string }
	sh.JSON(&credential, "admin", "metrics-token")
	cluster := sh.InitCluster(1)
	for _, daemon := range []*Daemon{cluster.Manager, cluster.Nodes[0]} {
		daemon.Append(fmt.Sprintf("metrics_token_hash: %q", credential.Hash))
	}
	cluster.Start()
	cluster.Nodes[0].Await(`"msg":"registered"`)
	cluster.Admin.Must("exec", "true")
	var nodes []struct{ Address string }
	cluster.Admin.JSON(&nodes, "node", "list")
	config := must(client.Load(sh.Path("cluster/admin.yaml")))
	for server, url := range map[string]string{
		auth.NodeName("node-1"): nodes[0].Address + "/metrics",
		auth.ManagerName:        config.Addresses[0] + "/metrics/nodes/node-1",
	} {
		scraper := http.Client{Transport: bearing{credential.Token, rpc.NewTransport(must(auth.Trust(config.CA)), server)}}
		response, err := scraper.Get(url)
		if err != nil {
			t.Fatal(err)
		}
		text := string(must(io.ReadAll(response.Body)))
		response.Body.Close()
		scraper.CloseIdleConnections()
		if !strings.Contains(text, "\nbobbin_node_ready 1\n") ||
			!strings.Contains(text, "\nbobbin_certificate_expiry_timestamp_seconds{certificate=\"daemon\"} ") ||
			!strings.Contains(text, "\nbobbin_node_containers_ended_total{reason=\"completed\"} 2\n") {
			t.Errorf("%s:\n%s", url, text)
		}
	}
}
