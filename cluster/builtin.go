package cluster

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/bobbin-run/bobbin/frameworks/appspec"
	"github.com/bobbin-run/bobbin/frameworks/spark"
	"github.com/bobbin-run/bobbin/mapreduce"
	"github.com/bobbin-run/bobbin/mapreduce/job"
	"github.com/bobbin-run/bobbin/nodeagent"
	"github.com/bobbin-run/bobbin/sandbox"
)

// builtins are the masters and workers that a node runs in containers, as
// "bobbin builtin NAME". The command is not for people, and help leaves it out.
var builtins = map[string]func(context.Context) error{
	job.MasterBuiltin:       graceful(mapreduce.RunMaster),
	job.WorkerBuiltin:       mapreduce.RunWorker,
	job.NativeWorkerBuiltin: mapreduce.RunNativeWorker,
	appspec.MasterBuiltin:   graceful(appspec.RunMaster),
	spark.MasterBuiltin:     graceful(spark.RunMaster),
}

// NodeOptions plugs this binary's frameworks into a node.
func NodeOptions(log *slog.Logger) nodeagent.Options {
	return nodeagent.Options{
		Builtins: slices.Sorted(maps.Keys(builtins)),
		Services: []nodeagent.Service{{Name: mapreduce.ShuffleName, Serve: mapreduce.ShuffleService}},
		Log:      log,
	}
}

// graceful has SIGTERM end a built-in's context. Without it the signal ends the
// process, as it must where a guest that cannot be preempted may be running.
func graceful(run func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error {
		ctx, stop := signal.NotifyContext(ctx, syscall.SIGTERM)
		defer stop()
		return run(ctx)
	}
}

// RunBuiltin runs the built-in that args name, and returns the process's exit status.
func RunBuiltin(args []string) int {
	if len(args) != 1 || builtins[args[0]] == nil {
		fmt.Fprintf(os.Stderr, "bobbin: this version has no built-in %q\n", args)
		return 2
	}
	if err := builtins[args[0]](context.Background()); err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", args[0], err)
		sandbox.ReportOutOfMemory(err)
		return 1
	}
	return 0
}
