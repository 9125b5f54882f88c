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

// Users' calls are not pushed to a master: it fetches them, by long poll. So a master that never
// polls exposes nothing to its users, and one outside the cluster needs no address.

const (
	maxCallBody = 1 << 20
	// callTimeout is how long a call waits to be taken, and then to be answered.
	callTimeout = 10 * time.Second
)

// A callBroker passes users' calls to masters, and the replies back. It has a mailbox for an
// application only while a user or the master is waiting at it.
type callBroker struct {
	mu        sync.Mutex
	mailboxes map[string]*mailbox // by application
}

type mailbox struct {
	users   int // how many have it open; guarded by the broker's lock
	offers  chan *pb.AwaitCallResponse
	replies sync.Map // a call's id -> chan *pb.Reply
}

func (b *callBroker) open(application string) (box *mailbox, done func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.mailboxes == nil {
		b.mailboxes = map[string]*mailbox{}
	}
	box = b.mailboxes[application]
	if box == nil {
		box = &mailbox{offers: make(chan *pb.AwaitCallResponse)}
		b.mailboxes[application] = box
	}
	box.users++
	return box, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		box.users--
		if box.users == 0 {
			delete(b.mailboxes, application)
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
	box, done := s.broker.open(id)
	defer done()
	offer := &pb.AwaitCallResponse{Call: request.Call, Id: rand.Text(), User: user.Name}
	replied := make(chan *pb.Reply, 1)
	box.replies.Store(offer.Id, replied)
	defer box.replies.Delete(offer.Id)
	select {
	case box.offers <- offer:
	case <-time.After(callTimeout):
		return nil, rpc.Errorf(connect.CodeFailedPrecondition,
			"the master of %s took no call within %v: it has not started, or serves no clients", id, callTimeout)
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	select {
	case reply := <-replied:
		return &pb.CallMasterResponse{Reply: reply}, nil
	case <-time.After(callTimeout):
		return nil, rpc.Errorf(connect.CodeAborted,
			"the master of %s did not answer within %v; the call may have had its effect", id, callTimeout)
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// masterMailbox opens the mailbox of the calling master, unless its attempt is over.
func (s masterService) masterMailbox(ctx context.Context) (*mailbox, func(), error) {
	id := callerOf(ctx).token.Container
	if err := s.loop.do(ctx, func(c *core.Core) error { return c.CheckMaster(id) }); err != nil {
		return nil, nil, err
	}
	box, done := s.broker.open(id.Application.String())
	return box, done, nil
}

func (s masterService) AwaitCall(ctx context.Context, request *pb.AwaitCallRequest) (*pb.AwaitCallResponse, error) {
	box, done, err := s.masterMailbox(ctx)
	if err != nil {
		return nil, err
	}
	defer done()
	wait := rpc.LongPoll
	if request.Wait != nil {
		wait = min(wait, request.Wait.AsDuration())
	}
	select {
	case offer := <-box.offers:
		return offer, nil
	case <-time.After(wait):
	case <-ctx.Done():
	}
	return &pb.AwaitCallResponse{}, nil
}

func (s masterService) AnswerCall(ctx context.Context, request *pb.AnswerCallRequest) (*pb.AnswerCallResponse, error) {
	reply := request.Reply
	validStatus := reply.GetStatus() >= 200 && reply.GetStatus() <= 599
	if !validStatus || len(reply.Body) > maxCallBody || len(reply.ContentType) > maxText {
		return nil, invalid(fmt.Errorf("a reply needs a status from 200 to 599, and its body is limited to %d MiB",
			maxCallBody>>20))
	}
	box, done, err := s.masterMailbox(ctx)
	if err != nil {
		return nil, err
	}
	defer done()
	if replied, ok := box.replies.LoadAndDelete(request.Id); ok {
		replied.(chan *pb.Reply) <- reply
	}
	return &pb.AnswerCallResponse{}, nil
}
