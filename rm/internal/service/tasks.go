package service

import (
	"context"
	"fmt"
	"time"

	"connectrpc.com/connect"

	"github.com/bobbin-run/bobbin/internal/ids"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/rm/internal/core"
	"github.com/bobbin-run/bobbin/rm/internal/tasks"
)

const (
	maxTasksPerCall = 1000
	maxTaskText     = 256 // a stage, a node, a container, an input
)

func checkTasks(attempts []*pb.TaskAttempt) error {
	if len(attempts) > maxTasksPerCall {
		return fmt.Errorf("one call may carry %d task attempts", maxTasksPerCall)
	}
	for _, attempt := range attempts {
		if err := tasks.Check(attempt); err != nil {
			return err
		}
	}
	return nil
}

// keepTasks stores the task attempts of a call that the core has accepted. They are only for
// people to look at, so the master's call does not fail if they cannot be kept.
func (s *Service) keepTasks(ctx context.Context, attempts []*pb.TaskAttempt) {
	if len(attempts) == 0 {
		return
	}
	master := callerOf(ctx).token.Container
	for _, a := range attempts {
		a.MasterAttempt, a.Diagnostics = master.Attempt, clip(a.Diagnostics, maxText)
		for _, text := range []*string{&a.Stage, &a.Node, &a.ContainerId, &a.Input} {
			*text = clip(*text, maxTaskText)
		}
	}
	inherited := master.Application.Number <= s.inherited
	if err := s.archive.AddTasks(ctx, master.Application, inherited, attempts); err != nil {
		s.config.Log.Warn("could not keep task attempts", "application", master.Application, "error", err)
	}
}

// viewTasks lets look query the tasks of an application that the caller may view.
func (s *Service) viewTasks(ctx context.Context, name string, look func(*tasks.Table)) error {
	finished, err := query(ctx, s.loop, func(c *core.Core) (time.Time, error) {
		app, err := s.viewable(c, callerOf(ctx).user, name)
		if err != nil {
			return time.Time{}, err
		}
		return app.Finished(), nil
	})
	if err != nil {
		return err
	}
	id, _ := ids.ParseApplication(name)
	if err := s.archive.ViewTasks(ctx, id, finished, look); err != nil {
		return connect.NewError(connect.CodeInternal, err)
	}
	return nil
}

func (s clientService) ListTasks(
	ctx context.Context, request *pb.ListTasksRequest,
) (response *pb.ListTasksResponse, err error) {
	err = s.viewTasks(ctx, request.ApplicationId, func(t *tasks.Table) {
		response = t.List(request, pageSize(request.Limit), time.Now())
	})
	return response, err
}

func (s clientService) SummarizeTasks(
	ctx context.Context, request *pb.SummarizeTasksRequest,
) (response *pb.SummarizeTasksResponse, err error) {
	err = s.viewTasks(ctx, request.ApplicationId, func(t *tasks.Table) {
		response = t.Summarize(request.Node, time.Now())
	})
	return response, err
}
