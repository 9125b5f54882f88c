package e2e

import (
	"cmp"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// A Shell runs bobbin commands as one user, in a folder of its own.
type Shell struct {
	// Dir is the working directory and HOME.
	Dir string

	t   testing.TB
	env []string
	// binary is the bobbin command. If it is empty, that is [Binary].
	binary string
}

// NewShell returns a shell that names no cluster. Its folder goes when the test ends.
func NewShell(t testing.TB) *Shell {
	t.Helper()
	dir, err := openTempDir()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := Demolish(dir); err != nil {
			t.Error(err)
		}
	})
	return &Shell{Dir: dir, t: t, env: Env(t, dir)}
}

// With returns a shell in the same folder, with more variables, as NAME=VALUE.
func (sh *Shell) With(env ...string) *Shell {
	return &Shell{sh.Dir, sh.t, slices.Concat(sh.env, env), sh.binary}
}

// Using returns a shell in the same folder, whose commands and daemons are another build of bobbin.
func (sh *Shell) Using(binary string) *Shell { return &Shell{sh.Dir, sh.t, sh.env, binary} }

// Path returns the absolute form of a path in the shell's folder.
func (sh *Shell) Path(name string) string { return filepath.Join(sh.Dir, name) }

// Write creates a file, and the folders above it, and returns its absolute path.
func (sh *Shell) Write(name, text string) string {
	sh.t.Helper()
	path := sh.Path(name)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		sh.t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		sh.t.Fatal(err)
	}
	return path
}

// Read returns the contents of a file.
func (sh *Shell) Read(name string) string {
	sh.t.Helper()
	data, err := os.ReadFile(sh.Path(name))
	if err != nil {
		sh.t.Fatal(err)
	}
	return string(data)
}

// Script runs shell commands, which have to succeed, and returns their standard output.
func (sh *Shell) Script(script string) string {
	sh.t.Helper()
	cmd := exec.CommandContext(sh.t.Context(), "bash", "-e", "-c", script)
	cmd.Dir, cmd.Env, cmd.Stderr = sh.Dir, sh.env, sh.t.Output()
	out, err := cmd.Output()
	if err != nil {
		sh.t.Fatalf("%v, after:\n%s", err, out)
	}
	return string(out)
}

// A Result is how a command ended.
type Result struct {
	Stdout, Stderr string
	Status         int // -1 if a signal ended it
}

// Run runs bobbin with args, to its end.
func (sh *Shell) Run(args ...string) Result {
	sh.t.Helper()
	return sh.Start(args...).Wait()
}

// Must returns the standard output of a command that has to succeed.
func (sh *Shell) Must(args ...string) string {
	sh.t.Helper()
	result := sh.Run(args...)
	if result.Status != 0 {
		sh.t.Fatalf("bobbin %s: exit status %d\n%s", strings.Join(args, " "), result.Status, result.Stderr)
	}
	return result.Stdout
}

// JSON decodes into v what a command that has to succeed prints under --json.
func (sh *Shell) JSON(v any, args ...string) {
	sh.t.Helper()
	if err := json.Unmarshal([]byte(sh.Must(append([]string{"--json"}, args...)...)), v); err != nil {
		sh.t.Fatalf("bobbin %s: %v", strings.Join(args, " "), err)
	}
}

// A Report is an application's report, as scripts read it.
type Report struct {
	ID, User, Queue, State, Diagnostics string
	FinalStatus                         string `json:"final_status"`
	Attempt                             int
	Counters                            map[string]map[string]int64
	Containers                          []struct {
		ID, Role, Node, State, Isolation, Engine, Reason string
		ExitCode                                         int     `json:"exit_code"`
		PeakMemory                                       int64   `json:"peak_memory_bytes"`
		CPUSeconds                                       float64 `json:"cpu_seconds"`
		WallSeconds                                      float64 `json:"wall_seconds"`
	}
}

// Report returns an application's report as it is now.
func (sh *Shell) Report(id string) (report Report) {
	sh.t.Helper()
	sh.JSON(&report, "app", "status", id)
	return report
}

// Running counts the task containers that run.
func (r Report) Running() (n int) {
	for _, c := range r.Containers {
		if c.Role == "task" && c.State == "RUNNING" {
			n++
		}
	}
	return n
}

// CheckClean fails the test if the shell's commands have left a process or a temporary file.
func (sh *Shell) CheckClean() {
	sh.t.Helper()
	if left := Leftovers(sh.Dir); left != nil {
		sh.t.Errorf("left behind:\n%s", strings.Join(left, "\n"))
	}
}

// A Process is a command that may still run.
type Process struct {
	t              testing.TB
	cmd            *exec.Cmd
	stdout, stderr transcript
	ended          chan struct{}
}

// Start starts bobbin with args. It is killed when the test ends.
func (sh *Shell) Start(args ...string) *Process {
	sh.t.Helper()
	p := &Process{t: sh.t, cmd: exec.Command(cmp.Or(sh.binary, Binary(sh.t)), args...), ended: make(chan struct{})}
	p.cmd.Dir, p.cmd.Env, p.cmd.Stdout, p.cmd.Stderr = sh.Dir, sh.env, &p.stdout, &p.stderr
	p.cmd.WaitDelay = time.Second
	if err := p.cmd.Start(); err != nil {
		sh.t.Fatal(err)
	}
	go func() {
		defer close(p.ended)
		_ = p.cmd.Wait() // Wait reports the status
	}()
	sh.t.Cleanup(func() { p.Stop(syscall.SIGKILL) })
	return p
}

// PID returns the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Signal signals the process, if it still runs.
func (p *Process) Signal(signal syscall.Signal) { _ = p.cmd.Process.Signal(signal) }

// Stop signals the process and waits for it.
func (p *Process) Stop(signal syscall.Signal) Result {
	p.t.Helper()
	p.Signal(signal)
	return p.Wait()
}

// Wait returns once the process has ended.
func (p *Process) Wait() Result {
	p.t.Helper()
	select {
	case <-p.ended:
	case <-time.After(Patience):
		p.Signal(syscall.SIGQUIT) // for its stacks
		<-p.ended
		p.t.Fatalf("%v did not end:\n%s", p.cmd, &p.stderr)
	}
	return Result{p.stdout.String(), p.stderr.String(), p.cmd.ProcessState.ExitCode()}
}

// Output returns what the process has printed so far: standard output, then standard error.
func (p *Process) Output() string { return p.stdout.String() + p.stderr.String() }

// Await returns the process's output once it holds text.
func (p *Process) Await(text string) string {
	p.t.Helper()
	Poll(func() bool { return p.hasEnded() || strings.Contains(p.Output(), text) })
	if !strings.Contains(p.Output(), text) {
		p.t.Fatalf("%v did not print %q:\n%s", p.cmd, text, p.Output())
	}
	return p.Output()
}

func (p *Process) hasEnded() bool {
	select {
	case <-p.ended:
		return true
	default:
		return false
	}
}

// A transcript can be read while it is written.
type transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

func (t *transcript) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.Write(p)
}

func (t *transcript) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.String()
}
