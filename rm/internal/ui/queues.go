package ui

import (
	"strings"

	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

type queuesPage struct {
	By    measure
	Rows  []queueRow
	Pager pager
}

type queueRow struct {
	*pb.QueueReport
	Label string // the last part of its name
	Depth int
	Gauge gauge
}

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
	page := queuesPage{By: v.measure()}
	shown, err := paged(v, listed.Queues, &page.Pager)
	if err != nil {
		return err
	}
	for _, q := range shown {
		path := strings.Split(q.Name, ".")
		depth := len(path) - 1
		gauge := page.By.Gauge(cluster.Now.GetCapacity(), q.Allocated, q.Used)
		page.Rows = append(page.Rows, queueRow{q, path[depth], depth, gauge})
	}
	return v.show("queues", "Queues", page)
}
