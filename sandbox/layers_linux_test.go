package sandbox

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/bobbin-run/bobbin/internal/resource"
	"github.com/bobbin-run/bobbin/internal/wasm/wasmtest"
)

// Two tenants' uids.
const uidA, uidB = 200_001, 200_002

func init() {
	// reach PID prints what comes of trying to signal and to trace a process.
	actors["reach"] = func(args []string) error {
		pid, err := strconv.Atoi(args[0])
		if err != nil {
			return err
		}
		_, memErr := os.ReadFile(fmt.Sprintf("/proc/%d/environ", pid))
		fmt.Printf("signal: %v\ntrace: %v\nenviron: %v\n", unix.Kill(pid, 0), unix.PtraceSeize(pid), memErr)
		return nil
	}
	// calls prints what comes of some calls that an unprivileged process may normally make.
	actors["calls"] = func([]string) error {
		_, keyErr := unix.KeyctlGetKeyringID(unix.KEY_SPEC_THREAD_KEYRING, true)
		_, socketErr := unix.Socket(unix.AF_ALG, unix.SOCK_SEQPACKET, 0)
		child := exec.Command("/proc/self/exe")
		child.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWUSER}
		cloneErr := child.Run()
		// This flag makes Go use clone3, whose flags seccomp cannot read.
		child = exec.Command("/proc/self/exe")
		child.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWUSER | unix.CLONE_NEWTIME}
		fmt.Printf("keyctl: %v\nunshare: %v\nsocket: %v\nclone: %v\nclone3: %v\n",
			keyErr, unix.Unshare(unix.CLONE_FILES), socketErr, errors.Unwrap(cloneErr), errors.Unwrap(child.Run()))
		return nil
	}
	// unlinked fills a file that has no name.
	actors["unlinked"] = func([]string) error {
		f, err := os.Create("hidden")
		if err != nil {
			return err
		}
		defer f.Close()
		if err := os.Remove("hidden"); err != nil {
			return err
		}
		_, err = f.Write(make([]byte, 3<<20))
		time.Sleep(time.Hour)
		return err
	}
	// replace deletes this binary, then runs it in a container.
	actors["replace"] = func(args []string) error {
		r, err := Open(Config{Isolation: Monitor})
		if err != nil {
			return err
		}
		defer r.Close()
		spec, err := r.Spec(args[0], Task{Payload: act("env"), UID: uidA})
		if err = errors.Join(err, os.Remove(os.Args[0])); err != nil {
			return err
		}
		c, err := r.Start(args[0], spec, Options{})
		if err != nil {
			return err
		}
		<-c.Done()
		fmt.Println(c.exit.Reason, c.exit.Message)
		return c.Remove()
	}
}

// need skips a test of a layer that this host lacks. The guest has them all.
func (r rig) need(layers ...Layer) {
	r.t.Helper()
	for _, check := range r.Checks() {
		if !check.Available && slices.Contains(layers, check.Layer) {
			r.t.Skipf("no %s layer: %s", check.Layer, check.Detail)
		}
	}
}

// hostPIDs finds the processes that have marker among their arguments.
func hostPIDs(marker string) (pids []string) {
	paths, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, path := range paths {
		if cmdline, _ := os.ReadFile(path); slices.Contains(strings.Split(string(cmdline), "\x00"), marker) {
			pids = append(pids, filepath.Base(filepath.Dir(path)))
		}
	}
	return pids
}

// uniqueSeconds is an argument for sleep by which its process can be found.
func uniqueSeconds() string { return fmt.Sprintf("600.%d", time.Now().UnixNano()%1e9) }

