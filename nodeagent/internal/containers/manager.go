// Package containers holds a node's applications and containers, from the token
// that admits one to the removal of its last file. Each container has a goroutine
// that takes it through its life and does all of its I/O; one lock guards the shared state.
//
// What the next agent needs in order to carry on is kept below one folder:
//
//	APP/application.json   its user, uid, policy and temporary paths
//	APP/CONTAINER.json     its status and, until it ends, its launch; that it exists is what spends its token
//	APP/CONTAINER/         its sandbox, until it ends
//	APP/store/CONTAINER/   the files that it kept
package containers

import (
	"context"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"connectrpc.com/connect"

	"github.com/bobbin-run/bobbin/internal/auth"
	"github.com/bobbin-run/bobbin/internal/ids"
	"github.com/bobbin-run/bobbin/internal/resource"
	"github.com/bobbin-run/bobbin/internal/rpc"
	"github.com/bobbin-run/bobbin/nodeagent/internal/cache"
	"github.com/bobbin-run/bobbin/nodeagent/internal/files"
	"github.com/bobbin-run/bobbin/nodeagent/internal/gateway"
	"github.com/bobbin-run/bobbin/nodeagent/internal/localize"
	"github.com/bobbin-run/bobbin/nodeagent/internal/logs"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/proto/bobbin/v1/bobbinv1connect"
	"github.com/bobbin-run/bobbin/sandbox"
)

// Config is what a Manager works with. One that only removes what an earlier
// agent left needs no more than Dir, Runtime, Logs, Uploader and Log.
type Config struct {
	Dir      string
	Runtime  *sandbox.Runtime
	Logs     logs.Store
	Uploader *logs.Uploader
	Log      *slog.Logger

	Node     string
	Capacity resource.Resource
	Devices  map[string]Devices // by named resource
	Limits   Limits
	// FirstUID and UIDs are the range that applications get their ids from.
	FirstUID, UIDs uint32
	Builtins       []string
	Private        files.Private

	// Sweeper is for Logs, and MinFree is health.min_free. Without a Sweeper, no disk is guarded.
	Sweeper *logs.Sweeper
	MinFree resource.Bytes

	Tracker   bobbinv1connect.TrackerServiceClient
	Gateway   Gateway
	Cache     *cache.Cache
	Localizer *localize.Localizer
}

// Limits are as in the node's config.
type Limits struct {
	Pids, MaxPids            int64
	Disk, Log, Output, Files resource.Bytes
	RunTime, Grace           time.Duration
}

// A Gateway is containers' way to the cluster.
type Gateway interface {
	PutBlob(ctx context.Context, caller gateway.Caller, digest string, content *io.SectionReader) error
	Handler(gateway.Caller) http.Handler
	OpenBlob(ctx context.Context, caller gateway.Caller, digest string) (io.ReadCloser, error)
}

// A Manager is safe for concurrent use.
type Manager struct {
	config   Config
	verifier auth.Verifier

	attached context.Context // ends with Detach
	detach   context.CancelFunc
	workers  sync.WaitGroup
	// ordered is closed by the first orders. Until then there are no keys, and
	// nothing starts that an earlier agent had accepted: it may have been given up.
	ordered chan struct{}
	// Each of these holds at most one signal.
	changed chan struct{} // the ResourceManager should get a new status
	renewal chan struct{} // a token may be due for renewal sooner
	ends    chan struct{} // a container has ended, and left logs

	mu      sync.Mutex
	apps    map[ids.Application]*application
	live    map[ids.Container]*Container
	outbox  map[string]*pb.ContainerStatus // ended containers that the ResourceManager has not acknowledged
	newsDue *time.Timer                    // set while news is held back
	room    ledger
	problem string
	closing bool
	// occupants are the containers that have taken their room, until their files are removed.
	occupants map[*Container]*occupant
	guards    []*diskGuard

	// These are for probes and metrics.
	delivered time.Time // when the ResourceManager last took a status
	exits     map[pb.ExitReason]int64
	endedCPU  float64
}

