//go:build slow

package lastrelease

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/bobbin-run/bobbin/test/e2e"
)

// An upgrade is a cluster of two nodes that the release set up, with the release's client.
type upgrade struct {
	*e2e.Cluster
	t     *testing.T
	today *e2e.Shell // the same administrator, with today's client
}

func startRelease(t *testing.T, release Release) upgrade {
	c := e2e.NewShell(t).Using(release.Binary).InitCluster(2)
	for _, node := range c.Nodes {
		node.Replace("\nresources:\n", "\nresources:\n  memory: 16GiB\n  cpu: 2.5\n# ")
	}
	c.Start()
	return upgrade{c, t, c.Admin.Using(e2e.Binary(t))}
}

// upgradeNode also gives the node more room, which only workers of today's build can take.
func (u upgrade) upgradeNode(index int, cpu string) {
	u.Nodes[index].Replace("cpu: 2.5", "cpu: "+cpu)
	u.Nodes[index].Upgrade()
	u.awaitNode(index, `\(devel\)`)
}

func (u upgrade) awaitNode(index int, version string) {
	row := regexp.MustCompile(fmt.Sprintf(`node-%d +RUNNING +%s`, index+1, version))
	e2e.Eventually(u.t, "the list has "+row.String(), func() bool {
		listed := u.today.Run("node", "list", "--json").Stdout
		return !strings.Contains(listed, "has not reported") && row.MatchString(u.today.Run("node", "list").Stdout)
	})
}

func (u upgrade) submit(command string, args ...string) string {
	return strings.TrimSpace(u.Admin.Must(append([]string{command, "--detach"}, args...)...))
}

// awaitTasks waits until a job has finished more than the given number of tasks, and returns the new number.
func (u upgrade) awaitTasks(id string, moreThan int) (done int) {
	e2e.Eventually(u.t, id+" has got further", func() bool {
		var report struct{ Stages []struct{ Done int } }
		u.Admin.JSON(&report, "app", "status", id)
		done = 0
		for _, stage := range report.Stages {
			done += stage.Done
		}
		return done > moreThan
	})
	return done
}

func (u upgrade) awaitSuccess(id string, attempt int) (report e2e.Report) {
	u.t.Helper()
	e2e.Eventually(u.t, id+" has ended", func() bool {
		report = u.Admin.Report(id)
		return report.State == "FINISHED" || report.State == "FAILED"
	})
	if report.FinalStatus != "SUCCEEDED" || report.Attempt != attempt {
		u.t.Fatalf("want success in attempt %d, got %+v", attempt, report)
	}
	for _, container := range report.Containers {
		if container.Reason == "failed" {
			u.t.Errorf("a container failed: %+v", container)
		}
	}
	return report
}

// words returns short lines, all of one length, in which the words differ from line to line.
func words(lines int) string {
	var text strings.Builder
	for i := range lines {
		fmt.Fprintf(&text, "all %c%c %c\n", 'a'+i%26, 'a'+i/26%26, 'a'+i%7)
	}
	return text.String()
}

func buildHalves(t *testing.T, release Release) string {
	bundle := filepath.Join(t.TempDir(), "halves.bobbin")
	if err := os.CopyFS(filepath.Join(release.Source, "examples/halves"), os.DirFS("testdata/halves")); err != nil {
		t.Fatal(err)
	}
	build := exec.CommandContext(t.Context(), release.Binary, "build", "examples/halves", "-o", bundle)
	build.Dir, build.Env = release.Source, e2e.Env(t, t.TempDir())
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %v\n%s", build, err, output)
	}
	return bundle
}

func TestRollingUpgrade(t *testing.T) {
	release := buildRelease(t)
	halves := buildHalves(t, release)
	t.Run("running jobs carry on with workers of both builds", func(t *testing.T) {
		upgradeUnderJobs(startRelease(t, release), halves)
	})
	t.Run("a master of today's build keeps to upgraded nodes", func(t *testing.T) {
		submitToMixedNodes(startRelease(t, release), halves)
	})
}

const slowWordMapper = `sleep 0.25; awk '{ for (i = 1; i <= NF; i++) print "LongValueSum:" $i "\t1" }'`

func upgradeUnderJobs(u upgrade, halves string) {
	sh := u.Admin
	input := sh.Write("in.txt", words(3000))
	sleeper := u.submit("exec", "--cpu", "0.1", "--", "sleep", "3600")
	jobs := map[string]string{
		"wasm": u.submit("run", halves, "--input", input, "--output", sh.Path("wasm"), "--split-size", "90B", "--reducers", "8"),
		"stream": u.submit("stream", "--input", input, "--output", sh.Path("stream"), "--split-size", "90B", "--reducers", "8",
			"--mapper", slowWordMapper, "--reducer", "aggregate"),
	}
	done := map[string]int{}
	awaitProgress := func() {
		for name, id := range jobs {
			done[name] = u.awaitTasks(id, u.awaitTasks(id, done[name])+4)
			if state := sh.Report(id).State; state != "RUNNING" {
				u.t.Fatalf("the %s job is %s before the upgrade is over", name, state)
			}
		}
	}
	awaitProgress()
	u.Manager.Upgrade()
	u.awaitNode(0, "older")
	u.awaitNode(1, "older")
	awaitProgress()
	u.upgradeNode(0, "4.5")
	awaitProgress()
	u.upgradeNode(1, "12.5")

	for name, id := range jobs {
		u.awaitSuccess(id, 1)
		e2e.CheckWordCount(u.t, input, sh.Path(name))
	}
	// The release's init still runs this one, and obeys today's agent.
	if report := u.today.Report(sleeper); report.Running() != 1 || len(report.Containers) != 2 {
		u.t.Errorf("the task did not run on: %+v", report)
	}
	u.today.Must("app", "kill", sleeper)
	e2e.Eventually(u.t, "the task has stopped", func() bool { return u.today.Report(sleeper).State == "KILLED" })
}

func submitToMixedNodes(u upgrade, halves string) {
	sh := u.Admin
	u.Manager.Upgrade()
	u.upgradeNode(0, "4.5")
	u.awaitNode(1, "older")
	input := sh.Write("in.txt", words(400))
	args := []string{halves, "--input", input, "--output", sh.Path("out"), "--split-size", "90B", "--overwrite"}

	// The master starts on the upgraded node. Then the other one has room too.
	u.today.Must("admin", "node", "cordon", "node-2")
	id := u.submit("run", args...)
	u.awaitTasks(id, 0)
	u.today.Must("admin", "node", "uncordon", "node-2")
	for _, container := range u.awaitSuccess(id, 1).Containers {
		if container.Node != "node-1" {
			u.t.Errorf("a container ran on the older node: %+v", container)
		}
	}
	e2e.CheckWordCount(u.t, input, sh.Path("out"))

	// The master starts on the older node, and one of today's build takes over from it.
	sh.Write("in.txt", words(500))
	u.today.Must("admin", "node", "cordon", "node-1")
	id = u.submit("run", args...)
	u.awaitTasks(id, 4)
	u.today.Must("admin", "node", "drain", "node-2", "--now", "--wait")
	u.today.Must("admin", "node", "uncordon", "node-1")
	u.awaitSuccess(id, 2)
	e2e.CheckWordCount(u.t, input, sh.Path("out"))
}
