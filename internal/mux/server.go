package mux

import (
	"context"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

const (
	// maxCalls bounds the calls that are under way on one connection. Further ones are declined.
	maxCalls = 2000
	// maxSilence ends a connection whose client has vanished. One that lives sends pings.
	maxSilence = time.Minute
	maxError   = 32 << 10
)

// A Handler returns the answer to a call, or nil to decline it. Its context ends with the connection.
type Handler func(ctx context.Context, call *pb.Frame) *pb.Frame

// Serve answers calls until the connection ends. It closes that, and waits for its handlers.
func Serve(conn net.Conn, handle Handler) {
	var handlers sync.WaitGroup
	defer handlers.Wait()
	defer conn.Close()
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	l := newLink(conn)
	var calls atomic.Int32
	for conn.SetReadDeadline(time.Now().Add(maxSilence)) == nil {
		call, err := l.read()
		if err != nil {
			return
		}
		if call.Call == 0 || calls.Load() >= maxCalls {
			l.write(&pb.Frame{Call: call.Call, Declined: true})
			continue
		}
		calls.Add(1)
		handlers.Go(func() {
			defer calls.Add(-1)
			answer := handle(ctx, call)
			if answer == nil || len(answer.Body) > MaxBody || len(answer.Error) > maxError {
				answer = &pb.Frame{Declined: true}
			}
			answer.Call, answer.Error = call.Call, strings.ToValidUTF8(answer.Error, "\uFFFD")
			l.write(answer)
		})
	}
}
