//go:build faults && linux

package e2e

import (
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// slow makes a job last long enough to be caught in each stage.
const slow = 60 * time.Millisecond

func TestRestartsRerunNothing(t *testing.T) {
	t.Parallel()
	a := newArena(t).open()
	job := a.submit(slow)
	for _, done := range []int64{2, scatterMaps} {
		job.reach(done)
		for _, daemon := range append(a.managers(), a.Nodes...) {
			daemon.Restart(syscall.SIGKILL)
		}
	}
	if report, repeats := job.finish(), job.repeated(); len(repeats) > 0 || report.Attempt != 1 {
		t.Errorf("it took %d attempts, and repeated %v", report.Attempt, repeats)
	}
}

func TestNextMasterKeepsFinishedTasks(t *testing.T) {
	t.Parallel()
	a := newArena(t).open()
	job := a.submit(2 * slow)
	job.reach(scatterMaps + 4 + 1)
	for _, node := range a.Nodes {
		a.signalAll(node, aMaster, syscall.SIGKILL)
	}
	report, repeats := job.finish(), job.repeated()
	if report.Attempt != 2 || report.Counters["tasks"]["recovered"] < scatterMaps || repeats["deal"]+repeats["split"] > 0 {
		t.Errorf("attempt %d counted %v, and repeated %v", report.Attempt, report.Counters["tasks"], repeats)
	}
	job.Await("attempt 2")
}

func TestMasterKilledAtTheCommit(t *testing.T) {
	t.Parallel()
	a := newArena(t).open()
	for _, moment := range []string{"parts", "manifest", "parts/part-00000"} {
		job := a.submit(slow / 6)
		job.staged("files")
		var masters []int // found beforehand, since a commit is over in milliseconds
		for _, node := range a.Nodes {
			masters = append(masters, a.processes(node, aMaster)...)
		}
		if len(masters) != 1 {
			t.Fatalf("found the masters %v", masters)
		}
		if job.staged(moment) {
			signalEach(masters, syscall.SIGKILL)
		}
		t.Logf("at %s: attempt %d finished", moment, job.finish().Attempt)
	}
}

func TestFrozenWorkerIsOvertakenByACopy(t *testing.T) {
	t.Parallel()
	a := newArena(t).open()
	job := a.submit(slow)
	a.signalAll(job.otherNode(job.reach(3)), aWorker, syscall.SIGSTOP)
	if report := job.finish(); report.Counters["tasks"]["speculated"] == 0 || report.Counters["tasks"]["failed"] > 0 {
		t.Errorf("counted %v", report.Counters["tasks"])
	}
}

func TestNodeDiesAfterSomeReducersHaveFetched(t *testing.T) {
	t.Parallel()
	a := newArena(t).hurry()
	a.Start()
	a.submit(0, "--reducers", "12").finish()
	job := a.submit(slow, "--reducers", "12", "--max-attempts", "1")
	a.destroy(job.otherNode(job.reach(scatterMaps + 2)))
	if report := job.finish(); report.Counters["tasks"]["failed"] > 0 {
		t.Errorf("tasks were blamed: %v", report.Counters["tasks"])
	}
}

func TestLeaderPausedPastItsLease(t *testing.T) {
	t.Parallel()
	a := newArena(t, withStandby(t)...).hurry().open()
	job := a.submit(slow)
	job.reach(2)
	old := a.leader()
	other := a.managers()[1-slices.Index(a.managers(), old)]
	takeovers := func() int { return strings.Count(other.Output(), "now the active one") }
	before := takeovers()
	old.Signal(syscall.SIGSTOP)
	Eventually(t, "the standby takes over", func() bool { return takeovers() > before })
	second := a.submit(0)
	second.staged("files")
	old.Signal(syscall.SIGCONT)
	old.Await("now a standby")
	job.finish()
	second.finish()
}

func TestANewCommandWaitsOutAnElection(t *testing.T) {
	t.Parallel()
	a := newArena(t, withStandby(t)...)
	for _, manager := range a.managers() {
		manager.Replace("# lease: 5s", "lease: 10s") // longer than a silent cluster is waited for
	}
	a.Start()
	a.leader().Stop(syscall.SIGKILL)
	a.Admin.Must("whoami")
}

func TestRollingRestartLosesNoJob(t *testing.T) {
	t.Parallel()
	a := newArena(t, withStandby(t)...).open()
	var jobs []*trial
	for _, daemon := range append(a.managers(), a.Nodes...) {
		job := a.submit(slow / 6)
		jobs = append(jobs, job)
		job.staged("files")
		if result := daemon.Stop(syscall.SIGTERM); result.Status != 0 {
			t.Errorf("%s stopped with %+v", daemon.Config, result)
		}
		daemon.Start()
		a.AwaitNodes(len(a.Nodes))
	}
	for _, job := range jobs {
		job.finish()
	}
}

func TestBackupIsRestoredWhileAJobRuns(t *testing.T) {
	t.Parallel()
	a := newArena(t).open()
	ana := a.AddUser("ana")
	job := a.submit(slow)
	job.reach(1)
	a.Admin.Must("admin", "backup", "backup.zip")
	restore := []string{"resourcemanager", "--config", a.Manager.Config, "--restore", "backup.zip"}

	a.Manager.Stop(syscall.SIGKILL)
	if result := a.sh.Run(restore...); result.Status == 0 {
		t.Error("a backup was restored over the state")
	}
	if err := os.RemoveAll(a.sh.Path("cluster/data/resourcemanager")); err != nil {
		t.Fatal(err)
	}
	a.sh.Must(restore...)
	a.Manager.Start()
	job.finish()
	ana.Must("whoami")
	a.submit(0).finish()
}

func TestJobOutlivesItsTokensAndKeys(t *testing.T) {
	t.Parallel()
	a := newArena(t)
	a.Manager.Append("timeouts: {token: 6s, signing_key: 6s, certificate: 10s}")
	if report := a.open().submit(2 * slow).finish(); report.Attempt != 1 || report.Counters["tasks"]["failed"] > 0 {
		t.Errorf("attempt %d counted %v", report.Attempt, report.Counters["tasks"])
	}
}

// limitFiles makes every write of a process past size fail, as on a full disk.
func limitFiles(t testing.TB, pid int, size uint64) {
	if err := unix.Prlimit(pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: size, Max: unix.RLIM_INFINITY}, nil); err != nil {
		t.Fatal(err)
	}
}

