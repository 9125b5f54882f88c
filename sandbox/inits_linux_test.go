package sandbox

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/bobbin-run/bobbin/internal/resource"
)

func init() {
	// litter fails if it finds anything that it leaves itself.
	actors["litter"] = func([]string) error {
		for _, dir := range []string{"/work", "/tmp", "/dev/shm"} {
			if err := os.Mkdir(dir+"/litter", 0o700); err != nil {
				return err
			}
		}
		return nil
	}
	// Each of these fails if it finds what it leaves, too.
	actors["shm"] = func([]string) error {
		_, err := unix.SysvShmGet(1, 4096, unix.IPC_CREAT|unix.IPC_EXCL|0o600)
		return err
	}
	actors["queue"] = func([]string) error {
		name := []byte("litter\x00")
		flags := uintptr(unix.O_CREAT | unix.O_EXCL | unix.O_RDWR)
		_, _, errno := unix.Syscall6(unix.SYS_MQ_OPEN, uintptr(unsafe.Pointer(&name[0])), flags, 0o600, 0, 0, 0)
		if errno != 0 && errno != unix.ENOSYS {
			return errno
		}
		return nil
	}
	// connect leaves a port in TIME_WAIT.
	actors["connect"] = func([]string) error {
		listener, err := net.Listen("tcp", "127.0.0.1:8000")
		if err == nil {
			_, err = net.Dial("tcp", listener.Addr().String())
		}
		return err
	}
}

// reusing returns a runtime whose inits wait for as long as a test may take.
func reusing(t *testing.T, config Config) rig {
	config.Isolation = Monitor
	r := newRig(t, config)
	r.need(LayerNamespaces, LayerUID)
	r.idleTime = patience
	return r
}

// A finished is a container that has been removed.
type finished struct {
	*Container
	output string
}

// runToEnd runs a task in a folder beside the last one's, removes it, and returns the process that was its init.
func (r rig) runToEnd(task Task, options Options, reason Reason) (finished, *initProcess) {
	r.t.Helper()
	c := r.start(task, options)
	r.expect(c, reason)
	defer func() { must(r.t, c.Remove()) }()
	return finished{c, output(c)}, c.init
}

func TestAnInitsNextContainerFindsNothingOfTheLast(t *testing.T) {
	r := reusing(t, Config{})
	_, first := r.runToEnd(Task{Payload: act("litter"), UID: uidA}, Options{Scratch: resource.MiB}, Completed)
	for i := range 3 {
		if _, init := r.runToEnd(Task{Payload: act("litter"), UID: uidA}, Options{}, Completed); init != first {
			t.Fatalf("container %d got a new init", i)
		}
	}
}

func TestAReusedFolderHasOnlyTheFilesThatWerePlacedForIt(t *testing.T) {
	r := reusing(t, Config{})
	_, first := r.runToEnd(Task{Payload: shell("mkdir -p a/b; chmod 0 a; echo 1 >placed"), UID: uidA}, Options{}, Completed)
	dir := r.t.TempDir()
	must(t, os.Mkdir(WorkDir(dir), 0o700))
	must(t, os.WriteFile(filepath.Join(WorkDir(dir), "placed"), []byte("2\n"), 0o600))
	c := r.startIn(dir, Task{Payload: shell("ls -A . /tmp; cat placed"), UID: uidA}, Options{})
	r.expect(c, Completed)
	if want := ".:\nplaced\n\n/tmp:\n2\n"; c.init != first || output(c) != want {
		t.Errorf("reused: %v; it printed %q", c.init == first, output(c))
	}
}

