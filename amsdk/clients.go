package amsdk

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/bobbin-run/bobbin/internal/door"
	"github.com/bobbin-run/bobbin/internal/protocol"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/proto/bobbin/v1/bobbinv1connect"
)

const (
	maxClientCalls = 16 // that are handled at once
	maxReply       = MiB
)

type userKey struct{}

// User returns the name of the user who made a call, from the context of a
// request that [Master.ServeClients] passed on. For any other context it is empty.
func User(ctx context.Context) string {
	user, _ := ctx.Value(userKey{}).(string)
	return user
}

// ServeClients answers users' calls until ctx or the attempt ends, and returns
// why. The cluster lets a GET through from those who may view the application,
// and other methods from those who may modify it. Of the headers, only
// Content-Type travels. Bodies are limited to 1 MiB, and a caller waits 10 seconds.
func (m *Master) ServeClients(ctx context.Context, handler http.Handler) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(m.alive, cancel)()
	err := serveCalls(ctx, m.rm, &pb.AwaitCallRequest{}, handler)
	return cmp.Or(m.Err(), context.Cause(ctx), err)
}

// serveCalls answers the calls that the ResourceManager passes on, until it refuses or ctx ends.
func serveCalls(ctx context.Context, rm bobbinv1connect.MasterServiceClient, which *pb.AwaitCallRequest, handler http.Handler) error {
	var handlers errgroup.Group
	handlers.SetLimit(maxClientCalls)
	defer handlers.Wait() //nolint:errcheck // They return none.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for {
		next, err := call(ctx, which, rm.AwaitCall)
		if err != nil {
			return err
		}
		if next.GetCall() == nil {
			continue
		}
		handlers.Go(func() error {
			reply := serveCall(context.WithValue(ctx, userKey{}, next.GetUser()), handler, next)
			// The call may be what ends the master, and still deserves its reply.
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), callTimeout)
			defer cancel()
			_, _ = call(ctx, &pb.AnswerCallRequest{Id: next.GetId(), Reply: reply}, rm.AnswerCall) // A caller without one is told so.
			return nil
		})
	}
}

func serveCall(ctx context.Context, handler http.Handler, offer *pb.AwaitCallResponse) (reply *pb.Reply) {
	c := offer.GetCall()
	defer func() { // As in net/http, one user's call does not take the server down.
		if r := recover(); r != nil {
			reply = &pb.Reply{Status: http.StatusInternalServerError, Body: fmt.Appendf(nil, "the master's handler panicked: %.1000v", r)}
		}
	}()
	request, err := http.NewRequestWithContext(ctx, c.GetMethod(), MasterURL+c.GetPath(), bytes.NewReader(c.GetBody()))
	if err != nil {
		return &pb.Reply{Status: http.StatusBadRequest, Body: []byte(err.Error())}
	}
	if task := offer.GetContainerId(); task != "" {
		request.Header = protocol.ParseHeaderLines(c.GetHeaders())
		request.Header.Set(door.CallerHeader, task)
	} else {
		request.Header.Set("Content-Type", c.GetContentType())
	}
	w := &recorder{header: http.Header{}}
	handler.ServeHTTP(w, request)
	if Bytes(w.Len()) > maxReply {
		return &pb.Reply{
			Status: http.StatusInternalServerError,
			Body:   fmt.Appendf(nil, "the master's reply is larger than the limit of %v", maxReply),
		}
	}
	reply = &pb.Reply{
		Status:      cmp.Or(w.status, http.StatusOK),
		ContentType: strings.ToValidUTF8(w.header.Get("Content-Type"), ""), Body: w.Bytes(),
	}
	if offer.GetContainerId() != "" {
		reply.Headers = protocol.HeaderLines(w.header)
	}
	return reply
}

// A recorder is an [http.ResponseWriter] in memory.
type recorder struct {
	bytes.Buffer
	header http.Header
	status int32
}

func (r *recorder) Header() http.Header { return r.header }

func (r *recorder) WriteHeader(status int) {
	if r.status == 0 && status >= http.StatusOK {
		r.status = int32(status)
	}
}
