// Package etcd elects the active ResourceManager and stores its state. Every
// write is conditional on the winner's key, so one that has been deposed can
// change nothing, whatever it believes.
package etcd

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/bobbin-run/bobbin/rm/internal/state"
)

// Config says how to reach etcd.
type Config struct {
	Endpoints []string
	TLS       *tls.Config
	Prefix    string
	Lease     time.Duration
	// Address is this candidate's, for the standbys to pass on.
	Address string
	Log     *slog.Logger
}

// An Election is one candidate's view of who leads.
type Election struct {
	config Config
	client *clientv3.Client
	leader atomic.Pointer[string]
}

// Dial does not wait for etcd to answer.
func Dial(config Config) (*Election, error) {
	client, err := clientv3.New(clientv3.Config{
		Endpoints: config.Endpoints, TLS: config.TLS, Logger: zap.NewNop(),
		DialKeepAliveTime: 10 * time.Second, DialKeepAliveTimeout: config.Lease,
	})
	if err != nil {
		return nil, fmt.Errorf("etcd: %w", err)
	}
	return &Election{config: config, client: client}, nil
}

// Close drops the connection.
func (e *Election) Close() error { return e.client.Close() }

// Leader returns the address of the other candidate that leads, if one is known.
func (e *Election) Leader() string {
	if leader := e.leader.Load(); leader != nil {
		return *leader
	}
	return ""
}

func (e *Election) key(name string) string { return e.config.Prefix + "/" + name }

// Win returns once this candidate leads. While etcd cannot be reached, it keeps trying.
func (e *Election) Win(ctx context.Context) (*Term, error) {
	for {
		term, err := e.campaign(ctx)
		e.leader.Store(nil)
		if term != nil {
			if err := term.claimFormat(); err != nil {
				return nil, errors.Join(err, term.Close())
			}
			return term, nil
		}
		if err != nil && ctx.Err() == nil {
			e.config.Log.Warn("cannot reach etcd; this ResourceManager stays a standby", "endpoints",
				e.config.Endpoints, "error", err)
			select {
			case <-ctx.Done():
			case <-time.After(time.Second):
			}
		}
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
	}
}

// campaign takes the leader's key if it is free. Otherwise it waits for the key
// to go, and returns nothing.
func (e *Election) campaign(ctx context.Context) (*Term, error) {
	key, asked := e.key("leader"), time.Now()
	quick, cancel := context.WithTimeout(ctx, e.config.Lease)
	defer cancel()
	lease, err := e.client.Grant(quick, int64(e.config.Lease/time.Second))
	if err != nil {
		return nil, err
	}
	answer, err := e.client.Txn(quick).
		If(clientv3.Compare(clientv3.CreateRevision(key), "=", 0)).
		Then(clientv3.OpPut(key, e.config.Address, clientv3.WithLease(lease.ID))).
		Else(clientv3.OpGet(key)).Commit()
	if err != nil {
		return nil, err
	}
	if answer.Succeeded {
		return e.begin(lease, answer.Header.Revision, asked), nil
	}
	if leader := string(answer.Responses[0].GetResponseRange().Kvs[0].Value); leader != e.config.Address {
		e.leader.Store(&leader)
	}
	watching, stop := context.WithCancel(clientv3.WithRequireLeader(ctx))
	defer stop()
	change := <-e.client.Watch(watching, key, clientv3.WithRev(answer.Header.Revision+1))
	return nil, change.Err()
}

// A Term lasts from winning an election until losing the lead. It is also the [state.Store] for
// that time.
type Term struct {
	*Election
	lease    clientv3.LeaseID
	revision int64 // at which the leader's key was made
	// until is a time before which etcd cannot have let the lease expire. It counts from when the
	// last answered renewal was sent.
	until  atomic.Pointer[time.Time]
	writes atomic.Int64

	ctx      context.Context
	end      context.CancelCauseFunc
	renewing sync.WaitGroup
}

func (e *Election) begin(lease *clientv3.LeaseGrantResponse, revision int64, asked time.Time) *Term {
	t := &Term{Election: e, lease: lease.ID, revision: revision}
	t.ctx, t.end = context.WithCancelCause(context.Background())
	t.extend(asked, lease.TTL)
	t.renewing.Go(t.renew)
	return t
}

func (t *Term) extend(asked time.Time, seconds int64) {
	t.until.Store(new(asked.Add(time.Duration(seconds) * time.Second)))
}

func (t *Term) renew() {
	for {
		select {
		case <-t.ctx.Done():
			return
		case <-time.After(t.config.Lease / 5):
		}
		asked := time.Now()
		ctx, cancel := context.WithDeadline(t.ctx, *t.until.Load())
		answer, err := t.client.KeepAliveOnce(ctx, t.lease)
		cancel()
		if err == nil {
			t.extend(asked, answer.TTL)
		} else if errors.Is(err, rpctypes.ErrLeaseNotFound) || !t.Valid() {
			t.depose(fmt.Errorf("its lease in etcd is gone: %w", err))
		}
	}
}

func (t *Term) depose(cause error) { t.end(fmt.Errorf("%w: %w", state.ErrDeposed, cause)) }

// Valid reports whether nobody else can be leading. Once it is false, it stays so.
func (t *Term) Valid() bool {
	if !time.Now().Before(*t.until.Load()) {
		t.depose(errors.New("its lease in etcd ran out"))
	}
	return t.ctx.Err() == nil
}

// Done is closed when the term is over.
func (t *Term) Done() <-chan struct{} { return t.ctx.Done() }

// Err says why the term is over.
func (t *Term) Err() error { return context.Cause(t.ctx) }

// Close resigns, so that a standby need not wait for the lease.
func (t *Term) Close() error {
	t.end(state.ErrDeposed)
	t.renewing.Wait()
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	// If this fails, the lease runs out by itself.
	_, _ = t.client.Revoke(ctx, t.lease)
	return nil
}
