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

	"github.com/bobbin-run/bobbin/internal/retry"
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
	config  Config
	members *members
	leader  atomic.Pointer[string]
	trouble atomic.Pointer[error]
}

// Dial does not wait for etcd to answer.
func Dial(config Config) (*Election, error) {
	members, err := dialMembers(config)
	if err != nil {
		return nil, fmt.Errorf("etcd: %w", err)
	}
	return &Election{config: config, members: members}, nil
}

// Close drops the connections.
func (e *Election) Close() error { return e.members.close() }

// Trouble says why this candidate cannot stand for election now, or is nil.
func (e *Election) Trouble() error {
	if trouble := e.trouble.Load(); trouble != nil {
		return *trouble
	}
	return nil
}

// Leader returns the address of the other candidate that leads, if one is known.
func (e *Election) Leader() string {
	if leader := e.leader.Load(); leader != nil {
		return *leader
	}
	return ""
}

func (e *Election) key(name string) string { return e.config.Prefix + "/" + name }

// Win returns once this candidate leads. While etcd cannot be reached or is full, it keeps trying.
func (e *Election) Win(ctx context.Context) (*Term, error) {
	for range (retry.Backoff{First: 100 * time.Millisecond, Longest: time.Second}).Tries(ctx) {
		term, err := e.campaign(ctx)
		e.leader.Store(nil)
		if term != nil {
			e.trouble.Store(nil)
			if err := term.claimFormat(); err != nil {
				return nil, errors.Join(err, term.Close())
			}
			return term, nil
		}
		if ctx.Err() != nil {
			break
		}
		if !errors.Is(err, state.ErrFull) {
			err = fmt.Errorf("cannot reach etcd: %w", err)
		}
		e.trouble.Store(&err)
		e.config.Log.Warn("this ResourceManager stays a standby", "endpoints", e.config.Endpoints, "cause", err)
	}
	return nil, ctx.Err()
}

// campaign waits for the leader's key to be free, and takes it.
func (e *Election) campaign(ctx context.Context) (*Term, error) {
	for {
		found, err := e.members.get(ctx, e.key("leader"))
		if err != nil {
			return nil, err
		}
		if len(found.Kvs) == 0 {
			term, err := e.claim(ctx)
			if errors.Is(err, rpctypes.ErrNoSpace) {
				err = overQuota(found.Header.Revision)
			}
			if term != nil || err != nil {
				return term, err
			}
			continue
		}
		e.trouble.Store(nil)
		if leader := string(found.Kvs[0].Value); leader != e.config.Address {
			e.leader.Store(&leader)
		}
		var watcher sync.WaitGroup
		watching, stop := context.WithCancel(ctx)
		watcher.Go(func() { e.revokeIfDead(watching, clientv3.LeaseID(found.Kvs[0].Lease), string(found.Kvs[0].Value)) })
		err = e.members.awaitChange(ctx, e.key("leader"), found.Header.Revision)
		stop()
		watcher.Wait()
		if err != nil {
			return nil, err
		}
	}
}

// claim takes the leader's key. It returns nothing if another candidate was faster.
func (e *Election) claim(ctx context.Context) (*Term, error) {
	key, asked := e.key("leader"), time.Now()
	lease, _, err := ask(ctx, e.members, func(ctx context.Context, c *clientv3.Client) (*clientv3.LeaseGrantResponse, error) {
		return c.Grant(ctx, int64(e.config.Lease/time.Second))
	})
	if err != nil {
		return nil, err
	}
	answer, _, err := ask(ctx, e.members, func(ctx context.Context, c *clientv3.Client) (*clientv3.TxnResponse, error) {
		return c.Txn(ctx).
			If(clientv3.Compare(clientv3.CreateRevision(key), "=", 0)).
			Then(clientv3.OpPut(key, e.config.Address, clientv3.WithLease(lease.ID)), clientv3.OpPut(e.key(lastWrite), "0")).
			Else(clientv3.OpGet(key)).Commit()
	})
	if err != nil {
		return nil, err
	}
	if answer.Succeeded {
		return e.begin(lease, answer.Header.Revision, asked), nil
	}
	// Another copy of this very transaction may have taken the key.
	if holder := answer.Responses[0].GetResponseRange().Kvs[0]; holder.Lease == int64(lease.ID) {
		return e.begin(lease, holder.CreateRevision, asked), nil
	}
	return nil, nil
}

// overQuota explains etcd's NOSPACE alarm, which stays raised until an operator clears it.
func overQuota(revision int64) error {
	return fmt.Errorf("%w: etcd has passed its quota, and refuses all writes until its operator runs "+
		"`etcdctl compact %d`, `etcdctl defrag --cluster` and `etcdctl alarm disarm`", state.ErrFull, revision)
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

	// applying is held for a transaction, so that they go one at a time, in the order of their numbers.
	applying     sync.Mutex
	transactions int64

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
		case <-time.After(renewPause):
		}
		asked := time.Now()
		ctx, cancel := context.WithDeadline(t.ctx, *t.until.Load())
		answer, _, err := ask(ctx, t.members,
			func(ctx context.Context, c *clientv3.Client) (*clientv3.LeaseKeepAliveResponse, error) {
				return c.KeepAliveOnce(ctx, t.lease)
			})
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
	_, _, _ = ask(ctx, t.members, func(ctx context.Context, c *clientv3.Client) (*clientv3.LeaseRevokeResponse, error) {
		return c.Revoke(ctx, t.lease)
	})
	return nil
}
