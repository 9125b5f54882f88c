//go:build guest

package sandbox

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/bobbin-run/bobbin/internal/resource"
	"github.com/bobbin-run/bobbin/internal/wasm/wasmtest"
)

func requireGuest(t *testing.T) {
	t.Helper()
	if os.Getenv("BOBBIN_GUEST") != "1" {
		t.Fatal("this test changes cgroups and runs fork bombs: use `go run ./test/qemu`")
	}
}

func enforced(t *testing.T, config Config) rig {
	t.Helper()
	requireGuest(t)
	config.Isolation = Cgroup
	return newRig(t, config)
}

// spinners print "ready", then use all the CPU that they can get.
func spinners(r rig) map[string]Payload {
	return map[string]Payload{
		"native": shell("echo ready; while :; do :; done"),
		"wasm":   r.compile(wasmtest.Command{Data: "ready", Body: slices.Concat(wasmtest.Write(1, 5), wasmtest.Spin)}),
	}
}

func TestGuestUnderWasmtime(t *testing.T) {
	requireGuest(t)
	t.Setenv(WasmtimeVariable, "/bin/runner")
	t.Run("hogs", TestGuestHogIsKilledAndItsNeighbourFinishes)
	t.Run("quota", TestGuestQuota)
	t.Run("exits", TestWasmExit)
}

func TestGuestLayers(t *testing.T) {
	r := enforced(t, Config{})
	testLayers(t, r.Runtime)
	c := r.start(Task{Payload: Native("true"), Memory: resource.GiB, CPU: resource.Core, Pids: 10, UID: uidA}, Options{})
	want := []Layer{LayerMemory, LayerCPU, LayerPids, LayerUID, LayerNamespaces, LayerFiles, LayerNetwork, LayerPrivileges, LayerSeccomp}
	r.expect(c, Completed)
	if !slices.Equal(c.Layers(), want) || c.Isolation() != Cgroup {
		t.Errorf("got %s with %v", c.Isolation(), c.Layers())
	}
}

func TestGuestUIDWithoutNamespaces(t *testing.T) {
	requireGuest(t)
	TestUIDWithoutNamespacesNeedsAWayIn(t) // Skipped wherever the tests do not run as root.
}

// The tests of init reuse are skipped wherever the tests do not run as root.
func TestGuestInitReuse(t *testing.T) {
	requireGuest(t)
	t.Run("finds nothing", TestAnInitsNextContainerFindsNothingOfTheLast)
	t.Run("keeps the layers", TestAReusedInitKeepsTheLayersAndMeasuresAfresh)
	t.Run("not reused", TestWhenAnInitIsNotReused)
	t.Run("idle", TestIdleInitsEnd)
	t.Run("adopted", TestAContainerOfAReusedInitIsAdopted)
}

func TestGuestRootPayloadCannotChangeKernelSettings(t *testing.T) {
	requireGuest(t)
	r := monitored(t)
	r.host.ids = nil // as without CAP_SETUID
	c := r.start(Task{Payload: shell("id -u; echo core > /proc/sys/kernel/core_pattern")}, Options{})
	r.expect(c, Failed)
	mustContain(t, output(c), "0\n", "Read-only")
}

func TestGuestHogIsKilledAndItsNeighbourFinishes(t *testing.T) {
	const limit = 64 * resource.MiB
	r := enforced(t, Config{})
	neighbour := r.start(Task{Payload: shell("until test -e go; do sleep 0.2; done"), Memory: limit, UID: uidB}, Options{})
	for name, hog := range map[string]Payload{
		"native": Native("dd", "if=/dev/zero", "of=/dev/null", "bs=500M"),
		"child":  shell("dd if=/dev/zero of=/dev/null bs=500M; sleep 1000"),
		"wasm":   r.compile(wasmtest.Command{Body: wasmtest.Hog(true)}),
	} {
		exit := r.expect(r.start(Task{Payload: hog, Memory: limit, UID: uidA}, Options{}), OutOfMemory)
		if u := exit.Usage; u.OOMKills == 0 || u.PeakMemory < limit-resource.MiB || u.PeakMemory > limit+resource.MiB || exit.Code != 137 {
			t.Errorf("%s: %+v", name, exit)
		}
	}
	// A guest is also held to its limit in memory that it has not touched.
	r.expect(r.start(Task{Payload: r.compile(wasmtest.Command{Body: wasmtest.Hog(false)}), Memory: limit}, Options{}), OutOfMemory)
	// The same signal from anyone else is no OOM kill.
	r.expect(r.start(Task{Payload: shell("kill -KILL $$"), Memory: limit}, Options{}), Failed)

	must(t, os.WriteFile(filepath.Join(WorkDir(neighbour.dir), "go"), nil, 0o644))
	r.expect(neighbour, Completed)
}

