package opscmd

import (
	"errors"
	"fmt"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/command"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/render"
)

func newDevCommand(inv *invocation) *cobra.Command {
	var nodes int
	cmd := &cobra.Command{
		Use:   "dev",
		Short: "Run a local cluster with its web UI, in the foreground",
		Long: `Run a local cluster in the foreground, and print the address of its web UI and
the BOBBIN_CLUSTER to set in another shell.
Ctrl-C stops its applications and removes all that it stored.`,
		Example: "  bobbin dev --nodes 3",
		Args:    command.Arity(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := command.CheckNodeCount(nodes); err != nil {
				return err
			}
			ctx, stop := command.OutliveTerminal(cmd.Context())
			defer stop()
			e, err := inv.StartEmbedded(ctx, nodes, slog.LevelWarn, nil)
			if err != nil {
				return err
			}
			err = inv.Result(map[string]any{"cluster": e.ClientFile(), "config": e.ManagerConfig(), "isolation": e.Isolation(), "ui": e.Address()}, func() error {
				inv.Console.Note("Web UI: %s\n  Your browser will warn that it does not know the cluster's own certificate: continue past that.\n"+
					"  To log in, choose the file %s, or paste the token in it.", e.Address(), e.ClientFile())
				inv.Console.Note("To change its queues, edit %s and run `bobbin admin queue reload`.\nCtrl-C stops it. In another shell:", e.ManagerConfig())
				_, err := fmt.Fprintf(inv.Stdout, "export BOBBIN_CLUSTER=%s\n", render.ShellWord(e.ClientFile()))
				return err
			})
			if err == nil {
				select {
				case <-ctx.Done():
				case <-e.Done():
				}
			}
			return errors.Join(err, e.Close())
		},
	}
	cmd.Flags().IntVar(&nodes, "nodes", 1, "number of nodes")
	return cmd
}
