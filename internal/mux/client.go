package mux

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"

	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

const (
	// A client sends a ping after pingAfter of silence, and gives up if pingTimeout passes too.
	pingAfter   = 3 * time.Second
	pingTimeout = 5 * time.Second
	// idleTime ends a connection that has had no call for so long.
	idleTime = 90 * time.Second
)

var (
	errSilent = errors.New("it did not answer a ping")
	errIdle   = errors.New("the connection was idle")
)

// A Client makes calls over one connection. It is safe for concurrent use.
type Client struct {
	link  *link
	ended chan struct{} // closed once the reader has returned

	mu      sync.Mutex
	err     error // why the connection ended
	last    uint64
	waiting map[uint64]chan *pb.Frame
	// heard is when the last frame came, used when the last call ended, and pinged when the last ping left.
	heard, used, pinged time.Time
	watchdog            *time.Timer
}

// NewClient takes over a connection.
func NewClient(conn net.Conn) *Client {
	now := time.Now()
	c := &Client{link: newLink(conn), ended: make(chan struct{}), waiting: map[uint64]chan *pb.Frame{}, heard: now, used: now}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.watchdog = time.AfterFunc(pingAfter, c.watch)
	go c.receive()
	return c
}

// Call numbers a call, sends it, and waits for its answer.
func (c *Client) Call(ctx context.Context, call *pb.Frame) (*pb.Frame, error) {
	answered := make(chan *pb.Frame, 1)
	c.mu.Lock()
	c.last++
	call.Call, c.waiting[c.last] = c.last, answered
	c.mu.Unlock()
	defer func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.waiting, call.Call)
		c.used = time.Now()
	}()
	c.link.write(call)
	select {
	case answer := <-answered:
		return answer, nil
	case <-c.ended:
		return nil, c.Err()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (c *Client) receive() {
	defer close(c.ended)
	for {
		answer, err := c.link.read()
		if err != nil {
			c.fail(err)
			return
		}
		c.mu.Lock()
		answered := c.waiting[answer.Call]
		delete(c.waiting, answer.Call)
		c.heard = time.Now()
		c.mu.Unlock()
		if answered != nil {
			answered <- answer
		}
	}
}

// watch pings a server that has been silent, and ends a connection that is dead or idle.
// The wait for an answer counts from the ping, so a pause of this process ends nothing.
func (c *Client) watch() {
	c.mu.Lock()
	var failure error
	wait := pingAfter - time.Since(c.heard)
	switch {
	case c.pinged.After(c.heard) && time.Since(c.pinged) >= pingTimeout:
		failure = errSilent
	case len(c.waiting) == 0 && time.Since(c.used) > idleTime:
		failure = errIdle
	case c.pinged.After(c.heard):
		wait = pingTimeout - time.Since(c.pinged)
	case wait <= 0:
		c.pinged, wait = time.Now(), pingAfter
		defer c.link.write(&pb.Frame{})
	}
	if failure == nil && c.err == nil {
		c.watchdog.Reset(wait)
	}
	c.mu.Unlock()
	if failure != nil {
		c.fail(failure)
	}
}

func (c *Client) fail(err error) {
	c.mu.Lock()
	if c.err == nil {
		c.err = err
	}
	c.watchdog.Stop()
	c.mu.Unlock()
	c.link.conn.Close()
}

// Err is nil for as long as the connection lasts.
func (c *Client) Err() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.err
}

// Close ends the connection, and fails the calls that are under way.
func (c *Client) Close() {
	c.fail(net.ErrClosed)
	<-c.ended
}