func TestGuestLimitsTooSmallToStartIn(t *testing.T) {
	r := enforced(t, Config{})
	for _, limit := range []resource.Bytes{1, 16 * resource.KiB, 64 * resource.KiB} {
		for _, payload := range []Payload{shell("sleep 1000"), act("hold", "1")} {
			r.expect(r.start(Task{Payload: payload, Memory: limit, UID: uidA}, Options{}), OutOfMemory)
		}
	}
	r.succeed(Task{Payload: Native("true"), Pids: 1, CPU: resource.Core, UID: uidA})
}

func TestGuestContainersLeaveTheReserve(t *testing.T) {
	requireGuest(t)
	r := enforced(t, Config{Reserve: memoryAvailable(cgroupMount) - 48*resource.MiB})
	exit := r.expect(r.start(Task{Payload: Native("dd", "if=/dev/zero", "of=/dev/null", "bs=500M")}, Options{}), OutOfMemory)
	if exit.Usage.PeakMemory > 56*resource.MiB {
		t.Errorf("got %+v", exit)
	}
}

// cores measures the containers' CPU use over some seconds.
func cores(r rig, containers ...*Container) []float64 {
	const window = 4 * time.Second
	for _, c := range containers {
		r.awaitOutput(c, "ready")
	}
	used, since := make([]float64, len(containers)), make([]time.Time, len(containers))
	for i, c := range containers {
		used[i], since[i] = -c.Usage().CPU.Seconds(), time.Now()
	}
	time.Sleep(window)
	for i, c := range containers {
		used[i] = (used[i] + c.Usage().CPU.Seconds()) / time.Since(since[i]).Seconds()
	}
	return used
}

func within10Percent(got, want float64) bool { return math.Abs(got-want) <= want/10 }

func TestGuestQuota(t *testing.T) {
	r := enforced(t, Config{})
	for name, spinner := range spinners(r) {
		c := r.start(Task{Payload: spinner, CPU: resource.Core / 4}, Options{})
		got := cores(r, c)[0]
		c.Kill()
		usage := r.expect(c, Killed).Usage
		t.Logf("%s: %.3f cores", name, got)
		if !within10Percent(got, 0.25) || usage.Throttled == 0 || usage.Pressure.CPU == 0 {
			t.Errorf("%s: want 0.25 cores, throttling and pressure; got %.3f, %+v", name, got, usage)
		}
	}
}

func TestGuestBurstSplitsACoreByWeight(t *testing.T) {
	r := enforced(t, Config{Burst: true})
	for name, spinner := range spinners(r) {
		// Containers inherit the affinity of the thread that starts them.
		var all, one unix.CPUSet
		one.Set(1)
		runtime.LockOSThread()
		must(t, unix.SchedGetaffinity(0, &all))
		must(t, unix.SchedSetaffinity(0, &one))
		light := r.start(Task{Payload: spinner, CPU: 100}, Options{})
		heavy := r.start(Task{Payload: spinner, CPU: 300}, Options{})
		must(t, unix.SchedSetaffinity(0, &all))
		runtime.UnlockOSThread()

		got := cores(r, light, heavy)
		t.Logf("%s: %.3f and %.3f cores", name, got[0], got[1])
		if !within10Percent(got[0], 0.25) || !within10Percent(got[1], 0.75) {
			t.Errorf("%s: want 0.25 and 0.75 cores, got %.3f", name, got)
		}
		must(t, light.Remove())
		must(t, heavy.Remove())
	}
}

const forkBomb = "bomb() { bomb | bomb & sleep 1000; }; bomb"

func TestGuestForkingStopsAtThePidsLimit(t *testing.T) {
	r := enforced(t, Config{})
	c := r.start(Task{Payload: shell("(" + forkBomb + ") & exec sleep 1000"), Pids: 20}, Options{})
	r.awaitOutput(c, "can't fork")
	if peak := readControl(c.plan.Cgroup, "pids.peak"); !slices.Equal(peak, []string{"20"}) {
		t.Errorf("at most %v processes, want 20", peak)
	}
	c.Stop()
	r.expect(c, Killed)

	exit := r.expect(r.start(Task{Payload: shell("while :; do sleep 1000 & done"), Pids: 20}, Options{}), Failed)
	if exit.Limit != LimitPids {
		t.Errorf("got %+v", exit)
	}
}

