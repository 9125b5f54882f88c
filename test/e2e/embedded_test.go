package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

var applicationID = regexp.MustCompile(`application_\d+_\d+`)

// startStuckJob returns once a task of the job is asleep, with its staging folder made.
func startStuckJob(t *testing.T, sh *Shell) (run *Process, id string) {
	t.Helper()
	run = sh.Start("run", Bundle(t, Faulty), "--input", sh.Write("text", "boom\n"), "--output", "new/out",
		"--param", "fault=sleep", "--json")
	id = applicationID.FindString(run.Await("Submitted"))
	Eventually(t, "the task is stuck", func() bool { return strings.Contains(sh.Run("app", "logs", id).Stdout, "met boom") })
	return run, id
}

func TestSignalKillsTheApplication(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM} {
		t.Run(signal.String(), func(t *testing.T) {
			sh := NewShell(t)
			run, id := startStuckJob(t, sh)
			result := run.Stop(signal)
			var report Report
			err := json.Unmarshal([]byte(result.Stdout), &report)
			if err != nil || result.Status != 1 || report.State != "KILLED" || report.Running() > 0 {
				t.Errorf("%v: %+v", err, result)
			}
			if _, err := os.Stat(sh.Path("new")); err == nil {
				t.Error("the output's folder is left")
			}
			if logs := sh.Must("app", "logs", id); !strings.Contains(logs, "met boom") {
				t.Errorf("the kept logs are %q", logs)
			}
			sh.CheckClean()
		})
	}
}

func TestAnotherCommandWaitsForAndKillsALocalRun(t *testing.T) {
	sh := NewShell(t)
	run, id := startStuckJob(t, sh)
	wait := sh.Start("app", "wait")
	wait.Await("1 running")
	sh.Must("app", "kill", id, "--reason", "enough")
	for _, result := range []Result{run.Wait(), wait.Wait()} {
		if result.Status != 1 || !strings.Contains(result.Stderr, "enough") {
			t.Errorf("%+v", result)
		}
	}
	sh.CheckClean()
}

func TestNextRunSweepsUpAfterAKilledOne(t *testing.T) {
	sh := NewShell(t)
	run, id := startStuckJob(t, sh)
	if runtime.GOOS == "linux" && Processes(sh.Path(".tmp")) == nil {
		t.Fatal("the search for processes misses those of a running job")
	}
	run.Stop(syscall.SIGKILL)
	Eventually(t, "the containers are gone", func() bool { return Processes(sh.Path(".tmp")) == nil })
	if report := sh.Report(id); report.State != "KILLED" {
		t.Errorf("%+v", report)
	}
	if Leftovers(sh.Dir) == nil {
		t.Fatal("there is nothing to sweep")
	}
	sh.Must("run", Bundle(t, Faulty), "--input", "text", "--output", "new/out")
	sh.CheckClean()
}

func TestConcurrentRunsOfOneUser(t *testing.T) {
	sh := NewShell(t)
	input := sh.Write("text", Text(3, 20_000))
	runs := make([]*Process, 4)
	for i := range runs {
		runs[i] = sh.Start("run", Bundle(t, WordCount), "--input", input, "--output", strconv.Itoa(i))
	}
	for i, run := range runs {
		if result := run.Wait(); result.Status != 0 {
			t.Fatal(result.Stderr)
		}
		CheckWordCount(t, input, sh.Path(strconv.Itoa(i)))
	}
	var reports []Report
	sh.JSON(&reports, "app", "list")
	if len(reports) != len(runs) {
		t.Errorf("the history holds %+v", reports)
	}
	sh.CheckClean()
}

func TestRunWithoutAHome(t *testing.T) {
	sh := NewShell(t).With("HOME=", "XDG_CACHE_HOME=")
	if got := sh.Must("exec", "--", "echo", "hello"); got != "hello\n" {
		t.Errorf("printed %q", got)
	}
	sh.CheckClean()
}

func TestDevServesUntilInterrupted(t *testing.T) {
	sh := NewShell(t)
	dev := sh.Start("dev", "--nodes", "2")
	user := sh.With(regexp.MustCompile(`BOBBIN_CLUSTER=\S+`).FindString(dev.Await("export BOBBIN_CLUSTER=")))
	var nodes []struct{ Name, State string }
	user.JSON(&nodes, "node", "list")
	if len(nodes) != 2 || nodes[1].State != "RUNNING" {
		t.Errorf("%+v", nodes)
	}
	id := strings.TrimSpace(user.Must("run", Bundle(t, Faulty), "--input", sh.Write("text", "boom"), "--output", "out",
		"--param", "fault=sleep", "--detach"))
	Eventually(t, "a task runs", func() bool { return user.Report(id).Running() > 0 })
	if result := dev.Stop(syscall.SIGINT); result.Status != 0 {
		t.Errorf("%+v", result)
	}
	sh.CheckClean()
}

func TestInterruptDuringTheBuild(t *testing.T) {
	sh := NewShell(t)
	// With an empty cache, the build lasts long enough to be caught at it.
	run := sh.With("GOCACHE="+sh.Path("gocache")).Start("run", Repo(WordCount), "--input", sh.Write("text", "a"), "--output", "out")
	Eventually(t, "the compiler runs", func() bool {
		work, _ := filepath.Glob(sh.Path(".tmp/*/go-build*/*"))
		return work != nil
	})
	if result := run.Stop(syscall.SIGINT); result.Status != 1 || !strings.Contains(result.Stderr, "interrupted") {
		t.Errorf("%+v", result)
	}
	sh.CheckClean()
}
