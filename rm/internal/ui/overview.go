package ui

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// overviewRows is the length of each of the overview's lists.
const overviewRows = 6

var windows = map[string]time.Duration{"": 15 * time.Minute, "1h": time.Hour, "6h": 6 * time.Hour, "24h": 24 * time.Hour}

type overviewPage struct {
	*pb.GetClusterResponse
	Charts           []chart
	Running, Waiting int32 // applications
	Troubled         int   // nodes that are unhealthy or lost
	Queues, Users    []*consumer
	Active, Ended    []applicationRow
}

// A consumer is a queue or a user, with what its applications hold.
type consumer struct {
	Name         string
	Applications int32
	Allocated    *pb.Resource
	Used         *pb.Use
}

func (v *visit) overview() (err error) {
	var page overviewPage
	window := cmp.Or(windows[v.r.URL.Query().Get("window")], windows[""])
	page.GetClusterResponse, err = v.cluster.GetCluster(v.ctx, &pb.GetClusterRequest{Window: durationpb.New(window)})
	if err != nil {
		return err
	}
	for _, m := range measuresOf(page.Now.GetCapacity()) {
		page.Charts = append(page.Charts, newChart(m, page.GetClusterResponse, window))
	}
	page.Running = page.Now.GetRunningApplications() - page.Now.GetHeldBackApplications()
	page.Waiting = page.Now.GetWaitingApplications() + page.Now.GetHeldBackApplications()

	nodes, nodesErr := v.cluster.ListNodes(v.ctx, &pb.ListNodesRequest{})
	queues, queuesErr := v.cluster.ListQueues(v.ctx, &pb.ListQueuesRequest{})
	active, activeErr := v.cluster.ListApplications(
		v.ctx,
		&pb.ListApplicationsRequest{States: stateFilters["active"], ExceptType: PlanType},
	)
	past, pastErr := v.cluster.ListApplications(v.ctx, &pb.ListApplicationsRequest{
		States: stateFilters["ended"], Limit: overviewRows, ExceptType: PlanType,
	})
	if err := cmp.Or(nodesErr, queuesErr, activeErr, pastErr); err != nil {
		return err
	}
	for _, node := range nodes.Nodes {
		if troubled(node) {
			page.Troubled++
		}
	}
	for _, q := range queues.Queues {
		if q.Leaf {
			page.Queues = append(page.Queues, &consumer{
				q.Name, q.RunningApplications + q.WaitingApplications, q.Allocated, q.Used,
			})
		}
	}
	page.Queues, page.Users = largest(page.Queues), largest(byUser(active.Reports))
	page.Active, page.Ended = v.rows(active.Reports[:min(len(active.Reports), overviewRows)]), v.rows(past.Reports)
	return v.show("overview", "Overview", page)
}

func byUser(apps []*pb.ApplicationReport) []*consumer {
	users := map[string]*consumer{}
	for _, app := range apps {
		user := users[app.User]
		if user == nil {
			user = &consumer{Name: app.User, Allocated: &pb.Resource{}, Used: &pb.Use{}}
			users[app.User] = user
		}
		user.Applications++
		user.Allocated.MemoryBytes += app.Allocated.GetMemoryBytes()
		user.Allocated.Millicores += app.Allocated.GetMillicores()
		user.Used.MemoryBytes += app.Used.GetMemoryBytes()
		user.Used.Millicores += app.Used.GetMillicores()
	}
	return slices.Collect(maps.Values(users))
}

func largest(consumers []*consumer) []*consumer {
	slices.SortFunc(consumers, func(a, b *consumer) int {
		return cmp.Or(
			cmp.Compare(memory.Of(b.Allocated), memory.Of(a.Allocated)),
			cmp.Compare(b.Applications, a.Applications),
			cmp.Compare(a.Name, b.Name))
	})
	return consumers[:min(len(consumers), overviewRows)]
}
