package rm

import (
	"fmt"
	"runtime"
	"sync"
	"testing"

	"google.golang.org/protobuf/proto"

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
				must(0, c.admin.kill(must(c.admin.submit(func(s *pb.Submission) { s.Name = fmt.Sprint("nightly report ", i) }))))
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

func TestMemoryAndAnswersStayBounded(t *testing.T) {
	c, ctx := newCluster(t, roomy), t.Context()
	empty := heapMiB()
	c.endApplications(manyApplications + 500)
	listed := 0
	for page := (&pb.ListApplicationsResponse{More: true}); page.More; listed += len(page.Reports) {
		request := &pb.ListApplicationsRequest{Search: "REPORT nightly"}
		if listed > 0 {
			request.Before = page.Reports[len(page.Reports)-1].Id
		}
		page = must(c.admin.ListApplications(ctx, request))
	}
	withApplications := heapMiB()
	if listed != manyApplications || withApplications-empty > 30 {
		t.Errorf("%d applications are kept, in %.0f MiB", listed, withApplications-empty)
	}

	// Together these are twice what may stay in memory.
	n := c.node("n1")
	var jobs []string
	for range 4 {
		jobs = append(jobs, c.runLargeJob(n))
	}
	eventually(t, "the jobs' tasks have left memory", func() bool { return heapMiB()-withApplications < 40 })
	summary := must(c.admin.SummarizeTasks(ctx, &pb.SummarizeTasksRequest{ApplicationId: jobs[0]}))
	if summary.Stages[0].Succeeded != manyTasks || proto.Size(summary) > 500_000 {
		t.Errorf("the summary has %d bytes: %v", proto.Size(summary), summary.Stages)
	}
	last := must(c.admin.ListTasks(ctx, &pb.ListTasksRequest{ApplicationId: jobs[0], Order: pb.TaskOrder_TASK_ORDER_MOST_RECORDS, Offset: manyTasks - 1}))
	if last.Total != manyTasks || len(last.Attempts) != 1 || last.Attempts[0].Task != 0 {
		t.Errorf("the last page is %v", last)
	}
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
			must(c.admin.ListTasks(ctx, &pb.ListTasksRequest{ApplicationId: job, Order: pb.TaskOrder_TASK_ORDER_LONGEST, Limit: 50}))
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
