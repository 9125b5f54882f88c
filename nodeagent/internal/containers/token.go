package containers

import (
	"context"
	"time"

	"connectrpc.com/connect"

	"github.com/bobbin-run/bobbin/internal/rpc"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

const (
	renewTimeout = 10 * time.Second
	// renewPause is the least time between two tries for one container.
	renewPause = 200 * time.Millisecond
)

// Token returns the container's credential. Tokens are never written to disk, so
// an adopted container has none until the ResourceManager has renewed it.
func (c *Container) Token() (string, error) {
	c.m.mu.Lock()
	defer c.m.mu.Unlock()
	if c.token == "" || !time.Now().Before(c.expires) {
		return "", rpc.Errorf(connect.CodeUnavailable,
			"node %s is waiting for the ResourceManager to renew the container's token", c.m.config.Node)
	}
	return c.token, nil
}

// setToken plans the renewal for when a third of the token's time has passed.
func (c *Container) setToken(text string, expires time.Time) {
	c.token, c.expires = text, expires
	c.renewAt = time.Now().Add(max(time.Until(expires)/3, renewPause))
}

func (m *Manager) renewTokens() {
	select {
	case <-m.ordered:
	case <-m.attached.Done():
	}
	for m.attached.Err() == nil {
		due, next := m.dueTokens()
		if len(due) > 0 {
			m.renew(due)
			continue
		}
		select {
		case <-m.attached.Done():
		case <-m.renewal:
		case <-time.After(time.Until(next)):
		}
	}
}

func (m *Manager) dueTokens() (due []*Container, next time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := time.Now()
	next = now.Add(time.Hour)
	for _, c := range m.live {
		if !c.renewAt.After(now) {
			due = append(due, c)
		} else if c.renewAt.Before(next) {
			next = c.renewAt
		}
	}
	return due, next
}

func (m *Manager) renew(due []*Container) {
	request := &pb.RenewTokensRequest{}
	for _, c := range due {
		request.ContainerIds = append(request.ContainerIds, c.name)
	}
	ctx, cancel := context.WithTimeout(m.attached, renewTimeout)
	defer cancel()
	response, err := m.config.Tracker.RenewTokens(ctx, request)
	if err != nil {
		m.config.Log.Debug("could not renew tokens; will try again", "error", err)
	}
	for _, c := range due {
		text := response.GetTokens()[c.name]
		token, err := m.verifier.Verify(text, time.Now())
		m.mu.Lock()
		if err == nil {
			c.setToken(text, token.Expires)
		} else {
			pause := max(time.Until(c.expires)/3, renewPause)
			c.renewAt = time.Now().Add(min(pause, renewTimeout))
		}
		m.mu.Unlock()
	}
}