// Open takes over what an earlier agent left in the folder. End with Detach.
func Open(config Config) (*Manager, error) {
	m := &Manager{
		config: config, ordered: make(chan struct{}), room: newLedger(config.Capacity), exits: map[pb.ExitReason]int64{},
		changed: make(chan struct{}, 1), renewal: make(chan struct{}, 1), ends: make(chan struct{}, 1),
		apps: map[ids.Application]*application{}, live: map[ids.Container]*Container{}, outbox: map[string]*pb.ContainerStatus{},
		occupants: map[*Container]*occupant{},
	}
	m.attached, m.detach = context.WithCancel(context.Background())
	if err := m.recover(); err != nil {
		m.Detach()
		return nil, err
	}
	m.workers.Go(m.renewTokens)
	if config.Sweeper != nil {
		m.startDiskGuards()
	}
	return m, nil
}

// Detach lets go of the containers, which run on for the next agent.
func (m *Manager) Detach() {
	m.mu.Lock()
	m.closing = true
	m.mu.Unlock()
	m.detach()
	m.workers.Wait()
}

// Evacuate refuses new containers, stops those that there are and removes their
// applications' files. Temporary paths go too, if the applications end with the node.
func (m *Manager) Evacuate(applicationsEnd bool) {
	m.mu.Lock()
	m.closing = true
	apps := slices.Collect(maps.Values(m.apps))
	for _, app := range apps {
		m.finish(app, &stop{pb.ExitReason_EXIT_REASON_NODE_LOST, "node " + m.config.Node + " was shut down"}, applicationsEnd)
	}
	m.mu.Unlock()
	for _, app := range apps {
		<-app.gone
	}
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// Obey starts to carry out orders. Repeating one is harmless.
func (m *Manager) Obey(orders *pb.Orders) {
	m.verifier.SetKeys(orders.GetKeys())
	m.config.Uploader.SetLimit(orders.GetKeptLogBytes())
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.closing {
		return
	}
	for _, order := range orders.GetStops() {
		if id, err := ids.ParseContainer(order.GetContainerId()); err == nil {
			m.orderStop(id, newStop(order.GetReason(), order.GetDiagnostics()))
		}
	}
	for name, attempt := range orders.GetAttempts() {
		if app := m.named(name); app != nil {
			app.attempt = max(app.attempt, attempt)
		}
	}
	for _, name := range orders.GetFinishedApplications() {
		if app := m.named(name); app != nil {
			m.finish(app, &stop{pb.ExitReason_EXIT_REASON_KILLED, "its application has ended"}, true)
		}
	}
	select {
	case <-m.ordered:
	default:
		close(m.ordered)
	}
}

func (m *Manager) named(application string) *application {
	id, err := ids.ParseApplication(application)
	if err != nil {
		return nil
	}
	return m.apps[id]
}

func (m *Manager) orderStop(id ids.Container, why *stop) {
	app := m.application(id.Application)
	c := app.containers[id]
	switch {
	case c == nil && app.gone == nil:
		// It ends without ever starting, and its record then keeps it from starting later.
		c = m.add(app, id, &pb.ContainerStatus{Role: pb.ContainerRole_CONTAINER_ROLE_TASK})
		c.requestStop(why)
		m.workers.Go(func() { c.run(nil) })
	case c == nil:
		m.report(&pb.ContainerStatus{
			Id: id.String(), Node: m.config.Node, State: pb.ContainerState_CONTAINER_STATE_ENDED,
			Reason: why.Reason, Diagnostics: why.Diagnostics, ExitCode: neverRan,
		})
	case m.live[id] == nil:
		m.report(c.status)
	default:
		c.requestStop(why)
	}
}

// Find returns a container of an application that the node holds.
func (m *Manager) Find(id ids.Container) (*Container, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if app := m.apps[id.Application]; app != nil && app.containers[id] != nil {
		return app.containers[id], nil
	}
	return nil, rpc.Errorf(connect.CodeNotFound, "node %s holds no container %v", m.config.Node, id)
}

// IsLive reports whether a container has been accepted and has not ended.
func (m *Manager) IsLive(id ids.Container) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.live[id] != nil
}

// Holds reports whether the node has accepted a container of an application, and has yet to clean up after it.
func (m *Manager) Holds(id ids.Application) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.apps[id] != nil
}

// Ends receives after containers that wrote logs have ended.
func (m *Manager) Ends() <-chan struct{} { return m.ends }

// Master returns an application's current master, if it is on this node.
func (m *Manager) Master(id ids.Application) *Container {
	m.mu.Lock()
	defer m.mu.Unlock()
	app := m.apps[id]
	if app == nil || app.master == nil {
		return nil
	}
	superseded, ended := app.master.id.Attempt != app.attempt, m.live[app.master.id] == nil
	if superseded || ended {
		return nil
	}
	return app.master
}
