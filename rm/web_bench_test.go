package rm

import (
	"fmt"
	"net/http"
	"runtime"
	"testing"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// BenchmarkWebPages loads pages of a cluster with 10,000 ended applications and a running job of 50,000 tasks.
func BenchmarkWebPages(b *testing.B) {
	c := newCluster(b, "limits: {requests_per_second: 1000000}\ntimeouts: {node: 1h, master: 1h}")
	for i := range 10_000 {
		check(b, c.admin.kill(must(c.admin.submit(func(s *pb.Submission) { s.Name = fmt.Sprint("job-", i) }))))
	}
	n := c.node("node-1")
	app := "/ui/apps/" + must(c.admin.submit())
	m, start := c.nextMaster(n), timestamppb.Now().Seconds-3000
	const workers = 100
	for wave := range int64(50_000 / workers) {
		request := &pb.AllocateRequest{Progress: &pb.Progress{Stages: []*pb.StageProgress{{Name: "map", Total: 50_000}}}}
		for worker := range int64(workers) {
			request.Tasks = append(request.Tasks, &pb.TaskAttempt{
				Stage: "map", Task: wave*workers + worker, Attempt: 1,
				Node: fmt.Sprint("node-", worker/4), ContainerId: m.container,
				Outcome: pb.TaskOutcome_TASK_OUTCOME_SUCCEEDED, Phases: &pb.TaskPhases{ShuffleSeconds: 1, RunSeconds: 4},
				Started: &timestamppb.Timestamp{Seconds: start + 6*wave},
				Ended:   &timestamppb.Timestamp{Seconds: start + 6*wave + 5},
			})
		}
		must(m.allocate(request))
	}
	browser := c.browserOf(c.admin)
	for _, p := range []struct{ name, path, shows string }{
		{"overview", "/ui/", "job-9999"},
		{"applications", "/ui/apps", "job-9999"},
		{"search", "/ui/apps?q=job-0", "job-0"},
		{"application", app, "Timeline"},
		{"tasks", app + "/tasks?order=longest", "50,000 attempts"},
	} {
		b.Run(p.name, func(b *testing.B) {
			size := len(browser.get(p.path).is(http.StatusOK, p.shows).body)
			for b.Loop() {
				browser.get(p.path)
			}
			var memory runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&memory)
			b.ReportMetric(float64(size)/1000, "page-kB")
			b.ReportMetric(float64(memory.HeapAlloc)/(1<<20), "heap-MiB")
		})
	}
}
