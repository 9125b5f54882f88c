//go:build slow

package e2e

import (
	"os"
	"strings"
	"testing"
)

func TestTwoTenantsShareAClusterUnseen(t *testing.T) {
	sh := NewShell(t)
	cluster, job := sh.StartCluster(3), Bundle(t, WordCount)
	tenants := map[string]*Shell{"ana": cluster.AddUser("ana"), "bo": cluster.AddUser("bo")}
	other := map[string]string{"ana": "bo", "bo": "ana"}
	waiting, runs := map[string]string{}, map[string]*Process{}
	for name, tenant := range tenants {
		input := sh.Write("homes/"+name+"/in.txt", Text(uint64(len(name)), 300_000))
		cluster.Admin.Must("admin", "data", "grant", "--user", name, "--write", sh.Path("homes/"+name))
		waiting[name] = strings.TrimSpace(tenant.Must("exec", "--detach", "--cpu", "0.1",
			"--", "sh", "-c", "echo secret of "+name+"; sleep 600"))
		runs[name] = tenant.Start("run", job, "--input", input, "--output", sh.Path("homes/"+name+"/out"),
			"--split-size", "50k", "--reducers", "2")
	}
	for name, tenant := range tenants {
		if result := runs[name].Wait(); result.Status != 0 {
			t.Fatalf("%s: %+v", name, result)
		}
		CheckWordCount(t, sh.Path("homes/"+name+"/in.txt"), sh.Path("homes/"+name+"/out"))
		var listed []Report
		tenant.JSON(&listed, "app", "list")
		if len(listed) != 2 || listed[0].User != name || listed[1].User != name {
			t.Errorf("%s sees %+v", name, listed)
		}
		theirs := sh.Path("homes/" + other[name])
		link := sh.Path("homes/" + name + "/link.txt")
		if err := os.Symlink(theirs+"/in.txt", link); err != nil {
			t.Fatal(err)
		}
		for _, args := range [][]string{
			{"app", "status", waiting[other[name]]},
			{"app", "logs", waiting[other[name]]},
			{"app", "why", waiting[other[name]]},
			{"app", "kill", waiting[other[name]]},
			{"run", job, "--input", sh.Path("homes/" + name + "/in.txt"), "--output", theirs + "/planted"},
			{"run", job, "--input", link, "--output", sh.Path("homes/" + name + "/stolen")},
			{"exec", "--", "cat", theirs + "/in.txt"},
			{"admin", "user", "list"},
		} {
			if result := tenant.Run(args...); result.Status != 1 || strings.Contains(result.Stdout+result.Stderr, "secret of") {
				t.Errorf("%s ran %q: %+v", name, args, result)
			}
		}
	}
	for name, tenant := range tenants {
		if report := tenant.Report(waiting[name]); report.State != "RUNNING" {
			t.Errorf("the application of %s is %s", name, report.State)
		}
		tenant.Must("app", "kill", waiting[name])
	}
}

// With preemption off, only masters that give workers back can make room.
func TestAQueuePerUserGivesAHalfAndTwoQuarters(t *testing.T) {
	sh := NewShell(t)
	cluster := sh.InitCluster(1)
	cluster.Manager.Replace("  queues:\n", "  placement: [{queue: \"{user}\", create: true}]\n  data: {write: [/]}\n  queues:\n")
	cluster.Manager.Replace("# preemption: false", "preemption: false")
	cluster.Nodes[0].Replace("\nresources:\n", "\nresources:\n  memory: 16GiB\n  cpu: 8.4\n# ")
	cluster.Start()
	ana, bo := cluster.AddUser("ana"), cluster.AddUser("bo")
	input, job := sh.Write("in.txt", strings.Repeat("boom\n", 10_000)), Bundle(t, Faulty)
	var jobs []string
	start := func(tenant *Shell, output string, want ...int) {
		id := strings.TrimSpace(tenant.Must("run", job, "--detach", "--param", "fault=dawdle", "--input", input,
			"--output", sh.Path(output), "--split-size", "5B", "--memory", "1GiB"))
		t.Cleanup(func() { cluster.Admin.Run("app", "kill", id) })
		jobs = append(jobs, id)
		Eventually(t, "each job holds its share", func() bool {
			for i, id := range jobs {
				if cluster.Admin.Report(id).Running() != want[i] {
					return false
				}
			}
			return true
		})
	}
	start(ana, "a", 8)
	start(bo, "b", 4, 4)
	start(bo, "c", 4, 2, 2)
	for _, id := range jobs {
		for _, container := range cluster.Admin.Report(id).Containers {
			if container.Reason != "" && container.Reason != "completed" {
				t.Errorf("%s ended as %s", container.ID, container.Reason)
			}
		}
	}
}
