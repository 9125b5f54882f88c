package amsdk

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"

	"connectrpc.com/connect"

	"github.com/bobbin-run/bobbin/internal/protocol"
	"github.com/bobbin-run/bobbin/internal/rpc"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/proto/bobbin/v1/bobbinv1connect"
)

// Options are the choices of a master. The zero value suits one in a container.
type Options struct {
	// Transport carries requests for the hosts "rm" and "NODE.node", and adds the
	// credential. The default goes through the container's node, or, if the variable
	// BOBBIN_ATTACH names an unmanaged application, to the cluster in BOBBIN_CLUSTER.
	Transport http.RoundTripper
	// MinFeatureLevel keeps the application's tasks and later masters off nodes of a lower feature
	// level, while a cluster is being upgraded. Zero allows every node.
	MinFeatureLevel int32
}

// Attempt describes the application as its master found it.
type Attempt struct {
	Application, User, Queue string
	// Number counts from 1. If Last is set, no attempt follows a failure of this one.
	Number int
	Last   bool
	// Running lists the containers that earlier attempts left. The master holds them.
	Running []*ContainerStatus
	// Completed and Failed list their tasks that have ended by themselves, up to a few
	// thousand. All three lists are empty unless the submission keeps containers.
	Completed, Failed []*ContainerStatus
	// Nodes counts those that take work, and Capacity is what they hold together.
	Nodes    int
	Capacity Resource
}

// A Master is one attempt's link to the cluster. It is safe for concurrent use.
// Methods without a context do not block: they take effect in the background, in
// batches, and what comes of them shows in [Master.Events].
type Master struct {
	attempt  Attempt
	programs map[string]*Launch
	client   *http.Client
	rm       bobbinv1connect.MasterServiceClient

	alive     context.Context
	end       context.CancelCauseFunc
	workers   sync.WaitGroup
	nodeCalls chan struct{} // a token for each call to a node that is under way
	events    chan Event
	// These wake the goroutines that send requests and deliver events.
	changed, progressed, queued wakeup
	answered                    wakeup // after each call of Allocate

	minFeatureLevel int32

	mu sync.Mutex
	books
}

type wakeup chan struct{}

func (w wakeup) wake() {
	select {
	case w <- struct{}{}:
	default:
	}
}

// errClosed is the cause when the master itself ends the link.
var errClosed = errors.New("the master has finished")

