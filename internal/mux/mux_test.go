package mux

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

func connected(t *testing.T, handle Handler) *Client {
	near, far := net.Pipe()
	var server sync.WaitGroup
	server.Go(func() { Serve(far, handle) })
	c := NewClient(near)
	t.Cleanup(func() {
		c.Close()
		server.Wait()
	})
	return c
}

func TestEachCallGetsItsOwnAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := connected(t, func(_ context.Context, call *pb.Frame) *pb.Frame {
			time.Sleep(time.Duration(100-len(call.Body)) * time.Second) // in reverse order, and past many pings
			return &pb.Frame{Body: call.Body}
		})
		var callers sync.WaitGroup
		for i := range 50 {
			callers.Go(func() {
				body := bytes.Repeat([]byte{byte(i)}, i)
				if answer, err := c.Call(t.Context(), &pb.Frame{Body: body}); err != nil || !bytes.Equal(answer.Body, body) {
					t.Errorf("call %d got %v, %v", i, answer, err)
				}
			})
		}
		callers.Wait()
	})
}

func TestWhatDoesNotFitIsDeclined(t *testing.T) {
	for _, answer := range []*pb.Frame{nil, {Body: make([]byte, MaxBody+1)}, {Error: string(make([]byte, maxError+1))}} {
		c := connected(t, func(context.Context, *pb.Frame) *pb.Frame { return answer })
		if got, err := c.Call(t.Context(), &pb.Frame{}); err != nil || !got.Declined || len(got.Body) > 0 {
			t.Errorf("got %.100s, %v", fmt.Sprint(got), err)
		}
	}
}

func TestASilentServerIsGivenUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		go io.Copy(io.Discard, far) //nolint:errcheck // It ends with the client.
		c, start := NewClient(near), time.Now()
		defer c.Close()
		if _, err := c.Call(t.Context(), &pb.Frame{}); !errors.Is(err, errSilent) || time.Since(start) != pingAfter+pingTimeout {
			t.Errorf("after %v: %v", time.Since(start), err)
		}
	})
}

func TestAnOversizedFrameEndsTheConnectionAndItsCalls(t *testing.T) {
	ended := make(chan struct{})
	c := connected(t, func(ctx context.Context, _ *pb.Frame) *pb.Frame {
		<-ctx.Done()
		close(ended)
		return nil
	})
	c.link.write(&pb.Frame{Call: 1000})
	if _, err := c.Call(t.Context(), &pb.Frame{Body: make([]byte, maxFrame)}); err == nil {
		t.Error("the call was answered")
	}
	<-ended
}
