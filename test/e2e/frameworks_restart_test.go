//go:build slow

package e2e

import (
	"os/exec"
	"strings"
	"testing"

	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

func tallyMaster(t *testing.T) string {
	return once(t, "tallymaster", func(path string) *exec.Cmd {
		return exec.Command("go", "build", "-o", path, Repo("test/e2e/testdata/tallymaster"))
	})
}

func TestCallsCountsAndLogsOutlastTwoRestarts(t *testing.T) {
	cluster, sh := devCluster(t, 1)
	id := strings.TrimSpace(sh.Must("submit", "--detach", "--attempts", "3", "--output", "out", tallyMaster(t), "--", "300"))
	app := cluster.App(id)
	for range 2 {
		app.AwaitTask()
		if got := sh.Must("app", "call", id, "count", "--data", "x"); got != "POST <nil>" {
			t.Errorf("the master answered %q", got)
		}
		app.RestartMaster()
	}
	report := app.Wait()
	checkAnswer(t, report, "300 calls")
	if counters := report.GetProgress().GetCounters(); len(counters) != 1 || counters[0].GetValue() != 2 || report.GetAttempt() != 3 {
		t.Errorf("attempt %d counted %v", report.GetAttempt(), counters)
	}
	sh.Must("app", "fetch", id, "out")
	if got := sh.Read("out/calls"); got != "300" {
		t.Errorf("the master's output is %q", got)
	}
}

func TestTasksCallAnUnmanagedMaster(t *testing.T) {
	cluster, sh := devCluster(t, 1)
	id := strings.TrimSpace(sh.Must("submit", "--unmanaged", "--detach", tallyMaster(t)))
	master := exec.CommandContext(t.Context(), tallyMaster(t), "10")
	master.Env = append(sh.env, "BOBBIN_ATTACH="+id)
	if out, err := master.CombinedOutput(); err != nil {
		t.Fatalf("the unmanaged master: %v\n%s", err, out)
	}
	checkAnswer(t, cluster.App(id).Wait(), "10 calls")
}

func TestAKilledNodeIsLostAndNotDecommissioned(t *testing.T) {
	cluster, sh := devCluster(t, 2)
	app := cluster.App(strings.TrimSpace(sh.Must("submit", "--detach", tallyMaster(t), "--", "100")))
	node := app.AwaitTask().GetNode()
	cluster.KillNode(node)
	checkAnswer(t, app.Wait(), "100 calls")
	state := must(cluster.Client.Service.GetNode(t.Context(), &pb.GetNodeRequest{Name: node})).GetNode().GetState()
	if state != pb.NodeState_NODE_STATE_LOST {
		t.Errorf("%s is %v", node, state)
	}
}
