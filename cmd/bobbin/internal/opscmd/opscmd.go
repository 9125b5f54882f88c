// Package opscmd holds the commands of operators: the daemons, and dev, cluster,
// config, doctor, admin and simulate. It also has login and token, which
// issue client files as admin does.
package opscmd

import (
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/command"
)

// An invocation is the shared one, with this package's commands as further methods.
type invocation struct{ *command.Invocation }

// AccessCommands returns the commands with which any user gets and manages their tokens.
func AccessCommands(shared *command.Invocation) []command.Entry {
	inv := &invocation{shared}
	return []command.Entry{command.Lazy("login", newLoginCommand, inv), command.Lazy("token", newTokenCommand, inv)}
}

// Commands returns the commands for running a cluster.
func Commands(shared *command.Invocation) []command.Entry {
	inv := &invocation{shared}
	return []command.Entry{
		command.Lazy("dev", newDevCommand, inv),
		command.Lazy("cluster", newClusterCommand, inv),
		command.Lazy("config", newConfigCommand, inv),
		command.Lazy("resourcemanager", newResourceManagerCommand, inv),
		command.Lazy("nodemanager", newNodeManagerCommand, inv),
		command.Lazy("doctor", newDoctorCommand, inv),
		command.Lazy("admin", newAdminCommand, inv),
		command.Lazy("simulate", newSimulateCommand, inv),
	}
}
