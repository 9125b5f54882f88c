//go:build faults && linux

package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/bobbin-run/bobbin/test/etcdtest"
)

const (
	scatter      = "test/e2e/testdata/scatter"
	scatterLines = 96
	scatterMaps  = 12
	lineBytes    = 128
)

// An arena is a cluster of three nodes that runs one job again and again, and
// knows what its output must be.
type arena struct {
	*Cluster
	t    testing.TB
	sh   *Shell
	jobs int
	want map[string]string // the files of an undisturbed run
}

// newArena starts nothing. Its flags are those of "cluster init".
func newArena(t testing.TB, flags ...string) *arena {
	sh := NewShell(t)
	a := &arena{Cluster: sh.InitCluster(3, flags...), t: t, sh: sh}
	for _, node := range a.Nodes {
		node.Replace("  cpu: ", "  cpu: 1.9 # ") // one worker, and masters
	}
	var text strings.Builder
	random := rand.New(rand.NewPCG(1, 2))
	for i := range scatterLines {
		line := fmt.Sprintf("#%05d", i)
		for len(line) < lineBytes-4 {
			line += fmt.Sprint(" ", random.IntN(100))
		}
		fmt.Fprintf(&text, "%-*s\n", lineBytes-1, line)
	}
	sh.Write("text", text.String())
	return a
}

func withStandby(t testing.TB) []string {
	return []string{"--managers", "2", "--etcd", etcdtest.Start(t)}
}

func (a *arena) managers() []*Daemon { return append([]*Daemon{a.Manager}, a.Standbys...) }

// hurry shortens the waits that follow a death.
func (a *arena) hurry() *arena {
	for _, manager := range a.managers() {
		manager.Append("timeouts: {node: 4s}")
	}
	if len(a.Standbys) > 0 {
		for _, manager := range a.managers() {
			manager.Replace("# lease: 5s", "lease: 2s")
		}
	}
	return a
}

// open starts the cluster and makes the undisturbed run.
func (a *arena) open() *arena {
	a.Start()
	a.submit(0).finish()
	return a
}

// leader waits for a ResourceManager whose last word is that it is the active one.
func (a *arena) leader() (leader *Daemon) {
	if len(a.Standbys) == 0 {
		return a.Manager
	}
	Eventually(a.t, "one ResourceManager leads", func() bool {
		leaders := 0
		for _, manager := range a.managers() {
			log := manager.Output()
			if !manager.hasEnded() && strings.LastIndex(log, "now the active one") > strings.LastIndex(log, "now a standby") {
				leader, leaders = manager, leaders+1
			}
		}
		return leaders == 1
	})
	return leader
}

func (a *arena) dataDir(node *Daemon) string {
	return a.sh.Path("cluster/data/" + nameOf(node))
}

func nameOf(d *Daemon) string { return strings.TrimSuffix(filepath.Base(d.Config), ".yaml") }

// processes finds those of a node's containers whose command holds text.
func (a *arena) processes(node *Daemon, text string) (pids []int) {
	for _, pid := range processesIn(a.dataDir(node)) {
		if command, err := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid)); err == nil && strings.Contains(string(command), text) {
			pids = append(pids, pid)
		}
	}
	return pids
}

func signalEach(pids []int, signal syscall.Signal) (hit bool) {
	for _, pid := range pids {
		hit = syscall.Kill(pid, signal) == nil || hit
	}
	return hit
}

func (a *arena) signalAll(node *Daemon, text string, signal syscall.Signal) bool {
	return signalEach(a.processes(node, text), signal)
}

const (
	aMaster = "builtin\x00mapreduce-master"
	aWorker = "builtin\x00mapreduce-worker"
)

// destroy kills a node's agent and containers, and takes its disk.
func (a *arena) destroy(node *Daemon) {
	node.Stop(syscall.SIGKILL)
	Eventually(a.t, nameOf(node)+" is gone", func() bool {
		return !a.signalAll(node, "", syscall.SIGKILL) && os.RemoveAll(a.dataDir(node)) == nil
	})
}

// A trial is one run of the job, followed by the command that submitted it.
type trial struct {
	*Process
	a      *arena
	folder string // holds the output, and nothing else once the job has ended
	id     string
}

