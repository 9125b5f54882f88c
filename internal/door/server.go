package door

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

const (
	// sendBuffer is small, to limit how many descriptors a container can leave unread in
	// a socket. The kernel counts those against the agent's limit of open files.
	sendBuffer = 16 << 10
	// sendTimeout is how long a container may leave such a socket full.
	sendTimeout = 10 * time.Second
	// knockRate is the most knocks that are answered in a second.
	knockRate = 2000
)

// A Server is the agent's end of one container's door. As a [net.Listener], it
// yields the container's gateway connections.
type Server struct {
	door     *net.UnixConn
	files    Files
	gateway  chan net.Conn
	lifetime context.Context // ends at Close
	cancel   context.CancelFunc
	workers  sync.WaitGroup

	mu    sync.Mutex
	conns map[*countedConn]struct{}
	// inbound carries new connections to the container's listener, and is nil while
	// there is none. The channel listening is closed when it stops being nil.
	inbound   *countedConn
	listening chan struct{}
}

// Serve answers knocks on agent until Close. The caller still closes agent.
func Serve(agent *os.File, files Files) (*Server, error) {
	conn, err := unixConn(agent)
	if err != nil {
		return nil, err
	}
	if err := conn.SetWriteBuffer(sendBuffer); err != nil {
		conn.Close()
		return nil, err
	}
	s := &Server{
		door: conn, files: files, gateway: make(chan net.Conn, MaxConnections),
		conns: map[*countedConn]struct{}{}, listening: make(chan struct{}),
	}
	s.lifetime, s.cancel = context.WithCancel(context.Background())
	s.workers.Go(s.answerKnocks)
	return s, nil
}

func (s *Server) answerKnocks() {
	limiter := rate.NewLimiter(knockRate, MaxConnections)
	for limiter.Wait(s.lifetime) == nil {
		// A plain read makes the kernel discard any descriptor that came along.
		var knock [1]byte
		n, err := s.door.Read(knock[:])
		if err != nil {
			return
		}
		if n == 1 {
			s.answer(knock[0])
		}
	}
}

// answer reports no failure, since a container that gets no connection knocks again.
func (s *Server) answer(knock byte) {
	kind := knock & kindMask
	conn, far := s.admit(kind)
	if conn == nil {
		_ = sendWithin(s.door, knock, nil)
		return
	}
	defer far.Close()
	if sendWithin(s.door, knock, far) != nil {
		conn.Close()
		return
	}
	switch kind {
	case kindGateway:
		s.gateway <- conn // It has room for every connection.
	case kindListen:
		s.workers.Go(func() { s.serveInbound(conn) })
	case kindFiles:
		s.workers.Go(func() {
			defer conn.Close()
			serveFiles(conn.UnixConn, s.files)
		})
	}
}

func sendWithin(conn *net.UnixConn, b byte, file *os.File) error {
	if err := conn.SetWriteDeadline(time.Now().Add(sendTimeout)); err != nil {
		return err
	}
	return send(conn, []byte{b}, file)
}

// admit makes a connection, or returns nil if the container may not have it.
func (s *Server) admit(kind byte) (*countedConn, *os.File) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if kind == 0 || len(s.conns) >= MaxConnections || s.lifetime.Err() != nil {
		return nil, nil
	}
	near, far, err := StreamPair()
	if err != nil {
		return nil, nil
	}
	if kind != kindGateway {
		_ = near.SetWriteBuffer(sendBuffer) // The default size works too.
	}
	conn := &countedConn{near, s}
	s.conns[conn] = struct{}{}
	return conn, far
}

// A countedConn counts toward the container's [MaxConnections] until it is closed.
type countedConn struct {
	*net.UnixConn
	server *Server
}

func (c *countedConn) Close() error {
	c.server.mu.Lock()
	delete(c.server.conns, c)
	c.server.mu.Unlock()
	return c.UnixConn.Close()
}

// serveInbound makes conn the way to the container's listener, from the container's first byte
// until it is closed. The wait for that byte passes over a spare answer to a repeated knock.
func (s *Server) serveInbound(conn *countedConn) {
	defer conn.Close()
	if _, err := io.CopyN(io.Discard, conn, 1); err != nil {
		return
	}
	s.mu.Lock()
	if s.inbound == nil {
		close(s.listening)
	}
	s.inbound = conn
	s.mu.Unlock()

	_, _ = io.CopyN(io.Discard, conn, 1) // All that is left for the container to do is close it.

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.inbound == conn {
		s.inbound, s.listening = nil, make(chan struct{})
	}
}

// Dial connects to the container's listener. It waits until there is one.
func (s *Server) Dial(ctx context.Context) (net.Conn, error) {
	for {
		s.mu.Lock()
		inbound, listening := s.inbound, s.listening
		s.mu.Unlock()
		if inbound != nil {
			return dialOver(inbound)
		}
		select {
		case <-listening:
		case <-ctx.Done():
			return nil, fmt.Errorf("the container is not listening: %w", context.Cause(ctx))
		case <-s.lifetime.Done():
			return nil, net.ErrClosed
		}
	}
}

func dialOver(inbound *countedConn) (net.Conn, error) {
	near, far, err := StreamPair()
	if err != nil {
		return nil, err
	}
	defer far.Close()
	if err := sendWithin(inbound.UnixConn, kindListen, far); err != nil {
		near.Close()
		return nil, fmt.Errorf("the container accepts no connection: %w", err)
	}
	return near, nil
}

// Accept returns the next gateway connection.
func (s *Server) Accept() (net.Conn, error) {
	select {
	case conn := <-s.gateway:
		return conn, nil
	case <-s.lifetime.Done():
		return nil, net.ErrClosed
	}
}

// Addr implements [net.Listener].
func (s *Server) Addr() net.Addr { return address }

// Close closes every connection that the container knocked for, and waits for
// the calls to Files that are under way. It may be called more than once.
func (s *Server) Close() error {
	s.cancel()
	err := s.door.Close()
	s.mu.Lock()
	for conn := range s.conns {
		conn.UnixConn.Close()
	}
	s.mu.Unlock()
	s.workers.Wait()
	if errors.Is(err, net.ErrClosed) {
		return nil
	}
	return err
}
