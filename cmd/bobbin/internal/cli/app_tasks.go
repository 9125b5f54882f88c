package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

func newAppTasksCommand(inv *invocation) *cobra.Command {
	request := &pb.ListTasksRequest{Order: pb.TaskOrder_TASK_ORDER_LONGEST}
	var failed bool
	cmd := &cobra.Command{
		Use:     "tasks [ID]",
		Short:   "Show where each stage's time went, and its longest task attempts",
		Example: "  bobbin app tasks 7 --failed",
		Args:    arity(0, 1),
		RunE: inv.onApplication(func(ctx context.Context, app application) error {
			if request.Limit < 1 || request.Limit > 1000 {
				return usagef("--limit is %d: give 1 to 1000", request.Limit)
			}
			if app.cluster == nil {
				return errors.New("an embedded cluster takes its tasks' times with it; run the job on `bobbin dev` to keep them")
			}
			request.ApplicationId = app.report.Id
			if failed {
				request.Outcome = pb.TaskOutcome_TASK_OUTCOME_FAILED
			}
			summary, err := app.cluster.Service.SummarizeTasks(ctx, &pb.SummarizeTasksRequest{ApplicationId: app.report.Id})
			if err != nil {
				return err
			}
			page, err := app.cluster.Service.ListTasks(ctx, request)
			if err != nil {
				return err
			}
			return inv.result(document{"stages": objects(summary.Stages), "attempts": objects(page.Attempts), "total": page.Total, "omitted": page.Omitted},
				func() error { return inv.printTasks(summary.Stages, page) })
		}),
	}
	cmd.Flags().StringVar(&request.Stage, "stage", "", "only the attempts of this stage")
	cmd.Flags().BoolVar(&failed, "failed", false, "only the attempts that failed")
	cmd.Flags().Int32Var(&request.Limit, "limit", 10, "how many attempts, at most 1000")
	return cmd
}

func duration(seconds float64) time.Duration { return time.Duration(seconds * float64(time.Second)) }

func (inv *invocation) printTasks(stages []*pb.StageSummary, page *pb.ListTasksResponse) error {
	if len(stages) == 0 {
		inv.console.note("Its master has reported no tasks, or they have left the history.")
		return nil
	}
	t := newTable(inv.stdout, "STAGE", "SUCCEEDED", "FAILED", "MEDIAN", "LONGEST", "SKEW", "WAIT", "FETCH", "COMPILE", "SHUFFLE", "RUN")
	for _, s := range stages {
		p := s.Phases
		t.row(s.Name, s.Succeeded, s.Failed, duration(s.Seconds.GetMedian()), duration(s.Seconds.GetMax()), fmt.Sprintf("%.1f", s.Skew),
			duration(p.GetWaitSeconds()), duration(p.GetFetchSeconds()), duration(p.GetCompileSeconds()), duration(p.GetShuffleSeconds()), duration(p.GetRunSeconds()))
	}
	t.row()
	t.row("STAGE", "TASK", "ATTEMPT", "OUTCOME", "TIME", "RECORDS", "NODE", "CONTAINER", "INPUT AND CAUSE")
	for _, a := range page.Attempts {
		about := a.Input
		if cause, _, _ := strings.Cut(a.Diagnostics, "\n"); cause != "" {
			about = strings.TrimPrefix(about+": "+cause, ": ")
		}
		t.row(a.Stage, a.Task, a.Attempt, lower(a.Outcome), elapsed(a.Started, a.Ended), grouped(a.InputRecords), a.Node, a.ContainerId, about)
	}
	if more := int(page.Total) - len(page.Attempts); more > 0 {
		defer inv.console.note("Raise --limit to see %s.", count(more, "shorter one"))
	}
	return t.flush()
}