// Main is the whole main function of a master: it calls [Run] and exits.
func Main(run func(context.Context, *Master) error) {
	ctx, stop := untilSignalled()
	err := Run(ctx, Options{}, run)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// Run registers a master, calls run, and gives run's result as the application's
// verdict. The context that run gets ends when the attempt does.
//
// Run returns an error only if it gave no verdict, as when ctx ends and run
// fails. Another attempt may then follow.
func Run(ctx context.Context, options Options, run func(context.Context, *Master) error) error {
	m, err := Register(ctx, options)
	if err != nil {
		return err
	}
	defer m.Close()
	verdict := run(m.alive, m)
	if err := m.Err(); err != nil {
		return err
	}
	return m.Finish(ctx, verdict)
}

// Register starts a master's attempt, which lasts until ctx ends at the latest.
// Most masters use [Run] instead.
func Register(ctx context.Context, options Options) (*Master, error) {
	client := &http.Client{Transport: options.Transport}
	if options.Transport == nil {
		container, err := Self()
		if err != nil {
			return nil, err
		}
		client = container.Client
	}
	m := &Master{
		client:    client,
		rm:        bobbinv1connect.NewMasterServiceClient(client, ManagerURL, rpc.ClientOptions()),
		nodeCalls: make(chan struct{}, maxNodeCalls),
		events:    make(chan Event),
		changed:   make(wakeup, 1), progressed: make(wakeup, 1), queued: make(wakeup, 1), answered: make(wakeup, 1),
		books: books{asks: map[AskID]*pb.Ask{}, held: map[string]*holding{}, launches: map[string][]pendingLaunch{}},

		minFeatureLevel: options.MinFeatureLevel,
	}
	first, err := m.register(ctx)
	if err != nil {
		return nil, fmt.Errorf("register with the ResourceManager: %w", err)
	}
	m.attempt = Attempt{
		Application: first.GetApplicationId(), User: first.GetUser(), Queue: first.GetQueue(),
		Number: int(first.GetAttempt()), Last: first.GetLastAttempt(),
		Running: first.GetRunning(), Completed: first.GetCompleted(), Failed: first.GetFailed(),
		Nodes: int(first.GetNodes()), Capacity: protocol.FromProto(first.GetCapacity()),
	}
	m.nodes, m.programs = first.GetNodes(), first.GetPrograms()
	m.alive, m.end = context.WithCancelCause(ctx)
	for _, status := range first.GetRunning() {
		m.adopt(status)
	}
	m.workers.Go(func() { m.end(m.keepSession(first.GetSession())) })
	m.workers.Go(m.deliver)
	return m, nil
}

// Attempt returns what the ResourceManager said when the master registered.
func (m *Master) Attempt() Attempt { return m.attempt }

// Events returns the master's one stream of events. It is closed when the attempt
// ends, and [Master.Err] then says why. Events wait for a reader that is slow.
func (m *Master) Events() <-chan Event { return m.events }

// Err is nil for as long as the attempt lasts.
func (m *Master) Err() error { return context.Cause(m.alive) }

// emit queues an event. The caller holds m.mu.
func (m *Master) emit(event Event) {
	m.queue = append(m.queue, event)
	m.queued.wake()
}

func (m *Master) deliver() {
	defer close(m.events)
	for {
		select {
		case <-m.queued:
		case <-m.alive.Done():
			return
		}
		m.mu.Lock()
		batch := m.queue
		m.queue = nil
		m.mu.Unlock()
		for _, event := range batch {
			select {
			case m.events <- event:
			case <-m.alive.Done():
				return
			}
		}
	}
}

// maxDiagnostics bounds the text of a verdict or a stop, in bytes.
const maxDiagnostics = 32 << 10

// diagnostics makes text fit for a message, which takes only UTF-8.
func diagnostics(text string) string {
	if len(text) > maxDiagnostics {
		text = text[:maxDiagnostics] + "..."
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}

// Finish ends the application: it succeeded if verdict is nil, and else failed for
// that reason. The cluster stops whatever still runs, and the master should exit.
func (m *Master) Finish(ctx context.Context, verdict error) error {
	request := &pb.FinishApplicationRequest{Status: pb.FinalStatus_FINAL_STATUS_SUCCEEDED}
	if verdict != nil {
		request.Status, request.Diagnostics = pb.FinalStatus_FINAL_STATUS_FAILED, diagnostics(verdict.Error())
	}
	request.Tasks = m.lastTasks(ctx)
	m.mu.Lock()
	request.Progress = m.progress
	m.mu.Unlock()
	tries := 0
	_, err := call(ctx, request, func(ctx context.Context, request *pb.FinishApplicationRequest) (*pb.FinishApplicationResponse, error) {
		tries++
		response, err := m.rm.FinishApplication(ctx, request)
		switch code := connect.CodeOf(err); {
		case code == connect.CodeAborted && m.Err() == nil: // the session is being renewed
			err = connect.NewError(connect.CodeUnavailable, err)
		case code == connect.CodePermissionDenied && tries > 1: // a try whose answer was lost ended the attempt
			err = nil
		}
		return response, err
	})
	if err != nil {
		return fmt.Errorf("give the ResourceManager the verdict: %w", errors.Join(err, verdict))
	}
	return nil
}

// Close ends the link and waits for its goroutines. Without a [Master.Finish]
// before it, the attempt fails once the master exits.
func (m *Master) Close() {
	m.mu.Lock() // so that no worker starts after this
	m.end(errClosed)
	m.mu.Unlock()
	m.workers.Wait()
}
