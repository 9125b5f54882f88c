package sandbox

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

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
		{"missing import", wasmtest.Command{Import: [2]string{"env", "absent"}}, Failed, 1, `"env.absent"`},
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

func TestGoGuestFillsItsPipe(t *testing.T) {
	r, module := monitored(t), t.TempDir()
	build := exec.Command("go", "build", "-ldflags=-s -w", "-o", filepath.Join(module, wasm.ModuleFile), "../internal/wasm/testdata/files")
	build.Env = append(os.Environ(), "GOOS=wasip1", "GOARCH=wasm")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	must(t, r.Compile(t.Context(), t.TempDir(), module, CompileLimits{}))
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

func TestEndlessRecursionIsATrap(t *testing.T) {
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
