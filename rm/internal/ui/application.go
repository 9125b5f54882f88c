package ui

import (
	"cmp"
	"slices"

	"connectrpc.com/connect"

	"github.com/bobbin-run/bobbin/internal/rpc"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

const (
	shownFailures = 10
	// A stage is called skewed when its slowest task takes skewFactor times the
	// median, and at least skewSeconds more. Less is not worth anyone's time.
	skewFactor  = 3
	skewSeconds = 1
)

type applicationPage struct {
	App      *pb.ApplicationReport
	Why      []string
	Graph    graph
	Stages   []stageRow
	Timeline timeline
	Omitted  int64 // attempts that the figures leave out
	Failed   *pb.ListTasksResponse
	Counters []counterGroup
}

type stageRow struct{ *pb.StageSummary }

func (s stageRow) Skewed() bool {
	return s.Skew >= skewFactor && s.Seconds.GetMax()-s.Seconds.GetMedian() >= skewSeconds
}

type counterGroup struct {
	Name     string
	Counters []*pb.Counter
}

func (v *visit) report(id string) (*pb.ApplicationReport, error) {
	found, err := v.cluster.GetApplication(v.ctx, &pb.GetApplicationRequest{ApplicationId: id})
	return found.GetReport(), err
}

func title(app *pb.ApplicationReport) string {
	return cmp.Or(app.Name, app.Id) + " (" + outcome(app) + ")"
}

func (v *visit) application() error {
	app, err := v.report(v.path("app"))
	if err != nil {
		return err
	}
	summary, err := v.cluster.SummarizeTasks(v.ctx,
		&pb.SummarizeTasksRequest{ApplicationId: app.Id, Node: v.param("node")})
	if err != nil {
		return err
	}
	page := applicationPage{
		App: app, Why: v.why(app), Omitted: summary.Omitted, Timeline: newTimeline(summary.Timeline),
		Graph: newGraph(app.Progress.GetStages(), ended(app)), Counters: groupCounters(app.Progress.GetCounters()),
	}
	for _, stage := range summary.Stages {
		page.Stages = append(page.Stages, stageRow{stage})
	}
	page.Failed, err = v.cluster.ListTasks(v.ctx, &pb.ListTasksRequest{
		ApplicationId: app.Id, Outcome: pb.TaskOutcome_TASK_OUTCOME_FAILED, Order: pb.TaskOrder_TASK_ORDER_LATEST, Limit: shownFailures,
	})
	if err != nil {
		return err
	}
	return v.show("application", title(app), page)
}

// groupCounters keeps the master's order.
func groupCounters(counters []*pb.Counter) (groups []counterGroup) {
	for _, counter := range counters {
		i := slices.IndexFunc(groups, func(g counterGroup) bool { return g.Name == counter.Group })
		if i < 0 {
			i, groups = len(groups), append(groups, counterGroup{Name: counter.Group})
		}
		groups[i].Counters = append(groups[i].Counters, counter)
	}
	return groups
}

type tasksPage struct {
	App      *pb.ApplicationReport
	Attempts []*pb.TaskAttempt
	Omitted  int64
	Pager    pager
}

var (
	taskOutcomes = map[string]pb.TaskOutcome{
		"": 0, "running": pb.TaskOutcome_TASK_OUTCOME_RUNNING, "succeeded": pb.TaskOutcome_TASK_OUTCOME_SUCCEEDED,
		"failed": pb.TaskOutcome_TASK_OUTCOME_FAILED, "killed": pb.TaskOutcome_TASK_OUTCOME_KILLED,
	}
	taskOrders = map[string]pb.TaskOrder{
		"": 0, "longest": pb.TaskOrder_TASK_ORDER_LONGEST, "records": pb.TaskOrder_TASK_ORDER_MOST_RECORDS,
	}
)

func (v *visit) tasks() error {
	app, err := v.report(v.path("app"))
	if err != nil {
		return err
	}
	offset, err := v.offset()
	if err != nil {
		return err
	}
	outcome, knownOutcome := taskOutcomes[v.param("outcome")]
	order, knownOrder := taskOrders[v.param("order")]
	if !knownOutcome || !knownOrder {
		return rpc.Errorf(connect.CodeInvalidArgument, "the address names an outcome or an order that there is not")
	}
	listed, err := v.cluster.ListTasks(v.ctx, &pb.ListTasksRequest{
		ApplicationId: app.Id, Stage: v.param("stage"), Node: v.param("node"), Outcome: outcome, Order: order,
		Offset: int32(offset), Limit: pageRows,
	})
	if err != nil {
		return err
	}
	return v.show("tasks", "Tasks of "+title(app), tasksPage{
		app, listed.Attempts, listed.Omitted, pager{offset, int(listed.Total)},
	})
}

type containersPage struct {
	App        *pb.ApplicationReport
	Containers []*pb.ContainerStatus
	Pager      pager
}

func (v *visit) containers() error {
	app, err := v.report(v.path("app"))
	if err != nil {
		return err
	}
	page, show := containersPage{App: app}, v.param("show")
	matching := slices.DeleteFunc(slices.Clone(app.Containers), func(c *pb.ContainerStatus) bool {
		live := c.Reason == pb.ExitReason_EXIT_REASON_UNSPECIFIED
		failed := !live && c.Reason != pb.ExitReason_EXIT_REASON_COMPLETED && c.Reason != pb.ExitReason_EXIT_REASON_KILLED
		return (show == "failed" && !failed) || (show == "live" && !live)
	})
	if page.Containers, err = paged(v, matching, &page.Pager); err != nil {
		return err
	}
	return v.show("containers", "Containers of "+title(app), page)
}
