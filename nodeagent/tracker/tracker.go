// Package tracker keeps a node registered with its ResourceManager: it sends the
// node's status and hands on the orders. It knows nothing of how either comes about.
package tracker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	"github.com/bobbin-run/bobbin/internal/rpc"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/proto/bobbin/v1/bobbinv1connect"
)

const (
	// callTimeout gives up on a ResourceManager that has stopped without hanging up.
	callTimeout = 10 * time.Second
	// unregisterTimeout is how long a shutdown waits for a ResourceManager that does not answer.
	unregisterTimeout = 3 * time.Second
	// refusalPause follows an error that trying again at once would not mend.
	refusalPause = time.Second
)

// A Scope says which containers a status lists. Each includes those before it.
type Scope int

// The scopes.
const (
	// News is those whose state the ResourceManager has not been told.
	News Scope = iota
	// Live adds all that live, with their usage.
	Live
	// Everything adds those whose end has been delivered.
	Everything
)

// A Node is what a Tracker speaks for.
type Node interface {
	Status(Scope) *pb.NodeStatus
	// Delivered says that the ResourceManager has answered a call that carried status.
	Delivered(status *pb.NodeStatus)
	// Changed receives when there is news that should not wait for the next heartbeat.
	Changed() <-chan struct{}
	// Obey must not block.
	Obey(*pb.Orders)
}

// Logs are those that wait for the history.
type Logs interface {
	// Offer returns short logs of ended containers, each once.
	Offer() []*pb.ContainerLog
	// Settle names containers whose logs need not be sent again.
	Settle(containers []string)
}

// A Tracker is one node's session with the ResourceManager. Its methods are called in
// turn: Register, Run, and perhaps Unregister.
type Tracker struct {
	Client bobbinv1connect.TrackerServiceClient
	// Description is the node's registration, less its status.
	Description *pb.RegisterNodeRequest
	Node        Node
	Logs        Logs
	Log         *slog.Logger

	session *pb.RegisterNodeResponse
}

// ErrDismissed means that the node is decommissioned or excluded.
var ErrDismissed = errors.New("the ResourceManager has dismissed this node")

// Register opens a session. It waits for a ResourceManager that is away until ctx ends.
func (t *Tracker) Register(ctx context.Context) error {
	request := proto.CloneOf(t.Description)
	session, err := callUntilAnswered(ctx, t.Log, func(ctx context.Context) (*pb.RegisterNodeResponse, error) {
		request.Status = t.Node.Status(Everything)
		return t.Client.RegisterNode(ctx, request)
	})
	if connect.CodeOf(err) == connect.CodePermissionDenied {
		return fmt.Errorf("%w: %s", ErrDismissed, rpc.Message(err))
	} else if err != nil {
		return fmt.Errorf("register with the ResourceManager: %s", rpc.Message(err))
	}
	t.session = session
	t.Node.Delivered(request.Status)
	t.Node.Obey(session.GetOrders())
	return nil
}

// Run reports and takes orders, registering again whenever a session ends. It
// returns nil when ctx ends, or [ErrDismissed].
func (t *Tracker) Run(ctx context.Context) error {
	for {
		started := time.Now()
		err := t.serve(ctx)
		if ctx.Err() != nil {
			return nil
		}
		if connect.CodeOf(err) == connect.CodePermissionDenied {
			return fmt.Errorf("%w: %s", ErrDismissed, rpc.Message(err))
		}
		t.Log.Info("registering again", "cause", rpc.Message(err))
		// Two agents with one name end each other's sessions; let them do it slowly.
		sleep(ctx, refusalPause/10-time.Since(started))
		for err = t.Register(ctx); err != nil; err = t.Register(ctx) {
			if ctx.Err() != nil {
				return nil
			} else if errors.Is(err, ErrDismissed) {
				return err
			}
			t.Log.Error("will try again", "error", err)
			sleep(ctx, refusalPause)
		}
	}
}

// Unregister delivers the node's last status.
func (t *Tracker) Unregister() error {
	ctx, cancel := context.WithTimeout(context.Background(), unregisterTimeout)
	defer cancel()
	_, err := t.Client.UnregisterNode(ctx, &pb.UnregisterNodeRequest{Session: t.session.GetSession(), Status: t.Node.Status(Live)})
	return err
}

// serve returns why the session ended.
func (t *Tracker) serve(ctx context.Context) error {
	ctx, end := context.WithCancelCause(ctx)
	var loops sync.WaitGroup
	loops.Go(func() { end(t.sendHeartbeats(ctx)) })
	loops.Go(func() { end(t.awaitOrders(ctx)) })
	loops.Wait()
	return context.Cause(ctx)
}

func (t *Tracker) sendHeartbeats(ctx context.Context) error {
	interval := t.session.GetHeartbeatInterval()
	routine := time.NewTimer(0)
	defer routine.Stop()
	scope := Live
	for sequence := uint64(1); ; sequence++ {
		if scope == Live {
			routine.Reset(max(interval.AsDuration(), 10*time.Millisecond))
		}
		select {
		case <-ctx.Done():
			return nil
		case <-t.Node.Changed():
			scope = News
		case <-routine.C:
			scope = Live
		}
		// A retry repeats the very same request, since the first try may have counted.
		// The logs are taken first, so that none precedes the end of its container.
		request := &pb.HeartbeatRequest{Session: t.session.GetSession(), Sequence: sequence, Logs: t.Logs.Offer()}
		request.Status = t.Node.Status(scope)
		answer, err := callUntilAnswered(ctx, t.Log, func(ctx context.Context) (*pb.HeartbeatResponse, error) {
			return t.Client.Heartbeat(ctx, request)
		})
		if err != nil {
			return err
		}
		t.Node.Delivered(request.Status)
		t.Logs.Settle(answer.GetSettledLogs())
		interval = cmp.Or(answer.GetHeartbeatInterval(), interval)
	}
}

func (t *Tracker) awaitOrders(ctx context.Context) error {
	version := t.session.GetOrders().GetVersion()
	for {
		response, err := rpc.Retry(ctx, func() (*pb.AwaitOrdersResponse, error) {
			ctx, cancel := context.WithTimeout(ctx, rpc.LongPoll+callTimeout)
			defer cancel()
			return t.Client.AwaitOrders(ctx, &pb.AwaitOrdersRequest{Session: t.session.GetSession(), Version: version})
		})
		if err != nil {
			return err
		}
		if orders := response.GetOrders(); orders != nil {
			version = orders.GetVersion()
			t.Node.Obey(orders)
		}
	}
}

// callUntilAnswered repeats a call while the ResourceManager is away, and says so once.
func callUntilAnswered[T any](ctx context.Context, log *slog.Logger, call func(context.Context) (T, error)) (T, error) {
	away := false
	return rpc.Retry(ctx, func() (T, error) {
		bounded, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		result, err := call(bounded)
		if !away && rpc.Transient(err) && ctx.Err() == nil {
			away = true
			log.Warn("waiting for the ResourceManager", "error", rpc.Message(err))
		} else if away && err == nil {
			log.Info("the ResourceManager answers again")
		}
		return result, err
	})
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
