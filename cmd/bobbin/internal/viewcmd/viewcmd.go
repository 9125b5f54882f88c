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
func Commands(shared *command.Invocation, fetch *cobra.Command) []*cobra.Command {
	inv := &invocation{shared}
	return []*cobra.Command{
		newAppCommand(inv, fetch),
		newNodeCommand(inv),
		newQueueCommand(inv),
		newSecretCommand(inv),
		newStorageCommand(inv),
		newTopCommand(inv),
		newWhoamiCommand(inv),
	}
}
