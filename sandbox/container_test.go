package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/bobbin-run/bobbin/internal/resource"
	"github.com/bobbin-run/bobbin/sandbox/internal/pid1"
)

func TestExitSaysWhatThePayloadDid(t *testing.T) {
	for _, test := range []struct {
		name    string
		payload Payload
		reason  Reason
		code    int
		message string
	}{
		{"success", Native("true"), Completed, 0, ""},
		{"failure", shell("exit 3"), Failed, 3, "status 3"},
		{"a code that looks like an OOM kill", shell("exit 137"), Failed, 137, "status 137"},
		{"a code that looks like a missing program", shell("exit 127"), Failed, 127, "status 127"},
		{"a signal", shell("kill -KILL $$"), Failed, 137, "signal 9"},
		{"no such program", Native("no-such-program"), Failed, 127, `"no-such-program" not found`},
		{"no such path", Native("./a/b"), Failed, 127, "not found"},
		{"not executable", Native("./data"), Failed, 126, "chmod a+rx"},
		{"no #! line", Native("./bare"), Failed, 126, "#!"},
		{"no interpreter", Native("./orphan"), Failed, 126, "interpreter"},
		{"brought along", Native("brought"), Failed, 9, "status 9"},
	} {
		t.Run(test.name, func(t *testing.T) {
			r, dir := monitored(t), t.TempDir()
			must(t, os.Mkdir(WorkDir(dir), 0o700))
			must(t, os.WriteFile(filepath.Join(WorkDir(dir), "data"), nil, 0o600))
			for name, text := range map[string]string{"bare": "true\n", "orphan": "#!/no/such\n", "brought": "#!/bin/sh\nexit 9\n"} {
				must(t, os.WriteFile(filepath.Join(WorkDir(dir), name), []byte(text), 0o700))
			}
			exit := r.expect(r.startIn(dir, Task{Payload: test.payload}, Options{}), test.reason)
			if exit.Code != test.code || exit.Limit != "" {
				t.Errorf("got %+v, want code %d", exit, test.code)
			}
			mustContain(t, exit.Message, test.message)
		})
	}
}

func TestStreamsArgumentsAndEnvironmentKeepTheirBytes(t *testing.T) {
	r := monitored(t)
	c := r.start(Task{
		Payload: Native("sh", "-c", `cat; printf '|%s|%s' "$0" "$A" > /dev/stdout; echo oops > /dev/stderr`, "a \xff\n$b"),
		Env:     []string{"A=first", "A=\xfe=é"},
	}, Options{Stdin: []byte("in\x00put")})
	r.expect(c, Completed)
	if got, want := output(c), "in\x00put|a \xff\n$b|\xfe=éoops\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestEnvironmentIsClean(t *testing.T) {
	t.Setenv("AGENT_SECRET", "x")
	env := monitored(t).succeed(Task{Payload: act("env"), Env: []string{"A=b", "LD_PRELOAD=./mine.so"}})
	mustContain(t, env, "A=b\n", "PATH=", "HOME=", "TMPDIR=")
	if strings.Contains(env, "AGENT_SECRET") || strings.Contains(env, "LD_PRELOAD") {
		t.Errorf("leaked:\n%s", env)
	}
}

func TestSpecRefusesWhatCannotBeExecuted(t *testing.T) {
	r := monitored(t)
	for want, task := range map[string]Task{
		"no program": {Payload: Native()},
		"NUL":        {Payload: Native("echo", "a\x00b")},
		"KEY=VALUE":  {Payload: Native("true"), Env: []string{"=x"}},
		"127KiB":     {Payload: Native("echo", strings.Repeat("x", 1<<20))},
		"negative":   {Payload: Native("true"), Memory: -1},
	} {
		_, err := r.Spec(t.TempDir(), task)
		mustContain(t, fmt.Sprint(err), want)
	}
}

func TestStopGivesEveryProcessItsGrace(t *testing.T) {
	r := monitored(t)
	// The outer shell dies at once; the inner one takes a while to clean up.
	const script = `sh -c 'trap "sleep 0.2; echo cleaned; exit" TERM; echo ready; while :; do sleep 1; done'; true`
	c := r.start(Task{Payload: shell(script)}, Options{Grace: time.Hour})
	r.awaitOutput(c, "ready")
	c.Stop()
	r.expect(c, Killed)
	mustContain(t, output(c), "cleaned")
}

