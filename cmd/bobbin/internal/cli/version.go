package cli

import (
	"github.com/spf13/cobra"

	"github.com/bobbin-run/bobbin/internal/version"
)

func newVersionCommand(inv *invocation) *cobra.Command {
	return &cobra.Command{
		Use: "version", Short: "Show which build of Bobbin this is", Example: "  bobbin version --json", Args: arity(0, 0),
		RunE: func(*cobra.Command, []string) error {
			build := version.Read()
			return inv.result(build, func() error {
				t := newTable(inv.stdout)
				t.field("Version", build.Version)
				t.field("Commit", build.Commit)
				t.field("Committed", build.Time)
				t.field("Go", build.Go)
				t.field("Platform", build.Platform)
				return t.flush()
			})
		},
	}
}
