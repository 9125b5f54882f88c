package bundle

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/bobbin-run/bobbin/internal/gobuild"
)

var golang = language{marks: func(name string) bool { return strings.HasSuffix(name, ".go") }, build: buildGo}

func buildGo(ctx context.Context, dir string, native bool) ([]byte, error) {
	program, err := gobuild.Build(ctx, dir, !native)
	if refusal, ok := errors.AsType[gobuild.Refusal](err); ok {
		return nil, &CompileError{dir, withAdvice(string(refusal))}
	}
	const libraryMagic = "!<arch>"
	switch {
	case err != nil:
		return nil, err
	case bytes.HasPrefix(program, []byte(libraryMagic)):
		return nil, fmt.Errorf("%s is a library: a job is a `package main` whose main function calls mr.Main", dir)
	}
	return compiled{dir: dir, entry: "mr.Main", platform: gobuild.Platform()}.pack(program, native)
}

// withAdvice adds to the toolchain's messages where its own advice would mislead.
func withAdvice(output string) string {
	switch {
	case strings.Contains(output, "go.mod file not found"), strings.Contains(output, "cannot find main module"),
		strings.Contains(output, "provides package github.com/bobbin-run/bobbin/"):
		return output + "\n`bobbin new DIR` makes a module that holds the job API. Put the job's files there."
	case strings.Contains(output, "build constraints exclude all Go files"):
		return output + "\nA job, and all that it imports, must build without cgo and, unless it is --native, with GOOS=wasip1."
	}
	return output
}
