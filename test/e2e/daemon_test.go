//go:build slow

package e2e

import (
	"strings"
	"syscall"
	"testing"
)

func TestRunOutlastsARestartOfEachDaemon(t *testing.T) {
	sh := NewShell(t)
	cluster := sh.StartCluster(1)
	run, id := startStuckJob(t, cluster.Admin)

	if result := cluster.Nodes[0].Stop(syscall.SIGTERM); result.Status != 0 {
		t.Errorf("%+v", result)
	}
	cluster.Nodes[0].Start()
	cluster.Manager.Stop(syscall.SIGKILL)
	run.Await("Still trying")
	cluster.Manager.Start()
	run.Await("answers again")

	if result := run.Stop(syscall.SIGINT); result.Status != 1 || !strings.Contains(result.Stderr, id+" was killed") {
		t.Errorf("%+v", result)
	}
}

func TestHangupReloadsQueues(t *testing.T) {
	cluster := NewShell(t).StartCluster(1)
	cluster.Manager.Replace("# - name: etl", "- title: etl")
	cluster.Manager.Signal(syscall.SIGHUP)
	cluster.Manager.Await("title")
	cluster.Manager.Replace("title: etl", "name: etl")
	cluster.Manager.Signal(syscall.SIGHUP)
	Eventually(t, "the queue exists", func() bool { return cluster.Admin.Run("queue", "status", "etl").Status == 0 })
}

func TestNodeJoinsWithThePrintedConfig(t *testing.T) {
	sh := NewShell(t)
	cluster := sh.StartCluster(1)
	sh.Write("late.yaml", cluster.Admin.Must("admin", "node", "token", "late"))
	node := cluster.AddNode("late.yaml")
	node.Start()
	cluster.AwaitNodes(2)
	if log := node.Output() + cluster.Manager.Output(); strings.Contains(log, "bobbin_join_") || strings.Contains(log, "bobbin_user_") {
		t.Errorf("a log holds a secret:\n%s", log)
	}
}

func TestRunSaysWhyItWaits(t *testing.T) {
	sh := NewShell(t)
	cluster := sh.InitCluster(1)
	cluster.Manager.Replace("payloads: any", "max_running_apps: 1")
	cluster.Start()
	first, _ := startStuckJob(t, cluster.Admin)
	second := cluster.Admin.Start("run", Bundle(t, Faulty), "--input", "text", "--output", "second")
	second.Await("max_running_apps")
	first.Stop(syscall.SIGINT)
	if result := second.Wait(); result.Status != 0 {
		t.Errorf("%+v", result)
	}
}
