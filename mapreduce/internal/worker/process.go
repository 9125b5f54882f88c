package worker

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"strconv"

	"github.com/bobbin-run/bobbin/amsdk/bundle"
	"github.com/bobbin-run/bobbin/internal/resource"
	"github.com/bobbin-run/bobbin/mapreduce/internal/worker/guest"
	"github.com/bobbin-run/bobbin/mapreduce/internal/worker/task"
	"github.com/bobbin-run/bobbin/mapreduce/job"
	mapreducev1 "github.com/bobbin-run/bobbin/proto/bobbin/mapreduce/v1"
	"github.com/bobbin-run/bobbin/sandbox"
)

// loadProcess prepares a job whose code is a native program or a script.
func loadProcess(spec job.Spec, native bool) (program, error) {
	if !native {
		return program{}, fmt.Errorf("the job is not wasm, and only the built-in %s runs such a job", job.NativeWorkerBuiltin)
	}
	if err := sandbox.HideFromChildren(); err != nil {
		return program{}, err
	}
	dir, err := filepath.Abs(filepath.Join(job.BundleFolder, bundle.ProgramFolder))
	if err != nil {
		return program{}, err
	}
	path, err := findExecutable(spec.Process, dir)
	if err != nil {
		return program{}, err
	}
	budget, err := task.NewBudget(spec.Memory, 0, spec.SortBuffer)
	if err != nil {
		return program{}, err
	}
	debug.SetMemoryLimit(int64(budget.Heap))

	// As in wasm, the code has one core and the time zone UTC, and Go collects seldom while it has room.
	// Python's sets must be in one order in every run, since a job may connect its steps from one.
	env := []string{
		"TZ=UTC", "GOMAXPROCS=1", "GOGC=200", "GOMEMLIMIT=" + strconv.FormatInt(int64(budget.Guest)*2/3, 10),
		"PYTHONHASHSEED=0", "PYTHONUTF8=1", "OMP_NUM_THREADS=1", "POLARS_MAX_THREADS=1", "RAYON_NUM_THREADS=1",
	}
	for _, name := range []string{"PATH", "HOME", "TMPDIR", "LANG"} {
		env = append(env, name+"="+os.Getenv(name))
	}
	return asProgram(guest.NewProcess(func() *exec.Cmd {
		return &exec.Cmd{Path: path, Args: append([]string{path}, spec.Process.Argv[1:]...), Dir: dir, Env: env}
	}, guestConfig(spec, budget)), budget, os.TempDir()), nil
}

// loadForWasmtime prepares a module of the given size, which runs in the engine's own process.
func loadForWasmtime(dir string, size resource.Bytes, spec job.Spec, budget task.Budget) (program, error) {
	if err := sandbox.HideFromChildren(); err != nil {
		return program{}, err
	}
	config := guestConfig(spec, budget)
	variables := config.Env
	config.Env = nil // They are the guest's, and must not steer the engine.
	process := guest.NewProcess(func() *exec.Cmd { return sandbox.WasmtimeJob(dir, budget.Guest, variables) }, config)
	process.Overhead = task.ModuleCost(size)
	return asProgram(process, budget, "."), nil
}

func asProgram(p *guest.Process, budget task.Budget, scratch string) program {
	return program{func(*mapreducev1.Task, *task.Progress) task.Guest { return p.Run }, budget, scratch}
}

func findExecutable(p *bundle.Process, dir string) (string, error) {
	if name, isOwn := p.Executable(); isOwn {
		path := filepath.Join(dir, name)
		return path, os.Chmod(path, 0o755)
	}
	path, err := exec.LookPath(p.Argv[0])
	if err != nil {
		return "", fmt.Errorf("the job needs %.100q, which this node does not have: bring it with --environment", p.Argv[0])
	}
	return path, nil
}
