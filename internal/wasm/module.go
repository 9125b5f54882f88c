package wasm

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"runtime"
	"strings"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"
	"github.com/tetratelabs/wazero/experimental"
	"github.com/tetratelabs/wazero/experimental/sysfs"
	"github.com/tetratelabs/wazero/sys"

	"github.com/bobbin-run/bobbin/internal/resource"
	"github.com/bobbin-run/bobbin/internal/secret"
)

// ErrOutOfMemory marks a guest that failed after it was refused more memory.
var ErrOutOfMemory = errors.New("the wasm guest ran out of memory")

// A Module is machine code, ready to be instantiated any number of times.
type Module struct {
	// Runtime holds WASI. Add other host modules to it before Instantiate.
	Runtime  wazero.Runtime
	Compiled wazero.CompiledModule
	// CacheMiss says why Load had to compile the module again. It is nil if Load used what Compile stored.
	CacheMiss error

	cache wazero.CompilationCache
}

// Close frees the module and all of its instances.
func (m *Module) Close(ctx context.Context) error {
	err := m.Runtime.Close(ctx)
	if m.cache != nil {
		err = errors.Join(err, m.cache.Close(ctx))
	}
	return err
}

// An Instance is one guest with its own memory. Close gives that memory back
// to the system at once. So does the guest's exit, after which no slice of its
// memory may be touched.
type Instance struct {
	api.Module
	memory *linearMemory
}

// Instantiate makes a guest whose linear memory cannot grow past limit; zero
// means all that wasm can address. It calls neither _start nor _initialize.
func (m *Module) Instantiate(ctx context.Context, config wazero.ModuleConfig, limit resource.Bytes) (instance *Instance, err error) {
	if err := m.checkImports(); err != nil {
		return nil, err
	}
	memory := newLinearMemory(limit)
	defer func() {
		if r := recover(); r != nil {
			refusal, ok := r.(allocationError)
			if !ok {
				panic(r)
			}
			err = refusal.error
		}
		if err != nil {
			memory.Free()
		}
	}()
	ctx = experimental.WithMemoryAllocator(ctx, memory)
	module, err := m.Runtime.InstantiateModule(ctx, m.Compiled, config.WithName("").WithStartFunctions())
	if err != nil {
		return nil, fmt.Errorf("instantiate the wasm module: %w", err)
	}
	return &Instance{Module: module, memory: memory}, nil
}

func (m *Module) checkImports() error {
	const mostNamed = 5
	var missing []string
	for _, f := range m.Compiled.ImportedFunctions() {
		module, name, _ := f.Import()
		if host := m.Runtime.Module(module); host == nil || host.ExportedFunctionDefinitions()[name] == nil {
			missing = append(missing, fmt.Sprintf("%.100q", module+"."+name))
		}
	}
	if len(missing) == 0 {
		return nil
	}
	if len(missing) > mostNamed {
		missing = append(missing[:mostNamed], fmt.Sprint("and ", len(missing)-mostNamed, " more"))
	}
	return fmt.Errorf("the wasm module imports what this host does not provide: %s; %s", strings.Join(missing, ", "), buildAdvice)
}

// Start runs _start and returns the guest's exit status. The error is a trap,
// with the guest's stack, or wraps ErrOutOfMemory.
func (i *Instance) Start(ctx context.Context) (status int, err error) {
	start := i.ExportedFunction("_start")
	if start == nil {
		return 1, errNoStart
	}
	_, err = start.Call(ctx)
	if exit, ok := errors.AsType[*sys.ExitError](err); ok {
		status, err = int(exit.ExitCode()), nil
	} else if err != nil {
		status = 1
	}
	if status != 0 && i.Exhausted() {
		err = errors.Join(fmt.Errorf("%w at its limit of %v", ErrOutOfMemory, i.memory.limit), err)
	}
	return status, err
}

// MemorySize is the size that the guest's linear memory has grown to. It may
// be called from any goroutine, and after Close.
func (i *Instance) MemorySize() resource.Bytes { return resource.Bytes(i.memory.size.Load()) }

// Exhausted reports whether the guest has been refused more memory.
func (i *Instance) Exhausted() bool { return i.memory.refused.Load() }

// A Command is one run of a WASI command module.
type Command struct {
	// Args starts with the program's name.
	Args []string
	// Env holds KEY=VALUE entries.
	Env []string
	// Dir is the folder that the guest sees as "/". Empty gives it no files.
	Dir string
	// Secrets, if set, is what the guest sees at [secret.Dir], read-only. It needs Dir.
	Secrets        fs.FS
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Memory bounds the guest's linear memory, unless it is zero.
	Memory resource.Bytes
}

// Run runs a command with real clocks and randomness. It returns as Start does.
func (m *Module) Run(ctx context.Context, cmd Command) (status int, err error) {
	config := wazero.NewModuleConfig().WithArgs(cmd.Args...).
		WithStdin(cmd.Stdin).WithStdout(cmd.Stdout).WithStderr(cmd.Stderr).
		WithSysWalltime().WithSysNanotime().WithSysNanosleep().
		WithOsyield(runtime.Gosched).WithRandSource(rand.Reader)
	for _, entry := range cmd.Env {
		key, value, _ := strings.Cut(entry, "=")
		config = config.WithEnv(key, value)
	}
	if cmd.Dir != "" {
		root, err := os.OpenRoot(cmd.Dir)
		if err != nil {
			return 1, err
		}
		defer root.Close()
		files := FSConfig(root)
		if cmd.Secrets != nil {
			files = files.WithFSMount(cmd.Secrets, secret.Dir)
		}
		config = config.WithFSConfig(files)
	}
	instance, err := m.Instantiate(ctx, config, cmd.Memory)
	if err != nil {
		return 1, err
	}
	defer instance.Close(ctx)
	return instance.Start(ctx)
}

// FSConfig shows a guest root as its whole file system. Unlike wazero's own
// directory mounts, it follows no symbolic link out of root.
func FSConfig(root *os.Root) wazero.FSConfig {
	return wazero.NewFSConfig().(sysfs.FSConfig).WithSysFSMount(rootFS{root}, "/")
}
