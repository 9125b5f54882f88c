package cli

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/spf13/cobra"

	"github.com/bobbin-run/bobbin/amsdk/client"
	"github.com/bobbin-run/bobbin/internal/auth"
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
		Args:    arity(0, 0),
		RunE: inv.connected(func(ctx context.Context, c *client.Client, _ []string) error {
			for _, day := range []string{request.Since, request.Until} {
				if _, err := time.Parse(time.DateOnly, day); day != "" && err != nil {
					return usagef("%q is not a day, like 2026-11-30", day)
				}
			}
			response, err := c.Admin.GetUsage(ctx, request)
			if err != nil {
				return err
			}
			return inv.result(objects(response.Accounts), func() error {
				t := newTable(inv.stdout, "USER", "QUEUE", "APPLICATIONS", "CONTAINERS", "MiB-SECONDS", "CORE-SECONDS", "CPU SECONDS USED")
				for _, a := range response.Accounts {
					used := a.Consumed
					t.row(a.User, a.Queue, grouped(a.Applications), grouped(used.GetContainers()),
						figure(used.GetMemoryByteSeconds()/float64(resource.MiB)), figure(used.GetCoreSeconds()), figure(used.GetCpuSeconds()))
				}
				return t.flush()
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
	return grouped(int64(math.Round(x)))
}

func newAdminMetricsTokenCommand(inv *invocation) *cobra.Command {
	return &cobra.Command{
		Use:   "metrics-token",
		Short: "Make a credential that opens the daemons' metrics and nothing else",
		Long: `Make a credential that opens the daemons' metrics and nothing else, and print it.
It works on each daemon whose config has its hash as metrics_token_hash.`,
		Example: "  bobbin admin metrics-token > /etc/prometheus/bobbin.token",
		Args:    arity(0, 0),
		RunE: func(*cobra.Command, []string) error {
			token := auth.NewSecret(auth.MetricsSecret)
			return inv.result(document{"token": token, "hash": auth.Hash(token)}, func() error {
				inv.console.note("Add this line to each daemon's config, and restart it:\nmetrics_token_hash: %q", auth.Hash(token))
				_, err := fmt.Fprintln(inv.stdout, token)
				return err
			})
		},
	}
}
