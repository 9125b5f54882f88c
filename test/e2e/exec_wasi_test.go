package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"
)

// goProgram builds a package of the repository, for the system that env names.
func goProgram(t *testing.T, name, pkg string, env ...string) string {
	t.Helper()
	return once(t, name, func(path string) *exec.Cmd {
		cmd := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-w", "-o", path, "./"+pkg)
		cmd.Env = append(append(os.Environ(), "CGO_ENABLED=0"), env...)
		return cmd
	})
}

func wasiProbe(t *testing.T) string {
	t.Helper()
	return goProgram(t, "probe.wasm", "test/e2e/testdata/wasiprobe", "GOOS=wasip1", "GOARCH=wasm")
}

// expect checks a command's status, and matches its streams against regular expressions.
func (r Result) expect(t *testing.T, status int, stdout, stderr string) {
	t.Helper()
	if r.Status != status || !regexp.MustCompile(stdout).MatchString(r.Stdout) || !regexp.MustCompile(stderr).MatchString(r.Stderr) {
		t.Errorf("got status %d, output %q and errors %q\nwant %d, %q and %q", r.Status, r.Stdout, r.Stderr, status, stdout, stderr)
	}
}

func TestExecGivesAGuestAllOfWASI(t *testing.T) {
	t.Parallel()
	sh, probe := NewShell(t).With("PRIVATE=secret"), wasiProbe(t)

	sh.Run("exec", probe, "args", "", "two words", "--json", "é\n").
		expect(t, 0, `^\["probe.wasm" "args" "" "two words" "--json" "é\\n"\]\n$`, "")
	sh.Run("exec", "--env", "A=b=c, d", probe, "env").expect(t, 0, `^A=b=c, d\n(BOBBIN_\w+=.*\n)+$`, "")
	sh.Run("exec", probe, "exit", "42").expect(t, 42, `^$`, `^Embedded.*\n$`)
	sh.Run("exec", "--file", sh.Write("a", "text")+":in/a", probe, "files", "in/a").
		expect(t, 0, `^\. in made made/copy made/here text$`, "")

	binary := strings.Repeat("\x00\xff\r\n\x1b", 100_000)
	r := sh.Run("exec", "--stdin", sh.Write("input", binary), probe, "streams")
	if r.Stdout != binary || !strings.HasSuffix(r.Stderr, "copied 500000\n") {
		t.Errorf("%d bytes came back, with errors %q", len(r.Stdout), r.Stderr)
	}

	var now, slept int64
	began := time.Now().Unix()
	_, err := fmt.Sscan(sh.Must("exec", probe, "clock"), &now, &slept)
	if err != nil || now < began || now > time.Now().Unix() || slept < 100 {
		t.Errorf("at %d, the guest's clock said %d and it slept %d ms (%v)", began, now, slept, err)
	}
	if random := strings.Fields(sh.Must("exec", "-n", "2", probe, "random")); len(random) != 4 || random[1] == random[3] {
		t.Errorf("two guests drew %q", random)
	}

	// The guest may be killed, or be refused memory and exit: any status but zero will do.
	hog := sh.Run("exec", "--memory", "128MiB", probe, "hog")
	hog.expect(t, max(hog.Status, 1), "", `ran out of memory on node-1: the limit is 128MiB, and the peak was .*--memory`)
	sh.Run("exec", "--timeout", "200ms", probe, "spin").expect(t, 143, "", `timed out .*200ms`)
	sh.CheckClean()
}

// Parts of a module whose _start does nothing.
const (
	wasmHeader = "\x00asm\x01\x00\x00\x00"
	wasmTypes  = "\x01\x04\x01\x60\x00\x00"
	wasmImport = "\x02\x0e\x01\x03env\x06absent\x00\x00"
	wasmBody   = "\x03\x02\x01\x00" + "\x05\x03\x01\x00\x01" +
		"\x07\x13\x02\x06_start\x00\x00\x06memory\x02\x00" + "\x0a\x04\x01\x02\x00\x0b"
	idleModule = wasmHeader + wasmTypes + wasmBody
)

func TestNodeCarriesOnAfterBadPrograms(t *testing.T) {
	t.Parallel()
	cluster := NewShell(t).StartCluster(1)
	sh := cluster.Admin
	for module, want := range map[string]string{
		"":                             `empty|not a wasm|not WebAssembly`,
		"#!/bin/sh\necho hello\n":      `not a wasm|not WebAssembly`,
		"\x00asm\x0d\x00\x01\x00":      `needs a node with wasmtime|not a WASI 0.2 command`,
		idleModule[:len(idleModule)-3]: `cut short`,
		wasmHeader:                     `_start`,
		wasmHeader + wasmTypes + wasmImport + wasmBody: `absent`,
	} {
		sh.Run("exec", sh.Write("bad.wasm", module)).expect(t, 1, `^$`, want)
	}
	sh.Run("exec", "no-such-program").expect(t, 127, `^$`, `"no-such-program" not found`)
	sh.Write("big/file", strings.Repeat("x", 2<<20))
	sh.Run("exec", "--disk", "1MiB", "--file", "big", "true").expect(t, 1, `^$`, `"big".*limit of 1MiB`)
	sh.Run("exec", sh.Write("good.wasm", idleModule)).expect(t, 0, `^$`, `^$`)
}

func TestCostlyCompilationIsStopped(t *testing.T) {
	t.Parallel()
	cluster := NewShell(t).InitCluster(1)
	cluster.Nodes[0].Append("limits: {compile_memory: 16MiB}")
	cluster.Nodes[0].Replace("cache_dir:", "# cache_dir:") // the shared cache may hold the module already
	cluster.Start()
	cluster.Admin.Run("exec", wasiProbe(t), "args").expect(t, 1, `^$`, `too costly to compile`)
	cluster.Admin.Must("exec", "true")
}
