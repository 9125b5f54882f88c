package e2e

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
)

func TestPrimesExample(t *testing.T) {
	t.Parallel()
	out := NewShell(t).Must("exec", "-n", "3", "--file", goProgram(t, "primes", "examples/primes"), "--", "./primes", "10000")
	total := 0
	for line := range strings.Lines(out) {
		var index, primes int
		if _, err := fmt.Sscanf(line, "[%d] %d primes", &index, &primes); err != nil {
			t.Fatalf("%q: %v", line, err)
		}
		total += primes
	}
	if total != 1229 {
		t.Errorf("%d primes below 10000:\n%s", total, out)
	}
}

func TestExecRunsEachTaskOnceThroughRestarts(t *testing.T) {
	t.Parallel()
	const tasks = 6
	cluster := NewShell(t).StartCluster(1)
	job := cluster.Admin.Start("exec", "-n", fmt.Sprint(tasks), "sh", "-c", "echo begun; sleep 0.5; echo try $BOBBIN_TRY")
	job.Await("[0] begun")
	cluster.Manager.Restart(syscall.SIGKILL)
	job.Await("[3] begun")
	cluster.Nodes[0].Restart(syscall.SIGKILL)
	result := job.Wait()

	var want []string
	for i := range tasks {
		want = append(want, fmt.Sprintf("[%d] begun\n", i))
	}
	// A grant that was on its way may be lost, and count as a try, but no program runs twice.
	got := slices.DeleteFunc(slices.Sorted(strings.Lines(result.Stdout)), func(line string) bool { return strings.Contains(line, "try") })
	if result.Status != 0 || !slices.Equal(got, want) || strings.Count(result.Stdout, "try") != tasks {
		t.Errorf("status %d:\n%s%s", result.Status, result.Stdout, result.Stderr)
	}
}

func TestInterruptedExecLeavesNothing(t *testing.T) {
	t.Parallel()
	sh := NewShell(t)
	job := sh.Start("exec", "sh", "-c", "echo begun; sleep 600")
	job.Await("begun")
	job.Stop(syscall.SIGINT).expect(t, 1, `^begun\n$`, "was killed")
	sh.CheckClean()
}

func TestExecRerunsWhatALostNodeRan(t *testing.T) {
	t.Parallel()
	cluster := NewShell(t).InitCluster(2)
	cluster.Manager.Append("timeouts: {node: 3s}")
	cluster.Start()
	var nodes []struct{ Capacity struct{ Millicores float64 } }
	cluster.Admin.JSON(&nodes, "node", "list")
	overHalf := fmt.Sprintf("%.1f", nodes[0].Capacity.Millicores/1000*0.6) // so that each node gets one task
	job := cluster.Admin.Start("exec", "-n", "2", "--cpu", overHalf, "sh", "-c", `echo on $BOBBIN_NODE; sleep 2; echo finished`)
	job.Await("on node-1")
	job.Await("on node-2")
	id := regexp.MustCompile(`application_\w+`).FindString(job.Output())
	victim := cluster.Nodes[0]
	if cluster.Admin.Report(id).Containers[0].Node == "node-1" { // spare the master
		victim = cluster.Nodes[1]
	}
	victim.Stop(syscall.SIGKILL)
	job.Wait().expect(t, 0, `(?s)\[0\] finished.*\[1\] finished|\[1\] finished.*\[0\] finished`, "succeeded")
	victim.Start() // to clear away what it left
	cluster.AwaitNodes(2)
}
