package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/bobbin-run/bobbin/internal/wasm"
	"github.com/bobbin-run/bobbin/internal/wasm/wasmtest"
	"github.com/bobbin-run/bobbin/sandbox/internal/pid1"
)

// actors are what the test binary does as the payload Self("act", NAME, ARG...).
var actors = map[string]func(args []string) error{
	// hold MIB touches that much memory, and keeps it.
	"hold": func(args []string) error {
		mib, err := strconv.Atoi(args[0])
		if err != nil {
			return err
		}
		memory := make([]byte, mib<<20)
		for i := 0; i < len(memory); i += 4096 {
			memory[i] = 1
		}
		fmt.Println("ready")
		time.Sleep(time.Hour)
		runtime.KeepAlive(memory)
		return nil
	},
	// parent ARG... runs another actor as its child, and outlives it.
	"parent": func(args []string) error {
		child := exec.Command("/proc/self/exe", append([]string{"act"}, args...)...)
		if runtime.GOOS != "linux" {
			child.Path, _ = os.Executable()
		}
		child.Stdout = os.Stdout
		fmt.Println(child.Run())
		time.Sleep(time.Hour)
		return nil
	},
	"stubborn": func([]string) error {
		signal.Ignore(syscall.SIGTERM)
		fmt.Println("ready")
		time.Sleep(time.Hour)
		return nil
	},
	// door echoes datagrams.
	"door": func([]string) error {
		door := os.NewFile(3, "door")
		_, err := io.Copy(struct{ io.Writer }{door}, struct{ io.Reader }{door})
		return err
	},
	"dial": func(args []string) error {
		_, err := net.Dial("tcp", args[0])
		return err
	},
	// exhausted fails as a worker does whose guest was refused memory.
	"exhausted": func([]string) error {
		self, err := ownProgram()
		if err != nil {
			return err
		}
		if out, err := exec.Command(self, "act", "child").CombinedOutput(); err != nil {
			return fmt.Errorf("%w: %s", err, out)
		}
		ReportOutOfMemory(wasm.ErrOutOfMemory)
		return wasm.ErrOutOfMemory
	},
	"child": func([]string) error {
		if info, err := os.NewFile(pid1.ReportFD, "report").Stat(); err == nil && info.Mode().Type() == os.ModeNamedPipe {
			return errors.New("a child can write reports")
		}
		return nil
	},
	"env": func([]string) error {
		_, err := fmt.Println(strings.Join(os.Environ(), "\n"))
		return err
	},
}

func TestMain(m *testing.M) {
	if len(os.Args) > 2 && os.Args[1] == "act" {
		if err := actors[os.Args[2]](os.Args[3:]); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	m.Run()
}

func act(args ...string) Payload { return Self(append([]string{"act"}, args...)...) }

func shell(script string) Payload { return Native("sh", "-c", script) }

// patience is how long a test waits for what should happen at once.
const patience = 2 * time.Minute

// A rig is a runtime whose containers end with the test.
type rig struct {
	*Runtime
	t testing.TB
}

func newRig(t testing.TB, config Config) rig {
	t.Helper()
	config.Wasmtime = os.Getenv(WasmtimeVariable) // With it, the tests of wasm are those of the other engine.
	r, err := Open(config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := r.Close(); err != nil {
			t.Error(err)
		}
	})
	return rig{r, t}
}

// monitored leaves the cgroups of the machine that runs the tests alone.
func monitored(t testing.TB) rig { return newRig(t, Config{Isolation: Monitor}) }

func (r rig) start(task Task, options Options) *Container {
	r.t.Helper()
	return r.startIn(r.t.TempDir(), task, options)
}

func (r rig) startIn(dir string, task Task, options Options) *Container {
	r.t.Helper()
	spec, err := r.Spec(dir, task)
	if err != nil {
		r.t.Fatal(err)
	}
	c, err := r.Start(dir, spec, options)
	if err != nil {
		r.t.Fatal(err)
	}
	r.t.Cleanup(func() {
		// Init and payloads are other processes, so the race detector's reports on them go to the container's log.
		if log := output(c); strings.Contains(log, "WARNING: DATA RACE") {
			r.t.Error(log)
		}
		if err := c.Remove(); err != nil && !errors.Is(err, ErrDetached) {
			r.t.Error(err)
		}
	})
	return c
}

func (r rig) wait(c *Container) Exit {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(r.t.Context(), patience)
	defer cancel()
	exit, err := c.Wait(ctx)
	if err != nil {
		r.t.Fatalf("%v; output: %s", err, output(c))
	}
	return exit
}

// expect waits for c, and fails the test unless it ends for that reason.
func (r rig) expect(c *Container, reason Reason) Exit {
	r.t.Helper()
	exit := r.wait(c)
	if exit.Reason != reason {
		r.t.Fatalf("want %s, got %+v; output: %.2000s", reason, exit, output(c))
	}
	return exit
}

// succeed runs a task that must complete, and returns its output.
func (r rig) succeed(task Task) string {
	r.t.Helper()
	c := r.start(task, Options{})
	r.expect(c, Completed)
	return output(c)
}

func (r rig) compile(command wasmtest.Command) Payload {
	r.t.Helper()
	dir := wasmtest.Folder(r.t, command.Bytes())
	r.compileIn(dir)
	return Wasm(dir, "guest")
}

func (r rig) compileIn(dir string) {
	r.t.Helper()
	compile := r.Compile
	if r.config.Wasmtime != "" {
		compile = r.CompileForWasmtime
	}
	if err := compile(r.t.Context(), r.t.TempDir(), dir, CompileLimits{}); err != nil {
		r.t.Fatal(err)
	}
}

func (r rig) awaitOutput(c *Container, text string) {
	r.t.Helper()
	eventually(r.t, "output "+text, func() bool {
		select {
		case <-c.Done():
			if !strings.Contains(output(c), text) {
				r.t.Fatalf("ended early: %+v; output: %s", c.exit, output(c))
			}
		default:
		}
		return strings.Contains(output(c), text)
	})
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// output is the container's standard output, then its standard error.
func output(c *Container) string {
	stdout, _ := os.ReadFile(filepath.Join(c.dir, "stdout"))
	stderr, _ := os.ReadFile(filepath.Join(c.dir, "stderr"))
	return string(stdout) + string(stderr)
}

func mustContain(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%.3000s", part, text)
		}
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
