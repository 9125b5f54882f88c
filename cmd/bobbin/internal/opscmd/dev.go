package opscmd

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"

	"github.com/spf13/cobra"

	"github.com/bobbin-run/bobbin/cluster"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/command"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/render"
)

func newDevCommand(inv *invocation) *cobra.Command {
	var nodes int
	var faults bool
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
			err = inv.announce(e)
			if err == nil && faults {
				go inv.crashOnRequest(e) // Nothing can interrupt its read, so it ends with the process.
			}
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
	cmd.Flags().BoolVar(&faults, "faults", false, "for tests: crash each node whose name is a line of standard input")
	return cmd
}

// crashOnRequest answers each line with a JSON string, which is empty or an error.
func (inv *invocation) crashOnRequest(e *cluster.Embedded) {
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		answer := ""
		if err := e.Crash(lines.Text()); err != nil {
			answer = err.Error()
		}
		_ = json.NewEncoder(inv.Stdout).Encode(answer) // Whoever asked has gone if this fails.
	}
}

const devAdvice = `Web UI: %s
  Your browser will warn that it does not know the cluster's own certificate: continue past that.
  To log in, choose the file %s, or paste the token in it.
To change its queues, edit %s and run ` + "`bobbin admin queue reload`" + `.
Ctrl-C stops it. In another shell:`

// announce says how to reach a cluster that has started.
func (inv *invocation) announce(e *cluster.Embedded) error {
	fields := map[string]any{"cluster": e.ClientFile(), "config": e.ManagerConfig(), "isolation": e.Isolation(), "ui": e.Address()}
	return inv.Result(fields, func() error {
		inv.Console.Note(devAdvice, e.Address(), e.ClientFile(), e.ManagerConfig())
		_, err := fmt.Fprintf(inv.Stdout, "export BOBBIN_CLUSTER=%s\n", render.ShellWord(e.ClientFile()))
		return err
	})
}
