package opscmd

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/bobbin-run/bobbin/amsdk/client"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/command"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/render"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

func newAdminConfigCommand(inv *invocation) *cobra.Command {
	return &cobra.Command{
		Use:   "config",
		Short: "Show the config that is in force, and what differs from it",
		Long: `Print the admin, endpoints, scheduler and users blocks that are in force, as YAML.
Also say whether the active ResourceManager's file differs, and what commands have overridden.`,
		Example: "  bobbin admin config",
		Args:    command.Arity(0, 0),
		RunE: inv.Connected(func(ctx context.Context, c *client.Client, _ []string) error {
			response, err := c.Admin.GetConfig(ctx, &pb.GetConfigRequest{})
			if err != nil {
				return err
			}
			return inv.Result(render.Object(response), func() error {
				inForce := response.InForce
				for _, key := range slices.Sorted(maps.Keys(inForce.Blocks)) {
					if _, err := fmt.Fprint(inv.Stdout, inForce.Blocks[key]); err != nil {
						return err
					}
				}
				inv.Console.Note("In force since %s, from %s.",
					inForce.Applied.AsTime().Local().Format(time.DateTime), inForce.Source)
				if response.Difference != "" {
					inv.Console.Note("The active ResourceManager's file is not in force: %s", response.Difference)
				}
				inv.noteOverrides(response.Overrides)
				return nil
			})
		}),
	}
}

func (inv *invocation) noteOverrides(overrides []*pb.Override) {
	for _, o := range overrides {
		inv.Console.Note("A command overrides the file: %s. To drop that, run: %s", o.Description, o.Undo)
	}
}

func newQueueReloadCommand(inv *invocation) *cobra.Command {
	request := &pb.ReloadQueuesRequest{}
	cmd := &cobra.Command{
		Use:   "reload",
		Short: "Put the active ResourceManager's config file in force",
		Long: `Put the scheduler, users, endpoints and admin blocks of the active ResourceManager's config
file in force, for the whole cluster. An invalid file is refused whole, and nothing changes.`,
		Example: "  bobbin admin queue reload",
		Args:    command.Arity(0, 0),
		RunE: inv.Connected(func(ctx context.Context, c *client.Client, _ []string) error {
			response, err := c.Admin.ReloadQueues(ctx, request)
			if err != nil {
				return err
			}
			return inv.Result(render.Object(response), func() error {
				inv.Console.Note("Reloaded the queues.")
				inv.noteOverrides(response.Overrides)
				if response.Standbys {
					inv.Console.Note("This holds after a failover. Make the same edit in each standby's file, for later reloads.")
				}
				return nil
			})
		}),
	}
	cmd.Flags().BoolVar(&request.Force, "force", false,
		"apply a file that already differed when its ResourceManager took over")
	return cmd
}

func newQueueResetCommand(inv *invocation) *cobra.Command {
	return &cobra.Command{
		Use:     "reset QUEUE",
		Short:   "Drop what start, stop and acl have said about a queue, so that the config holds",
		Example: "  bobbin admin queue reset etl",
		Args:    command.Arity(1, 1),
		RunE: inv.Connected(func(ctx context.Context, c *client.Client, args []string) error {
			response, err := c.Admin.ResetQueue(ctx, &pb.ResetQueueRequest{Queue: args[0]})
			if err != nil {
				return err
			}
			return inv.Done(render.Object(response), "Queue %s has the state and the ACLs of the config again.", args[0])
		}),
	}
}