func TestStopKillsAfterTheGrace(t *testing.T) {
	r := monitored(t)
	c := r.start(Task{Payload: act("stubborn")}, Options{Grace: 50 * time.Millisecond})
	r.awaitOutput(c, "ready")
	c.Stop()
	if exit := r.expect(c, Killed); exit.Signal != syscall.SIGKILL {
		t.Errorf("got %+v", exit)
	}
}

func TestTimeout(t *testing.T) {
	r := monitored(t)
	exit := r.expect(r.start(Task{Payload: Native("sleep", "1000")}, Options{Timeout: 50 * time.Millisecond}), Timeout)
	if exit.Limit != LimitTime || exit.Wall < 50*time.Millisecond {
		t.Errorf("got %+v", exit)
	}
}

func TestLogIsCutAndKeepsItsEnd(t *testing.T) {
	r := monitored(t)
	c := r.start(Task{Payload: shell("echo first; yes | head -c 5000000; echo last words")}, Options{LogLimit: 10 * resource.KiB})
	exit, log := r.expect(c, Completed), output(c)
	if exit.Stdout != 5000017 || len(log) > 21<<10 || !strings.HasPrefix(log, "first\n") || !strings.HasSuffix(log, "last words\n") {
		t.Errorf("wrote %d, kept %d bytes: %.20q ... %q", exit.Stdout, len(log), log, log[len(log)-20:])
	}
	mustContain(t, log, "log cut at its limit of 10240 bytes", fmt.Sprint(5000017-2*10240, " bytes left out"))

	c = r.start(Task{Payload: Native("printf", "12345")}, Options{LogLimit: 5})
	if r.expect(c, Completed).Stdout != 5 || output(c) != "12345" {
		t.Errorf("a log that just fits became %q", output(c))
	}
}

func TestScratchLimit(t *testing.T) {
	const fill = "head -c 3000000 /dev/zero"
	for name, script := range map[string]string{
		"in the working directory": "mkdir -p a/b; " + fill + " > a/b/c; sleep 1000",
		"in the temporary folder":  fill + " > $TMPDIR/c; sleep 1000",
		"just before the end":      fill + " > c",
	} {
		t.Run(name, func(t *testing.T) {
			r := monitored(t)
			exit := r.expect(r.start(Task{Payload: shell(script)}, Options{Scratch: resource.MiB}), Failed)
			if exit.Limit != LimitDisk {
				t.Errorf("got %+v", exit)
			}
		})
	}
	t.Run("kept for it by the agent", func(t *testing.T) {
		r, kept := monitored(t), filepath.Join(t.TempDir(), "kept")
		c := r.start(Task{Payload: Native("sleep", "1000")}, Options{Scratch: resource.MiB, ScratchDirs: []string{kept}})
		must(t, os.Mkdir(kept, 0o700))
		must(t, os.WriteFile(filepath.Join(kept, "shuffle"), make([]byte, 2<<20), 0o600))
		mustContain(t, r.expect(c, Failed).Message, "scratch disk: the limit is 1MiB")
	})
	t.Run("links count once", func(t *testing.T) {
		r := monitored(t)
		r.expect(r.start(Task{Payload: shell(fill + " > a; ln a b; ln -s /usr c")}, Options{Scratch: 4 * resource.MiB}), Completed)
	})
}

func TestMonitorKillsATreeOverItsMemory(t *testing.T) {
	r := monitored(t)
	modest := r.start(Task{Payload: act("hold", "20"), Memory: resource.GiB}, Options{})
	exit := r.expect(r.start(Task{Payload: act("parent", "hold", "100"), Memory: 64 * resource.MiB}, Options{}), OutOfMemory)
	if exit.Limit != LimitMemory || exit.Usage.PeakMemory < 64*resource.MiB {
		t.Errorf("got %+v", exit)
	}
	mustContain(t, exit.Message, "the limit is 64MiB")

	r.awaitOutput(modest, "ready")
	if usage := modest.Usage(); usage.Memory < 20*resource.MiB || usage.Pids == 0 {
		t.Errorf("live usage: %+v", usage)
	}
}

func TestOwnCodeCanReportThatItsGuestRanOut(t *testing.T) {
	r := monitored(t)
	exit := r.expect(r.start(Task{Payload: act("exhausted"), Memory: resource.GiB}, Options{}), OutOfMemory)
	mustContain(t, exit.Message, "the limit is 1GiB", "the wasm guest ran out")
}

