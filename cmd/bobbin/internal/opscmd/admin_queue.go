package opscmd

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/bobbin-run/bobbin/amsdk/client"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/command"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/render"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

func newAdminQueueCommand(inv *invocation) *cobra.Command {
	setState := func(verb, short string, stopped bool) *cobra.Command {
		return &cobra.Command{
			Use: verb + " QUEUE", Short: short, Example: "  bobbin admin queue " + verb + " etl", Args: command.Arity(1, 1),
			RunE: inv.Connected(func(ctx context.Context, c *client.Client, args []string) error {
				response, err := c.Admin.SetQueueState(ctx, &pb.SetQueueStateRequest{Queue: args[0], Stopped: stopped})
				if err != nil {
					return err
				}
				return inv.Done(render.Object(response), "Queue %s is %s.", args[0], render.EnumName(response.State))
			}),
		}
	}
	return command.Group("queue", "Reload, start and stop queues, and edit their ACLs", "  bobbin admin queue reload",
		newQueueReloadCommand(inv),
		setState("start", "Let a queue take applications again", false),
		setState("stop", "Refuse new applications in a queue, and let the others finish", true),
		newQueueACLCommand(inv),
		newQueueResetCommand(inv),
	)
}

func newQueueACLCommand(inv *invocation) *cobra.Command {
	request := &pb.EditQueueACLRequest{Submit: &pb.ListEdit{}, Administer: &pb.ListEdit{}}
	cmd := &cobra.Command{
		Use:   "acl QUEUE",
		Short: "Show or edit who may submit to a queue and administer it",
		Long: `Show or edit who may submit to a queue and administer it. An entry is a user,
@group or *. Edits outlive a restart, and replace what the config file says until --restore.`,
		Example: "  bobbin admin queue acl etl --add-submit @data --remove-submit '*'",
		Args:    command.Arity(1, 1),
		RunE: inv.Connected(func(ctx context.Context, c *client.Client, args []string) error {
			request.Queue = args[0]
			acl, err := c.Admin.EditQueueACL(ctx, request)
			if err != nil {
				return err
			}
			return inv.Result(render.Object(acl), func() error {
				t := render.NewTable(inv.Stdout)
				t.Row("Submit:", acl.Submit)
				t.Row("Administer:", acl.Administer)
				if acl.Open {
					t.Row("Open to:", "every user")
				}
				return t.Flush()
			})
		}),
	}
	flags := cmd.Flags()
	flags.StringSliceVar(&request.Submit.Add, "add-submit", nil, "`entry` that may submit")
	flags.StringSliceVar(&request.Submit.Remove, "remove-submit", nil, "`entry` that may no longer submit")
	flags.StringSliceVar(&request.Administer.Add, "add-administer", nil, "`entry` that may see, kill and move the queue's applications")
	flags.StringSliceVar(&request.Administer.Remove, "remove-administer", nil, "`entry` that may no longer")
	flags.BoolVar(&request.Restore, "restore", false, "first go back to what the config file says")
	return cmd
}
