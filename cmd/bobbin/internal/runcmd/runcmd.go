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
func Commands(shared *command.Invocation) []*cobra.Command {
	inv := &invocation{Invocation: shared}
	return []*cobra.Command{
		newNewCommand(inv),
		newBuildCommand(inv),
		newRunCommand(inv),
		newStreamCommand(inv),
		newExecCommand(inv),
		newSubmitCommand(inv),
		newSparkCommand(inv),
		newBundleCommand(inv),
		newCacheCommand(inv),
		newTestHostCommand(inv),
	}
}

// FetchCommand returns "bobbin app fetch", which finishes a detached run by downloading its output.
func FetchCommand(shared *command.Invocation) *cobra.Command {
	return newAppFetchCommand(&invocation{Invocation: shared})
}
