package master

import (
	"context"
	"errors"
	"net"
	"net/http"
	"sync"

	"connectrpc.com/connect"

	"github.com/bobbin-run/bobbin/amsdk"
	"github.com/bobbin-run/bobbin/internal/rpc"
	mapreducev1 "github.com/bobbin-run/bobbin/proto/bobbin/mapreduce/v1"
	"github.com/bobbin-run/bobbin/proto/bobbin/mapreduce/v1/mapreducev1connect"
)

// maxResultBytes holds a result with the largest plan, or with the longest names of the most folders that a task can write.
const maxResultBytes = 16 << 20

// An event changes a pool, in the goroutine that owns it.
type event func(p *pool)

// taskService turns workers' calls into events.
type taskService struct{ events chan<- event }

// serveTasks answers workers until stop is called.
func serveTasks(listener net.Listener) (events <-chan event, stop func()) {
	calls := make(chan event)
	limit := connect.WithReadMaxBytes(maxResultBytes)
	_, handler := mapreducev1connect.NewTaskServiceHandler(taskService{calls}, rpc.HandlerOptions(), limit)
	server := &http.Server{Handler: handler}
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(listener) }) // if it fails, workers time out
	return calls, func() {
		_ = server.Close()
		serving.Wait()
	}
}

// caller is the container that a call came from, as its node vouches.
func caller(ctx context.Context) string {
	call, _ := connect.CallInfoForHandlerContext(ctx)
	return amsdk.Caller(call.RequestHeader())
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
	id, answer := caller(ctx), make(chan *mapreducev1.NextTaskResponse, 1)
	if err := s.post(ctx, func(p *pool) { p.called(id, request.Result, answer) }); err != nil {
		return nil, err
	}
	select {
	case response := <-answer:
		return response, nil
	case <-ctx.Done():
		return nil, errGone
	}
}

func (s taskService) ReportProgress(
	ctx context.Context, request *mapreducev1.ReportProgressRequest,
) (*mapreducev1.ReportProgressResponse, error) {
	id := caller(ctx)
	return &mapreducev1.ReportProgressResponse{}, s.post(ctx, func(p *pool) { p.advanced(id, request) })
}
