// Package worker is the process that runs a job's tasks, one after another. It
// knows its master only by the task service.
package worker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"
	"sync"
	"time"

	"connectrpc.com/connect"

	"github.com/bobbin-run/bobbin/amsdk"
	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/internal/protocol"
	"github.com/bobbin-run/bobbin/internal/rpc"
	"github.com/bobbin-run/bobbin/internal/secret"
	"github.com/bobbin-run/bobbin/internal/storage"
	"github.com/bobbin-run/bobbin/internal/storage/packfile"
	"github.com/bobbin-run/bobbin/internal/wasm"
	"github.com/bobbin-run/bobbin/mapreduce/internal/data/access"
	"github.com/bobbin-run/bobbin/mapreduce/internal/data/memo"
	"github.com/bobbin-run/bobbin/mapreduce/internal/data/shuffle"
	"github.com/bobbin-run/bobbin/mapreduce/internal/worker/task"
	"github.com/bobbin-run/bobbin/mapreduce/job"
	mapreducev1 "github.com/bobbin-run/bobbin/proto/bobbin/mapreduce/v1"
	"github.com/bobbin-run/bobbin/proto/bobbin/mapreduce/v1/mapreducev1connect"
)

const reportEvery = 500 * time.Millisecond

// Run is the main function of a worker, whose standard input is a
// [job.Spec]. It runs tasks until its master has no more for it.
//
// The process should not catch SIGTERM: a guest that spins would keep it alive.
func Run(ctx context.Context) error { return runWorker(ctx, false) }

// RunNative is [Run] for a job with native code or shell commands.
func RunNative(ctx context.Context) error { return runWorker(ctx, true) }

func runWorker(ctx context.Context, native bool) error {
	spec, err := job.Decode(os.Stdin)
	if err != nil {
		return err
	}
	self, err := amsdk.Self()
	if err != nil {
		return err
	}
	mask, err := secret.OwnMask()
	if err != nil {
		return err
	}
	// A guest cannot be preempted, so reports and fetches need a thread beside it.
	runtime.GOMAXPROCS(max(runtime.GOMAXPROCS(0), 2))
	inputs, err := access.Inputs(ctx, self, spec)
	if err != nil {
		return err
	}
	out := access.Output(ctx, self, spec)
	written := &meter{Output: out}
	code, loadErr := loadProgram(ctx, self, spec, native) // lives as long as the process
	runner := newRunner(ctx, self, spec, code, inputs, written)
	// If a guest runs out of memory, the worker exits with that error, so that the container's report shows the cause.
	var exhausted error
	master := mapreducev1connect.NewTaskServiceClient(self.Client, amsdk.MasterURL, rpc.ClientOptions(),
		connect.WithReadMaxBytes(job.MaxTaskBytes), hideSecrets(mask))

	for request := (&mapreducev1.NextTaskRequest{}); ; {
		next, err := rpc.Retry(ctx, func() (*mapreducev1.NextTaskResponse, error) { return master.NextTask(ctx, request) })
		if err != nil {
			return fmt.Errorf("ask the master for a task: %w", err)
		}
		if next.Task == nil {
			return exhausted
		}
		if loadErr != nil { // Only a task's result can tell the master that the program does not load.
			request.Result = &mapreducev1.Result{Attempt: next.Task.Attempt, Failure: task.Blame(loadErr)}
			continue
		}
		var progress task.Progress
		stop := reportProgress(ctx, master, next.Task.Attempt, &progress, min(reportEvery, spec.TaskTimeout/4))
		runner.Guest = func(ctx context.Context, host abi.Host, seed [32]byte) error {
			err := code.guest(next.Task, &progress)(ctx, host, seed)
			if errors.Is(err, wasm.ErrOutOfMemory) {
				exhausted = wasm.ErrOutOfMemory
			}
			return err
		}
		if next.Task.Key == "" {
			request.Result = runner.Run(ctx, next.Task, &progress)
		} else {
			request.Result = runner.RunIncremental(ctx, next.Task, &progress)
		}
		stop()
		describePackfile(out, next.Task, request.Result)
		request.Result.OutputFiles = written.take()
		request.Result.Files = int32(len(request.Result.OutputFiles))
		if failure := request.Result.Failure; failure != nil {
			fmt.Fprintln(os.Stderr, "bobbin: the task failed:", failure.Message)
		}
	}
}

