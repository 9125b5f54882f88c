package etcd

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc/codes"

	"github.com/bobbin-run/bobbin/internal/retry"
)

// members has a client for each member of etcd. A single client would spread its calls over all of
// them, and go on calling one that is frozen for as long as the connection stays open.
type members struct {
	clients []*clientv3.Client
	// preferred is the index of the one that answered last.
	preferred atomic.Int64
	// patience is how long a member has to answer before the next is asked too.
	patience time.Duration
	// timeout bounds a call to all of them together.
	timeout time.Duration
}

func dialMembers(config Config) (*members, error) {
	m := &members{patience: min(config.Lease/10, 500*time.Millisecond), timeout: config.Lease}
	for _, endpoint := range config.Endpoints {
		client, err := clientv3.New(clientv3.Config{
			Endpoints: []string{endpoint}, TLS: config.TLS, Logger: zap.NewNop(),
			DialKeepAliveTime: 10 * time.Second, DialKeepAliveTimeout: config.Lease,
		})
		if err != nil {
			return nil, errors.Join(err, m.close())
		}
		m.clients = append(m.clients, client)
	}
	return m, nil
}

func (m *members) close() (err error) {
	for _, client := range m.clients {
		err = errors.Join(err, client.Close())
	}
	return err
}

// ask makes a call to the preferred member and, while none has answered, to each next one in turn.
// The earlier calls stay open, so an etcd that is merely slow still gets through. It returns the
// first answer, and how many copies of the call were sent. The call must be safe to repeat.
func ask[T any](
	ctx context.Context, m *members, call func(context.Context, *clientv3.Client) (T, error),
) (answer T, copies int, err error) {
	ctx, cancel := context.WithTimeout(ctx, m.timeout)
	defer cancel()
	var (
		calls    sync.WaitGroup
		mu       sync.Mutex
		answered bool
	)
	first := int(m.preferred.Load())
	for copies = range (retry.Backoff{First: m.patience, Longest: 2 * m.patience}).Tries(ctx) {
		member := (first + copies - 1) % len(m.clients)
		calls.Go(func() {
			result, failure := call(ctx, m.clients[member])
			mu.Lock()
			defer mu.Unlock()
			switch {
			case answered:
			case isAnswer(failure):
				answer, err, answered = result, failure, true
				m.preferred.Store(int64(member))
				cancel()
			default:
				err = cmp.Or(err, failure)
			}
		})
	}
	calls.Wait()
	return answer, copies, err
}

// isAnswer reports whether a call's outcome is etcd's verdict, which another member would repeat.
func isAnswer(err error) bool {
	refusal, fromEtcd := errors.AsType[rpctypes.EtcdError](err)
	return err == nil || fromEtcd && refusal.Code() != codes.Unavailable
}

func (m *members) get(ctx context.Context, key string, options ...clientv3.OpOption) (*clientv3.GetResponse, error) {
	found, _, err := ask(ctx, m, func(ctx context.Context, c *clientv3.Client) (*clientv3.GetResponse, error) {
		return c.Get(ctx, key, options...)
	})
	return found, err
}

// awaitChange returns when a key changes after a revision, and soon in any case, since the silence of
// a frozen member looks just like no change.
func (m *members) awaitChange(ctx context.Context, key string, revision int64) error {
	ctx, cancel := context.WithTimeout(ctx, 2*m.patience)
	defer cancel()
	change := <-m.clients[m.preferred.Load()].Watch(ctx, key, clientv3.WithRev(revision+1))
	if ctx.Err() != nil {
		return nil
	}
	return change.Err()
}