func TestGuestMonitorEndsAForkBomb(t *testing.T) {
	requireGuest(t)
	r := monitored(t)
	if exit := r.expect(r.start(Task{Payload: shell(forkBomb), Pids: 20, UID: uidA}, Options{}), Failed); exit.Limit != LimitPids {
		t.Errorf("got %+v", exit)
	}
}

func TestGuestIOLimit(t *testing.T) {
	r := enforced(t, Config{IO: IOLimits{Write: resource.MiB}})
	c := r.start(Task{Payload: Native("dd", "if=/dev/zero", "of=file", "bs=64k", "count=48", "oflag=direct")}, Options{})
	exit := r.expect(c, Completed)
	if exit.Wall < 2500*time.Millisecond || exit.Usage.Pressure.IO == 0 || !slices.Contains(c.Layers(), LayerIO) {
		t.Errorf("3 MiB at 1 MiB a second: %+v with %v", exit, c.Layers())
	}
}

func TestGuestAdopt(t *testing.T) {
	requireGuest(t)
	before := traces(t)
	t.Run("restart", func(t *testing.T) { testAdopt(t, Config{Isolation: Cgroup, Name: "node"}) })
	if after := traces(t); !slices.Equal(before["cgroups"], after["cgroups"]) {
		t.Errorf("cgroups: %v, then %v", before["cgroups"], after["cgroups"])
	}
}

// traces lists what containers could leave behind.
func traces(t *testing.T) map[string][]string {
	t.Helper()
	found := map[string][]string{}
	must(t, filepath.WalkDir(cgroupMount, func(path string, entry os.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			found["cgroups"] = append(found["cgroups"], path)
		}
		return err
	}))
	mounts, err := os.ReadFile("/proc/self/mountinfo")
	must(t, err)
	found["mounts"] = strings.Split(string(mounts), "\n")
	stats, _ := filepath.Glob("/proc/[0-9]*/stat")
	for _, path := range stats {
		const kthreadd = "2"
		stat, _ := os.ReadFile(path)
		if name, rest, ok := strings.Cut(string(stat), ") "); ok && strings.Fields(rest)[1] != kthreadd {
			found["processes"] = append(found["processes"], name)
		}
	}
	descriptors, _ := filepath.Glob("/proc/self/fd/*")
	for _, path := range descriptors {
		if target, err := os.Readlink(path); err == nil {
			found["descriptors"] = append(found["descriptors"], target)
		}
	}
	return found
}

func TestGuestNothingIsLeftAfter200Containers(t *testing.T) {
	must(t, enforced(t, Config{}).Close()) // The Go runtime opens its own descriptors on first use.
	before := traces(t)
	r, parent := enforced(t, Config{}), t.TempDir()
	kinds := []struct {
		payload Payload
		timeout time.Duration
		want    Reason
	}{
		{Native("true"), 0, Completed},
		{r.compile(wasmtest.Command{}), 0, Completed},
		{Native("no-such-program"), 0, Failed},
		{shell("setsid sleep 1000 & exit 1"), 0, Failed},
		{Native("sleep", "1000"), time.Millisecond, Timeout},
	}
	var group errgroup.Group
	group.SetLimit(3)
	for i := range 200 {
		kind, dir := kinds[i%len(kinds)], filepath.Join(parent, fmt.Sprint(i))
		door, agent := doorPair(t)
		group.Go(func() error {
			defer door.Close()
			defer agent.Close()
			spec, err := r.Spec(dir, Task{Payload: kind.payload, Memory: 64 * resource.MiB, CPU: resource.Core, Pids: 64, UID: uidA})
			if err != nil {
				return err
			}
			options := Options{Timeout: kind.timeout, Door: door, AgentDoor: agent, Stdin: []byte("x"), Scratch: resource.GiB}
			c, err := r.Start(dir, spec, options)
			if err != nil {
				return err
			}
			if exit, _ := c.Wait(t.Context()); exit.Reason != kind.want {
				t.Errorf("container %d: %+v, want %s", i, exit, kind.want)
			}
			return c.Remove()
		})
	}
	must(t, group.Wait())
	must(t, r.Close())
	if diff := cmp.Diff(before, traces(t)); diff != "" {
		t.Errorf("left behind:\n%s", diff)
	}
	must(t, os.Remove(parent)) // Only if it is empty.
}