// layerChecks are the checks that hold under either isolation, with or without root.
var layerChecks = map[string]func(*testing.T, rig){
	"privileges": func(t *testing.T, r rig) {
		r.need(LayerNamespaces, LayerSeccomp)
		out := r.succeed(Task{Payload: shell("cat /proc/self/status; id -u; hostname; whoami"), UID: uidA})
		uid := os.Geteuid()
		if r.host.canBecome(uidA) {
			uid = uidA
		}
		mustContain(t, out, "NoNewPrivs:\t1", "Seccomp:\t2", fmt.Sprintf("\n%d\nbobbin\nbobbin\n", uid))
		if n := len(regexp.MustCompile(`(?m)^Cap\w+:\t0+$`).FindAllString(out, -1)); n != 5 {
			t.Errorf("only %d of 5 capability sets are empty:\n%s", n, out)
		}
		const refused = ": operation not permitted\n"
		mustContain(t, r.succeed(Task{Payload: act("calls")}),
			"keyctl"+refused, "unshare"+refused, "socket: address family", "clone"+refused, "clone3"+refused)
	},
	"namespaces": func(t *testing.T, r rig) {
		r.need(LayerNamespaces)
		out := r.succeed(Task{Payload: shell("for n in pid mnt ipc uts net; do readlink /proc/self/ns/$n; done")})
		for _, kind := range []string{"pid", "mnt", "ipc", "uts", "net"} {
			ours, err := os.Readlink("/proc/self/ns/" + kind)
			if err != nil || strings.Contains(out, ours) || !strings.Contains(out, kind+":") {
				t.Errorf("the agent has %s (%v), the container:\n%s", ours, err, out)
			}
		}
	},
	"root": func(t *testing.T, r rig) {
		r.need(LayerNamespaces)
		out := r.succeed(Task{Payload: shell(`
			for path in /sys /home /root /var /run /etc/shadow /dev/kmsg /tmp/* /work/*; do test -e $path && echo sees $path; done
			for dir in / /bin /etc /dev /work /tmp /dev/shm; do touch $dir/bobbin-test 2>/dev/null && echo writes $dir; done
			grep -c cgroup /proc/mounts; head -c 3 /dev/urandom | wc -c; exec ls -1 /proc/self/fd`)})
		if want := "writes /work\nwrites /tmp\nwrites /dev/shm\n0\n3\n0\n1\n2\n3\n"; out != want { // 3 is ls's own.
			t.Errorf("got:\n%swant:\n%s", out, want)
		}
	},
	"neighbour": func(t *testing.T, r rig) {
		r.need(LayerNamespaces, LayerSeccomp)
		marker := uniqueSeconds()
		victim := r.start(Task{Payload: shell("echo private > secret; exec sleep " + marker), UID: uidA}, Options{})
		eventually(t, "the neighbour", func() bool { return len(hostPIDs(marker)) == 1 })
		mustContain(t, r.succeed(Task{Payload: act("reach", hostPIDs(marker)[0]), UID: uidB}),
			"signal: no such process", "trace: operation not permitted", "no such file")
		mustContain(t, r.succeed(Task{Payload: act("reach", "1"), UID: uidB}), "trace: operation not permitted", "permission denied")
		c := r.start(Task{Payload: Native("cat", filepath.Join(WorkDir(victim.dir), "secret")), UID: uidB}, Options{})
		r.expect(c, Failed)
		mustContain(t, output(c), "No such file")
	},
	"files": func(t *testing.T, r rig) {
		r.need(LayerFiles)
		module, secret := r.compile(wasmtest.Command{}).module, filepath.Join(t.TempDir(), "secret")
		must(t, os.WriteFile(secret, []byte("private"), 0o644))
		out := r.succeed(Task{UID: uidA, Folders: map[string]string{"MODULE": module}, Env: []string{"SECRET=" + secret}, Payload: shell(`
			exec 2>/dev/null
			for f in $MODULE/compiled/*/*; do cat $f > copy && echo reads; (echo >> $f) && echo writes; rm -f $f && echo removes; done
			touch $MODULE/new && echo creates
			mv copy $TMPDIR && echo moves
			cat $SECRET; true`)})
		if out != "reads\nmoves\n" {
			t.Errorf("with the compilation cache, a task:\n%s", out)
		}
	},
	"guest's links": func(t *testing.T, r rig) {
		const success, eperm = 0, 63 // in WASI
		for target, want := range map[string]int{".": success, "..": eperm, "../etc/passwd": eperm, "../stdout": eperm} {
			if exit := r.wait(r.start(Task{Payload: r.compile(wasmtest.OpenThroughLink(target))}, Options{})); exit.Code != want {
				t.Errorf("opening a link to %s: %+v, want errno %d", target, exit, want)
			}
		}
	},
	"network": func(t *testing.T, r rig) {
		r.need(LayerNetwork)
		server, err := net.Listen("tcp", "127.0.0.1:0")
		must(t, err)
		defer server.Close()
		dial := act("dial", server.Addr().String())
		r.expect(r.start(Task{Payload: dial}, Options{}), Failed)
		c := r.start(Task{Payload: dial, HostNetwork: true}, Options{})
		r.expect(c, Completed)
		if slices.Contains(c.Layers(), LayerNetwork) {
			t.Errorf("a container on the host's network claims %v", c.Layers())
		}
	},
	"daemon": func(t *testing.T, r rig) {
		marker := uniqueSeconds()
		script := "(setsid sleep " + marker + " > /dev/null 2>&1 &); until test -e go; do sleep 0.05; done"
		c := r.start(Task{Payload: shell(script)}, Options{})
		eventually(t, "the daemon", func() bool { return len(hostPIDs(marker)) > 0 })
		must(t, os.WriteFile(filepath.Join(WorkDir(c.dir), "go"), nil, 0o644))
		r.expect(c, Completed)
		if left := hostPIDs(marker); left != nil {
			t.Errorf("the daemon lives on as %v", left)
		}
	},
	"deleted scratch file": func(t *testing.T, r rig) {
		if exit := r.expect(r.start(Task{Payload: act("unlinked")}, Options{Scratch: resource.MiB}), Failed); exit.Limit != LimitDisk {
			t.Errorf("got %+v", exit)
		}
	},
}