func TestFullDiskFailsOnlyTheSubmissionThatMetIt(t *testing.T) {
	t.Parallel()
	a := newArena(t).open()
	acknowledged := a.submit(slow)
	acknowledged.reach(1)

	limitFiles(t, a.Manager.cmd.Process.Pid, 0)
	refused := a.submit(0)
	if result := refused.Wait(); result.Status == 0 || !strings.Contains(result.Stderr+result.Stdout, "could not store") {
		t.Errorf("with a full disk: %+v", result)
	}
	limitFiles(t, a.Manager.cmd.Process.Pid, unix.RLIM_INFINITY)
	later := a.submit(0)
	later.staged("files")

	a.Manager.Restart(syscall.SIGKILL)
	acknowledged.finish()
	later.finish()
	if list := a.Admin.Must("app", "list"); strings.Contains(list, refused.folder) {
		t.Errorf("the refused submission exists:\n%s", list)
	}
}

// BenchmarkRecovery measures, with default settings, the time from a death until work resumes.
func BenchmarkRecovery(b *testing.B) {
	measure := func(b *testing.B, trial func() time.Duration) {
		var total, worst time.Duration
		for b.Loop() {
			took := trial()
			total, worst = total+took, max(worst, took)
		}
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(total.Seconds()/float64(b.N), "mean-s")
		b.ReportMetric(worst.Seconds(), "worst-s")
	}
	// Running tasks never pause, so this is until a job submitted at the death has a master at work.
	b.Run("leader", func(b *testing.B) {
		a := newArena(b, withStandby(b)...).open()
		measure(b, func() time.Duration {
			leader := a.leader()
			leader.Stop(syscall.SIGKILL)
			death, job := time.Now(), a.submit(slow/6)
			job.staged("files")
			took := time.Since(death)
			job.finish()
			leader.Start()
			return took
		})
	})
	// Until a job that had a second of work left, and needed the node's maps, has finished.
	b.Run("node", func(b *testing.B) {
		a := newArena(b).open()
		measure(b, func() time.Duration {
			job := a.submit(slow / 6)
			job.staged("files")
			node := job.otherNode(job.reach(scatterMaps / 2))
			death := time.Now()
			a.destroy(node)
			job.finish()
			took := time.Since(death)
			node.Start()
			a.AwaitNodes(len(a.Nodes))
			return took
		})
	})
}
