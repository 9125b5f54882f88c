//go:build !wasip1

package amsdk

import (
	"context"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"os"

	"github.com/bobbin-run/bobbin/amsdk/internal/link"
	"github.com/bobbin-run/bobbin/internal/door"
	"github.com/bobbin-run/bobbin/internal/rpc"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/proto/bobbin/v1/bobbinv1connect"
)

// attached returns what stands in for the container of an unmanaged master, or nil if this process is none.
func attached() (*Container, error) {
	application := os.Getenv("BOBBIN_ATTACH")
	if application == "" {
		return nil, nil
	}
	config, err := link.Load(os.Getenv("BOBBIN_CLUSTER"))
	if err != nil {
		return nil, fmt.Errorf("an unmanaged master needs a client file in BOBBIN_CLUSTER: %w", err)
	}
	cluster, err := link.New(config)
	if err != nil {
		return nil, err
	}
	client := &http.Client{Transport: cluster.Attach(application)}
	listen := func(context.Context) (net.Listener, error) { return listenUnmanaged(client), nil }
	return &Container{Application: application, Client: client, Files: Files{&door.Door{}}, listen: listen}, nil
}

// A relayListener gets its connections from this process, which repeats on them the calls
// that it fetches from the ResourceManager.
type relayListener struct {
	ctx   context.Context
	close context.CancelCauseFunc
	conns chan net.Conn
	done  chan struct{}
}

func listenUnmanaged(client *http.Client) net.Listener {
	l := &relayListener{conns: make(chan net.Conn), done: make(chan struct{})}
	l.ctx, l.close = context.WithCancelCause(context.Background())
	transport := &http.Transport{DialContext: l.dial, DisableCompression: true, MaxIdleConnsPerHost: maxClientCalls}
	repeat := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		response, err := transport.RoundTrip(r)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
			return
		}
		defer response.Body.Close()
		maps.Copy(w.Header(), response.Header)
		w.WriteHeader(response.StatusCode)
		_, _ = io.CopyN(w, response.Body, int64(maxReply)+1) // A reply that is too large is refused.
	})
	rm := bobbinv1connect.NewMasterServiceClient(client, ManagerURL, rpc.ClientOptions())
	go func() {
		defer close(l.done)
		defer transport.CloseIdleConnections()
		l.close(serveCalls(l.ctx, rm, &pb.AwaitCallRequest{FromTasks: true}, repeat))
	}()
	return l
}

func (l *relayListener) dial(context.Context, string, string) (net.Conn, error) {
	near, far := net.Pipe()
	select {
	case l.conns <- far:
		return near, nil
	case <-l.ctx.Done():
		return nil, context.Cause(l.ctx)
	}
}

func (l *relayListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.ctx.Done():
		return nil, context.Cause(l.ctx)
	}
}

func (l *relayListener) Close() error {
	l.close(net.ErrClosed)
	<-l.done
	return nil
}

func (*relayListener) Addr() net.Addr { return &net.UnixAddr{Net: "relay", Name: door.MasterHost} }
