package opscmd

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/bobbin-run/bobbin/amsdk/client"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/command"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/render"
	"github.com/bobbin-run/bobbin/internal/retry"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

const reasonUsage = "`text` that all users see beside the node's state"

func newCordonCommand(inv *invocation) *cobra.Command {
	var reason string
	cmd := &cobra.Command{
		Use:     "cordon NODE",
		Short:   "Keep new containers off a node, and let those that it has run on",
		Example: `  bobbin admin node cordon node-2 --reason "slow disk"`,
		Args:    command.Arity(1, 1),
		RunE: inv.Connected(func(ctx context.Context, c *client.Client, args []string) error {
			response, err := c.Admin.CordonNode(ctx, &pb.CordonNodeRequest{Node: args[0], Reason: reason})
			if err != nil {
				return err
			}
			return inv.printNodeState(response.Node)
		}),
	}
	cmd.Flags().StringVar(&reason, "reason", "", reasonUsage)
	return cmd
}

func newUncordonCommand(inv *invocation) *cobra.Command {
	return &cobra.Command{
		Use:     "uncordon NODE",
		Short:   "Let a cordoned or drained node take containers again",
		Example: "  bobbin admin node uncordon node-2",
		Args:    command.Arity(1, 1),
		RunE: inv.Connected(func(ctx context.Context, c *client.Client, args []string) error {
			response, err := c.Admin.UncordonNode(ctx, &pb.UncordonNodeRequest{Node: args[0]})
			if err != nil {
				return err
			}
			return inv.printNodeState(response.Node)
		}),
	}
}

func newDrainCommand(inv *invocation) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "drain NODE",
		Short: "Empty a node, and keep it in the cluster",
		Long: `Empty a node, as before a reboot. It gets no new containers, and is DRAINED once its work
is done. What still runs when the grace period ends is stopped, and its application is not blamed.
The node stays empty, also after it restarts, until "bobbin admin node uncordon NODE".`,
		Example: `  bobbin admin node drain node-2 --grace 10m --reason "new kernel" --wait`,
		Args:    command.Arity(1, 1),
	}
	grace := addGraceFlags(cmd)
	reason := cmd.Flags().String("reason", "", reasonUsage)
	wait := cmd.Flags().Bool("wait", false, "return only once the node is drained")
	cmd.RunE = inv.Connected(func(ctx context.Context, c *client.Client, args []string) error {
		period, err := grace()
		if err != nil {
			return err
		}
		response, err := c.Admin.DrainNode(ctx, &pb.DrainNodeRequest{Node: args[0], Reason: *reason, Grace: period})
		node := response.GetNode()
		if err == nil && *wait {
			node, err = awaitDrained(ctx, c, args[0])
		}
		if err != nil {
			return err
		}
		return inv.printNodeState(node)
	})
	return cmd
}

func awaitDrained(ctx context.Context, c *client.Client, name string) (*pb.NodeReport, error) {
	for range (retry.Backoff{First: 50 * time.Millisecond, Longest: 2 * time.Second}).Tries(ctx) {
		response, err := c.Service.GetNode(ctx, &pb.GetNodeRequest{Name: name})
		switch state := response.GetNode().GetState(); {
		case err != nil:
			return nil, err
		case state == pb.NodeState_NODE_STATE_DRAINED:
			return response.Node, nil
		case state != pb.NodeState_NODE_STATE_DRAINING:
			return nil, fmt.Errorf("node %s is %s, and not draining: see `bobbin node status %[1]s`", name, render.EnumName(state))
		}
	}
	return nil, context.Cause(ctx)
}

func newDecommissionCommand(inv *invocation) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "decommission NODE",
		Short: "Take a node out of the cluster",
		Long: `Take a node out of the cluster. It gets no new containers, and goes once its work
is done or the grace period ends. "bobbin admin node exclude --remove NODE" lets it back.`,
		Example: "  bobbin admin node decommission node-2 --grace 10m",
		Args:    command.Arity(1, 1),
	}
	grace := addGraceFlags(cmd)
	cmd.RunE = inv.Connected(func(ctx context.Context, c *client.Client, args []string) error {
		period, err := grace()
		if err != nil {
			return err
		}
		response, err := c.Admin.DecommissionNode(ctx, &pb.DecommissionNodeRequest{Node: args[0], Grace: period})
		if err != nil {
			return err
		}
		return inv.printNodeState(response.Node)
	})
	return cmd
}

// addGraceFlags adds --grace and --now, and returns a function that reads them.
func addGraceFlags(cmd *cobra.Command) func() (*durationpb.Duration, error) {
	grace := cmd.Flags().Duration("grace", time.Hour, "how long its containers, and the applications whose data it holds, may take")
	now := cmd.Flags().Bool("now", false, "stop its containers at once")
	return func() (*durationpb.Duration, error) {
		switch {
		case *grace < 0 || *now && cmd.Flags().Changed("grace"):
			return nil, command.Usagef("give either --now or a --grace that is not negative")
		case *now:
			return durationpb.New(0), nil
		}
		return durationpb.New(*grace), nil
	}
}

func (inv *invocation) printNodeState(node *pb.NodeReport) error {
	return inv.Done(render.Object(node), "Node %s is %s.", node.GetName(), render.EnumName(node.GetState()))
}
