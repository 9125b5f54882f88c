package door

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"strconv"
	"sync"
	"time"
)

const (
	// knockAgain is the wait for an answer: an agent may die between a knock and its answer.
	knockAgain = time.Second
	// fullPause is the wait after a refusal, for one of the container's other connections to close.
	fullPause = 20 * time.Millisecond
)

// A Door is the container's end. Its calls wait for an agent that is restarting. The zero value refuses them all.
type Door struct {
	conn   *net.UnixConn
	turn   chan struct{} // held from a knock to its answer
	serial byte          // numbers the knocks, in the bits above kindMask
	// idle holds files connections between requests.
	idle chan *net.UnixConn
}

// Inherited returns the door that this process was started with. From the first
// call on, child processes do not inherit it.
func Inherited() (*Door, error) { return inherited() }

var inherited = sync.OnceValues(func() (*Door, error) {
	descriptor := os.Getenv(Env)
	if err := os.Unsetenv(Env); err != nil {
		return nil, err
	}
	return Adopt(descriptor)
})

// Adopt takes over the door whose descriptor is given, as the value of [Env].
func Adopt(descriptor string) (*Door, error) {
	fd, err := strconv.ParseUint(descriptor, 10, 16)
	if err != nil {
		return nil, fmt.Errorf("this program must run in a Bobbin container: %s names no descriptor", Env)
	}
	if inGuest {
		return &Door{}, nil
	}
	file := os.NewFile(uintptr(fd), "door")
	defer file.Close() // New keeps a copy that closes on exec.
	return New(file)
}

// New returns the door whose container end is file. The caller still closes file.
func New(file *os.File) (*Door, error) {
	conn, err := unixConn(file)
	if err != nil {
		return nil, err
	}
	return &Door{conn: conn, turn: make(chan struct{}, 1), idle: make(chan *net.UnixConn, 4)}, nil
}

func unixConn(file *os.File) (*net.UnixConn, error) {
	conn, err := net.FileConn(file)
	if err != nil {
		return nil, fmt.Errorf("open the container's door: %w", err)
	}
	unix, ok := conn.(*net.UnixConn)
	if !ok {
		conn.Close()
		return nil, errors.New("open the container's door: it is not a unix socket")
	}
	return unix, nil
}

// Close keeps new connections from being made. Connections that are in use stay open.
func (d *Door) Close() error {
	for {
		select {
		case conn := <-d.idle:
			conn.Close()
		default:
			return d.conn.Close()
		}
	}
}

// Dial returns a new gateway connection.
func (d *Door) Dial(ctx context.Context) (net.Conn, error) {
	if inGuest {
		return dialHost(ctx, OpDial)
	}
	conn, err := d.knock(ctx, kindGateway)
	if err != nil {
		return nil, err
	}
	return conn, nil
}

// Transport returns a new HTTP transport over gateway connections.
func (d *Door) Transport() *http.Transport {
	return &http.Transport{
		DialContext:         func(ctx context.Context, _, _ string) (net.Conn, error) { return d.Dial(ctx) },
		DisableCompression:  true,
		MaxIdleConns:        MaxConnections / 4,
		MaxIdleConnsPerHost: 16,
		IdleConnTimeout:     time.Minute,
	}
}

// knock asks the agent for a new connection, until it gets one or ctx ends.
func (d *Door) knock(ctx context.Context, kind byte) (*net.UnixConn, error) {
	if inGuest {
		return nil, fmt.Errorf("a wasm guest has only the files of its working directory: %w", errors.ErrUnsupported)
	}
	if d.conn == nil {
		return nil, fmt.Errorf("this process runs in no container, so it opens its files itself: %w", errors.ErrUnsupported)
	}
	select {
	case d.turn <- struct{}{}:
		defer func() { <-d.turn }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	d.serial += kindMask + 1
	for ctx.Err() == nil {
		file, err := d.knockOnce(ctx, d.serial|kind)
		switch {
		case errors.Is(err, os.ErrDeadlineExceeded): // Knock again.
		case err != nil:
			return nil, fmt.Errorf("reach the node's agent: %w", err)
		case file == nil:
			time.Sleep(fullPause)
		default:
			defer file.Close()
			return unixConn(file)
		}
	}
	return nil, context.Cause(ctx)
}

// knockOnce returns no file if the agent refuses.
func (d *Door) knockOnce(ctx context.Context, knock byte) (*os.File, error) {
	if err := d.conn.SetDeadline(time.Now().Add(knockAgain)); err != nil {
		return nil, err
	}
	stop := interruptOn(ctx, d.conn)
	defer stop()
	if _, err := d.conn.Write([]byte{knock}); err != nil {
		return nil, err
	}
	for {
		answered, file, err := receive(d.conn, "door")
		if err != nil || answered == knock {
			return file, err
		}
		if file != nil { // the answer to a knock that was repeated or given up
			file.Close()
		}
	}
}

// interruptOn fails conn's reads and writes if ctx ends before stop is called.
func interruptOn(ctx context.Context, conn net.Conn) (stop func() bool) {
	return context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Unix(1, 0)) }) // It fails only once conn is closed.
}

// Listen returns the connections that the agent makes with [Server.Dial]. A
// container has one listener at a time.
func (d *Door) Listen(ctx context.Context) (net.Listener, error) {
	if inGuest {
		return listenOnHost(ctx), nil
	}
	inbound, err := d.openInbound(ctx)
	if err != nil {
		return nil, err
	}
	l := &listener{door: d, inbound: inbound}
	l.lifetime, l.cancel = context.WithCancel(context.WithoutCancel(ctx))
	return l, nil
}

func (d *Door) openInbound(ctx context.Context) (*net.UnixConn, error) {
	inbound, err := d.knock(ctx, kindListen)
	if err == nil {
		_, _ = inbound.Write([]byte{kindListen}) // If the agent has gone, Accept finds out.
	}
	return inbound, err
}

type listener struct {
	door     *Door
	lifetime context.Context // ends at Close
	cancel   context.CancelFunc

	mu      sync.Mutex    // held by Accept
	inbound *net.UnixConn // on which the agent sends new connections
}

func (l *listener) Accept() (net.Conn, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.lifetime.Err() == nil {
		stop := interruptOn(l.lifetime, l.inbound)
		_, file, err := receive(l.inbound, "door")
		stop()
		if err == nil && file != nil {
			defer file.Close()
			return net.FileConn(file)
		}
		l.inbound.Close() // The agent has restarted, or the listener is closed.
		inbound, err := l.door.openInbound(l.lifetime)
		if err == nil {
			l.inbound = inbound
		} else if l.lifetime.Err() == nil {
			return nil, err
		}
	}
	return nil, net.ErrClosed
}

func (l *listener) Close() error {
	l.cancel()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.inbound.Close() // Accept may have closed it.
	return nil
}

func (l *listener) Addr() net.Addr { return address }

var address = &net.UnixAddr{Net: "unix", Name: "door"}
