//go:build slow

package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

// The cluster is as `cluster init` wrote it, apart from one more queue. Tasks that sleep give nothing
// back, so the shares come about only by preemption.
func TestOneUserCannotKeepANewCluster(t *testing.T) {
	for _, queue := range []string{"default", "etl"} {
		t.Run(queue, func(t *testing.T) {
			cluster := NewShell(t).InitCluster(1)
			cluster.Manager.Replace("# - name: etl", "- name: etl")
			cluster.Nodes[0].Replace("  cpu: ", "  cpu: 4.5 # was ") // four tasks, and the masters
			cluster.Start()
			ana, bo := cluster.AddUser("ana"), cluster.AddUser("bo")
			jobs := map[*Shell][]string{}
			sleep := func(user *Shell, queue, priority string) {
				id := strings.TrimSpace(user.Must("exec", "--detach", "--queue", queue, "--priority", priority,
					"-n", "8", "--cpu", "1", "--memory", "64MiB", "--", "sleep", "3600"))
				t.Cleanup(func() { user.Run("app", "kill", id) })
				jobs[user] = append(jobs[user], id)
			}
			tasks := func(user *Shell) (n int) {
				for _, id := range jobs[user] {
					n += user.Report(id).Running()
				}
				return n
			}
			expect := func(anas, bos int) {
				t.Helper()
				Eventually(t, fmt.Sprintf("ana has %d tasks and bo %d", anas, bos), func() bool {
					return tasks(ana) == anas && tasks(bo) == bos
				})
			}
			for range 3 {
				sleep(ana, "default", "1000")
			}
			expect(4, 0)
			start := time.Now()
			sleep(bo, queue, "0")
			expect(2, 2)
			t.Logf("bo had half of the cluster after %v", time.Since(start).Round(time.Second))
			bo.Must("app", "logs", jobs[bo][0], "--container", "master")
		})
	}
}
