package opscmd

import (
	"context"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/bobbin-run/bobbin/amsdk/client"
	"github.com/bobbin-run/bobbin/cluster"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/command"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/render"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

func newAdminNodeCommand(inv *invocation) *cobra.Command {
	return command.Group("node", "Add, label, drain and remove nodes", "  bobbin admin node token worker-7 > node.yaml",
		newJoinTokenCommand(inv),
		newNodeListCommand(inv, "include", "Show or edit the only nodes that may take part; empty lets all in",
			func(edit *pb.ListEdit) *pb.EditNodeListsRequest { return &pb.EditNodeListsRequest{Include: edit} }),
		newNodeListCommand(inv, "exclude", "Show or edit the nodes that may not take part",
			func(edit *pb.ListEdit) *pb.EditNodeListsRequest { return &pb.EditNodeListsRequest{Exclude: edit} }),
		newNodeLabelCommand(inv),
		newCordonCommand(inv),
		newDrainCommand(inv),
		newUncordonCommand(inv),
		newDecommissionCommand(inv),
	)
}

func newJoinTokenCommand(inv *invocation) *cobra.Command {
	var lifetime time.Duration
	cmd := &cobra.Command{
		Use:     "token NODE",
		Short:   "Print the config of a new node, with a token that lets it join once",
		Example: "  bobbin admin node token worker-7 > node.yaml\n  bobbin nodemanager --config node.yaml",
		Args:    command.Arity(1, 1),
		RunE: inv.Connected(func(ctx context.Context, c *client.Client, args []string) error {
			if lifetime <= 0 {
				return command.Usagef("--lifetime must be above zero")
			}
			file, err := inv.ClientFile()
			if err != nil {
				return err
			}
			join, err := c.Admin.CreateJoinToken(ctx, &pb.CreateJoinTokenRequest{Node: args[0], Lifetime: durationpb.New(lifetime)})
			if err != nil {
				return err
			}
			if file.CA, err = c.CA(ctx); err != nil {
				return err
			}
			text, err := cluster.JoinConfig(args[0], join.Token, file)
			if err != nil {
				return err
			}
			fields := render.Object(join)
			fields["config"] = string(text)
			return inv.printSecret(fields, text)
		}),
	}
	cmd.Flags().DurationVar(&lifetime, "lifetime", 24*time.Hour, "how long the token stays good")
	return cmd
}

func newNodeListCommand(inv *invocation, list, short string, request func(*pb.ListEdit) *pb.EditNodeListsRequest) *cobra.Command {
	var remove bool
	cmd := &cobra.Command{
		Use:     list + " [NODE]...",
		Short:   short,
		Example: "  bobbin admin node " + list + " node-2 node-3\n  bobbin admin node " + list + " --remove node-2",
		RunE: inv.Connected(func(ctx context.Context, c *client.Client, nodes []string) error {
			edit := &pb.ListEdit{Add: nodes}
			if remove {
				edit = &pb.ListEdit{Remove: nodes}
			}
			lists, err := c.Admin.EditNodeLists(ctx, request(edit))
			if err != nil {
				return err
			}
			return inv.Result(render.Object(lists), func() error {
				t := render.NewTable(inv.Stdout)
				t.Row("Include:", lists.Include)
				t.Row("Exclude:", lists.Exclude)
				return t.Flush()
			})
		}),
	}
	cmd.Flags().BoolVar(&remove, "remove", false, "take the nodes off the list")
	return cmd
}

func newNodeLabelCommand(inv *invocation) *cobra.Command {
	var remove bool
	cmd := &cobra.Command{
		Use:     "label NODE LABEL|--remove",
		Short:   "Keep a node for the work that asks for a label",
		Example: "  bobbin admin node label node-2 gpu\n  bobbin admin node label node-2 --remove",
		Args:    command.Arity(1, 2),
		RunE: inv.Connected(func(ctx context.Context, c *client.Client, args []string) error {
			if remove == (len(args) == 2) {
				return command.Usagef("give either a label or --remove")
			}
			request := &pb.SetNodeLabelRequest{Node: args[0]}
			if !remove {
				request.Label = args[1]
			}
			if _, err := c.Admin.SetNodeLabel(ctx, request); err != nil {
				return err
			}
			if request.Label == "" {
				return inv.Done(render.Object(request), "Node %s has no label.", request.Node)
			}
			return inv.Done(render.Object(request), "Node %s has the label %s.", request.Node, request.Label)
		}),
	}
	cmd.Flags().BoolVar(&remove, "remove", false, "take the node's label away")
	return cmd
}
