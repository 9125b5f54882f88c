//go:build guest

package sandbox

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/bobbin-run/bobbin/internal/resource"
	"github.com/bobbin-run/bobbin/internal/wasm/wasmtest"
)

// A unit is a cgroup as systemd would set it up for a service or a session.
type unit struct {
	// controllers are those that its parent offers.
	controllers string
	// uid runs the test. With delegate, it also owns the group.
	uid      int
	delegate bool
	// leaf is a group below it for the test to start in.
	leaf string
}

const user = 1000

// enter runs the calling test again in a new process inside the unit, where it
// returns true. It then checks that the test left the unit as it found it.
func (u unit) enter(t *testing.T) bool {
	t.Helper()
	requireGuest(t)
	if os.Getenv("IN_UNIT") != "" {
		return true
	}
	slice := filepath.Join(cgroupMount, "test.slice")
	group := filepath.Join(slice, "test.service")
	start := filepath.Join(group, u.leaf)
	must(t, os.MkdirAll(start, 0o755))
	defer func() {
		for path := start; path != cgroupMount; path = filepath.Dir(path) {
			if err := os.Remove(path); err != nil {
				t.Errorf("%v, with children %v", err, childGroups(path))
			}
		}
	}()
	enableControllers(cgroupMount)
	must(t, writeControl(slice, "cgroup.subtree_control", u.controllers))
	if u.delegate {
		for _, name := range []string{".", "cgroup.procs", "cgroup.subtree_control", "cgroup.threads"} {
			must(t, errors.Join(os.Chown(filepath.Join(group, name), u.uid, u.uid), os.Chown(filepath.Join(start, name), u.uid, u.uid)))
		}
	}
	dir, err := os.Open(start)
	must(t, err)
	defer dir.Close()
	cmd := exec.Command(os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), "IN_UNIT=1")
	cmd.SysProcAttr = &syscall.SysProcAttr{
		UseCgroupFD: true, CgroupFD: int(dir.Fd()),
		Credential: &syscall.Credential{Uid: uint32(u.uid), Gid: uint32(u.uid)},
	}
	out, err := cmd.CombinedOutput()
	if err != nil || !strings.Contains(string(out), "--- PASS: "+t.Name()) || strings.Contains(string(out), "--- SKIP") {
		t.Errorf("%v:\n%s", err, out)
	}
	return false
}

const (
	allControllers = "+cpu +io +memory +pids"
	unitPath       = cgroupMount + "/test.slice/test.service"
)

// checkEnforces also wants the container's group to lie below the unit.
func checkEnforces(t *testing.T, r rig) *Container {
	t.Helper()
	hog := r.compile(wasmtest.Command{Body: wasmtest.Hog(true)})
	c := r.start(Task{Payload: hog, Memory: 32 * resource.MiB, CPU: resource.Core, Pids: 64}, Options{})
	if exit := r.expect(c, OutOfMemory); exit.Usage.OOMKills == 0 || filepath.Dir(filepath.Dir(c.plan.Cgroup)) != unitPath {
		t.Errorf("%+v in %s", exit, c.plan.Cgroup)
	}
	return c
}

func TestGuestDelegatedService(t *testing.T) {
	if !(unit{controllers: allControllers, delegate: true}).enter(t) {
		return
	}
	// Two nodes in one process, as in a local cluster.
	first, second := enforced(t, Config{Name: "1"}), enforced(t, Config{Name: "2"})
	if own, _ := ownCgroup(); own != unitPath+"/agent" {
		t.Errorf("the agent is in %s", own)
	}
	must(t, first.Close())
	must(t, checkEnforces(t, second).Remove())
	must(t, second.Close())
	if own, _ := ownCgroup(); own != unitPath {
		t.Errorf("after Close, the agent is in %s", own)
	}
}

func TestGuestDelegateSubgroup(t *testing.T) {
	if (unit{controllers: allControllers, uid: user, delegate: true, leaf: "agent"}).enter(t) {
		checkEnforces(t, enforced(t, Config{}))
	}
}

// A terminal's scope, shared with a shell, below a slice that the user owns.
func TestGuestRootlessSession(t *testing.T) {
	if !(unit{controllers: "+memory +pids", uid: user, delegate: true, leaf: "terminal.scope"}).enter(t) {
		return
	}
	shell := exec.Command("sleep", "1000")
	must(t, shell.Start())
	defer func() { _, _ = shell.Process.Kill(), shell.Wait() }()

	r := enforced(t, Config{})
	want := []Layer{LayerMemory, LayerPids, LayerNamespaces, LayerFiles, LayerNetwork, LayerPrivileges, LayerSeccomp}
	if got := checkEnforces(t, r).Layers(); !slices.Equal(got, want) {
		t.Errorf("layers %v, want %v", got, want)
	}
	mustContain(t, fmt.Sprint(r.Checks()), "the cpu controller is not delegated", "Delegate=cpu")
	testLayers(t, r.Runtime)
}

func TestGuestRootlessWithoutUserNamespaces(t *testing.T) {
	requireGuest(t)
	if os.Geteuid() == 0 {
		const sysctl = "/proc/sys/user/max_user_namespaces"
		old, err := os.ReadFile(sysctl)
		must(t, errors.Join(err, os.WriteFile(sysctl, []byte("0"), 0)))
		defer func() { must(t, os.WriteFile(sysctl, old, 0)) }()
	}
	if !(unit{controllers: allControllers, uid: user, delegate: true}).enter(t) {
		return
	}
	strict, dir := enforced(t, Config{}), t.TempDir()
	checkEnforces(t, strict)
	for _, payload := range []Payload{Native("true"), Parent()} {
		spec, err := strict.Spec(dir, Task{Payload: payload})
		must(t, err)
		if _, err := strict.Start(dir, spec, Options{}); !errors.Is(err, ErrUnconfined) {
			t.Errorf("payload %v under isolation cgroup: %v", payload, err)
		}
	}

	lenient := newRig(t, Config{Isolation: Auto})
	mustContain(t, fmt.Sprint(lenient.Isolation(), lenient.Checks()), "cgroup", "user.max_user_namespaces", "Landlock")
	testLayers(t, lenient.Runtime, layersWithoutNamespaces...)
}

func TestGuestNoDelegation(t *testing.T) {
	if !(unit{controllers: allControllers, uid: user}).enter(t) {
		return
	}
	_, err := Open(Config{})
	mustContain(t, fmt.Sprint(err), "may not write its cgroup", "bobbin doctor")
	isolation, checks, err := Probe()
	must(t, err)
	mustContain(t, fmt.Sprint(isolation, checks), "monitor", "Delegate=yes")

	r := newRig(t, Config{Isolation: Auto})
	hog := r.compile(wasmtest.Command{Body: wasmtest.Hog(true)})
	r.expect(r.start(Task{Payload: hog, Memory: 32 * resource.MiB}, Options{}), OutOfMemory)
}
