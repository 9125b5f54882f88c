// Package gobuild runs the go command, so that equal sources give equal bytes.
package gobuild

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/bobbin-run/bobbin/internal/gobuild/reloop"
	"github.com/bobbin-run/bobbin/internal/tempdir"
)

// A Refusal is what the toolchain printed. Its file names are relative to the package's folder.
type Refusal string

func (r Refusal) Error() string { return string(r) }

// reloopVariable set to "off" leaves a wasm module as Go built it.
const reloopVariable = "BOBBIN_RELOOP"

func reloopWanted() (bool, error) {
	switch setting := os.Getenv(reloopVariable); strings.ToLower(setting) {
	case "", "on":
		return true, nil
	case "off":
		return false, nil
	default:
		return false, fmt.Errorf("%s is %.40q: set it to on or off", reloopVariable, setting)
	}
}

// Build compiles the main package in dir without cgo: to wasm, or else for the
// platform that GOOS and GOARCH name, which is this one by default.
//
// A wasm module then goes through package reloop. Go's build cache holds only
// what comes before that step, and nodes know a module by its digest, so no
// cache can return a module that was built with the other setting.
func Build(ctx context.Context, dir string, wasm bool) ([]byte, error) {
	rewrite, err := reloopWanted()
	if err != nil {
		return nil, err
	}
	built, err := compile(ctx, dir, wasm, false)
	if err == nil && loadsTimeZones(built) {
		built, err = compile(ctx, dir, wasm, true)
	}
	if err == nil && wasm && rewrite {
		built = reloop.Module(built)
	}
	return built, err
}

// Platform returns the one that native programs are built for, such as "linux/amd64".
func Platform() string {
	return cmp.Or(os.Getenv("GOOS"), runtime.GOOS) + "/" + cmp.Or(os.Getenv("GOARCH"), runtime.GOARCH)
}

func compile(ctx context.Context, dir string, wasm, withTimeZones bool) ([]byte, error) {
	tool, err := exec.LookPath("go")
	if err != nil {
		return nil, fmt.Errorf("building %s needs the go command, which is not on PATH: "+
			"install Go from https://go.dev/dl, or name a file that was built elsewhere", dir)
	}
	const prefix = "bobbin-build-"
	for left := range tempdir.Abandoned(prefix) {
		_ = left.Remove() // A killed build left it. This build does not depend on its removal.
	}
	temp, err := tempdir.New(prefix)
	if err != nil {
		return nil, err
	}
	defer temp.Remove() //nolint:errcheck // The next build tries again.
	scratch := temp.Path
	program := filepath.Join(scratch, "program")

	// Paths, build ids and version control would make equal sources differ.
	args := []string{"build", "-trimpath", "-buildvcs=false", "-ldflags=-s -w -buildid=", "-o", program}
	if withTimeZones {
		overlay, err := writeTimeZoneOverlay(scratch)
		if err != nil {
			return nil, err
		}
		args = append(args, "-overlay="+overlay)
	}
	cmd := exec.CommandContext(ctx, tool, append(args, ".")...)
	cmd.Dir = dir
	cmd.Env = append(cmd.Environ(), "CGO_ENABLED=0", "GOTMPDIR="+scratch, "TMPDIR="+scratch)
	if wasm {
		cmd.Env = append(cmd.Env, "GOOS=wasip1", "GOARCH=wasm")
	}
	if _, err := os.UserCacheDir(); err != nil && os.Getenv("GOCACHE") == "" {
		cmd.Env = append(cmd.Env, "GOCACHE="+filepath.Join(scratch, "cache"))
	}
	// Cancelling must also end the compilers that go has started.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = 5 * time.Second

	output, err := cmd.CombinedOutput()
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	if _, refused := errors.AsType[*exec.ExitError](err); refused && len(output) > 0 {
		return nil, Refusal(strings.TrimSpace(string(output)))
	}
	if err != nil {
		return nil, fmt.Errorf("run %s: %w", tool, err)
	}
	return os.ReadFile(program)
}
