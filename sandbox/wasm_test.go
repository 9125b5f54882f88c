package sandbox

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/bobbin-run/bobbin/internal/resource"
	"github.com/bobbin-run/bobbin/internal/wasm"
	"github.com/bobbin-run/bobbin/internal/wasm/wasmtest"
)

func TestWasmExit(t *testing.T) {
	for _, test := range []struct {
		name    string
		command wasmtest.Command
		reason  Reason
		code    int
		message string
	}{
		{"return", wasmtest.Command{}, Completed, 0, ""},
		{"status", wasmtest.Command{Body: wasmtest.Exit(7)}, Failed, 7, "status 7"},
		{"a status with no low bits", wasmtest.Command{Body: wasmtest.Exit(256)}, Failed, 1, "status 1"},
		{"trap", wasmtest.Command{Body: wasmtest.Trap}, Failed, 1, "unreachable"},
		{"refused memory", wasmtest.Command{Body: wasmtest.Hog(false)}, OutOfMemory, 1, "the limit is 128MiB"},
		{"too large to start", wasmtest.Command{Pages: 4096}, OutOfMemory, 1, "starts with 256MiB"},
	} {
		t.Run(test.name, func(t *testing.T) {
			r := monitored(t)
			exit := r.expect(r.start(Task{Payload: r.compile(test.command), Memory: 128 * resource.MiB}, Options{}), test.reason)
			if exit.Code != test.code {
				t.Errorf("got %+v, want code %d", exit, test.code)
			}
			mustContain(t, exit.Message, test.message)
		})
	}
}

// Wasmtime refuses such a module, which a node then gives to wazero.
func TestAMissingImportIsNamed(t *testing.T) {
	r, dir := monitored(t), wasmtest.Folder(t, wasmtest.Command{Import: [2]string{"env", "absent"}}.Bytes())
	must(t, r.Compile(t.Context(), t.TempDir(), dir, CompileLimits{}))
	mustContain(t, r.expect(r.start(Task{Payload: Wasm(dir, "guest")}, Options{}), Failed).Message, `"env.absent"`)
}

func buildFilesProgram(t *testing.T, out string, env ...string) {
	build := exec.Command("go", "build", "-ldflags=-s -w", "-o", out, "../internal/wasm/testdata/files")
	build.Env = append(os.Environ(), env...)
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
}

func TestWasmOfGo(t *testing.T) {
	module := t.TempDir()
	buildFilesProgram(t, filepath.Join(module, wasm.ModuleFile), "GOOS=wasip1", "GOARCH=wasm")
	monitored(t).compileIn(module)
	t.Run("fills its pipe", func(t *testing.T) { fillsItsPipe(t, module) })

	t.Run("files behave as Linux's do", func(t *testing.T) {
		if runtime.GOOS != "linux" {
			t.Skip("other kernels choose other errors")
		}
		native := exec.Command(filepath.Join(t.TempDir(), "native"), "files")
		buildFilesProgram(t, native.Path)
		native.Dir = t.TempDir()
		want, err := native.Output()
		must(t, err)
		if diff := cmp.Diff(string(want), monitored(t).succeed(Task{Payload: Wasm(module, "files", "files")})); diff != "" {
			t.Errorf("-native +guest:\n%s", diff)
		}
	})

	t.Run("no link leads out", func(t *testing.T) {
		r, dir := monitored(t), t.TempDir()
		must(t, os.MkdirAll(WorkDir(dir), 0o755))
		must(t, os.WriteFile(filepath.Join(WorkDir(dir), "..", "secret"), []byte("x"), 0o644))
		must(t, os.Symlink(filepath.Dir(WorkDir(dir)), filepath.Join(WorkDir(dir), "out")))
		c := r.startIn(dir, Task{Payload: Wasm(module, "files", "escape")}, Options{})
		r.expect(c, Completed)
		refused := "[" + strings.Repeat("EPERM ", 11) + "EPERM]\n"
		if want := "absolute link: [EPERM]\nup: " + refused + "out: " + refused; output(c) != want {
			t.Errorf("got:\n%swant:\n%s", output(c), want)
		}
	})
}

func fillsItsPipe(t *testing.T, module string) {
	r := monitored(t)
	var input []byte
	for i := range 500_000 {
		input = fmt.Appendln(input, i)
	}
	// Standard input is no part of the scratch disk.
	c := r.start(Task{Payload: Wasm(module, "files", "cat")}, Options{Stdin: input, Scratch: resource.MiB})
	r.expect(c, Completed)
	if output(c) != string(input) {
		t.Errorf("%d bytes became %d others", len(input), len(output(c)))
	}
}

func TestAFailureDoesNotHideAWarning(t *testing.T) {
	r := monitored(t)
	uncompiled := wasmtest.Folder(t, wasmtest.Command{Body: wasmtest.Trap}.Bytes())
	must(t, errors.Join(os.Chmod(uncompiled, 0o755), os.Chmod(filepath.Join(uncompiled, wasm.ModuleFile), 0o644)))
	exit := r.expect(r.start(Task{Payload: Wasm(uncompiled, "guest")}, Options{}), Failed)
	mustContain(t, exit.Message, "unreachable")
	mustContain(t, exit.Warning, "compiled again")
}

func TestWasmThatRecursesForEverTraps(t *testing.T) {
	r := monitored(t)
	c := r.start(Task{Payload: r.compile(wasmtest.Command{Body: wasmtest.Recurse}), Memory: resource.GiB}, Options{})
	mustContain(t, r.expect(c, Failed).Message, "stack overflow")
}

func TestWasmThatNeverYieldsDiesOfSIGTERM(t *testing.T) {
	r := monitored(t)
	guest := r.compile(wasmtest.Command{Data: "ready", Body: slices.Concat(wasmtest.Write(1, 5), wasmtest.Spin)})
	c := r.start(Task{Payload: guest}, Options{Grace: time.Hour})
	r.awaitOutput(c, "ready")
	c.Stop()
	if exit := r.expect(c, Killed); exit.Signal != syscall.SIGTERM {
		t.Errorf("got %+v", exit)
	}
}

func TestWasmVariablesDoNotSteerTheHost(t *testing.T) {
	r := monitored(t)
	if out := r.succeed(Task{Payload: r.compile(wasmtest.Command{}), Env: []string{"GODEBUG=inittrace=1"}}); out != "" {
		t.Errorf("the host obeyed: %.200s", out)
	}
}

func TestCompileFailures(t *testing.T) {
	r := monitored(t)
	large := wasmtest.Command{Body: slices.Repeat(wasmtest.Write(1, 1), 100_000)}.Bytes()
	for _, test := range []struct {
		module []byte
		limits CompileLimits
		want   string
	}{
		{[]byte("#!/bin/sh\n"), CompileLimits{}, "not a wasm module"},
		{large, CompileLimits{Timeout: time.Millisecond}, "too costly to compile: stopped at its time limit"},
		{large, CompileLimits{Memory: 24 * resource.MiB}, "too costly to compile: out of memory"},
	} {
		dir := t.TempDir()
		err := r.Compile(t.Context(), dir, wasmtest.Folder(t, test.module), test.limits)
		mustContain(t, fmt.Sprint(err), test.want)
		if _, err := os.Stat(dir); err == nil {
			t.Error("the helper's folder is left")
		}
	}
}
