//go:build slow

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// Workers are reused from task to task and preemption is off, so the shares come
// about only if masters give workers back.
func TestJobsInTwoQueuesShareTheCluster(t *testing.T) {
	sh := NewShell(t)
	cluster := sh.InitCluster(1)
	cluster.Manager.Replace("# - name: etl", "- name: etl")
	cluster.Manager.Replace("# preemption: false", "preemption: false")
	cluster.Nodes[0].Replace("  cpu: ", "  cpu: 4.5 # was ") // four workers, and the masters
	cluster.Start()
	sh = cluster.Admin
	// Far more tasks than the test has time for.
	sh.Write("text", strings.Repeat("boom"+strings.Repeat(" ", 1019)+"\n", 4000))

	var ids []string
	start := func(queue string) *Process {
		run := sh.Start("run", Bundle(t, Faulty), "--queue", queue, "--input", "text", "--output", fmt.Sprint("out", len(ids)),
			"--split-size", "1KiB", "--param", "fault=dawdle")
		ids = append(ids, applicationID.FindString(run.Await("Submitted")))
		return run
	}
	expect := func(want ...int) {
		t.Helper()
		Eventually(t, fmt.Sprint("the jobs have these numbers of workers: ", want), func() bool {
			workers := make([]int, len(ids))
			for i, id := range ids {
				for _, c := range sh.Report(id).Containers {
					if c.Reason == "preempted" {
						t.Fatalf("%s was preempted", c.ID)
					}
					if c.Role == "task" && c.Reason == "" {
						workers[i]++
					}
				}
			}
			return slices.Equal(workers, want)
		})
	}
	first := start("default")
	expect(4)
	second := start("etl")
	expect(2, 2)
	third := start("etl")
	expect(2, 1, 1)
	first.Stop(syscall.SIGINT)
	expect(0, 2, 2)
	second.Stop(syscall.SIGINT)
	third.Stop(syscall.SIGINT)
}
