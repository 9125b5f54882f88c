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
	// sendBuffer keeps down the descriptors that a container can leave unread in
	// a socket, which the kernel counts against the agent.
	sendBuffer = 16 << 10
	// sendTimeout is how long a container may leave such a socket full.
	sendTimeout = 10 * time.Second
	// knockRate is the most knocks that are answered in a second.
	knockRate = 2000
)

// A Server is the agent's end of one container's door. As a [net.Listener], it
// yields the container's gateway connections.
type Server struct {
	door    *net.UnixConn
	files   Files
	gateway chan net.Conn
	open    context.Context
	close   context.CancelFunc
	workers sync.WaitGroup

	mu    sync.Mutex
	conns map[*knocked]struct{}
	// line reaches the container's listener. While it is nil, listening is open.
	line      *knocked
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
		conns: map[*knocked]struct{}{}, listening: make(chan struct{}),
	}
	s.open, s.close = context.WithCancel(context.Background())
	s.workers.Go(s.answerKnocks)
	return s, nil
}

func (s *Server) answerKnocks() {
	limiter := rate.NewLimiter(knockRate, MaxConnections)
	for limiter.Wait(s.open) == nil {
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
		s.workers.Go(func() { s.holdLine(conn) })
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
func (s *Server) admit(kind byte) (*knocked, *os.File) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if kind == 0 || len(s.conns) >= MaxConnections || s.open.Err() != nil {
		return nil, nil
	}
	near, far, err := StreamPair()
	if err != nil {
		return nil, nil
	}
	if kind != kindGateway {
		_ = near.SetWriteBuffer(sendBuffer) // The default size works too.
	}
	conn := &knocked{near, s}
	s.conns[conn] = struct{}{}
	return conn, far
}

// A knocked connection counts against the container until it is closed.
type knocked struct {
	*net.UnixConn
	server *Server
}

func (c *knocked) Close() error {
	c.server.mu.Lock()
	delete(c.server.conns, c)
	c.server.mu.Unlock()
	return c.UnixConn.Close()
}

// holdLine makes conn the way to the container's listener, from the container's
// first byte until it is closed. A line that answers a repeated knock never gets that byte.
func (s *Server) holdLine(conn *knocked) {
	defer conn.Close()
	if _, err := io.CopyN(io.Discard, conn, 1); err != nil {
		return
	}
	s.mu.Lock()
	if s.line == nil {
		close(s.listening)
	}
	s.line = conn
	s.mu.Unlock()

	_, _ = io.CopyN(io.Discard, conn, 1) // All that is left for the container to do is close it.

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.line == conn {
		s.line, s.listening = nil, make(chan struct{})
	}
}

// Dial connects to the container's listener. It waits until there is one.
func (s *Server) Dial(ctx context.Context) (net.Conn, error) {
	for {
		s.mu.Lock()
		line, listening := s.line, s.listening
		s.mu.Unlock()
		if line != nil {
			return dialOver(line)
		}
		select {
		case <-listening:
		case <-ctx.Done():
			return nil, fmt.Errorf("the container is not listening: %w", context.Cause(ctx))
		case <-s.open.Done():
			return nil, net.ErrClosed
		}
	}
}

func dialOver(line *knocked) (net.Conn, error) {
	near, far, err := StreamPair()
	if err != nil {
		return nil, err
	}
	defer far.Close()
	if err := sendWithin(line.UnixConn, kindListen, far); err != nil {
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
	case <-s.open.Done():
		return nil, net.ErrClosed
	}
}

// Addr implements [net.Listener].
func (s *Server) Addr() net.Addr { return address }

// Close closes every connection that the container knocked for, and waits for
// the calls to Files that are under way. It may be called more than once.
func (s *Server) Close() error {
	s.close()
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
