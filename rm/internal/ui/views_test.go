package ui

import (
	"math"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// The pages themselves are tested on a real ResourceManager, in package rm.

func TestFormats(t *testing.T) {
	for _, c := range [][2]string{
		{byteSize(0), "0 B"}, {byteSize(1536), "1.5 KiB"}, {byteSize(200.4 * (1 << 30)), "200 GiB"},
		{cores(100), "0.1 cores"}, {cores(1000), "1 core"},
		{seconds(0), "0 s"}, {seconds(0.0456), "45.6 ms"}, {seconds(59.7), "1 min"},
		{seconds(3725), "1 h 2 min"}, {seconds(90_000), "1 d 1 h"},
		{percent(1, 0), "0%"}, {percent(3, 2), "100%"}, {position(math.NaN(), 1), "0.00%"},
		{word(pb.ExitReason_EXIT_REASON_OUT_OF_MEMORY), "out of memory"}, {word(pb.ExitReason(99)), "99"},
		{outcome(&pb.ApplicationReport{
			State: pb.ApplicationState_APPLICATION_STATE_FINISHED, FinalStatus: pb.FinalStatus_FINAL_STATUS_FAILED,
		}), "failed"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}

func TestNamesSortByTheirNumbers(t *testing.T) {
	want := []string{"", "compute-9.east", "compute-10", "compute-10.east", "gpu-2", "gpu-a"}
	got := slices.Clone(want)
	slices.Reverse(got)
	slices.SortFunc(got, compareNames)
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestGraphPutsStagesAfterThoseTheyWaitFor(t *testing.T) {
	g := newGraph([]*pb.StageProgress{
		{Name: "join", After: []string{"sum", "read"}},
		{Name: "sum", After: []string{"map", "unknown"}},
		{Name: "map"},
		{Name: "read", After: []string{"read"}},
	}, false)
	var got [][2]int
	for _, b := range g.Boxes {
		got = append(got, [2]int{b.X / (boxWidth + columnGap), b.Y / (boxHeight + rowGap)})
	}
	if want := [][2]int{{2, 0}, {1, 0}, {0, 0}, {0, 1}}; !slices.Equal(got, want) || len(g.Edges) != 3 {
		t.Errorf("got columns and rows %v with %d edges, want %v with 3", got, len(g.Edges), want)
	}
	cycle := newGraph([]*pb.StageProgress{{Name: "a", After: []string{"b"}}, {Name: "b", After: []string{"a"}}}, false)
	if len(cycle.Edges) != 1 {
		t.Errorf("a cycle of two has the edges %v, want only the one that points forwards", cycle.Edges)
	}
}

func TestTimelineDrawsPhasesAndIdleWaits(t *testing.T) {
	got := newTimeline(&pb.Timeline{Seconds: 100, Rows: []*pb.TimelineRow{{Node: "n", Bars: []*pb.TimelineBar{
		{StartSeconds: 10, EndSeconds: 50, Outcome: pb.TaskOutcome_TASK_OUTCOME_SUCCEEDED, Phases: &pb.TaskPhases{
			WaitSeconds: 5, CompileSeconds: 10, RunSeconds: 30,
		}},
		{
			StartSeconds: 60, EndSeconds: 100, Outcome: pb.TaskOutcome_TASK_OUTCOME_FAILED,
			Phases: &pb.TaskPhases{WaitSeconds: 55, RunSeconds: 40},
		},
	}}}}).Lanes[0]
	segments := []segment{
		{"compile", "10.00%", "10.00%", 10}, {"run", "20.00%", "30.00%", 30},
		{"task-failed", "60.00%", "40.00%", 40},
	}
	if diff := cmp.Diff(segments, slices.Concat(got.Bars[0].Segments, got.Bars[1].Segments)); diff != "" {
		t.Error(diff)
	}
	if diff := cmp.Diff([]wait{{"5.00%", "10.00%", 7}, {"50.00%", "60.00%", 7}}, got.Waits); diff != "" {
		t.Error(diff)
	}
}

func TestChartScalesToItsSamples(t *testing.T) {
	sample := func(second, used int64) *pb.ClusterSample {
		return &pb.ClusterSample{
			Time:     &timestamppb.Timestamp{Seconds: second},
			Capacity: &pb.Resource{Millicores: 4000}, Used: &pb.Use{Millicores: used},
		}
	}
	c := newChart(cpu, &pb.GetClusterResponse{
		Samples: []*pb.ClusterSample{sample(1000, 0)}, Now: sample(1090, 3000),
	}, time.Hour)
	if c.Used.Path != "M250,1000 1000,250 " || c.Top != "4 cores" || c.Times[0] != "00:16:10" ||
		c.Readings[0] != (reading{250, 740, "00:16:40 UTC. CPU: 0 cores allocated and 0 cores used, of 4 cores"}) {
		t.Errorf("got %+v", c)
	}
}

func TestDestinationStaysInside(t *testing.T) {
	for _, next := range []string{
		"", "https://example.org/ui/", "//example.org/ui/",
		`/ui/..\..\example.org`, "/ui/../admin/backup", "/ui/\n",
	} {
		if got := destination(next); got != home {
			t.Errorf("%q leads to %q", next, got)
		}
	}
	if next := "/ui/apps?q=a+b"; destination(next) != next {
		t.Errorf("%q leads to %q", next, destination(next))
	}
}

func FuzzDestination(f *testing.F) {
	for _, next := range []string{
		"/ui/apps?q=a+b", "/ui/%2e%2e/admin", "/ui//example.org", "/ui/..#/ui/a", "/ui/a#/../../admin",
	} {
		f.Add(next)
	}
	f.Fuzz(func(t *testing.T, next string) {
		request, w := httptest.NewRequest(http.MethodPost, "https://rm.example.org/ui/login", nil), httptest.NewRecorder()
		http.Redirect(w, request, destination(next), http.StatusSeeOther)
		to, err := request.URL.Parse(w.Header().Get("Location"))
		if err != nil || to.Host != request.URL.Host || !strings.HasPrefix(to.Path+"/", home) {
			t.Errorf("%q leads to %q (%v)", next, w.Header().Get("Location"), err)
		}
	})
}
