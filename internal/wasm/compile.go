// Package wasm compiles WebAssembly modules and runs them in the calling
// process, with a bound on their linear memory.
//
// Guest code cannot be preempted, and one that makes no host call stalls its
// process's garbage collector. So call this package only from a process that
// can be killed from outside: a container of package sandbox.
package wasm

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"
	"github.com/tetratelabs/wazero/experimental"
	"github.com/tetratelabs/wazero/imports/wasi_snapshot_preview1"
	"golang.org/x/sys/cpu"

	"github.com/bobbin-run/bobbin/internal/resource"
	"github.com/bobbin-run/bobbin/internal/wasmfile"
)

const (
	// ModuleFile is the name of the module in a folder given to Compile or Load.
	ModuleFile = "module.wasm"
	// MaxModuleSize bounds that file.
	MaxModuleSize = 512 * resource.MiB

	cacheDir = "compiled"
	features = api.CoreFeaturesV2 | experimental.CoreFeaturesThreads | experimental.CoreFeaturesTailCall |
		experimental.CoreFeaturesExtendedConst | experimental.CoreFeaturesExceptionHandling

	buildAdvice = "build a WASI preview 1 command (GOOS=wasip1 for Go, target wasm32-wasip1 for Rust and C)"
)

// Engine names the compiler and the processor that Compile's output is for.
// Keep it in the key of a cache that outlives the process. A folder compiled
// by another engine still loads, but is compiled again on every Load.
func Engine() string {
	h := sha256.New()
	fmt.Fprint(h, runtime.GOOS, runtime.GOARCH, uint64(features), outlineFile, cpu.X86, cpu.ARM64)
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, dep := range info.Deps {
			if dep.Path == "github.com/tetratelabs/wazero" {
				fmt.Fprint(h, dep.Version)
			}
		}
	}
	return fmt.Sprintf("%x", h.Sum(nil)[:6])
}

// Compile checks dir/module.wasm and writes its machine code beside it,
// readable by every user. Its time and memory depend on the module, so an
// untrusted one needs a container: see sandbox.Compile.
func Compile(ctx context.Context, dir string) error {
	binary, err := readModule(dir)
	if err != nil {
		return err
	}
	cachePath := filepath.Join(dir, cacheDir)
	if err := os.RemoveAll(cachePath); err != nil {
		return err
	}
	m, err := compile(ctx, binary, cachePath)
	if err != nil {
		return err
	}
	defer m.Close(ctx)
	if err := m.checkCommand(); err != nil {
		return err
	}
	if err := storeOutline(ctx, dir, binary); err != nil && !errors.Is(err, errNoEntry) { // An interpreter leaves none.
		return fmt.Errorf("store the compiled module: %w", err)
	}
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil, path == dir, entry.Name() == ModuleFile:
			return err
		case entry.IsDir():
			return os.Chmod(path, 0o755)
		}
		return os.Chmod(path, 0o644)
	})
}

// Load reads a folder that Compile has prepared, which may be read-only.
func Load(ctx context.Context, dir string) (*Module, error) {
	m, miss := loadOutline(ctx, dir)
	if miss != nil {
		// A damaged or foreign cache costs time, but must not fail the task.
		binary, err := readModule(dir)
		if err != nil {
			return nil, err
		}
		if m, err = compile(ctx, binary, ""); err != nil {
			return nil, err
		}
		m.CacheMiss = miss
	}
	if _, err := wasi_snapshot_preview1.Instantiate(ctx, m.Runtime); err != nil {
		return nil, errors.Join(err, m.Close(ctx))
	}
	return m, nil
}

func compile(ctx context.Context, binary []byte, cachePath string) (*Module, error) {
	m := &Module{}
	config := wazero.NewRuntimeConfig().WithCoreFeatures(features)
	if cachePath != "" {
		var err error
		if m.cache, err = wazero.NewCompilationCacheWithDir(cachePath); err != nil {
			return nil, err
		}
		config = config.WithCompilationCache(m.cache)
	}
	m.Runtime = wazero.NewRuntimeWithConfig(ctx, config)
	var err error
	m.Compiled, err = m.Runtime.CompileModule(experimental.WithCompilationWorkers(ctx, runtime.GOMAXPROCS(0)), binary)
	if err == nil {
		return m, nil
	}
	_ = m.Close(ctx) // The compiler's error is the one that matters.
	if _, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, fmt.Errorf("store the compiled module: %w", err)
	}
	return nil, fmt.Errorf("the wasm module is cut short, damaged or uses an unsupported feature: %w", err)
}

func readModule(dir string) ([]byte, error) {
	path := filepath.Join(dir, ModuleFile)
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if size := resource.Bytes(info.Size()); size > MaxModuleSize {
		return nil, fmt.Errorf("the wasm module is %v, and the limit is %v", size, MaxModuleSize)
	}
	binary, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return binary, checkHeader(binary)
}

// checkHeader names the files that people bring in a module's place.
func checkHeader(binary []byte) error {
	const magic, headerSize = "\x00asm", 8
	text := bytes.TrimLeft(binary, "\xef\xbb\xbf \t\r\n")
	switch {
	case len(binary) == 0:
		return errors.New("the wasm module is an empty file")
	case bytes.HasPrefix(binary, []byte("\x7fELF")):
		return errors.New("not a wasm module but a native program: run it as one, or " + buildAdvice)
	case bytes.HasPrefix(text, []byte("(module")), bytes.HasPrefix(text, []byte(";;")):
		return errors.New("not a binary wasm module but WebAssembly text: convert it with wat2wasm")
	case !bytes.HasPrefix(binary, []byte(magic)):
		return fmt.Errorf("not a wasm module: it starts with %q; %s", binary[:min(len(binary), headerSize)], buildAdvice)
	case len(binary) < headerSize:
		return errors.New("the wasm module is cut short inside its header")
	case wasmfile.IsComponent(binary):
		return errors.New("not a core wasm module but a component (WASI preview 2 or later), " +
			"which only the engine wasmtime runs (see `bobbin doctor` on the node): use that, or " + buildAdvice)
	}
	return nil
}

// checkCommand refuses modules that no host of Bobbin's could run. Imports
// from other host modules are checked by Instantiate, once those are known.
func (m *Module) checkCommand() error {
	for _, f := range m.Compiled.ImportedFunctions() {
		switch module, _, _ := f.Import(); module {
		case "gojs", "go":
			return errors.New("the wasm module was built for a browser (GOOS=js): build it with GOOS=wasip1")
		case "wasi_unstable":
			return errors.New("the wasm module imports wasi_unstable, which predates WASI preview 1: " + buildAdvice)
		}
	}
	exports := m.Compiled.ExportedFunctions()
	if exports["_start"] == nil && exports["_initialize"] == nil {
		return errNoStart
	}
	return nil
}

var errNoStart = errors.New("the wasm module exports no _start function, so it is a library: " + buildAdvice)
