package viewcmd

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/command"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/render"
	"github.com/bobbin-run/bobbin/internal/human"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

func newAppTasksCommand(inv *invocation) *cobra.Command {
	request := &pb.ListTasksRequest{Order: pb.TaskOrder_TASK_ORDER_LONGEST}
	var failed bool
	cmd := &cobra.Command{
		Use:     "tasks [ID]",
		Short:   "Show where each stage's time went, and its longest task attempts",
		Example: "  bobbin app tasks 7 --failed",
		Args:    command.Arity(0, 1),
		RunE: inv.onApplication(func(ctx context.Context, app application) error {
			if request.Limit < 1 || request.Limit > 1000 {
				return command.Usagef("--limit is %d: give 1 to 1000", request.Limit)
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
			fields := render.Document{
				"stages": render.Objects(summary.Stages), "attempts": render.Objects(page.Attempts),
				"total": page.Total, "omitted": page.Omitted,
			}
			return inv.Result(fields, func() error { return inv.printTasks(summary.Stages, page) })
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
		inv.Console.Note("Its master has reported no tasks, or they have left the history.")
		return nil
	}
	t := render.NewTable(inv.Stdout, "STAGE", "SUCCEEDED", "FAILED", "MEDIAN", "LONGEST", "SKEW",
		"WAIT", "FETCH", "COMPILE", "SHUFFLE", "RUN")
	for _, s := range stages {
		p := s.Phases
		t.Row(s.Name, s.Succeeded, s.Failed, duration(s.Seconds.GetMedian()), duration(s.Seconds.GetMax()), fmt.Sprintf("%.1f", s.Skew),
			duration(p.GetWaitSeconds()), duration(p.GetFetchSeconds()), duration(p.GetCompileSeconds()),
			duration(p.GetShuffleSeconds()), duration(p.GetRunSeconds()))
	}
	t.Row()
	t.Row("STAGE", "TASK", "ATTEMPT", "OUTCOME", "TIME", "RECORDS", "NODE", "CONTAINER", "INPUT AND CAUSE")
	for _, a := range page.Attempts {
		about := a.Input
		if cause, _, _ := strings.Cut(a.Diagnostics, "\n"); cause != "" {
			about = strings.TrimPrefix(about+": "+cause, ": ")
		}
		t.Row(a.Stage, a.Task, a.Attempt, render.Lower(a.Outcome), human.Elapsed(a.Started, a.Ended),
			human.Grouped(a.InputRecords), a.Node, a.ContainerId, about)
	}
	if more := int(page.Total) - len(page.Attempts); more > 0 {
		defer inv.Console.Note("Raise --limit to see %s.", human.Count(more, "shorter one"))
	}
	return t.Flush()
}
