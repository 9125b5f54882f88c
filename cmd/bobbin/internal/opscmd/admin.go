package opscmd

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/bobbin-run/bobbin/amsdk/client"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/command"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/render"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

func newAdminCommand(inv *invocation) *cobra.Command {
	return command.Group("admin", "Manage users, queues, data grants and nodes",
		`  bobbin admin user add ana --group research > ana.yaml
  bobbin admin data grant --user ana --read /data/books --write /data/ana`,
		newAdminUserCommand(inv),
		newAdminQueueCommand(inv),
		newAdminDataCommand(inv),
		newAdminNodeCommand(inv),
		newAdminAuditCommand(inv),
		newAdminUsageCommand(inv),
		newAdminMetricsTokenCommand(inv),
		newImportYARNCommand(inv),
		newAdminBackupCommand(inv),
	)
}

func newAdminAuditCommand(inv *invocation) *cobra.Command {
	var limit int32
	cmd := &cobra.Command{
		Use:     "audit",
		Short:   "Show the latest submissions, kills, refusals and admin actions",
		Example: "  bobbin admin audit --limit 20",
		Args:    command.Arity(0, 0),
		RunE: inv.Connected(func(ctx context.Context, c *client.Client, _ []string) error {
			if limit < 1 || limit > 1000 {
				return command.Usagef("--limit is %d: give 1 to 1000", limit)
			}
			response, err := c.Admin.ReadAudit(ctx, &pb.ReadAuditRequest{Limit: limit})
			if err != nil {
				return err
			}
			return inv.Result(render.Objects(response.Entries), func() error {
				t := render.NewTable(inv.Stdout, "TIME", "CALLER", "FROM", "ACTION", "DETAIL")
				for _, e := range response.Entries {
					detail := e.Detail
					if e.Refusal != "" {
						detail += " REFUSED: " + e.Refusal
					}
					t.Row(e.Time, e.Caller, e.Remote, e.Action, detail)
				}
				return t.Flush()
			})
		}),
	}
	cmd.Flags().Int32Var(&limit, "limit", 100, "how many entries, at most 1000")
	return cmd
}
