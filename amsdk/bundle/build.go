package bundle

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/internal/gobuild"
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
// bundle. The job may import any package that builds for wasip1. A folder with
// no Go files is a streaming job if it holds mapper.wasm or reducer.wasm.
func Build(ctx context.Context, dir string) ([]byte, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, fmt.Errorf("read the job's folder: %w", err)
	}
	if !slices.ContainsFunc(entries, func(e os.DirEntry) bool { return strings.HasSuffix(e.Name(), ".go") }) {
		if programs, err := findPrograms(dir); err != nil {
			return nil, err
		} else if len(programs) > 0 {
			return PackStreaming(programs)
		}
		return nil, fmt.Errorf("%s is not a Go job: it holds no .go files. Start one with `bobbin new DIR`", dir)
	}
	module, err := gobuild.Build(ctx, dir, true)
	if refusal, ok := errors.AsType[gobuild.Refusal](err); ok {
		return nil, &CompileError{dir, withAdvice(string(refusal))}
	}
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
