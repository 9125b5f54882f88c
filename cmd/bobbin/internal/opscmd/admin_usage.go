package opscmd

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/spf13/cobra"

	"github.com/bobbin-run/bobbin/amsdk/client"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/command"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/render"
	"github.com/bobbin-run/bobbin/internal/auth"
	"github.com/bobbin-run/bobbin/internal/human"
	"github.com/bobbin-run/bobbin/internal/resource"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

func newAdminUsageCommand(inv *invocation) *cobra.Command {
	request := &pb.GetUsageRequest{}
	cmd := &cobra.Command{
		Use:   "usage",
		Short: "Show CPU and memory seconds for each user and queue",
		Long: `Show CPU and memory seconds for each user and queue: what their containers were
allocated, times for how long, and the CPU time that they really used. An application
counts on the day that it ends, in UTC, or today if it still runs. The record goes back 400 days.`,
		Example: "  bobbin admin usage --since 2026-11-01 --until 2026-11-30 --json",
		Args:    command.Arity(0, 0),
		RunE: inv.Connected(func(ctx context.Context, c *client.Client, _ []string) error {
			for _, day := range []string{request.Since, request.Until} {
				if _, err := time.Parse(time.DateOnly, day); day != "" && err != nil {
					return command.Usagef("%q is not a day, like 2026-11-30", day)
				}
			}
			response, err := c.Admin.GetUsage(ctx, request)
			if err != nil {
				return err
			}
			return inv.Result(render.Objects(response.Accounts), func() error {
				t := render.NewTable(inv.Stdout,
					"USER", "QUEUE", "APPLICATIONS", "CONTAINERS", "MiB-SECONDS", "CORE-SECONDS", "CPU SECONDS USED")
				for _, a := range response.Accounts {
					used := a.Consumed
					t.Row(a.User, a.Queue, human.Grouped(a.Applications), human.Grouped(used.GetContainers()),
						figure(used.GetMemoryByteSeconds()/float64(resource.MiB)),
						figure(used.GetCoreSeconds()), figure(used.GetCpuSeconds()))
				}
				return t.Flush()
			})
		}),
	}
	cmd.Flags().StringVar(&request.Since, "since", "", "the first `day`, like 2026-11-01")
	cmd.Flags().StringVar(&request.Until, "until", "", "the last `day`")
	return cmd
}

// figure keeps decimals only while they matter.
func figure(x float64) string {
	if x < 100 {
		return fmt.Sprintf("%.2f", x)
	}
	return human.Grouped(int64(math.Round(x)))
}

func newAdminMetricsTokenCommand(inv *invocation) *cobra.Command {
	return &cobra.Command{
		Use:   "metrics-token",
		Short: "Make a credential that opens the daemons' metrics and nothing else",
		Long: `Make a credential that opens the daemons' metrics and nothing else, and print it.
It works on each daemon whose config has its hash as metrics_token_hash.`,
		Example: "  bobbin admin metrics-token > /etc/prometheus/bobbin.token",
		Args:    command.Arity(0, 0),
		RunE: func(*cobra.Command, []string) error {
			token := auth.NewSecret(auth.MetricsSecret)
			if err := inv.printSecret(render.Document{"token": token, "hash": auth.Hash(token)}, []byte(token+"\n")); err != nil {
				return err
			}
			inv.Console.Note("Add this line to each ResourceManager's config, and restart it:\nmetrics_token_hash: %q", auth.Hash(token))
			return nil
		},
	}
}