// hideSecrets takes the job's secrets out of its failures, counters and status, which the master logs and stores.
func hideSecrets(mask *secret.Mask) connect.Option {
	return connect.WithInterceptors(connect.UnaryInterceptorFunc(func(next connect.UnaryFunc) connect.UnaryFunc {
		if mask == nil {
			return next
		}
		return func(ctx context.Context, request connect.AnyRequest) (connect.AnyResponse, error) {
			switch message := request.Any().(type) {
			case *mapreducev1.NextTaskRequest:
				protocol.EditText(message.Result.GetFailure(), mask.Hide)
				protocol.EditText(message.Result.GetCounters(), mask.Hide)
			case *mapreducev1.ReportProgressRequest:
				protocol.EditText(message, mask.Hide)
			}
			return next(ctx, request)
		}
	}))
}

func newRunner(
	ctx context.Context, self *amsdk.Container, spec job.Spec, code program, inputs storage.FS, written storage.Output,
) *task.Runner {
	outputs := mapOutputs{
		nodes: shuffle.Client{HTTP: self.Client, URL: func(node string) string { return amsdk.ServiceURL(node, shuffle.Name) }},
		kept:  &memo.Reader{Store: memo.Store(self.Client)},
	}
	return &task.Runner{
		Files:         inputs,
		Output:        written,
		Keep:          func(name string) (io.WriteCloser, error) { return access.Keep(ctx, self, name) },
		Fetch:         outputs.fetch,
		FetchSmall:    outputs.fetchSmall,
		Scratch:       code.scratch,
		SideFiles:     ".",
		Params:        spec.Params,
		Compression:   spec.Compression,
		MaxBadRecords: spec.SkipBadRecords,
		Budget:        code.budget,
		Store:         outputs.kept.Store,
	}
}

// mapOutputs are on the nodes that made them, or else kept from an earlier run.
type mapOutputs struct {
	nodes shuffle.Client
	kept  *memo.Reader
}

func (m mapOutputs) fetch(ctx context.Context, node, name string, partition int) (io.ReadCloser, error) {
	if node == memo.Node {
		return m.kept.Fetch(ctx, name, partition)
	}
	return m.nodes.Fetch(ctx, node, name, partition)
}

func (m mapOutputs) fetchSmall(ctx context.Context, node string, names []string, partition, limit int) [][]byte {
	if node == memo.Node {
		return m.kept.FetchSmall(ctx, names, partition, limit)
	}
	return m.nodes.FetchSmall(ctx, node, names, partition, limit)
}

// reportProgress tells the master whenever a task has got further, until stop is called.
func reportProgress(
	ctx context.Context, master mapreducev1connect.TaskServiceClient, attempt uint64, progress *task.Progress, every time.Duration,
) (stop func()) {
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
			report := &mapreducev1.ReportProgressRequest{
				Attempt: attempt, Fraction: now.Fraction, Place: strings.ToValidUTF8(now.Place, "\uFFFD"), Status: now.Status,
			}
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

// describePackfile tells the master where an attempt's files are, if they are to be downloaded.
func describePackfile(out storage.Output, t *mapreducev1.Task, result *mapreducev1.Result) {
	if out, ok := out.(*packfile.Output); ok {
		var err error
		if result.Parcel, err = out.Take(t.Destination); err != nil && result.Failure == nil {
			result.Failure = &mapreducev1.Failure{Message: err.Error()}
		}
	}
}
