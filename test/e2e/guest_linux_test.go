//go:build guest

package e2e

//guest:prepare go run ./cmd/bobbin build ./examples/wordcount -o $OUT/wordcount.bobbin
//guest:prepare go run ./cmd/bobbin build --native ./test/e2e/testdata/faulty -o $OUT/faulty.bobbin

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/bobbin-run/bobbin/internal/wasm/wasmtest"
)

const cgroupMount = "/sys/fs/cgroup"

// guestShell returns a shell whose commands must leave the machine as they found it.
func guestShell(t *testing.T) *Shell {
	t.Helper()
	if !inGuest() {
		t.Fatal("this test changes cgroups and runs memory hogs: use `go run ./test/qemu`")
	}
	sh, before := NewShell(t), cgroupsAndMounts(t)
	t.Cleanup(func() {
		sh.CheckClean()
		if diff := cmp.Diff(before, cgroupsAndMounts(t)); diff != "" {
			t.Errorf("left behind:\n%s", diff)
		}
	})
	return sh
}

func cgroupsAndMounts(t *testing.T) []string {
	found := strings.Split(contentOf("/proc/self/mountinfo"), "\n")
	err := filepath.WalkDir(cgroupMount, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			found = append(found, path)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return found
}

// contentOf returns nothing for a file of a process or a cgroup that has gone.
func contentOf(path string) string {
	data, _ := os.ReadFile(path)
	return strings.TrimSpace(string(data))
}

// failedExec returns the report of an exec of one task that ends for the given reason.
func failedExec(t *testing.T, sh *Shell, reason string, args ...string) (report Report) {
	t.Helper()
	result := sh.Run(append([]string{"exec", "--json"}, args...)...)
	if err := json.Unmarshal([]byte(result.Stdout), &report); err != nil || result.Status != 1 || len(report.Containers) != 2 {
		t.Fatalf("%q: %+v (%v)", args, result, err)
	}
	master, task := report.Containers[0], report.Containers[1]
	if master.Isolation != "cgroup" || task.Isolation != "cgroup" || task.Reason != reason {
		t.Errorf("%q: want %s under cgroup, got %+v", args, reason, report)
	}
	return report
}

func TestGuestExecReportsHogs(t *testing.T) {
	const limit, slack = 48 << 20, 1 << 20
	sh := guestShell(t)
	message := regexp.MustCompile(`the limit is 48MiB, and the peak was 4[78](\.\d+)?MiB.*--memory`)
	for _, hog := range [][]string{
		{"dd", "if=/dev/zero", "of=/dev/null", "bs=500M"},
		{"sh", "-c", "dd if=/dev/zero of=/dev/null bs=500M; sleep 1000"},
		{sh.Write("hog.wasm", string(wasmtest.Command{Body: wasmtest.Hog(true)}.Bytes()))},
	} {
		report := failedExec(t, sh, "out_of_memory", append([]string{"--memory", "48MiB", "--"}, hog...)...)
		task := report.Containers[1]
		if task.ExitCode != 137 || task.PeakMemory < limit-slack || task.PeakMemory > limit+slack ||
			!message.MatchString(report.Diagnostics) {
			t.Errorf("%q: %+v", hog, report)
		}
	}
}

func TestGuestJobsUnderWasmtime(t *testing.T) {
	t.Setenv("BOBBIN_WASMTIME", "/bin/runner")
	t.Run("hogs", TestGuestExecReportsHogs)
}

func TestGuestNativeJobIsHeldToItsMemory(t *testing.T) {
	sh := guestShell(t)
	job, err := filepath.Abs("faulty.bobbin")
	if err != nil {
		t.Fatal(err)
	}
	input := sh.Write("text", "all is well\n")
	sh.Must("run", job, "--input", input, "--output", "counts")
	CheckWordCount(t, input, sh.Path("counts"))
	r := sh.Run("run", job, "--input", sh.Write("text", "boom\n"), "--output", "none", "--param", "fault=memory", "--memory", "64MiB")
	if r.Status == 0 || !regexp.MustCompile(`(?s)out of memory.*--memory`).MatchString(r.Stderr) {
		t.Errorf("got %+v", r)
	}
}

func TestGuestExecCapsCPUAndPids(t *testing.T) {
	sh := guestShell(t)
	spun := failedExec(t, sh, "timeout", "--cpu", "0.25", "--timeout", "4s", "sh", "-c", "while :; do :; done").Containers[1]
	// On a busy host, the emulated machine itself may get less than the quota.
	if cores := spun.CPUSeconds / spun.WallSeconds; cores == 0 || cores > 0.275 {
		t.Errorf("a quota of 0.25 cores measured %.3f: %+v", cores, spun)
	}
	forked := failedExec(t, sh, "failed", "--pids", "10", "sh", "-c", "for i in $(seq 20); do sleep 1000 & done")
	if !regexp.MustCompile(`limit of 10 processes.*--pids`).MatchString(forked.Diagnostics) {
		t.Errorf("got %+v", forked)
	}
}

func TestGuestDoctorFindsEveryLayer(t *testing.T) {
	var found struct {
		Isolation string
		Layers    []struct{ Available bool }
	}
	guestShell(t).JSON(&found, "doctor")
	if found.Isolation != "cgroup" || len(found.Layers) == 0 || slices.Contains(found.Layers, struct{ Available bool }{false}) {
		t.Errorf("got %+v", found)
	}
}

// confinement is what the kernel says of a process.
type confinement struct{ uid, cgroup, cpu, memory string }

// confinementOf waits for a process that has the given argument.
func confinementOf(t *testing.T, argument string) (c confinement) {
	t.Helper()
	walled := regexp.MustCompile(`(?s)\nUid:\t(\d+).*\nCapEff:\t0+\n.*\nNoNewPrivs:\t1\nSeccomp:\t2\n`)
	Eventually(t, argument+" runs with no privileges", func() bool {
		processes, _ := filepath.Glob("/proc/[0-9]*")
		return slices.ContainsFunc(processes, func(process string) bool {
			if !slices.Contains(strings.Split(contentOf(process+"/cmdline"), "\x00"), argument) {
				return false
			}
			status := walled.FindStringSubmatch(contentOf(process + "/status"))
			if status == nil {
				return false
			}
			c.uid, c.cgroup = status[1], strings.TrimPrefix(contentOf(process+"/cgroup"), "0::")
			c.cpu, c.memory = contentOf(cgroupMount+c.cgroup+"/cpu.max"), contentOf(cgroupMount+c.cgroup+"/memory.max")
			return c.memory != ""
		})
	})
	if c.uid == "0" || c.memory == "max" {
		t.Errorf("%s is not confined: %+v", argument, c)
	}
	return c
}

func TestGuestTenantsWorkBehindTheWalls(t *testing.T) {
	const anaUID, anaGID = 1501, 1502
	sh := guestShell(t)
	cluster := sh.InitCluster(1)
	cluster.Nodes[0].Replace("isolation: auto", "isolation: cgroup")
	cluster.Nodes[0].Append(fmt.Sprintf("limits: {compile_timeout: %v}", Patience))
	cluster.Start()
	ana, bo := cluster.AddUser("ana", "--account", fmt.Sprint(anaUID, ":", anaGID)), cluster.AddUser("bo")
	input, output := sh.Write("ana/in.txt", Text(1, 20_000)), sh.Path("ana/out")
	if err := os.Chown(sh.Path("ana"), anaUID, anaGID); err != nil {
		t.Fatal(err)
	}
	cluster.Admin.Must("admin", "data", "grant", "--user", "ana", "--write", sh.Path("ana"))
	job, err := filepath.Abs("wordcount.bobbin")
	if err != nil {
		t.Fatal(err)
	}

	sleeper := strings.TrimSpace(bo.Must("exec", "--detach", "--cpu", "0.1", "sleep", "86400"))
	neighbour := confinementOf(t, "86400")
	counting := strings.TrimSpace(ana.Must("run", job, "--detach", "--input", input, "--output", output))
	compiler := confinementOf(t, "bobbin:compile")
	master, worker := confinementOf(t, "mapreduce-master"), confinementOf(t, "mapreduce-worker")
	if worker.uid != master.uid || worker.uid == neighbour.uid || compiler.uid == worker.uid || compiler.uid == neighbour.uid ||
		worker.cgroup == master.cgroup || worker.memory != fmt.Sprint(256<<20) || neighbour.cpu != "10000 100000" {
		t.Errorf("compiler %+v\nmaster %+v\nworker %+v\nneighbour %+v", compiler, master, worker, neighbour)
	}

	ana.Must("app", "wait", counting)
	CheckWordCount(t, input, output)
	files, _ := filepath.Glob(output + "/*")
	for _, path := range append(files, output) {
		var st syscall.Stat_t
		if err := syscall.Stat(path, &st); err != nil || st.Uid != anaUID || st.Gid != anaGID {
			t.Errorf("%s belongs to %d:%d (%v)", path, st.Uid, st.Gid, err)
		}
	}

	bo.Must("app", "kill", sleeper)
	Eventually(t, "the node holds no application", func() bool {
		held, _ := filepath.Glob(sh.Path("cluster/data/node-1/applications/*"))
		return held == nil
	})
	cluster.Nodes[0].Stop(syscall.SIGTERM)
}
