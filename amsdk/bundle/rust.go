package bundle

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"time"

	"github.com/bobbin-run/bobbin/internal/protocol"
)

var rust = language{marks: func(name string) bool { return name == "Cargo.toml" }, build: buildRust}

const wasmTarget = "wasm32-wasip1"

func buildRust(ctx context.Context, dir string, native bool) ([]byte, error) {
	// Both engines have SIMD, which crates such as memchr and regex use if they may.
	arguments := []string{"--target", wasmTarget, "--config", "target." + wasmTarget + `.rustflags=["-Ctarget-feature=+simd128"]`}
	if native {
		arguments = nil
	}
	if native && runtime.GOOS == "linux" { // A node's C library may be older than this machine's.
		arguments = []string{"--", "-Ctarget-feature=+crt-static"}
	}
	messages, err := cargo(ctx, dir, arguments)
	if err != nil {
		return nil, err
	}
	var path string
	for line := range bytes.Lines(messages) {
		var artifact struct{ Executable string }
		if json.Unmarshal(line, &artifact) == nil && artifact.Executable != "" {
			path = artifact.Executable
		}
	}
	if path == "" {
		return nil, fmt.Errorf("%s is a library: a job has a src/main.rs, whose main function calls bobbin::main", dir)
	}
	program, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return compiled{dir: dir, language: "rust", entry: "bobbin::main", platform: protocol.Platform}.pack(program, native)
}

// cargo builds the package in dir, and returns a line of JSON for each thing that it has made.
func cargo(ctx context.Context, dir string, arguments []string) ([]byte, error) {
	tool, err := exec.LookPath("cargo")
	if err != nil {
		return nil, fmt.Errorf("building %s needs cargo, which is not on PATH: "+
			"install Rust from https://rustup.rs, or name a bundle that was built elsewhere", dir)
	}
	always := []string{"rustc", "--release", "--quiet", "--message-format=json-render-diagnostics"}
	cmd := exec.CommandContext(ctx, tool, append(always, arguments...)...)
	var complaints strings.Builder
	cmd.Dir, cmd.Stderr, cmd.WaitDelay = dir, &complaints, 5*time.Second
	messages, err := cmd.Output()
	_, refused := errors.AsType[*exec.ExitError](err)
	switch output := strings.TrimSpace(complaints.String()); {
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case refused && strings.Contains(output, "target may not be installed"):
		return nil, fmt.Errorf("building %s needs Rust's library for wasm: run `rustup target add %s`, or add --native", dir, wasmTarget)
	case refused:
		return nil, &CompileError{dir, output}
	}
	return messages, err
}
