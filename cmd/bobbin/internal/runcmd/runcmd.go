// Package runcmd holds the commands of those who run work: new, build, run, stream,
// exec, submit, spark, bundle and cache. It also moves a job's files to a cluster and back.
package runcmd

import (
	"github.com/spf13/cobra"

	"github.com/bobbin-run/bobbin/cluster"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/command"
)

// An invocation is the shared one, with this package's commands as further methods.
type invocation struct {
	*command.Invocation
	embedded *cluster.Embedded // once it has started one
}

// Commands returns the commands of this package.
func Commands(shared *command.Invocation) []command.Entry {
	inv := &invocation{Invocation: shared}
	return []command.Entry{
		command.Lazy("new", newNewCommand, inv),
		command.Lazy("build", newBuildCommand, inv),
		command.Lazy("run", newRunCommand, inv),
		command.Lazy("stream", newStreamCommand, inv),
		command.Lazy("exec", newExecCommand, inv),
		command.Lazy("submit", newSubmitCommand, inv),
		command.Lazy("spark", newSparkCommand, inv),
		command.Lazy("bundle", newBundleCommand, inv),
		command.Lazy("cache", newCacheCommand, inv),
		command.Lazy("test-host", newTestHostCommand, inv),
	}
}

// FetchCommand returns "bobbin app fetch", which finishes a detached run by downloading its output.
func FetchCommand(shared *command.Invocation) *cobra.Command {
	return newAppFetchCommand(&invocation{Invocation: shared})
}
