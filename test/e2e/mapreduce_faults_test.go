//go:build slow

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// killBuiltin kills one process of the given built-in, in the shell's own cluster.
func killBuiltin(t *testing.T, sh *Shell, name string) {
	Eventually(t, "a "+name+" is killed", func() bool {
		for _, process := range Processes(sh.Dir) {
			var pid int
			if _, err := fmt.Sscanf(process, "process %d", &pid); err == nil && strings.Contains(process, `builtin\x00`+name) {
				return syscall.Kill(pid, syscall.SIGKILL) == nil
			}
		}
		return false
	})
}

func TestMapReduceCountsEveryWordOnceThroughFaults(t *testing.T) {
	const maps = 600 // enough that the fault comes while they run
	sh := NewShell(t)
	cluster := sh.StartCluster(2)
	input := sh.Write("text", Text(7, maps<<10))
	stopWorkersNode := func(report Report) {
		other := map[string]int{"node-1": 1, "node-2": 0}
		cluster.Nodes[other[report.Containers[0].Node]].Stop(syscall.SIGTERM)
	}

	for _, fault := range []struct {
		name   string
		inject func(Report)
		trace  string // the role and reason of the container that it ends
	}{
		{"worker", func(Report) { killBuiltin(t, sh, "mapreduce-worker") }, "task failed"},
		{"master", func(Report) { killBuiltin(t, sh, "mapreduce-master") }, "master failed"},
		{"node", stopWorkersNode, "task node_lost"},
	} {
		id := strings.TrimSpace(cluster.Admin.Must("run", Bundle(t, WordCount), "--input", input, "--output", fault.name,
			"--split-size", "1KiB", "--reducers", "3", "--detach"))
		var report Report
		Eventually(t, "some maps are done", func() bool {
			report = cluster.Admin.Report(id)
			return report.Counters["tasks"]["succeeded"] >= maps/20
		})
		fault.inject(report)
		cluster.Admin.JSON(&report, "app", "wait", id)
		CheckWordCount(t, input, sh.Path(fault.name))

		var ends []string
		for _, c := range report.Containers {
			ends = append(ends, c.Role+" "+c.Reason)
		}
		if !slices.Contains(ends, fault.trace) {
			t.Errorf("the loss of a %s did not touch the job: %q", fault.name, ends)
		}
	}
	sh.CheckClean()
}

func TestMapReduceStopsUsingANodeThatFailsItsTasks(t *testing.T) {
	t.Parallel()
	const maps = 40
	sh := NewShell(t)
	sh.Write("lines", strings.Repeat("x", 1023)+strings.Repeat("\n"+strings.Repeat("x", 1023), maps-1))
	var report Report
	sh.JSON(&report, "stream", "--nodes", "4", "--input", "lines", "--output", "out", "--split-size", "1KiB", "--reducers", "1",
		"--mapper", `[ "$NM_HOST" != node-2 ] && sleep 0.3 && cat`, "--reducer", "awk 'END { print NR }'")
	if got, want := sh.Read("out/part-00000"), fmt.Sprintln(maps); got != want {
		t.Errorf("the job counted %q, want %q", got, want)
	}
	// Failing takes no time, so without a blacklist the node would try nearly every map.
	if failed := report.Counters["tasks"]["failed"]; failed < 3 || failed > maps/2 {
		t.Errorf("%d attempts failed", failed)
	}
	sh.CheckClean()
}
