package mapreduce

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"
	"time"

	"connectrpc.com/connect"

	"github.com/bobbin-run/bobbin/amsdk"
	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/internal/mapreduce/guest"
	"github.com/bobbin-run/bobbin/internal/mapreduce/job"
	"github.com/bobbin-run/bobbin/internal/mapreduce/shuffle"
	"github.com/bobbin-run/bobbin/internal/mapreduce/task"
	"github.com/bobbin-run/bobbin/internal/rpc"
	mapreducev1 "github.com/bobbin-run/bobbin/proto/bobbin/mapreduce/v1"
	"github.com/bobbin-run/bobbin/proto/bobbin/mapreduce/v1/mapreducev1connect"
	"github.com/bobbin-run/bobbin/sandbox/wasm"
)

const reportEvery = 500 * time.Millisecond

// RunWorker is the main function of a worker, whose standard input is a
// [job.Spec]. It runs tasks until its master has no more for it.
//
// The process should not catch SIGTERM: a guest that spins would keep it alive.
func RunWorker(ctx context.Context) error {
	spec, err := job.Decode(os.Stdin)
	if err != nil {
		return err
	}
	self, err := amsdk.Self()
	if err != nil {
		return err
	}
	// A guest cannot be preempted, so reports and fetches need a thread beside it.
	runtime.GOMAXPROCS(max(runtime.GOMAXPROCS(0), 2))
	written := &meter{Output: newFiles(ctx, self).Output(spec.Target(""))}
	runner, loadErr := newRunner(ctx, self, spec, written) // lives as long as the process
	// A guest that ran out of memory dooms the job, and is why its container ends.
	var exhausted error
	if loadErr == nil {
		run := runner.Guest
		runner.Guest = func(ctx context.Context, host abi.Host, seed uint64) error {
			err := run(ctx, host, seed)
			if errors.Is(err, wasm.ErrOutOfMemory) {
				exhausted = wasm.ErrOutOfMemory
			}
			return err
		}
	}
	master := mapreducev1connect.NewTaskServiceClient(self.Client, amsdk.MasterURL, rpc.ClientOptions(), connect.WithReadMaxBytes(maxTaskBytes))

	for request := (&mapreducev1.NextTaskRequest{}); ; {
		next, err := rpc.Retry(ctx, func() (*mapreducev1.NextTaskResponse, error) { return master.NextTask(ctx, request) })
		if err != nil {
			return fmt.Errorf("ask the master for a task: %w", err)
		}
		if next.Task == nil {
			return exhausted
		}
		if loadErr != nil { // the job's fault, which only a task's result can tell the master
			request.Result = &mapreducev1.Result{Attempt: next.Task.Attempt, Failure: task.Blame(loadErr)}
			continue
		}
		var progress task.Progress
		stop := reportProgress(ctx, master, next.Task.Attempt, &progress, min(reportEvery, spec.TaskTimeout/4))
		request.Result = runner.Run(ctx, next.Task, &progress)
		stop()
		written.read(request.Result)
		if failure := request.Result.Failure; failure != nil {
			fmt.Fprintln(os.Stderr, "bobbin: the task failed:", failure.Message)
		}
	}
}

func newRunner(ctx context.Context, self *amsdk.Container, spec job.Spec, written *meter) (*task.Runner, error) {
	dir, err := self.ModuleDir(job.ModuleName)
	if err != nil {
		return nil, err
	}
	info, err := os.Stat(filepath.Join(dir, wasm.ModuleFile))
	if err != nil {
		return nil, err
	}
	budget, err := task.NewBudget(spec.Memory, amsdk.Bytes(info.Size()), spec.SortBuffer)
	if err != nil {
		return nil, err
	}
	debug.SetMemoryLimit(int64(budget.Heap))
	module, err := guest.Load(ctx, dir, guest.Config{Memory: budget.Guest, Container: spec.Memory, Stdout: os.Stdout, Stderr: os.Stderr})
	if err != nil {
		return nil, err
	}
	keep := func(name string) (io.WriteCloser, error) {
		file, err := files{ctx, self.Files}.keep(name)
		return &digester{WriteCloser: file, meter: written}, err
	}
	return &task.Runner{
		Guest:         module.Run,
		Files:         newFiles(ctx, self),
		Output:        written,
		Keep:          keep,
		Fetch:         shuffle.Client{HTTP: self.Client, URL: func(node string) string { return amsdk.ServiceURL(node, shuffle.Name) }}.Fetch,
		Scratch:       ".",
		SideFiles:     ".",
		Params:        spec.Params,
		Compression:   spec.Compression,
		MaxBadRecords: spec.SkipBadRecords,
		Budget:        budget,
	}, nil
}

// reportProgress tells the master whenever a task has got further, until stop is called.
func reportProgress(ctx context.Context, master mapreducev1connect.TaskServiceClient, attempt uint64, progress *task.Progress, every time.Duration) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var reporter sync.WaitGroup
	reporter.Go(func() {
		var reported int64
		for ticks := time.Tick(every); ; {
			select {
			case <-ticks:
			case <-ctx.Done():
				return
			}
			now := progress.Snapshot()
			if now.Steps == reported {
				continue
			}
			report := &mapreducev1.ReportProgressRequest{Attempt: attempt, Fraction: now.Fraction, Place: strings.ToValidUTF8(now.Place, "\uFFFD")}
			if _, err := master.ReportProgress(ctx, report); err == nil { // else the next tick tries again
				reported = now.Steps
			}
		}
	})
	return func() {
		cancel()
		reporter.Wait()
	}
}
