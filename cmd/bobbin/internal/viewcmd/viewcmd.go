// Package viewcmd holds the commands of those who look at applications and at the
// cluster: app, node, queue, secret, storage, top and whoami.
package viewcmd

import (
	"github.com/spf13/cobra"

	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/command"
)

// An invocation is the shared one, with this package's commands as further methods.
type invocation struct{ *command.Invocation }

// Commands returns the commands of this package, with fetch placed under "bobbin app".
func Commands(shared *command.Invocation, fetch func(*command.Invocation) *cobra.Command) []command.Entry {
	inv := &invocation{shared}
	return []command.Entry{
		{Name: "app", New: func() *cobra.Command { return newAppCommand(inv, fetch(shared)) }},
		command.Lazy("node", newNodeCommand, inv),
		command.Lazy("queue", newQueueCommand, inv),
		command.Lazy("secret", newSecretCommand, inv),
		command.Lazy("storage", newStorageCommand, inv),
		command.Lazy("top", newTopCommand, inv),
		command.Lazy("whoami", newWhoamiCommand, inv),
	}
}
