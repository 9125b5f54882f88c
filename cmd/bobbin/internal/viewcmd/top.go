package viewcmd

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/bobbin-run/bobbin/amsdk/client"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/appstatus"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/command"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/render"
	"github.com/bobbin-run/bobbin/internal/human"
	"github.com/bobbin-run/bobbin/internal/resource"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

func newTopCommand(inv *invocation) *cobra.Command {
	var interval time.Duration
	var once bool
	cmd := &cobra.Command{
		Use:   "top",
		Short: "Show who uses the cluster now",
		Long: `Show who uses the cluster now: its load, the busy queues, and the applications that you
may view, busiest first. On a terminal it goes on until Ctrl-C; elsewhere it prints once.`,
		Example: "  bobbin top --interval 5s",
		Args:    command.Arity(0, 0),
		RunE: inv.Connected(func(ctx context.Context, c *client.Client, _ []string) error {
			if interval < 100*time.Millisecond {
				return command.Usagef("--interval is %v: give at least 100ms", interval)
			}
			if f, ok := inv.Stdout.(*os.File); ok && !once && !inv.JSON {
				if screen := render.NewConsole(f); screen.Size != nil {
					c.OnOutage = func(error) { screen.Show([]string{"Waiting for the cluster to answer."}) }
					return watchLoad(ctx, c, screen, interval)
				}
			}
			l, err := readLoad(ctx, c)
			if err != nil {
				return err
			}
			return inv.Result(l.document(), func() error { return l.print(inv.Stdout) })
		}),
	}
	cmd.Flags().DurationVar(&interval, "interval", 2*time.Second, "time between updates")
	cmd.Flags().BoolVar(&once, "once", false, "print once, also on a terminal")
	return cmd
}

func watchLoad(ctx context.Context, c *client.Client, screen *render.Console, interval time.Duration) error {
	for ctx.Err() == nil {
		l, err := readLoad(ctx, c)
		if ctx.Err() != nil {
			break
		} else if err != nil {
			return err
		}
		var text strings.Builder
		_ = l.print(&text) // a Builder never fails
		lines := strings.Split(strings.TrimSuffix(text.String(), "\n"), "\n")
		_, rows := screen.Size()
		screen.Show(lines[:min(len(lines), max(1, rows-1))])
		select {
		case <-ctx.Done():
		case <-time.After(interval):
		}
	}
	return nil
}

// A load is who uses a cluster at one moment.
type load struct {
	cluster *pb.ClusterSample
	queues  []*pb.QueueReport // the leaves with applications
	apps    []*pb.ApplicationReport
}

func readLoad(ctx context.Context, c *client.Client) (l load, err error) {
	cluster, err := c.Service.GetCluster(ctx, &pb.GetClusterRequest{})
	if err != nil {
		return l, err
	}
	queues, err := c.Service.ListQueues(ctx, &pb.ListQueuesRequest{})
	if err != nil {
		return l, err
	}
	l.cluster = cluster.Now
	l.queues = slices.DeleteFunc(queues.Queues, func(q *pb.QueueReport) bool {
		return !q.Leaf || q.RunningApplications+q.WaitingApplications == 0
	})
	// Those that run are listed apart, so that a backlog cannot push them off the page.
	states := []pb.ApplicationState{pb.ApplicationState_APPLICATION_STATE_RUNNING, pb.ApplicationState_APPLICATION_STATE_ACCEPTED}
	for _, state := range states {
		page, err := c.Service.ListApplications(ctx, &pb.ListApplicationsRequest{States: []pb.ApplicationState{state}})
		if err != nil {
			return l, err
		}
		l.apps = append(l.apps, page.Reports...)
	}
	slices.SortStableFunc(l.apps, func(a, b *pb.ApplicationReport) int {
		return cmp.Or(
			cmp.Compare(b.Used.GetMillicores(), a.Used.GetMillicores()),
			cmp.Compare(b.Allocated.GetMemoryBytes(), a.Allocated.GetMemoryBytes()),
		)
	})
	return l, nil
}

func (l load) document() render.Document {
	return render.Document{"cluster": render.Object(l.cluster), "queues": render.Objects(l.queues), "applications": briefJSON(l.apps)}
}

// useOf writes what is really used beside what is allocated.
func useOf(used *pb.Use, allocated *pb.Resource) (memory, cpu string) {
	return fmt.Sprint(resource.Bytes(used.GetMemoryBytes()), " / ", resource.Bytes(allocated.GetMemoryBytes())),
		fmt.Sprintf("%.2f / %v", float64(used.GetMillicores())/1000, resource.CPU(allocated.GetMillicores()))
}

func (l load) print(w io.Writer) error {
	c := l.cluster
	memory, cpu := useOf(c.GetUsed(), c.GetAllocated())
	t := render.NewTable(w)
	t.Field("Cluster", fmt.Sprintf("%s, %s; applications: %d running, %d waiting",
		human.Count(int(c.GetNodes()), "node"), human.Count(int(c.GetContainers()), "container"),
		c.GetRunningApplications(), c.GetWaitingApplications()))
	t.Field("Memory", fmt.Sprint(memory, " / ", resource.Bytes(c.GetCapacity().GetMemoryBytes()), " (used / allocated / capacity)"))
	t.Field("CPU", fmt.Sprint(cpu, " / ", resource.CPU(c.GetCapacity().GetMillicores())))
	if len(l.queues) > 0 {
		t.Row()
		t.Row("QUEUE", "RUNNING", "WAITING", "MEMORY", "CPU", "SHARE", "DEMAND")
	}
	for _, q := range l.queues {
		memory, cpu := useOf(q.Used, q.Allocated)
		t.Row(q.Name, q.RunningApplications, q.WaitingApplications, memory, cpu, q.Share, q.Demand)
	}
	if len(l.apps) > 0 {
		t.Row()
		t.Row("ID", "USER", "QUEUE", "STATE", "CONTAINERS", "MEMORY", "CPU", "PROGRESS", "TIME", "NAME")
	}
	for _, r := range l.apps {
		memory, cpu := useOf(r.Used, r.Allocated)
		number := r.Id[strings.LastIndexByte(r.Id, '_')+1:]
		t.Row(number, r.User, r.Queue, r.State, r.LiveContainers, memory, cpu,
			appstatus.Percent(r), human.Elapsed(r.Submitted, nil), r.Name)
	}
	return t.Flush()
}
