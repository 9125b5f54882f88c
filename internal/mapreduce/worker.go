package mapreduce

import (
	"context"
	"fmt"
	"io"
	"os"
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
	runner, err := newRunner(ctx, self, spec)
	if err != nil {
		return err
	}
	defer runner.Close()
	master := mapreducev1connect.NewTaskServiceClient(self.Client, amsdk.MasterURL, rpc.ClientOptions(), connect.WithReadMaxBytes(maxTaskBytes))

	for request := (&mapreducev1.NextTaskRequest{}); ; {
		next, err := rpc.Retry(ctx, func() (*mapreducev1.NextTaskResponse, error) { return master.NextTask(ctx, request) })
		if err != nil {
			return fmt.Errorf("ask the master for a task: %w", err)
		}
		if next.Task == nil {
			return nil
		}
		var progress task.Progress
		stop := reportProgress(ctx, master, next.Task.Attempt, &progress, min(reportEvery, spec.TaskTimeout/4))
		request.Result = runner.Run(ctx, next.Task, &progress)
		stop()
		if failure := request.Result.Failure; failure != nil {
			fmt.Fprintln(os.Stderr, "bobbin: the task failed:", failure.Message)
		}
	}
}

func newRunner(ctx context.Context, self *amsdk.Container, spec job.Spec) (*task.Runner, error) {
	dir, err := self.ModuleDir(job.ModuleName)
	if err != nil {
		return nil, err
	}
	budget := task.NewBudget(spec.Memory, spec.SortBuffer)
	debug.SetMemoryLimit(int64(budget.Heap))
	// The module lives as long as the process. A failure to load it is the job's, so the first task reports it.
	module, loadErr := guest.Load(ctx, dir, guest.Config{Memory: budget.Guest, Container: spec.Memory, Stdout: os.Stdout, Stderr: os.Stderr})
	return &task.Runner{
		Guest: func(ctx context.Context, host abi.Host, seed uint64) error {
			if loadErr != nil {
				return loadErr
			}
			return module.Run(ctx, host, seed)
		},
		Files:   files{ctx, self.Files},
		Keep:    func(name string) (io.WriteCloser, error) { return self.Files.Keep(ctx, name) },
		Fetch:   shuffle.Client{HTTP: self.Client, URL: func(node string) string { return amsdk.ServiceURL(node, shuffle.Name) }}.Fetch,
		Scratch: ".",
		Params:  spec.Params,
		Budget:  budget,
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
