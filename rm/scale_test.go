package rm

import (
	"fmt"
	"runtime"
	"sync"
	"testing"

	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

const (
	manyApplications = 10_000
	manyTasks        = 50_000
	roomy            = "timeouts: {node: 1h, master: 1h}\nlimits: {requests_per_second: 100000}"
)

func (c *cluster) endApplications(count int) {
	const callers = 50
	var all sync.WaitGroup
	for range callers {
		all.Go(func() {
			for i := range count / callers {
				must(0, c.admin.kill(must(c.admin.submit(func(s *pb.Submission) {
					s.Name = fmt.Sprint("nightly report ", i)
				}))))
			}
		})
	}
	all.Wait()
}

func (c *cluster) runLargeJob(n *node) string {
	id := must(c.admin.submit())
	m := c.nextMaster(n)
	for first := 0; first < manyTasks; first += 1000 {
		request := &pb.AllocateRequest{}
		for task := range 1000 {
			request.Tasks = append(request.Tasks, ran(first+task))
		}
		must(m.allocate(request))
	}
	m.finish(n)
	return id
}

func heapMiB() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // for what pools held
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc) / (1 << 20)
}

func BenchmarkAnswersOnAFullCluster(b *testing.B) {
	c, ctx := newCluster(b, roomy), b.Context()
	c.endApplications(manyApplications)
	job := c.runLargeJob(c.node("n1"))
	for _, question := range []struct {
		name string
		ask  func()
	}{
		{"page", func() { must(c.admin.ListApplications(ctx, &pb.ListApplicationsRequest{Limit: 50})) }},
		{"search", func() { must(c.admin.ListApplications(ctx, &pb.ListApplicationsRequest{Search: "nothing"})) }},
		{"summary", func() { must(c.admin.SummarizeTasks(ctx, &pb.SummarizeTasksRequest{ApplicationId: job})) }},
		{"longest", func() {
			must(c.admin.ListTasks(ctx, &pb.ListTasksRequest{
				ApplicationId: job, Order: pb.TaskOrder_TASK_ORDER_LONGEST, Limit: 50,
			}))
		}},
		{"yarn-apps", func() { must(c.admin.fetch("GET", "/ws/v1/cluster/apps", nil)) }},
		{"metrics", func() { must(c.admin.fetch("GET", "/metrics", nil)) }},
	} {
		b.Run(question.name, func(b *testing.B) {
			for b.Loop() {
				question.ask()
			}
			b.ReportMetric(heapMiB(), "heap-MiB")
		})
	}
}
