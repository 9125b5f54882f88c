package ui

import (
	"slices"
	"strings"

	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

type queuesPage struct {
	By       measure
	Measures []measure
	Rows     []queueRow
	Pager    pager
}

type queueRow struct {
	*pb.QueueReport
	Label string // the last part of its name
	Depth int
	Gauge gauge
}

// Running and Waiting count an application that is held back as one that waits.
func (q queueRow) Running() int32 { return q.RunningApplications - q.HeldBackApplications }
func (q queueRow) Waiting() int32 { return q.WaitingApplications + q.HeldBackApplications }

// Starved reports whether the queue wants more, and has less than it is guaranteed.
func (q queueRow) Starved() bool {
	return q.Gauge.Of(q.Allocated) < min(q.Gauge.Of(q.Guarantee), q.Gauge.Of(q.Demand))
}

func (v *visit) queues() error {
	cluster, err := v.cluster.GetCluster(v.ctx, &pb.GetClusterRequest{})
	if err != nil {
		return err
	}
	listed, err := v.cluster.ListQueues(v.ctx, &pb.ListQueuesRequest{})
	if err != nil {
		return err
	}
	page := queuesPage{Measures: measuresOf(cluster.Now.GetCapacity())}
	page.By = v.measure(page.Measures)
	search := strings.ToLower(v.param("q"))
	queues := slices.DeleteFunc(listed.Queues, func(q *pb.QueueReport) bool { return !strings.Contains(strings.ToLower(q.Name), search) })
	slices.SortFunc(queues, func(a, b *pb.QueueReport) int {
		return slices.CompareFunc(strings.Split(a.Name, "."), strings.Split(b.Name, "."), compareNames)
	})
	shown, err := paged(v, queues, &page.Pager)
	if err != nil {
		return err
	}
	for _, q := range shown {
		path := strings.Split(q.Name, ".")
		depth := len(path) - 1
		gauge := page.By.Gauge(cluster.Now.GetCapacity(), q.Allocated, q.Used)
		row := queueRow{q, path[depth], depth, gauge}
		if search != "" { // Its parents may not be shown.
			row.Label, row.Depth = q.Name, 0
		}
		page.Rows = append(page.Rows, row)
	}
	return v.show("queues", "Queues", page)
}
