package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strconv"
	"strings"
	"time"

	"github.com/bobbin-run/bobbin/internal/door"
	"github.com/bobbin-run/bobbin/internal/door/bridge"
	"github.com/bobbin-run/bobbin/internal/resource"
	"github.com/bobbin-run/bobbin/internal/secret"
	"github.com/bobbin-run/bobbin/internal/tempdir"
	"github.com/bobbin-run/bobbin/internal/wasm"
)

// Names under which the binary, as argv[0], becomes a container's payload.
const (
	wasmName    = "bobbin:wasm"    // MODULE-FOLDER MEMORY GUEST-ARG...
	childName   = "bobbin:child"   // the same, started by a payload and not by init
	compileName = "bobbin:compile" // the working directory holds the module
)

// guestPrefix marks the guest's variables, so that they cannot steer its host.
const guestPrefix = "GUEST_"

func init() {
	switch {
	case len(os.Args) >= 3 && (os.Args[0] == wasmName || os.Args[0] == childName):
		exitWith(runGuest(os.Args[1], os.Args[2], os.Args[3:]))
	case len(os.Args) == 1 && os.Args[0] == compileName:
		exitWith(0, wasm.Compile(context.Background(), "."))
	}
}

// LoadModule is [wasm.Load] for a payload. If the module has to be compiled
// again, which costs each container seconds, the container's Exit has a warning.
func LoadModule(ctx context.Context, dir string) (*wasm.Module, error) {
	module, err := wasm.Load(ctx, dir)
	if err == nil && module.CacheMiss != nil {
		warn(fmt.Sprintf("the wasm module was compiled again, since the node's compiled copy did not load: %v", module.CacheMiss))
	}
	return module, err
}

// runGuest installs no signal handler, so SIGTERM ends even a guest that never yields.
func runGuest(moduleDir, memory string, args []string) (int, error) {
	limit, err := strconv.ParseInt(memory, 10, 64)
	if err != nil {
		return 1, err
	}
	ctx := context.Background()
	module, err := LoadModule(ctx, moduleDir)
	if err != nil {
		return 1, err
	}
	trimHeap()
	var env []string
	for _, entry := range os.Environ() {
		if entry, ok := strings.CutPrefix(entry, guestPrefix); ok {
			env = append(env, entry)
		}
	}
	// Given the files themselves, a guest could make the pipes non-blocking, as
	// Go's runtime does, but wazero gives it no way to wait for room in one.
	type blocking struct{ io.Writer }
	cmd := wasm.Command{
		Args: args, Env: env, Dir: ".", Secrets: secret.Files(), Memory: resource.Bytes(limit),
		Stdout: blocking{os.Stdout}, Stderr: blocking{os.Stderr},
	}
	// WASI's C library would take /dev/null, a character device, for a terminal.
	if info, err := os.Stdin.Stat(); err == nil && info.Mode().IsRegular() {
		cmd.Stdin = os.Stdin
	} else if err == nil && info.Mode().Type() == os.ModeNamedPipe {
		cmd.Stdin = struct{ io.Reader }{os.Stdin} // blocking, as above
	}
	// The agent sets this for a guest that it gave a door, and drops a tenant's own.
	if fd := os.Getenv(guestPrefix + door.Env); fd != "" {
		if err := bridge.Install(ctx, module.Runtime, fd); err != nil {
			return 1, err
		}
	}
	return module.Run(ctx, cmd)
}

// trimHeap gives back the garbage of loading, which counts against the guest's
// limit. It also turns off periodic collections: one cannot stop a guest that
// makes no host call, and would spend the container's CPU on trying.
func trimHeap() {
	const slack = 16 * resource.MiB
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	if stats.NumGC > 0 {
		debug.FreeOSMemory()
		runtime.ReadMemStats(&stats)
	}
	debug.SetGCPercent(-1)
	debug.SetMemoryLimit(int64(stats.Sys-stats.HeapReleased) + int64(slack))
}

func exitWith(status int, err error) {
	if err != nil {
		reportFailure(err)
		fmt.Fprintln(os.Stderr, err)
	}
	if status&0xff == 0 && (status != 0 || err != nil) {
		status = 1 // A process's status has eight bits, and failure must not read as success.
	}
	os.Exit(status)
}

// CompileLimits bound the container in which a module is compiled.
type CompileLimits struct {
	// Memory is 2 GiB if zero.
	Memory resource.Bytes
	// Timeout is 5 minutes if zero.
	Timeout time.Duration
	// UID is as in Task. No tenant's container should have it.
	UID uint32
}

// Compile prepares moduleDir, which holds the file "module.wasm", for Wasm. The
// compiler runs in a container in dir, which is removed again. After an error,
// discard moduleDir.
func (r *Runtime) Compile(ctx context.Context, dir, moduleDir string, limits CompileLimits) error {
	return r.compile(ctx, dir, Payload{kind: kindHelper, args: []string{compileName}, module: moduleDir}, limits)
}

func (r *Runtime) compile(ctx context.Context, dir string, compiler Payload, limits CompileLimits) error {
	moduleDir := compiler.module
	if err := errors.Join(os.Chmod(moduleDir, 0o755), os.Chmod(filepath.Join(moduleDir, wasm.ModuleFile), 0o644)); err != nil {
		return err
	}
	const maxWorkers, codeGoCrash = 4, 2
	spec, err := r.Spec(dir, Task{
		Payload: compiler,
		Memory:  cmp.Or(limits.Memory, 2*resource.GiB),
		CPU:     resource.CPU(min(runtime.NumCPU(), maxWorkers)) * resource.Core,
		Pids:    minOwnPids,
		UID:     limits.UID,
	})
	if err != nil {
		return err
	}
	c, err := r.Start(dir, spec, Options{Timeout: cmp.Or(limits.Timeout, 5*time.Minute), LogLimit: resource.MiB})
	if err != nil {
		return errors.Join(err, tempdir.RemoveAll(dir))
	}
	exit, err := c.Wait(ctx)
	log, _ := os.ReadFile(filepath.Join(dir, "stderr")) // Only a crash needs it.
	if err = errors.Join(err, c.Remove()); err != nil {
		return err
	}
	switch {
	case exit.Limit != "":
		return fmt.Errorf("the wasm module is too costly to compile: %s", exit.Message)
	case exit.Code == codeGoCrash:
		cause, _, _ := strings.Cut(string(log), "\n")
		return fmt.Errorf("the wasm module is damaged, and crashed the compiler: %.200s", cause)
	case exit.Reason != Completed:
		return fmt.Errorf("compile: %s", exit.Message)
	}
	return c.takeBack(moduleDir)
}
