package etcd

import (
	"context"
	"errors"
	"net"
	"net/url"
	"syscall"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
)

const (
	// renewPause is the time between two renewals of a lease. One that has missed a second of them is overdue.
	renewPause = 400 * time.Millisecond
	checkPause = 250 * time.Millisecond
)

// revokeIfDead ends the lease of a leader whose process is gone, so that nobody waits for it to
// run out. That takes two signs: the lease is overdue, and the leader's machine says that nothing
// listens at its address. A leader that is merely slow or cut off shows only the first.
func (e *Election) revokeIfDead(ctx context.Context, lease clientv3.LeaseID, address string) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(checkPause):
		}
		left, _, err := ask(ctx, e.members, func(ctx context.Context, c *clientv3.Client) (*clientv3.LeaseTimeToLiveResponse, error) {
			return c.TimeToLive(ctx, lease)
		})
		overdue := err == nil && left.TTL < left.GrantedTTL-1 // TTL is rounded down.
		if overdue && refusesConnections(ctx, address) {
			e.config.Log.Warn("the active ResourceManager is gone", "address", address)
			// If this fails, it is tried again, or the lease runs out by itself.
			_, _, _ = ask(ctx, e.members, func(ctx context.Context, c *clientv3.Client) (*clientv3.LeaseRevokeResponse, error) {
				return c.Revoke(ctx, lease)
			})
		}
	}
}

func refusesConnections(ctx context.Context, address string) bool {
	u, err := url.Parse(address)
	if err != nil {
		return false
	}
	conn, err := (&net.Dialer{Timeout: time.Second}).DialContext(ctx, "tcp", u.Host)
	if err == nil {
		conn.Close()
	}
	return errors.Is(err, syscall.ECONNREFUSED)
}
