package containers

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"slices"
	"time"

	"github.com/bobbin-run/bobbin/internal/door"
	"github.com/bobbin-run/bobbin/internal/protocol"
	"github.com/bobbin-run/bobbin/nodeagent/internal/files"
	"github.com/bobbin-run/bobbin/sandbox"
)

const (
	// listenWait is how long a call waits for a master that is not listening yet.
	listenWait = 5 * time.Second
	// maxInbound bounds the calls that are under way to one master.
	maxInbound = 8192
)

// A doorServer is the agent's side of a container's door.
type doorServer struct {
	door    *door.Server
	gateway *http.Server
	inbound *http.Transport
	served  chan struct{}

	closeView func()
}

// serveDoor does nothing for a container that has no door.
func (c *Container) serveDoor(agentEnd *os.File) error {
	if agentEnd == nil || c.m.config.Gateway == nil {
		return nil
	}
	view, closeView := c.view()
	server, err := door.Serve(agentEnd, view)
	if err != nil {
		return fmt.Errorf("serve the container's door: %w", err)
	}
	e := &doorServer{door: server, closeView: closeView, served: make(chan struct{})}
	e.gateway = &http.Server{
		Handler: c.m.config.Gateway.Handler(c), MaxHeaderBytes: 16 << 10,
		ErrorLog: slog.NewLogLogger(c.m.config.Log.Handler(), slog.LevelDebug),
	}
	e.inbound = &http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			ctx, cancel := context.WithTimeout(ctx, listenWait)
			defer cancel()
			return server.Dial(ctx)
		},
		DisableCompression: true, MaxResponseHeaderBytes: 16 << 10,
		MaxConnsPerHost: maxInbound, MaxIdleConnsPerHost: 256, IdleConnTimeout: time.Minute,
	}
	go func() {
		defer close(e.served)
		_ = e.gateway.Serve(server) // It returns only when closed.
	}()
	c.door = e
	close(c.opened)
	return nil
}

// view returns what the container sees of the host's files. Bobbin's own code
// needs no read-only mount, and a wasm guest never holds a descriptor.
func (c *Container) view() (_ door.Files, closeView func()) {
	view := files.NewView(c.launch.GetPaths(), c.app.currentPolicy, c.m.config.Private, c.storeDir())
	if !protocol.RunsNative(c.launch) {
		return view, func() {}
	}
	native := &files.NativeView{
		View: view, ReadOnlyRoot: c.m.config.Runtime.ReadOnlyRoot, OwnUID: slices.Contains(c.sandbox.Layers(), sandbox.LayerUID),
	}
	return native, native.Close
}

// closeDoor may be repeated. It waits for file operations that are under way.
func (c *Container) closeDoor() {
	if e := c.door; e != nil {
		_, _ = e.gateway.Close(), e.door.Close() // Nothing is buffered in either.
		e.inbound.CloseIdleConnections()
		<-e.served
		e.closeView()
	}
}

// RoundTrip delivers a call to the listener inside the container.
func (c *Container) RoundTrip(r *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithTimeout(r.Context(), listenWait)
	defer cancel()
	select {
	case <-c.opened:
		response, err := c.door.inbound.RoundTrip(r)
		if err != nil {
			return nil, fmt.Errorf("call the master: %w", err)
		}
		return response, nil
	case <-c.ended:
	case <-ctx.Done():
	}
	return nil, errors.New("the master is not running")
}
