package bundle

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// A CompileError is a toolchain's refusal of a job.
type CompileError struct {
	Dir string
	// Output is what the toolchain printed. Its file names are relative to Dir.
	Output string
}

func (e *CompileError) Error() string {
	return fmt.Sprintf("the job in %s does not compile:\n%s", e.Dir, e.Output)
}

// A language is one that jobs are written in.
type language struct {
	// marks reports whether a file of this name makes its folder a job in the language.
	marks func(name string) bool
	build func(ctx context.Context, dir string, native bool) ([]byte, error)
}

// languages has first those whose marks say the most.
var languages = []language{
	rust, golang, python,
}

// Build makes the bundle of the job in dir, with its language's tools on PATH. A compiled language becomes
// wasm. A folder without source is a streaming job if it holds mapper.wasm or reducer.wasm.
func Build(ctx context.Context, dir string) ([]byte, error) { return build(ctx, dir, false) }

// BuildNative is [Build] with machine code in place of wasm.
func BuildNative(ctx context.Context, dir string) ([]byte, error) { return build(ctx, dir, true) }

func build(ctx context.Context, dir string, native bool) ([]byte, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, fmt.Errorf("read the job's folder: %w", err)
	}
	for _, l := range languages {
		if slices.ContainsFunc(entries, func(e os.DirEntry) bool { return l.marks(e.Name()) }) {
			return l.build(ctx, dir, native)
		}
	}
	switch programs, err := findPrograms(dir); {
	case err != nil:
		return nil, err
	case len(programs) == 0:
		return nil, fmt.Errorf("%s is not a job: it holds no .go files, Cargo.toml or main.py. Start one with `bobbin new DIR`", dir)
	case native:
		return nil, fmt.Errorf("%s holds wasm modules, which cannot be made native: leave out --native", dir)
	default:
		return PackStreaming(programs)
	}
}

// compiled describes what a compiler has made of the job in dir. Its main function must call entry.
type compiled struct{ dir, language, entry, platform string }

func (c compiled) pack(program []byte, native bool) ([]byte, error) {
	// The linker keeps the name by which a job finds its host only if entry is called.
	if !bytes.Contains(program, []byte(abi.ModulePrefix)) && !bytes.Contains(program, []byte(abi.ProcessVariable)) {
		return nil, fmt.Errorf("%s is a program but not a job: it never calls %s. Run other programs with `bobbin exec`", c.dir, c.entry)
	}
	if native {
		return PackProcess(c.language, Process{Argv: []string{"./job"}, Platform: c.platform}, map[string][]byte{"job": program}, nil)
	}
	return pack(Manifest{Format: wasmFormat, Framework: mapReduce, Language: c.language}, map[string][]byte{moduleMember: program}, nil)
}
