package worker

import (
	"context"
	"os"
	"path/filepath"
	"runtime/debug"

	"github.com/bobbin-run/bobbin/amsdk"
	"github.com/bobbin-run/bobbin/internal/secret"
	"github.com/bobbin-run/bobbin/internal/wasm"
	"github.com/bobbin-run/bobbin/mapreduce/internal/worker/guest"
	"github.com/bobbin-run/bobbin/mapreduce/internal/worker/streaming"
	"github.com/bobbin-run/bobbin/mapreduce/internal/worker/task"
	"github.com/bobbin-run/bobbin/mapreduce/job"
	mapreducev1 "github.com/bobbin-run/bobbin/proto/bobbin/mapreduce/v1"
)

// A program is a job's own code, ready for a worker to run.
type program struct {
	guest   func(*mapreducev1.Task, *task.Progress) task.Guest
	budget  task.Budget
	scratch string
}

func loadProgram(ctx context.Context, self *amsdk.Container, spec job.Spec, native bool) (program, error) {
	if spec.Process != nil {
		return loadProcess(spec, native)
	}
	if spec.Stream == nil {
		return loadModule(ctx, self, spec)
	}
	worker, err := streaming.NewWorker(streaming.Config{
		Spec: spec, Application: self.Application, Node: self.Node, Native: native, ModuleDir: self.ModuleDir,
		Dir: ".", Scratch: os.TempDir(), Log: os.Stderr,
	})
	if err != nil {
		return program{}, err
	}
	debug.SetMemoryLimit(int64(worker.Budget.Heap))
	return program{worker.Guest, worker.Budget, os.TempDir()}, nil
}

func loadModule(ctx context.Context, self *amsdk.Container, spec job.Spec) (program, error) {
	dir, err := self.ModuleDir(job.ModuleName)
	if err != nil {
		return program{}, err
	}
	info, err := os.Stat(filepath.Join(dir, wasm.ModuleFile))
	if err != nil {
		return program{}, err
	}
	budget, err := task.NewBudget(spec.Memory, amsdk.Bytes(info.Size()), spec.SortBuffer)
	if err != nil {
		return program{}, err
	}
	debug.SetMemoryLimit(int64(budget.Heap))
	if wasm.ForWasmtime(dir) {
		return loadForWasmtime(dir, amsdk.Bytes(info.Size()), spec, budget)
	}
	module, err := guest.Load(ctx, dir, guestConfig(spec, budget))
	run := func(*mapreducev1.Task, *task.Progress) task.Guest {
		return module.Run
	}
	return program{run, budget, "."}, err
}

func guestConfig(spec job.Spec, budget task.Budget) guest.Config {
	return guest.Config{
		Memory: budget.Guest, Container: spec.Memory, Record: budget.Record, Stdout: os.Stdout, Stderr: os.Stderr,
		Env: secret.Environ(), Secrets: secret.Files(),
	}
}
