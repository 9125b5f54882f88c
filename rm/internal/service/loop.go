package service

import (
	"context"
	"log/slog"
	"time"

	"connectrpc.com/connect"

	"github.com/bobbin-run/bobbin/internal/observe"
	"github.com/bobbin-run/bobbin/internal/rpc"
	"github.com/bobbin-run/bobbin/rm/internal/core"
	"github.com/bobbin-run/bobbin/rm/internal/state"
)

// A loop owns the core. It takes calls in batches, stores what a batch changed
// in one commit, and only then answers. So commits are grouped under load, and
// no caller learns of something that a crash could undo.
type loop struct {
	core   *core.Core
	store  state.Store
	launch func(core.Launch)
	log    *slog.Logger
	// turns times each batch with its commit, and commits times the commits alone.
	turns, commits *observe.Timer
	queueWaits     *observe.Timer
	// leading is false once another ResourceManager may have taken over.
	leading func() bool

	// Calls of nodes and administrators are urgent: they never queue behind tenants'.
	urgent, normal chan *call
	stopped        chan struct{}
	waiters        map[core.Topic]chan struct{} // closed when the topic changes
}

type call struct {
	run         func(*core.Core) error
	err         error
	needsCommit bool // the answer holds only if the batch is stored
	done        chan struct{}
}

const (
	maxBatch  = 1024
	batchTime = 10 * time.Millisecond // after which a batch takes no more tenants' calls
)

func newLoop(c *core.Core, config Config, launch func(core.Launch)) *loop {
	return &loop{
		core: c, store: config.Store, launch: launch, log: config.Log, leading: config.Leading,
		queueWaits: observe.NewLongTimer("queue_wait",
			"How long applications waited for their master's container and their first task's.", "queue"),
		turns: observe.NewTimer("loop_turn",
			"How long the one loop took over a batch of calls, from the first to its commit."),
		commits: observe.NewTimer("state_commit", "How long it took to store changes of the state."),
		urgent:  make(chan *call), normal: make(chan *call),
		stopped: make(chan struct{}), waiters: map[core.Topic]chan struct{}{},
	}
}

func (l *loop) run(ctx context.Context) {
	defer close(l.stopped)
	alarm := time.NewTimer(0)
	defer alarm.Stop()
	for {
		var first *call
		select {
		case <-ctx.Done():
			return
		case <-alarm.C:
		case first = <-l.urgent:
		case first = <-l.normal:
		}
		if !l.leading() { // the process may have been paused for any length of time
			if first != nil {
				first.err = errStopping()
				close(first.done)
			}
			return
		}
		start := time.Now()
		batch := l.runBatch(first, start)
		next, err := l.applyEffects()
		l.turns.Since(start)
		for _, c := range batch {
			if err != nil && c.needsCommit {
				c.err = state.WriteError(err)
			}
			close(c.done)
		}
		alarm.Stop()
		if !next.IsZero() {
			alarm.Reset(time.Until(next))
		}
	}
}

// runBatch runs c, unless it is nil, and the calls that wait behind it.
func (l *loop) runBatch(c *call, start time.Time) (batch []*call) {
	l.core.SetTime(start)
	for ; c != nil; c = l.waiting(len(batch), start) {
		waiters := l.core.CommitWaiters()
		c.err = c.run(l.core)
		c.needsCommit = l.core.CommitWaiters() != waiters
		batch = append(batch, c)
	}
	return batch
}

// waiting returns the next call for a batch that has so many, or nil if none waits or the batch is
// full.
func (l *loop) waiting(taken int, start time.Time) *call {
	for _, lane := range []chan *call{l.urgent, l.normal} {
		if taken >= maxBatch || (lane == l.normal && time.Since(start) > batchTime) {
			break
		}
		select {
		case c := <-lane:
			return c
		default:
		}
	}
	return nil
}

// applyEffects carries out the core's effects until it has no more, and returns when the core next
// wants to advance. It returns an error only if the first commit failed, which is the one with the
// batch's own changes.
func (l *loop) applyEffects() (next time.Time, err error) {
	for first := true; ; first = false {
		effects := l.core.Advance()
		for _, launch := range effects.Launches {
			l.launch(launch)
		}
		for _, wait := range effects.Waits {
			l.queueWaits.Count(wait.Length, wait.Queue)
		}
		for _, topic := range effects.Changed {
			if waiters := l.waiters[topic]; waiters != nil {
				close(waiters)
				delete(l.waiters, topic)
			}
		}
		if len(effects.Writes) == 0 {
			return effects.Next, err
		}
		start := time.Now()
		failure := l.store.Commit(effects.Writes...)
		l.commits.Since(start)
		if failure != nil {
			l.log.Error("cannot store the cluster's state; new applications are refused until it works", "error", failure)
		}
		if first {
			err = failure
		}
		l.core.Saved(failure == nil)
	}
}

// do runs f on the core, and returns once its effects are carried out.
func (l *loop) do(ctx context.Context, f func(*core.Core) error) error {
	c := &call{run: f, done: make(chan struct{})}
	if err := l.enqueue(ctx, c); err != nil {
		return err
	}
	<-c.done
	return withCode(c.err)
}

// enqueue waits until the loop takes a call.
func (l *loop) enqueue(ctx context.Context, c *call) error {
	lane := l.urgent
	if who := callerOf(ctx); who.isTenant() {
		lane = l.normal
		select {
		case who.loopSlots <- struct{}{}:
			defer func() { <-who.loopSlots }()
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	select {
	case lane <- c:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-l.stopped:
		return errStopping()
	}
}

func errStopping() error {
	return rpc.Errorf(connect.CodeUnavailable, "the ResourceManager is stopping")
}

// query is [loop.do] for a function with a result.
func query[T any](ctx context.Context, l *loop, f func(*core.Core) (T, error)) (T, error) {
	var result T
	err := l.do(ctx, func(c *core.Core) (err error) {
		result, err = f(c)
		return err
	})
	return result, err
}

// await runs look at once, and again whenever the topic changes, until look reports news or fails,
// or the timeout passes.
func (l *loop) await(
	ctx context.Context, topic core.Topic, timeout time.Duration, look func(*core.Core) (news bool, err error),
) error {
	enough := time.NewTimer(timeout)
	defer enough.Stop()
	for {
		changed, err := query(ctx, l, func(c *core.Core) (chan struct{}, error) {
			if news, err := look(c); news || err != nil {
				return nil, err
			}
			if l.waiters[topic] == nil {
				l.waiters[topic] = make(chan struct{})
			}
			return l.waiters[topic], nil
		})
		if changed == nil {
			return err
		}
		select {
		case <-changed:
		case <-enough.C:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		case <-l.stopped:
			return errStopping()
		}
	}
}
