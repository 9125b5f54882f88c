package cli

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/bobbin-run/bobbin/amsdk/client"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

func newNodeCommand(inv *invocation) *cobra.Command {
	return group("node", "Show the cluster's nodes", "  bobbin node list",
		&cobra.Command{
			Use: "list", Short: "List the nodes", Example: "  bobbin node list --json", Args: arity(0, 0),
			RunE: inv.connected(inv.listNodes),
		},
		&cobra.Command{
			Use: "status NODE", Short: "Show one node", Example: "  bobbin node status node-1", Args: arity(1, 1),
			RunE: inv.connected(inv.showNode),
		},
	)
}

func (inv *invocation) listNodes(ctx context.Context, c *client.Client, _ []string) error {
	response, err := c.Service.ListNodes(ctx, &pb.ListNodesRequest{})
	if err != nil {
		return err
	}
	return inv.result(objects(response.Nodes), func() error {
		t := newTable(inv.stdout, "NODE", "STATE", "ISOLATION", "RACK", "LABEL", "CONTAINERS", "ALLOCATED", "CAPACITY")
		for _, n := range response.Nodes {
			t.row(n.Name, n.State, n.Isolation, n.Rack, n.Label, n.Containers, n.Allocated, n.Capacity)
		}
		return t.flush()
	})
}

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
	return inv.result(object(n), func() error {
		t := newTable(inv.stdout)
		t.field("Node", n.Name)
		t.field("State", n.State)
		t.field("Because", n.Diagnostics)
		t.field("Address", n.Address)
		t.field("Rack", n.Rack)
		t.field("Label", n.Label)
		t.field("Isolation", n.Isolation)
		t.field("Capacity", n.Capacity)
		t.field("Allocated", n.Allocated)
		t.field("Containers", n.Containers)
		t.field("Last heartbeat", n.LastHeartbeat)
		return t.flush()
	})
}