func TestMonitorPeakLeavesOutMappedFiles(t *testing.T) {
	r := monitored(t)
	peakOf := func(payload Payload) resource.Bytes {
		return r.expect(r.start(Task{Payload: payload, Memory: resource.GiB}, Options{}), Completed).Usage.PeakMemory
	}
	if peak := peakOf(Native("true")); peak == 0 || peak > 2*resource.MiB {
		t.Errorf("true peaked at %v", peak)
	}
	// This one starts and ends between two polls.
	brief := Native("dd", "if=/dev/zero", "of=/dev/null", "bs=41943040", "count=1")
	if peak := peakOf(brief); peak < 39*resource.MiB || peak > 44*resource.MiB {
		t.Errorf("a buffer of 40MiB peaked at %v", peak)
	}
}

func TestMonitorKillsATreeOverItsPids(t *testing.T) {
	r := monitored(t)
	c := r.start(Task{Payload: shell("for i in 1 2 3 4 5 6 7 8 9; do sleep 1000 & done; wait"), Pids: 5}, Options{})
	if exit := r.expect(c, Failed); exit.Limit != LimitPids {
		t.Errorf("got %+v", exit)
	}
}

func TestRemoveDeletesReadOnlyFolders(t *testing.T) {
	r := monitored(t)
	c := r.start(Task{Payload: shell("mkdir -p a/b; touch a/b/c; chmod 0 a/b a .")}, Options{})
	r.expect(c, Completed)
	must(t, c.Remove())
	if _, err := os.Stat(c.dir); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the folder is still there: %v", err)
	}
}

func doorPair(t *testing.T) (door, agent *os.File) {
	t.Helper()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_DGRAM, 0)
	must(t, err)
	return os.NewFile(uintptr(fds[0]), "door"), os.NewFile(uintptr(fds[1]), "agent")
}

func TestAdoptGetsTheDoorBack(t *testing.T) { testAdopt(t, Config{Isolation: Monitor}) }

func testAdopt(t *testing.T, config Config) {
	t.Helper()
	// Longer than a socket's address can be.
	dir := filepath.Join(t.TempDir(), strings.Repeat("long", 40))
	first := newRig(t, config)
	door, agent := doorPair(t)
	c := first.startIn(dir, Task{Payload: act("door")}, Options{Door: door, AgentDoor: agent})
	must(t, errors.Join(door.Close(), agent.Close(), first.Close()))
	if _, err := c.Wait(t.Context()); !errors.Is(err, ErrDetached) {
		t.Fatalf("Wait after Close: %v", err)
	}

	second := newRig(t, config)
	c, agent, err := second.Adopt(dir)
	must(t, err)
	defer agent.Close()
	_, err = agent.WriteString("k")
	must(t, err)
	echo := make([]byte, 1)
	if _, err := agent.Read(echo); err != nil || echo[0] != 'k' {
		t.Errorf("echo: %q, %v", echo, err)
	}
	c.Stop()
	want := second.expect(c, Killed)

	// Once it has ended, any later agent learns the same.
	third := newRig(t, config)
	c, _, err = third.Adopt(dir)
	must(t, err)
	if got := third.wait(c); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	must(t, c.Remove())
}

func TestTetheredContainersDieWithTheirAgent(t *testing.T) {
	r := newRig(t, Config{Isolation: Monitor, Tethered: true})
	orphan, other := r.start(Task{Payload: act("stubborn")}, Options{}), r.start(Task{Payload: act("stubborn")}, Options{})
	orphan.detach() // As the agent's death would.
	eventually(t, "the exit file", func() bool {
		_, err := os.Stat(filepath.Join(orphan.dir, pid1.ExitFile))
		return err == nil
	})
	must(t, r.Close())
	r.expect(other, Killed)
}

func TestAdoptRefusals(t *testing.T) {
	r, dir := monitored(t), t.TempDir()
	if _, _, err := r.Adopt(dir); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("an empty folder: %v", err)
	}
	must(t, os.WriteFile(filepath.Join(dir, pid1.PlanFile), []byte(`{"Version": 99, "Args": 1}`), 0o600))
	_, _, err := r.Adopt(dir)
	mustContain(t, fmt.Sprint(err), "format 99")
}

func TestKilledInitIsAFailure(t *testing.T) {
	r := monitored(t)
	c := r.start(Task{Payload: shell("echo ready; exec sleep 20")}, Options{})
	r.awaitOutput(c, "ready")
	must(t, c.init.Kill())
	mustContain(t, r.expect(c, Failed).Message, "left no record")
}
