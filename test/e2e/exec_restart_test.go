//go:build slow

package e2e

import (
	"strings"
	"testing"

	"github.com/bobbin-run/bobbin/amsdk/client"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

func TestExecRunsNoFailedTaskAgainUnderANewMaster(t *testing.T) {
	t.Parallel()
	const tasks, preemptions = 30, 8
	sh := NewShell(t).StartCluster(1).Admin
	c := must(client.New(must(client.Load(sh.Path("cluster/admin.yaml")))))
	defer c.Close()
	id := strings.TrimSpace(sh.Must("exec", "--detach", "-n", "30", "--cpu", "0.5", "sh", "-c", "sleep 0.$((BOBBIN_INDEX % 5)); exit 7"))

	// failures counts, by task, the tries that have ended with the program's own status.
	failures := func(report *pb.ApplicationReport) map[string]int {
		counts := map[string]int{}
		for _, status := range report.GetContainers() {
			if status.GetExitCode() == 7 {
				counts[status.GetName()]++
			}
		}
		return counts
	}
	for round := 1; round <= preemptions; round++ {
		var report *pb.ApplicationReport
		Eventually(t, "more tasks have failed", func() bool {
			report = must(c.Report(t.Context(), id))
			return client.Ended(report) || len(failures(report)) >= 3*round
		})
		master := report.GetAttempts()[len(report.GetAttempts())-1].GetContainerId()
		_, _ = c.Admin.PreemptContainer(t.Context(), &pb.PreemptContainerRequest{ContainerId: master}) // It may have ended.
	}

	report := must(c.Wait(t.Context(), id))
	if report.GetAttempt() < 2 || !strings.Contains(report.GetDiagnostics(), "30 of 30 tasks did not complete") {
		t.Errorf("attempt %d ended with: %s", report.GetAttempt(), report.GetDiagnostics())
	}
	counts := failures(report)
	for name, n := range counts {
		if n != 1 {
			t.Errorf("%s failed %d times", name, n)
		}
	}
	if len(counts) != tasks {
		t.Errorf("%d tasks failed", len(counts))
	}
}
