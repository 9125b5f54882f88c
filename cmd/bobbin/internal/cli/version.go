package cli

import (
	"github.com/spf13/cobra"

	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/command"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/render"
	"github.com/bobbin-run/bobbin/internal/version"
)

func newVersionCommand(inv *command.Invocation) *cobra.Command {
	return &cobra.Command{
		Use: "version", Short: "Show which build of Bobbin this is", Example: "  bobbin version --json", Args: command.Arity(0, 0),
		RunE: func(*cobra.Command, []string) error {
			build := version.Read()
			return inv.Result(build, func() error {
				t := render.NewTable(inv.Stdout)
				t.Field("Version", build.Version)
				t.Field("Commit", build.Commit)
				t.Field("Committed", build.Time)
				t.Field("Go", build.Go)
				t.Field("Platform", build.Platform)
				return t.Flush()
			})
		},
	}
}
