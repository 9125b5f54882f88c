package sandbox

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/bobbin-run/bobbin/internal/resource"
	"github.com/bobbin-run/bobbin/internal/wasm"
	"github.com/bobbin-run/bobbin/internal/wasmfile"
)

// The runner is the program in the folder wasmtime, whose main.rs describes its command line.
const (
	runnerName      = "bobbin-wasmtime"
	runnerInterface = "1"
	// WasmtimeVariable names the runner's file, or is "off".
	WasmtimeVariable = "BOBBIN_WASMTIME"
	// runnerVariable tells a Self payload where its container shows the runner.
	runnerVariable = "BOBBIN_RUNNER"
	// runnerKey is the annotation of a spec whose program is the runner, in place of this binary.
	runnerKey = "run.bobbin.runner"
)

// FindWasmtime returns a value for Config.Wasmtime: the runner that [WasmtimeVariable] names,
// or else the one beside this binary or on PATH. It is empty if there is none.
func FindWasmtime() string {
	switch named := os.Getenv(WasmtimeVariable); named {
	case "off":
		return ""
	case "":
	default:
		return named
	}
	if self, err := os.Executable(); err == nil {
		if path, err := exec.LookPath(filepath.Join(filepath.Dir(self), runnerName)); err == nil {
			return path
		}
	}
	if path, err := exec.LookPath(runnerName); err == nil {
		return path
	}
	return ""
}

// A runner is the node's Wasmtime, unless it has a lack.
type runner struct {
	path, version string
	lack          error
}

const installAdvice = "put " + runnerName + " beside bobbin or on PATH; `cargo install --locked --path sandbox/wasmtime` builds it"

// ErrNoWasmtime is why a runtime that was given no runner has no Wasmtime.
var ErrNoWasmtime error = &missingFeature{"the program " + runnerName + " was not found, or is turned off", installAdvice}

// inspectRunner makes sure that containers can run the program at path.
func (h *host) inspectRunner(path string) runner {
	if path == "" {
		return runner{lack: ErrNoWasmtime}
	}
	unfit := func(why any, advice string) runner {
		return runner{lack: &missingFeature{fmt.Sprintf("%s cannot be used: %v", path, why), advice}}
	}
	file, err := filepath.Abs(path)
	if err == nil {
		file, err = filepath.EvalSymlinks(file)
	}
	if err != nil {
		return unfit(err, installAdvice)
	}
	if h.canBecome(nobody) {
		if info, err := os.Stat(file); err != nil || info.Mode()&0o005 != 0o005 || h.namespaces != nil && !reachable(file) {
			return unfit("other users may not run it", "let every user reach, read and execute it, as in /usr/local/bin")
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, file, "version")
	cmd.Env = []string{} // A container would not have the agent's LD_LIBRARY_PATH either.
	out, err := cmd.CombinedOutput()
	const sameRelease = "install the " + runnerName + " of this release of Bobbin, built for this system"
	said := strings.TrimSpace(string(out))
	if err != nil {
		return unfit(strings.TrimSpace(fmt.Sprintf("%v %.200s", err, said)), sameRelease)
	}
	speaks, version, _ := strings.Cut(said, " ")
	if speaks != runnerInterface {
		return unfit("it belongs to another release", sameRelease)
	}
	return runner{path: file, version: version}
}

// Wasmtime says which Wasmtime the runtime has, or why it has none.
func (r *Runtime) Wasmtime() Check {
	if lack, ok := errors.AsType[*missingFeature](r.runner.lack); ok {
		return Check{Detail: lack.what, Advice: lack.advice}
	}
	return Check{Available: true, Detail: fmt.Sprintf("version %.40s, %s", r.runner.version, r.runner.path)}
}

// WasmtimeEngine is to CompileForWasmtime what [wasm.Engine] is to Compile. It changes when the runner's file is replaced.
func (r *Runtime) WasmtimeEngine() string {
	h := sha256.New()
	fmt.Fprint(h, wasm.Engine()) // for the processor
	if info, err := os.Stat(r.runner.path); err == nil {
		fmt.Fprint(h, info.Size(), info.ModTime().UnixNano())
	}
	return fmt.Sprintf("wasmtime-%x", h.Sum(nil)[:6])
}

// CompileForWasmtime is [Runtime.Compile] for the other engine, and also takes a WASI 0.2 command
// component. Whatever is given the folder afterwards runs it under Wasmtime.
func (r *Runtime) CompileForWasmtime(ctx context.Context, dir, moduleDir string, limits CompileLimits) error {
	if r.runner.lack != nil {
		return r.runner.lack
	}
	isComponent := wasmfile.HoldsComponent(filepath.Join(moduleDir, wasm.ModuleFile))
	err := r.compile(ctx, dir, Payload{kind: kindHelper, module: moduleDir, wasmtime: true}, limits)
	if err != nil && !isComponent && ctx.Err() == nil {
		return fmt.Errorf("%w: %w", wasm.ErrNotForWasmtime, err)
	}
	return err
}

// WasmtimeJob is how a [Self] payload runs a MapReduce job's module, which is one of
// Task.Folders and is [wasm.ForWasmtime]. The process speaks the guests' process transport.
func WasmtimeJob(moduleDir string, memory resource.Bytes, env []string) *exec.Cmd {
	return runnerChild("job", moduleDir, memory, nil, env)
}

func runnerChild(verb, moduleDir string, memory resource.Bytes, argv, env []string) *exec.Cmd {
	return &exec.Cmd{
		Path: os.Getenv(runnerVariable),
		Args: append([]string{runnerName, verb, moduleDir, strconv.FormatInt(int64(memory), 10)}, argv...),
		Env:  guestVariables(env),
	}
}
