package mapreduce

import (
	"context"
	"errors"
	"time"

	"connectrpc.com/connect"

	mapreducev1 "github.com/bobbin-run/bobbin/proto/bobbin/mapreduce/v1"
)

// maxTaskBytes holds a task with the most map outputs, or with a split of many
// small files. maxResultBytes holds a result with the largest plan.
const (
	maxTaskBytes   = 64 << 20
	maxResultBytes = 2 << 20
)

// An event changes a pool, in the goroutine that owns it.
type event func(p *pool, now time.Time)

// taskService turns workers' calls into events.
type taskService struct {
	events chan<- event
	caller func(context.Context) string // the calling container, as its node vouches
}

func (s taskService) post(ctx context.Context, e event) error {
	select {
	case s.events <- e:
		return nil
	case <-ctx.Done():
		return errGone
	}
}

var errGone = connect.NewError(connect.CodeUnavailable, errors.New("the master is ending"))

func (s taskService) NextTask(ctx context.Context, request *mapreducev1.NextTaskRequest) (*mapreducev1.NextTaskResponse, error) {
	answer := make(chan *mapreducev1.NextTaskResponse, 1)
	if err := s.post(ctx, func(p *pool, now time.Time) { p.called(s.caller(ctx), request.Result, answer, now) }); err != nil {
		return nil, err
	}
	select {
	case response := <-answer:
		return response, nil
	case <-ctx.Done():
		return nil, errGone
	}
}

func (s taskService) ReportProgress(ctx context.Context, request *mapreducev1.ReportProgressRequest) (*mapreducev1.ReportProgressResponse, error) {
	return &mapreducev1.ReportProgressResponse{}, s.post(ctx, func(p *pool, now time.Time) { p.advanced(s.caller(ctx), request, now) })
}
