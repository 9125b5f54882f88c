//go:build slow

package rm

import (
	"testing"

	"google.golang.org/protobuf/proto"

	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// This test measures the heap of the whole process, so it cannot run in parallel with others.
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
	last := must(c.admin.ListTasks(ctx, &pb.ListTasksRequest{
		ApplicationId: jobs[0], Order: pb.TaskOrder_TASK_ORDER_MOST_RECORDS, Offset: manyTasks - 1,
	}))
	if last.Total != manyTasks || len(last.Attempts) != 1 || last.Attempts[0].Task != 0 {
		t.Errorf("the last page is %v", last)
	}
}
