package runcmd

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/bobbin-run/bobbin/amsdk/mr/memhost"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/command"
)

func newTestHostCommand(inv *invocation) *cobra.Command {
	return &cobra.Command{
		Use:     "test-host",
		Short:   "Run one job in memory for an SDK's test kit, over standard input and output",
		Example: "  bobbin test-host <calls >answers",
		Hidden:  true,
		Args:    command.Arity(0, 0),
		RunE:    func(*cobra.Command, []string) error { return memhost.Serve(os.Stdin, inv.Stdout) },
	}
}
