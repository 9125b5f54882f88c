package sandbox

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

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
		_, err := unix.SysvShmGet(1, 4096, unix.IPC_CREAT|unix.IPC_EXCL|0o600)
		return err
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

// runToEnd runs a task to its end, and returns the process that was its init.
func (r rig) runToEnd(task Task, options Options, reason Reason) (*Container, *initProcess) {
	r.t.Helper()
	c := r.start(task, options)
	r.expect(c, reason)
	<-c.released
	return c, c.init
}

func TestAnInitsNextContainerFindsNothingOfTheLast(t *testing.T) {
	r := reusing(t, Config{})
	var first *initProcess
	for i := range 3 {
		c, init := r.runToEnd(Task{Payload: act("litter"), UID: uidA}, Options{Scratch: resource.MiB}, Completed)
		if first == nil {
			first = init
		} else if init != first {
			t.Fatalf("container %d got a new init", i)
		}
		_, err := os.Stat(filepath.Join(WorkDir(c.dir), "litter"))
		must(t, err)
	}
}

func TestAReusedInitKeepsTheLayersAndMeasuresAfresh(t *testing.T) {
	r := reusing(t, Config{})
	const look = `cat $DATA/name -; touch $DATA/x /usr/x /x; cut -d' ' -f5,6 /proc/self/mountinfo | sort; ls /proc/self/fd
		grep -E '^(Uid|Cap|NoNewPrivs|Seccomp:)' /proc/self/status; df /dev/shm`
	looker := func(name string) Task {
		data := t.TempDir()
		must(t, os.Chmod(data, 0o777))
		must(t, os.WriteFile(filepath.Join(data, "name"), []byte(name), 0o644))
		return Task{Payload: shell(look), Folders: map[string]string{"DATA": data}, UID: uidA, Memory: 32 * resource.MiB}
	}
	fresh, init := r.runToEnd(looker("b"), Options{Stdin: []byte("input")}, Completed)
	mustContain(t, output(fresh), "binput", "Read-only")

	hog := looker("a")
	hog.Payload, hog.Memory = shell("dd if=/dev/zero of=/dev/null bs=100M count=5"), resource.GiB
	big, _ := r.runToEnd(hog, Options{}, Completed)
	reused, _ := r.runToEnd(looker("b"), Options{Stdin: []byte("input")}, Completed)
	if big.init != init || reused.init != init {
		t.Fatal("the init was not reused")
	}
	if output(reused) != output(fresh) {
		t.Errorf("behind a new init:\n%s\nbehind a used one:\n%s", output(fresh), output(reused))
	}
	small := looker("a")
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
