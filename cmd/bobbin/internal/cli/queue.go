package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/bobbin-run/bobbin/amsdk/client"
	"github.com/bobbin-run/bobbin/internal/protocol"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

func newQueueCommand(inv *invocation) *cobra.Command {
	return group("queue", "Show how the queues share the cluster", "  bobbin queue list",
		&cobra.Command{
			Use: "list", Short: "List the queues with their guarantee, share, allocation and demand",
			Example: "  bobbin queue list --json", Args: arity(0, 0),
			RunE: inv.connected(inv.listQueues),
		},
		&cobra.Command{
			Use: "status QUEUE", Short: "Show one queue", Example: "  bobbin queue status research.vision", Args: arity(1, 1),
			RunE: inv.connected(inv.showQueue),
		},
	)
}

func (inv *invocation) listQueues(ctx context.Context, c *client.Client, _ []string) error {
	response, err := c.Service.ListQueues(ctx, &pb.ListQueuesRequest{})
	if err != nil {
		return err
	}
	return inv.result(objects(response.Queues), func() error {
		t := newTable(inv.stdout, "QUEUE", "STATE", "RUNNING", "WAITING", "GUARANTEE", "SHARE", "ALLOCATED", "DEMAND")
		for _, q := range response.Queues {
			t.row(q.Name, q.State, q.RunningApplications, q.WaitingApplications, q.Guarantee, q.Share, q.Allocated, q.Demand)
		}
		return t.flush()
	})
}

func (inv *invocation) showQueue(ctx context.Context, c *client.Client, args []string) error {
	response, err := c.Service.ListQueues(ctx, &pb.ListQueuesRequest{})
	if err != nil {
		return err
	}
	q, err := findQueue(response.Queues, args[0])
	if err != nil {
		return err
	}
	return inv.result(object(q), func() error {
		t := newTable(inv.stdout)
		t.field("Queue", q.Name)
		t.field("State", q.State)
		t.field("Guarantee", protocol.FromProto(q.Guarantee))
		t.field("Maximum", q.Maximum)
		t.field("Share", protocol.FromProto(q.Share))
		t.field("Allocated", protocol.FromProto(q.Allocated))
		t.field("Demand", protocol.FromProto(q.Demand))
		t.field("Applications", fmt.Sprintf("%d running, %d waiting", q.RunningApplications, q.WaitingApplications))
		return t.flush()
	})
}

// findQueue takes a path, with or without root, or an end of one that only one queue has.
func findQueue(queues []*pb.QueueReport, name string) (found *pb.QueueReport, err error) {
	var matches []string
	for _, q := range queues {
		if q.Name == name || q.Name == "root."+name {
			return q, nil
		}
		if strings.HasSuffix(q.Name, "."+name) {
			found, matches = q, append(matches, q.Name)
		}
	}
	switch len(matches) {
	case 0:
		return nil, fmt.Errorf("the cluster has no queue %q: `bobbin queue list` names them", name)
	case 1:
		return found, nil
	}
	return nil, fmt.Errorf("%q could be %s: give the whole path", name, strings.Join(matches, " or "))
}
