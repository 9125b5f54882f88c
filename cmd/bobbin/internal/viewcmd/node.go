package viewcmd

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/bobbin-run/bobbin/amsdk/client"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/command"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/render"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

func newNodeCommand(inv *invocation) *cobra.Command {
	return command.Group("node", "Show the cluster's nodes", "  bobbin node list",
		&cobra.Command{
			Use: "list", Short: "List the nodes", Example: "  bobbin node list --json", Args: command.Arity(0, 0),
			RunE: inv.Connected(inv.listNodes),
		},
		&cobra.Command{
			Use: "status NODE", Short: "Show one node", Example: "  bobbin node status node-1", Args: command.Arity(1, 1),
			RunE: inv.Connected(inv.showNode),
		},
	)
}

func (inv *invocation) listNodes(ctx context.Context, c *client.Client, _ []string) error {
	response, err := c.Service.ListNodes(ctx, &pb.ListNodesRequest{})
	if err != nil {
		return err
	}
	return inv.Result(render.Objects(response.Nodes), func() error {
		t := render.NewTable(inv.Stdout, "NODE", "STATE", "VERSION", "ISOLATION", "RACK", "LABEL", "CONTAINERS", "ALLOCATED", "CAPACITY")
		for _, n := range response.Nodes {
			t.Row(n.Name, n.State, versionOf(n), n.Isolation, n.Rack, n.Label, n.Containers, n.Allocated, n.Capacity)
		}
		return t.Flush()
	})
}

// versionOf allows for nodes that are too old to tell their version.
func versionOf(n *pb.NodeReport) string { return cmp.Or(n.Version, "older") }

func (inv *invocation) showNode(ctx context.Context, c *client.Client, args []string) error {
	response, err := c.Service.ListNodes(ctx, &pb.ListNodesRequest{})
	if err != nil {
		return err
	}
	i := slices.IndexFunc(response.Nodes, func(n *pb.NodeReport) bool { return n.Name == args[0] })
	if i < 0 {
		return fmt.Errorf("the cluster has no node %q: `bobbin node list` names them", args[0])
	}
	n := response.Nodes[i]
	return inv.Result(render.Object(n), func() error {
		t := render.NewTable(inv.Stdout)
		t.Field("Node", n.Name)
		t.Field("State", n.State)
		t.Field("Because", n.Diagnostics)
		t.Field("Version", versionOf(n))
		t.Field("Address", n.Address)
		t.Field("Rack", n.Rack)
		t.Field("Label", n.Label)
		t.Field("Isolation", n.Isolation)
		t.Field("Capacity", n.Capacity)
		t.Field("Allocated", n.Allocated)
		t.Field("Containers", n.Containers)
		t.Field("Last heartbeat", n.LastHeartbeat)
		return t.Flush()
	})
}
