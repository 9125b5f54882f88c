// Package opscmd holds the commands of operators: the daemons, and dev, cluster,
// config, doctor, admin and simulate. It also has login and token, which
// issue client files as admin does.
package opscmd

import (
	"github.com/spf13/cobra"

	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/command"
)

// An invocation is the shared one, with this package's commands as further methods.
type invocation struct{ *command.Invocation }

// AccessCommands returns the commands with which any user gets and manages their tokens.
func AccessCommands(shared *command.Invocation) []*cobra.Command {
	inv := &invocation{shared}
	return []*cobra.Command{newLoginCommand(inv), newTokenCommand(inv)}
}

// Commands returns the commands for running a cluster.
func Commands(shared *command.Invocation) []*cobra.Command {
	inv := &invocation{shared}
	return []*cobra.Command{
		newDevCommand(inv),
		newClusterCommand(inv),
		newConfigCommand(inv),
		newResourceManagerCommand(inv),
		newNodeManagerCommand(inv),
		newDoctorCommand(inv),
		newAdminCommand(inv),
		newSimulateCommand(inv),
	}
}
