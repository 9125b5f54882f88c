package amsdk

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"

	"golang.org/x/sync/errgroup"

	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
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
	var handlers errgroup.Group
	handlers.SetLimit(maxClientCalls)
	defer handlers.Wait() //nolint:errcheck // They return none.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(m.alive, cancel)()
	for {
		next, err := call(ctx, &pb.AwaitCallRequest{}, m.rm.AwaitCall)
		if err != nil {
			return cmp.Or(m.Err(), context.Cause(ctx), err)
		}
		if next.GetCall() == nil {
			continue
		}
		handlers.Go(func() error {
			reply := serveCall(context.WithValue(ctx, userKey{}, next.GetUser()), handler, next.GetCall())
			// The call may be what ends the master, and still deserves its reply.
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), callTimeout)
			defer cancel()
			_, _ = call(ctx, &pb.AnswerCallRequest{Id: next.GetId(), Reply: reply}, m.rm.AnswerCall) // A caller without one is told so.
			return nil
		})
	}
}

func serveCall(ctx context.Context, handler http.Handler, c *pb.Call) (reply *pb.Reply) {
	defer func() { // As in net/http, one user's call does not take the server down.
		if r := recover(); r != nil {
			reply = &pb.Reply{Status: http.StatusInternalServerError, Body: fmt.Appendf(nil, "the master's handler panicked: %.1000v", r)}
		}
	}()
	request, err := http.NewRequestWithContext(ctx, c.GetMethod(), MasterURL+c.GetPath(), bytes.NewReader(c.GetBody()))
	if err != nil {
		return &pb.Reply{Status: http.StatusBadRequest, Body: []byte(err.Error())}
	}
	request.Header.Set("Content-Type", c.GetContentType())
	w := &recorder{header: http.Header{}}
	handler.ServeHTTP(w, request)
	if Bytes(w.Len()) > maxReply {
		return &pb.Reply{
			Status: http.StatusInternalServerError,
			Body:   fmt.Appendf(nil, "the master's reply is larger than the limit of %v", maxReply),
		}
	}
	return &pb.Reply{
		Status:      cmp.Or(w.status, http.StatusOK),
		ContentType: strings.ToValidUTF8(w.header.Get("Content-Type"), ""), Body: w.Bytes(),
	}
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
