package amsdk

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"connectrpc.com/connect"
	"golang.org/x/sync/errgroup"

	"github.com/bobbin-run/bobbin/internal/rpc"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

const (
	// callTimeout is how long one try of a call may take, be it a long poll.
	callTimeout = rpc.LongPoll + 10*time.Second
	// progressInterval is the least time between calls that carry only progress.
	progressInterval = 100 * time.Millisecond
)

// call repeats a request until it is answered or refused, or ctx ends.
func call[Request, Response any](
	ctx context.Context, request Request, method func(context.Context, Request) (Response, error),
) (Response, error) {
	return rpc.Retry(ctx, func() (Response, error) {
		// A cancellation, unlike a deadline, is not passed on to shorten the server's long poll.
		try, cancel := context.WithCancel(ctx)
		defer cancel()
		defer time.AfterFunc(callTimeout, cancel).Stop()
		response, err := method(try, request)
		if err != nil && try.Err() != nil && ctx.Err() == nil {
			err = rpc.Errorf(connect.CodeDeadlineExceeded, "no answer within %v", callTimeout)
		}
		return response, err
	})
}

func (m *Master) register(ctx context.Context) (*pb.RegisterMasterResponse, error) {
	m.mu.Lock()
	request := &pb.RegisterMasterRequest{
		TrackingUrl: m.trackingURL, Holding: slices.Sorted(maps.Keys(m.held)), MinFeatureLevel: m.minFeatureLevel,
	}
	m.mu.Unlock()
	return call(ctx, request, m.rm.RegisterMaster)
}

// keepSession talks to the ResourceManager, in one session after another, until
// the attempt is over. It returns why.
func (m *Master) keepSession(session uint64) error {
	for {
		group, ctx := errgroup.WithContext(m.alive)
		group.Go(func() error { return m.sendChanges(ctx, session) })
		group.Go(func() error { return m.awaitEvents(ctx, session) })
		if err := group.Wait(); connect.CodeOf(err) != connect.CodeAborted {
			return fmt.Errorf("the ResourceManager ended this attempt: %w", err)
		}
		answer, err := m.register(m.alive)
		if err != nil {
			return fmt.Errorf("register again with the ResourceManager: %w", err)
		}
		session = answer.GetSession()
		m.mu.Lock()
		m.resync(answer.GetRunning())
		m.mu.Unlock()
	}
}

func (m *Master) awaitEvents(ctx context.Context, session uint64) error {
	for cursor := uint64(0); ; {
		answer, err := call(ctx, &pb.AwaitEventsRequest{Session: session, Cursor: cursor}, m.rm.AwaitEvents)
		if err != nil {
			return err
		}
		cursor = answer.GetCursor()
		m.mu.Lock()
		m.record(answer)
		m.mu.Unlock()
	}
}

// sendChanges keeps one call under way. What changes meanwhile forms the next batch.
func (m *Master) sendChanges(ctx context.Context, session uint64) error {
	var sequence uint64
	var quiet <-chan time.Time // while it is set, progress waits
	for {
		progressed := m.progressed
		if quiet != nil {
			progressed = nil
		}
		select {
		case <-m.changed:
		case <-progressed:
		case <-quiet:
			quiet = nil
			continue
		case <-ctx.Done():
			return ctx.Err()
		}
		m.mu.Lock()
		request := m.unsent.take(m.nextTasks())
		if m.unsent.urgent() {
			m.changed.wake()
		}
		m.mu.Unlock()
		if request == nil {
			continue
		}
		sequence++
		request.Session, request.Sequence = session, sequence
		answer, err := call(ctx, request, m.rm.Allocate)
		if err != nil {
			return err
		}
		if request.GetProgress() != nil || len(request.GetTasks()) > 0 {
			quiet = time.After(progressInterval)
		}
		// The share in this answer is left aside: it could overtake a newer one in awaitEvents.
		m.mu.Lock()
		for _, refusal := range answer.GetRefusals() {
			m.refused(refusal)
		}
		m.tasks = slices.Delete(m.tasks, 0, len(request.GetTasks()))
		m.hurryTasks()
		m.answered.wake()
		m.mu.Unlock()
	}
}
