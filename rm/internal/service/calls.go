package service

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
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
	masterRoute    = "/master"
	maxCallBody    = 1 << 20
	maxCallHeaders = 16 << 10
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
	users   int                                 // how many have it open; guarded by the broker's lock
	offers  map[bool]chan *pb.AwaitCallResponse // by whether they are from tasks
	replies sync.Map                            // a call's id -> chan *pb.Reply
}

func (b *callBroker) open(application string) (box *mailbox, done func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.mailboxes == nil {
		b.mailboxes = map[string]*mailbox{}
	}
	box = b.mailboxes[application]
	if box == nil {
		box = &mailbox{offers: map[bool]chan *pb.AwaitCallResponse{
			false: make(chan *pb.AwaitCallResponse), true: make(chan *pb.AwaitCallResponse),
		}}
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

func headersTooLarge(lines []string) bool { return len(strings.Join(lines, "\n")) > maxCallHeaders }

func checkCall(call *pb.Call) error {
	switch {
	case call.GetMethod() == "" || !strings.HasPrefix(call.GetPath(), "/"):
		return errors.New("a call needs a method, and a path that starts with a slash")
	case len(call.Method)+len(call.Path)+len(call.ContentType) > protocol.MaxPath:
		return fmt.Errorf("a call's method, path and content type are limited to %d bytes", protocol.MaxPath)
	case headersTooLarge(call.Headers):
		return fmt.Errorf("a call's headers are limited to %d KiB", maxCallHeaders>>10)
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
	reply, err := s.broker.call(ctx, id, &pb.AwaitCallResponse{Call: request.Call, User: user.Name})
	if errors.Is(err, errNotTaken) {
		err = rpc.Errorf(connect.CodeFailedPrecondition,
			"the master of %s took no call within %v: it has not started, or serves no clients", id, callTimeout)
	}
	return &pb.CallMasterResponse{Reply: reply}, err
}

var errNotTaken = rpc.Errorf(connect.CodeUnavailable, "the master is not listening")

// call offers a call to an application's master, and waits for the reply.
func (b *callBroker) call(ctx context.Context, application string, offer *pb.AwaitCallResponse) (*pb.Reply, error) {
	if err := checkCall(offer.Call); err != nil {
		return nil, invalid(err)
	}
	box, done := b.open(application)
	defer done()
	offer.Id = rand.Text()
	replied := make(chan *pb.Reply, 1)
	box.replies.Store(offer.Id, replied)
	defer box.replies.Delete(offer.Id)
	select {
	case box.offers[offer.ContainerId != ""] <- offer:
	case <-time.After(callTimeout):
		return nil, errNotTaken
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	select {
	case reply := <-replied:
		return reply, nil
	case <-time.After(callTimeout):
		return nil, rpc.Errorf(connect.CodeAborted,
			"the master of %s did not answer within %v; the call may have had its effect", application, callTimeout)
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// relayToMaster passes a task's request to its unmanaged master, which no node can reach.
func (s *Service) relayToMaster(w http.ResponseWriter, r *http.Request) error {
	task := callerOf(r.Context()).token.Container
	err := s.loop.do(r.Context(), func(c *core.Core) error {
		app, err := c.Application(task.Application.String())
		if err == nil && (app.Over(task) || !app.Submission().GetUnmanaged()) {
			return rpc.Errorf(connect.CodePermissionDenied, "only the running tasks of an unmanaged master call it here")
		}
		return err
	})
	if err != nil {
		return err
	}
	body, err := io.ReadAll(io.LimitReader(r.Body, maxCallBody+1))
	if err != nil {
		return err
	}
	r.Header.Del("Authorization")
	call := &pb.Call{
		Method: r.Method, Path: strings.TrimPrefix(r.URL.RequestURI(), masterRoute), Body: body, Headers: protocol.HeaderLines(r.Header),
	}
	reply, err := s.broker.call(r.Context(), task.Application.String(), &pb.AwaitCallResponse{Call: call, ContainerId: task.String()})
	if err != nil {
		return err
	}
	for name, values := range protocol.ParseHeaderLines(reply.GetHeaders()) {
		if !strings.HasPrefix(name, "Bobbin-") { // The node heeds those.
			w.Header()[name] = values
		}
	}
	w.WriteHeader(int(reply.GetStatus()))
	_, _ = w.Write(reply.GetBody()) // The task has gone if this fails.
	return nil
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
	case offer := <-box.offers[request.FromTasks]:
		return offer, nil
	case <-time.After(wait):
	case <-ctx.Done():
	}
	return &pb.AwaitCallResponse{}, nil
}

func (s masterService) AnswerCall(ctx context.Context, request *pb.AnswerCallRequest) (*pb.AnswerCallResponse, error) {
	reply := request.Reply
	validStatus := reply.GetStatus() >= 200 && reply.GetStatus() <= 599
	if !validStatus || len(reply.Body) > maxCallBody || len(reply.ContentType) > maxText || headersTooLarge(reply.Headers) {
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