func testLayers(t *testing.T, runtime *Runtime, names ...string) {
	t.Helper()
	for name, check := range layerChecks {
		if names == nil || slices.Contains(names, name) {
			t.Run(name, func(t *testing.T) { check(t, rig{runtime, t}) })
		}
	}
}

func TestLayers(t *testing.T) { testLayers(t, monitored(t).Runtime) }

// layersWithoutNamespaces are those that Landlock, seccomp and init itself keep up.
var layersWithoutNamespaces = []string{"files", "guest's links", "network", "daemon", "deleted scratch file"}

func TestLayersWithoutNamespaces(t *testing.T) {
	r := monitored(t)
	r.host.namespaces = errors.New("none in this test")
	testLayers(t, r.Runtime, layersWithoutNamespaces...)

	c := r.start(Task{Payload: act("parent", "hold", "100"), Memory: 64 * resource.MiB}, Options{})
	r.expect(c, OutOfMemory)
	if slices.Contains(c.Layers(), LayerNamespaces) {
		t.Errorf("it claims %v", c.Layers())
	}
}

func TestUIDWithoutNamespacesNeedsAWayIn(t *testing.T) {
	r := monitored(t)
	r.need(LayerUID)
	r.host.namespaces = errors.New("none in this test")
	for _, mode := range []os.FileMode{0o700, 0o711} {
		dir := t.TempDir()
		must(t, os.Chmod(filepath.Dir(dir), mode))
		open := reachable(dir) && r.host.canBecome(uidA)
		c := r.startIn(dir, Task{Payload: shell("touch $HOME/a $TMPDIR/b && id -u"), UID: uidA}, Options{})
		r.expect(c, Completed)
		if got := output(c) == fmt.Sprintln(uidA); got != open || slices.Contains(c.Layers(), LayerUID) != open {
			t.Errorf("below a folder of mode %v: uid %s with %v", mode, output(c), c.Layers())
		}
	}
}

func TestOperatorsFolders(t *testing.T) {
	tools := t.TempDir()
	tool := filepath.Join(tools, "tool")
	must(t, errors.Join(os.WriteFile(tool, []byte("#!/bin/sh\necho found"), 0o600), os.Chmod(tool, 0o755), os.Chmod(tools, 0o755)))
	r := newRig(t, Config{Isolation: Monitor, SystemFolders: []string{tools}})
	mustContain(t, r.succeed(Task{Payload: Native(tool)}), "found")

	for _, folder := range []string{"/", "relative", filepath.Join(tools, "missing")} {
		_, err := Open(Config{Isolation: Monitor, SystemFolders: []string{folder}})
		mustContain(t, fmt.Sprint(err), "system folder")
	}
}

func TestSelfRunsFromAPrivateDeletedBinary(t *testing.T) {
	binary, err := os.ReadFile("/proc/self/exe")
	must(t, err)
	private := filepath.Join(t.TempDir(), "agent")
	// No fork may hold the file open for writing while it is executed.
	syscall.ForkLock.RLock()
	err = os.WriteFile(private, binary, 0o700)
	syscall.ForkLock.RUnlock()
	must(t, err)
	out, err := exec.Command(private, "act", "replace", t.TempDir()).CombinedOutput()
	if err != nil || !strings.HasPrefix(string(out), "completed") {
		t.Errorf("%v: %s", err, out)
	}
}

func TestInheritedDescriptorsStayOut(t *testing.T) {
	const stray = 200
	fd, err := unix.FcntlInt(os.Stderr.Fd(), unix.F_DUPFD, stray)
	must(t, err)
	defer unix.Close(fd)
	monitored(t).succeed(Task{Payload: shell(fmt.Sprintf("test -e /proc/self/fd/1 -a ! -e /proc/self/fd/%d", fd))})
}
