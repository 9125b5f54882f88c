package service

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"connectrpc.com/connect"

	"github.com/bobbin-run/bobbin/internal/protocol"
	"github.com/bobbin-run/bobbin/internal/rpc"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/rm/internal/core"
)

// Users' calls reach a master because it asks for them. One that never does
// shows its clients nothing, and one outside the cluster needs no address.

const (
	maxCallBody = 1 << 20
	// callPatience is how long a call waits to be taken, and then to be answered.
	callPatience = 10 * time.Second
)

// A switchboard joins calls to masters. It holds only what someone waits for.
type switchboard struct {
	mu    sync.Mutex
	lines map[string]*line // by application
}

type line struct {
	users   int // guarded by the switchboard's lock
	offers  chan *pb.AwaitCallResponse
	replies sync.Map // a call's id -> chan *pb.Reply
}

func (b *switchboard) open(application string) (l *line, done func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.lines == nil {
		b.lines = map[string]*line{}
	}
	l = b.lines[application]
	if l == nil {
		l = &line{offers: make(chan *pb.AwaitCallResponse)}
		b.lines[application] = l
	}
	l.users++
	return l, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		l.users--
		if l.users == 0 {
			delete(b.lines, application)
		}
	}
}

func checkCall(call *pb.Call) error {
	switch {
	case call.GetMethod() == "" || !strings.HasPrefix(call.GetPath(), "/"):
		return errors.New("a call needs a method, and a path that starts with a slash")
	case len(call.Method)+len(call.Path)+len(call.ContentType) > protocol.MaxPath:
		return fmt.Errorf("a call's method, path and content type are limited to %d bytes", protocol.MaxPath)
	case len(call.Body) > maxCallBody:
		return fmt.Errorf("a call's body is limited to %d MiB", maxCallBody>>20)
	}
	return nil
}

func (s clientService) CallMaster(ctx context.Context, request *pb.CallMasterRequest) (*pb.CallMasterResponse, error) {
	user, id, find := callerOf(ctx).user, request.ApplicationId, s.modifiable
	if request.Call.GetMethod() == http.MethodGet {
		find = s.viewable
	}
	err := s.loop.do(ctx, func(c *core.Core) error {
		app, err := find(c, user, id)
		if err == nil && app.Ended() {
			return rpc.Errorf(connect.CodeFailedPrecondition, "%s has ended", id)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	if err := checkCall(request.Call); err != nil {
		return nil, invalid(err)
	}
	l, done := s.switchboard.open(id)
	defer done()
	offer, replied := &pb.AwaitCallResponse{Call: request.Call, Id: rand.Text(), User: user.Name}, make(chan *pb.Reply, 1)
	l.replies.Store(offer.Id, replied)
	defer l.replies.Delete(offer.Id)
	select {
	case l.offers <- offer:
	case <-time.After(callPatience):
		return nil, rpc.Errorf(connect.CodeFailedPrecondition, "the master of %s took no call within %v: it has not started, or serves no clients", id, callPatience)
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	select {
	case reply := <-replied:
		return &pb.CallMasterResponse{Reply: reply}, nil
	case <-time.After(callPatience):
		return nil, rpc.Errorf(connect.CodeAborted, "the master of %s did not answer within %v; the call may have had its effect", id, callPatience)
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// masterLine opens the line of the calling master, unless its attempt is over.
func (s masterService) masterLine(ctx context.Context) (*line, func(), error) {
	id := callerOf(ctx).token.Container
	if err := s.loop.do(ctx, func(c *core.Core) error { return c.CheckMaster(id) }); err != nil {
		return nil, nil, err
	}
	l, done := s.switchboard.open(id.Application.String())
	return l, done, nil
}

func (s masterService) AwaitCall(ctx context.Context, request *pb.AwaitCallRequest) (*pb.AwaitCallResponse, error) {
	l, done, err := s.masterLine(ctx)
	if err != nil {
		return nil, err
	}
	defer done()
	wait := rpc.LongPoll
	if request.Wait != nil {
		wait = min(wait, request.Wait.AsDuration())
	}
	select {
	case offer := <-l.offers:
		return offer, nil
	case <-time.After(wait):
	case <-ctx.Done():
	}
	return &pb.AwaitCallResponse{}, nil
}

func (s masterService) AnswerCall(ctx context.Context, request *pb.AnswerCallRequest) (*pb.AnswerCallResponse, error) {
	reply := request.Reply
	if reply.GetStatus() < 200 || reply.Status > 599 || len(reply.Body) > maxCallBody || len(reply.ContentType) > maxText {
		return nil, invalid(fmt.Errorf("a reply needs a status from 200 to 599, and its body is limited to %d MiB", maxCallBody>>20))
	}
	l, done, err := s.masterLine(ctx)
	if err != nil {
		return nil, err
	}
	defer done()
	if replied, ok := l.replies.LoadAndDelete(request.Id); ok {
		replied.(chan *pb.Reply) <- reply
	}
	return &pb.AnswerCallResponse{}, nil
}
