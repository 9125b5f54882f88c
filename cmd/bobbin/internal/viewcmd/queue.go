package viewcmd

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/bobbin-run/bobbin/amsdk/client"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/command"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/render"
	"github.com/bobbin-run/bobbin/internal/protocol"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

func newQueueCommand(inv *invocation) *cobra.Command {
	return command.Group("queue", "Show how the queues share the cluster", "  bobbin queue list",
		&cobra.Command{
			Use: "list", Short: "List the queues with their guarantee, share, allocation and demand",
			Example: "  bobbin queue list --json", Args: command.Arity(0, 0),
			RunE: inv.Connected(inv.listQueues),
		},
		&cobra.Command{
			Use: "status QUEUE", Short: "Show one queue", Example: "  bobbin queue status research.vision", Args: command.Arity(1, 1),
			RunE: inv.Connected(inv.showQueue),
		},
	)
}

func (inv *invocation) listQueues(ctx context.Context, c *client.Client, _ []string) error {
	response, err := c.Service.ListQueues(ctx, &pb.ListQueuesRequest{})
	if err != nil {
		return err
	}
	return inv.Result(render.Objects(response.Queues), func() error {
		t := render.NewTable(inv.Stdout, "QUEUE", "STATE", "RUNNING", "WAITING", "GUARANTEE", "SHARE", "ALLOCATED", "DEMAND")
		for _, q := range response.Queues {
			t.Row(q.Name, q.State, q.RunningApplications, q.WaitingApplications, q.Guarantee, q.Share, q.Allocated, q.Demand)
		}
		return t.Flush()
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
	return inv.Result(render.Object(q), func() error {
		t := render.NewTable(inv.Stdout)
		t.Field("Queue", q.Name)
		t.Field("State", q.State)
		t.Field("Guarantee", protocol.FromProto(q.Guarantee))
		t.Field("Maximum", q.Maximum)
		t.Field("Share", protocol.FromProto(q.Share))
		t.Field("Allocated", protocol.FromProto(q.Allocated))
		t.Field("Demand", protocol.FromProto(q.Demand))
		t.Field("Applications", fmt.Sprintf("%d running, %d waiting", q.RunningApplications, q.WaitingApplications))
		return t.Flush()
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
