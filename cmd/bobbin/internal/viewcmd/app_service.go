package viewcmd

import (
	"context"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/bobbin-run/bobbin/amsdk/client"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/command"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/render"
	"github.com/bobbin-run/bobbin/frameworks/appspec"
	"github.com/bobbin-run/bobbin/internal/human"
	"github.com/bobbin-run/bobbin/internal/ids"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

func newAppScaleCommand(inv *invocation) *cobra.Command {
	return &cobra.Command{
		Use:   "scale ID GROUP N",
		Short: "Change the number of instances of a service",
		Long: `Change the number of instances of a group that an app spec declares as a service.
Those with the highest indexes are stopped first.`,
		Example: "  bobbin app scale application_1798185600000_0001 web 5",
		Args:    command.Arity(3, 3),
		RunE: func(cmd *cobra.Command, args []string) error {
			group := args[1]
			n, err := strconv.Atoi(args[2])
			if err != nil || n < 0 {
				return command.Usagef("the number of instances is %.40q: give a whole number from 0", args[2])
			}
			if err := ids.CheckName("group", group); err != nil {
				return command.UsageError{Err: err}
			}
			return inv.onApplication(func(ctx context.Context, app application) error {
				id := app.report.Id
				if client.Ended(app.report) {
					return fmt.Errorf("%s has ended", id)
				}
				if err := appspec.Scale(ctx, app.cluster.Master(id), group, n); err != nil {
					return err
				}
				return inv.Done(map[string]any{"id": id, "group": group, "instances": n},
					"Scaling %s of %s to %s.", group, id, human.Count(n, "instance"))
			})(cmd, args)
		},
	}
}

func newAppPortsCommand(inv *invocation) *cobra.Command {
	return &cobra.Command{
		Use:     "ports [ID]",
		Short:   "List the addresses that an application's running tasks were given",
		Example: "  bobbin app ports application_1798185600000_0001",
		Args:    command.Arity(0, 1),
		RunE: inv.onApplication(func(_ context.Context, app application) error {
			rows := []map[string]string{}
			for _, c := range app.report.Containers {
				if c.State != pb.ContainerState_CONTAINER_STATE_RUNNING {
					continue
				}
				for _, port := range slices.Sorted(maps.Keys(c.Ports)) {
					address := net.JoinHostPort(c.Host, fmt.Sprint(c.Ports[port]))
					rows = append(rows, map[string]string{"task": c.Name, "port": port, "address": address, "container": c.Id})
				}
			}
			return inv.Result(rows, func() error {
				t := render.NewTable(inv.Stdout, "TASK", "PORT", "ADDRESS", "CONTAINER")
				for _, row := range rows {
					t.Row(row["task"], row["port"], row["address"], row["container"])
				}
				return t.Flush()
			})
		}),
	}
}