// submit starts a job that pauses at each line of each stage.
func (a *arena) submit(pause time.Duration, flags ...string) *trial {
	a.jobs++
	folder := fmt.Sprint("job-", a.jobs)
	if err := os.Mkdir(a.sh.Path(folder), 0o755); err != nil {
		a.t.Fatal(err)
	}
	return &trial{a: a, folder: folder, Process: a.Admin.Start(append([]string{
		"run", Bundle(a.t, scatter), "--json", "--name", folder, "--input", "text", "--output", folder + "/out",
		"--param", fmt.Sprint("pause=", pause),
		"--split-size", fmt.Sprint(scatterLines/scatterMaps*lineBytes, "B"), "--reducers", "4",
	}, flags...)...)}
}

// staged waits until the job's staging folder holds name, and reports false if the job ends first.
func (j *trial) staged(name string) bool {
	for deadline := time.Now().Add(Patience); !j.hasEnded() && time.Now().Before(deadline); time.Sleep(500 * time.Microsecond) {
		if found, _ := filepath.Glob(j.a.sh.Path(j.folder + "/.bobbin-staging-*/" + name)); found != nil {
			return true
		}
	}
	return false
}

func (j *trial) report() Report {
	if j.id == "" {
		j.staged("files")
		list := j.a.Admin.Must("app", "list")
		for line := range strings.Lines(list) {
			if strings.Contains(line, " "+j.folder+" ") {
				j.id = strings.Fields(line)[0]
			}
		}
	}
	return j.a.Admin.Report(j.id)
}

// reach waits until some number of tasks are done, and returns the report that says so.
func (j *trial) reach(tasks int64) (report Report) {
	Eventually(j.t, fmt.Sprint(tasks, " tasks are done"), func() bool {
		report = j.report()
		return report.Counters["tasks"]["succeeded"] >= tasks || j.hasEnded()
	})
	if j.hasEnded() {
		j.t.Fatalf("the job ended too soon:\n%s", j.Output())
	}
	return report
}

// finish waits for the job, and fails the test unless its output is that of the undisturbed run.
func (j *trial) finish() (report Report) {
	t, a := j.t, j.a
	t.Helper()
	result := j.Wait()
	if err := json.Unmarshal([]byte(result.Stdout), &report); result.Status != 0 || err != nil {
		t.Fatalf("%s ended with status %d (%v):\n%s", j.folder, result.Status, err, j.Output())
	}
	j.id = report.ID
	got := map[string]string{}
	files, _ := filepath.Glob(a.sh.Path(j.folder + "/out/*"))
	for _, file := range files {
		got[filepath.Base(file)] = a.sh.Read(j.folder + "/out/" + filepath.Base(file))
	}
	CheckWordCount(t, a.sh.Path("text"), a.sh.Path(j.folder+"/out"))
	if a.want == nil {
		a.want = got
	} else if !maps.Equal(got, a.want) {
		t.Fatalf("the output of %s differs from that of the undisturbed run", j.folder)
	}
	return report
}

// repeated counts, by stage, the records that a finished job worked on again.
func (j *trial) repeated() map[string]int {
	seen, repeats := map[string]bool{}, map[string]int{}
	for _, container := range j.report().Containers {
		for line := range strings.Lines(j.a.Admin.Must("app", "logs", container.ID)) {
			if _, record, ok := strings.Cut(line, "ran "); ok {
				if seen[record] {
					repeats[strings.Fields(record)[0]]++
				}
				seen[record] = true
			}
		}
	}
	if len(seen) != 3*scatterLines {
		j.t.Fatalf("the logs show %d records, want %d", len(seen), 3*scatterLines)
	}
	return repeats
}

// otherNode returns a node that runs a worker of the job, and not its master.
func (j *trial) otherNode(report Report) *Daemon {
	for _, node := range j.a.Nodes {
		for _, c := range report.Containers {
			if c.Node == nameOf(node) && c.State == "RUNNING" && c.Node != report.Containers[0].Node {
				return node
			}
		}
	}
	j.t.Fatalf("all run on the master's node: %+v", report.Containers)
	return nil
}
