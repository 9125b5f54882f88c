package opscmd

import (
	"github.com/spf13/cobra"

	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/command"
)

func newAdminCommand(inv *invocation) *cobra.Command {
	return command.Group("admin", "Manage users, queues, data grants and nodes",
		`  bobbin admin user add ana --group research > ana.yaml
  bobbin admin data grant --user ana --read /data/books --write /data/ana`,
		newAdminUserCommand(inv),
		newAdminQueueCommand(inv),
		newAdminDataCommand(inv),
		newAdminNodeCommand(inv),
		newAdminConfigCommand(inv),
		newAdminAuthorityCommand(inv),
		newAdminAuditCommand(inv),
		newAdminUsageCommand(inv),
		newAdminMetricsTokenCommand(inv),
		newImportYARNCommand(inv),
		newAdminBackupCommand(inv),
	)
}