func TestAReusedInitKeepsTheLayersAndMeasuresAfresh(t *testing.T) {
	r := reusing(t, Config{})
	const look = `cat $DATA/name -; touch $DATA/x /usr/x /x; cut -d' ' -f5,6 /proc/self/mountinfo | sort; ls /proc/self/fd
		grep -E '^(Uid|Cap|NoNewPrivs|Seccomp:)' /proc/self/status; df /dev/shm`
	data := t.TempDir()
	must(t, os.Chmod(data, 0o777))
	must(t, os.WriteFile(filepath.Join(data, "name"), []byte("b"), 0o644))
	looker := func() Task {
		return Task{Payload: shell(look), Folders: map[string]string{"DATA": data}, UID: uidA, Memory: 32 * resource.MiB}
	}
	fresh, init := r.runToEnd(looker(), Options{Stdin: []byte("input")}, Completed)
	mustContain(t, fresh.output, "binput", "Read-only")

	hog := looker()
	hog.Payload, hog.Memory = shell("dd if=/dev/zero of=/dev/null bs=100M count=5"), resource.GiB
	big, _ := r.runToEnd(hog, Options{}, Completed)
	reused, _ := r.runToEnd(looker(), Options{Stdin: []byte("input")}, Completed)
	if big.init != init || reused.init != init {
		t.Fatal("the init was not reused")
	}
	if reused.output != fresh.output {
		t.Errorf("behind a new init:\n%s\nbehind a used one:\n%s", fresh.output, reused.output)
	}
	small := looker()
	small.Payload, small.Memory = Native("true"), resource.GiB
	c, _ := r.runToEnd(small, Options{}, Completed)
	if got, before := c.exit.Usage, big.exit.Usage; c.init != init || got.CPU >= before.CPU || got.PeakMemory >= before.PeakMemory/2 {
		t.Errorf("true used %+v after a container that used %+v", got, before)
	}

	small.Payload = Native("sleep", "1000")
	if _, last := r.runToEnd(small, Options{Timeout: time.Millisecond}, Timeout); last != init {
		t.Error("the init was not reused")
	}
}

func TestWhenAnInitIsNotReused(t *testing.T) {
	plain := Task{Payload: Native("true"), UID: uidA}
	for name, pair := range map[string][2]Task{
		"another user":       {plain, {Payload: plain.Payload, UID: uidB}},
		"the shared account": {{Payload: plain.Payload}, {Payload: plain.Payload}},
		"another network":    {{Payload: plain.Payload, UID: uidA, HostNetwork: true}, plain},
		"other folders":      {plain, {Payload: act("env"), UID: uidA}},
		"shared memory":      {{Payload: act("shm"), UID: uidA}, {Payload: act("shm"), UID: uidA}},
		"a changed mode":     {{Payload: shell("chmod 777 /tmp"), UID: uidA}, plain},
		"used loopback":      {{Payload: act("connect"), UID: uidA}, {Payload: act("connect"), UID: uidA}},
	} {
		t.Run(name, func(t *testing.T) {
			r := reusing(t, Config{})
			_, first := r.runToEnd(pair[0], Options{}, Completed)
			if _, second := r.runToEnd(pair[1], Options{}, Completed); first == second {
				t.Error("it was")
			}
		})
	}
	t.Run("a system folder inside a private one", func(t *testing.T) {
		folder, err := os.MkdirTemp("/tmp", "bobbin-test-")
		must(t, err)
		defer os.Remove(folder)
		r := reusing(t, Config{SystemFolders: []string{folder}})
		for range 2 {
			r.runToEnd(Task{Payload: Native("test", "-d", folder), UID: uidA}, Options{}, Completed)
		}
	})
	t.Run("a message queue", func(t *testing.T) {
		r := reusing(t, Config{})
		for range 2 {
			r.runToEnd(Task{Payload: act("queue"), UID: uidA}, Options{}, Completed)
		}
	})
	t.Run("it has died", func(t *testing.T) {
		r := reusing(t, Config{})
		_, init := r.runToEnd(plain, Options{}, Completed)
		must(t, init.Kill())
		_, err := init.Wait()
		must(t, err)
		r.runToEnd(plain, Options{}, Completed)
	})
}

func TestIdleInitsEnd(t *testing.T) {
	lives := func(init *initProcess) bool { return init.Signal(unix.Signal(0)) == nil }
	r := reusing(t, Config{})
	var inits []*initProcess
	for uid := range uint32(2) {
		_, init := r.runToEnd(Task{Payload: Native("true"), UID: uidA + uid}, Options{}, Completed)
		inits, r.idleTime = append(inits, init), time.Millisecond
	}
	eventually(t, fmt.Sprint("the end of an init after ", r.idleTime), func() bool { return !lives(inits[1]) })
	if !lives(inits[0]) {
		t.Error("the other did not wait")
	}
	must(t, r.Close())
	if slices.ContainsFunc(inits, lives) {
		t.Error("an init has outlived the runtime")
	}
}

func TestAContainerOfAReusedInitIsAdopted(t *testing.T) {
	r := reusing(t, Config{})
	_, init := r.runToEnd(Task{Payload: Native("true"), UID: uidA}, Options{}, Completed)
	c := r.start(Task{Payload: shell("echo ready; exec sleep 1000"), UID: uidA}, Options{})
	r.awaitOutput(c, "ready")
	must(t, r.Close())
	if c.init != init {
		t.Fatal("the init was not reused")
	}
	next := monitored(t)
	adopted, _, err := next.Adopt(c.dir)
	must(t, err)
	adopted.Stop()
	next.expect(adopted, Killed)
}
