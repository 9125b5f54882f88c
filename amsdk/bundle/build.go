package bundle

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/internal/tempdir"
)

// A CompileError is the Go toolchain's refusal of a job.
type CompileError struct {
	Dir string
	// Output is what the toolchain printed. Its file names are relative to Dir.
	Output string
}

func (e *CompileError) Error() string {
	return fmt.Sprintf("the job in %s does not compile:\n%s", e.Dir, e.Output)
}

// Build compiles the Go job in dir with the go command on PATH, and returns its
// bundle. The job may import any package that builds for wasip1.
func Build(ctx context.Context, dir string) ([]byte, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, fmt.Errorf("read the job's folder: %w", err)
	}
	if !slices.ContainsFunc(entries, func(e os.DirEntry) bool { return strings.HasSuffix(e.Name(), ".go") }) {
		return nil, fmt.Errorf("%s is not a Go job: it holds no .go files. Start one with `bobbin new DIR`", dir)
	}
	module, err := compile(ctx, dir)
	switch {
	case err != nil:
		return nil, err
	case !bytes.HasPrefix(module, []byte(wasmMagic)):
		return nil, fmt.Errorf("%s is a library: a job is a `package main` whose main function calls mr.Main", dir)
	case !bytes.Contains(module, []byte(abi.ModulePrefix)): // the linker keeps mr's imports only if Main is called
		return nil, fmt.Errorf("%s is a program but not a job: it never calls mr.Main. Run other programs with `bobbin exec`", dir)
	}
	return Pack(module, nil)
}

func compile(ctx context.Context, dir string) ([]byte, error) {
	tool, err := exec.LookPath("go")
	if err != nil {
		return nil, fmt.Errorf("building %s needs the go command, which is not on PATH: install Go from https://go.dev/dl, or run a bundle that was built elsewhere", dir)
	}
	const prefix = "bobbin-build-"
	for left := range tempdir.Abandoned(prefix) {
		_ = left.Remove() // A killed build's, and no fault of this one.
	}
	temp, err := tempdir.New(prefix)
	if err != nil {
		return nil, err
	}
	defer temp.Remove() //nolint:errcheck // The next build tries again.
	scratch := temp.Path
	module := filepath.Join(scratch, "job.wasm")

	// Paths, build ids and version control would make equal sources differ.
	cmd := exec.CommandContext(ctx, tool, "build", "-trimpath", "-buildvcs=false", "-ldflags=-s -w -buildid=", "-o", module, ".")
	cmd.Dir = dir
	cmd.Env = append(cmd.Environ(), "GOOS=wasip1", "GOARCH=wasm", "CGO_ENABLED=0", "GOTMPDIR="+scratch, "TMPDIR="+scratch)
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
		return nil, &CompileError{dir, withAdvice(strings.TrimSpace(string(output)))}
	}
	if err != nil {
		return nil, fmt.Errorf("run %s: %w", tool, err)
	}
	return os.ReadFile(module)
}

// withAdvice adds to the toolchain's messages where its own advice would mislead.
func withAdvice(output string) string {
	switch {
	case strings.Contains(output, "go.mod file not found"), strings.Contains(output, "cannot find main module"),
		strings.Contains(output, "provides package github.com/bobbin-run/bobbin/"):
		return output + "\n`bobbin new DIR` makes a module that holds the job API. Put the job's files there."
	case strings.Contains(output, "build constraints exclude all Go files"):
		return output + "\nA job, and all that it imports, must build with GOOS=wasip1 and without cgo."
	}
	return output
}
