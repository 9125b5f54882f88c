// Package service puts the core on the network. It finds out who is calling,
// checks their rights and their messages, turns calls into events for the one
// loop that owns the core, and carries out what the core decides.
package service

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"connectrpc.com/connect"

	"github.com/bobbin-run/bobbin/internal/auth"
	"github.com/bobbin-run/bobbin/internal/observe"
	"github.com/bobbin-run/bobbin/internal/resource"
	"github.com/bobbin-run/bobbin/internal/reuse"
	"github.com/bobbin-run/bobbin/internal/rpc"
	"github.com/bobbin-run/bobbin/internal/storage/awsprofile"
	"github.com/bobbin-run/bobbin/internal/storage/endpoint"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/proto/bobbin/v1/bobbinv1connect"
	"github.com/bobbin-run/bobbin/rm/internal/archive"
	"github.com/bobbin-run/bobbin/rm/internal/audit"
	"github.com/bobbin-run/bobbin/rm/internal/authority"
	"github.com/bobbin-run/bobbin/rm/internal/backup"
	"github.com/bobbin-run/bobbin/rm/internal/blob"
	"github.com/bobbin-run/bobbin/rm/internal/core"
	"github.com/bobbin-run/bobbin/rm/internal/registry"
	"github.com/bobbin-run/bobbin/rm/internal/reusestore"
	"github.com/bobbin-run/bobbin/rm/internal/session"
	"github.com/bobbin-run/bobbin/rm/internal/sso"
	"github.com/bobbin-run/bobbin/rm/internal/state"
	"github.com/bobbin-run/bobbin/rm/internal/yarnrest"
)

// Config is what a Service is made from.
type Config struct {
	Core      core.Config
	Settings  Settings
	Authority *authority.Keeper
	// RereadAuthority has it take up a change to its file at once.
	RereadAuthority func() error
	Identity        *auth.Identity
	Store           state.Store
	Blobs           *blob.Store
	History         History
	Audit           audit.Config
	Log             *slog.Logger
	// Sealer returns what encrypts the storage credentials and secrets that the store keeps.
	Sealer func() authority.Sealer
	// Advertised is the URL by which standbys know this ResourceManager. It is empty without etcd.
	Advertised string
	// Provider is where people log in. It is nil without single sign-on.
	Provider *sso.Provider
	// Leading reports whether this is still the active ResourceManager.
	Leading func() bool
	// Foreign, if set, says whether an application of another cluster has ended.
	Foreign func(application string) (ended, known bool)
	// Dial, if set, replaces TCP on the way to nodes.
	Dial rpc.Dialer
	// TempDir is a private folder for files that are about to be sent.
	TempDir string
	// File is where Settings came from.
	File ConfigFile
	// Elected says that other ResourceManagers may share the store.
	Elected bool

	// Local says that the cluster listens on loopback only.
	Local bool
	// MetricsHash is that of the credential that opens only the metrics.
	MetricsHash string

	TokenLifetime, CertificateLifetime, KeyPeriod, UnusedBlob time.Duration
	MaxBlob, StoragePerUser                                   resource.Bytes
	Reuse                                                     *reusestore.Store
	// Framework is nil if the ResourceManager runs no jobs.
	Framework                      Framework
	RequestsPerSecond, MaxAttempts int
}

// A Service is an active ResourceManager.
type Service struct {
	config   Config
	loop     *loop
	registry *registry.Registry
	keys     atomic.Pointer[registry.Keys]
	verifier auth.Verifier
	nodes    nodeClients
	reports  reportCache
	uploads  uploads
	settled  settledLogs
	broker   callBroker
	limits   limits
	routes   *http.ServeMux
	// procedures are those that ServeCall answers.
	procedures map[string]procedure
	term       string
	calls      *observe.Timer
	began      time.Time
	load       loadSeries
	archive    *archive.Archive
	audit      *audit.Log
	sessions   *session.Store
	// settings are those in force, and inForce is their record in the state.
	settings atomic.Pointer[Settings]
	inForce  atomic.Pointer[pb.ConfigInForce]
	// endpoints are replaced at a reload, never changed.
	endpoints atomic.Pointer[endpoint.Set]
	// awsProfiles are those that endpoints lend to users.
	awsProfiles awsprofile.Cache
	// inherited is the number of the last application that an earlier ResourceManager admitted.
	inherited int64

	// previewing bounds the memory of all previews to that of one.
	previewing sync.Mutex
	// administering makes a change to the registry and its effect on the core one step.
	administering sync.Mutex
	// mayBeStale says that the file differed at the takeover from what another ResourceManager had
	// put in force. administering guards it.
	mayBeStale bool

	stop    context.CancelFunc
	workers sync.WaitGroup
}

// Start takes over the cluster whose state is in the store.
func Start(config Config) (*Service, error) {
	auditLog := audit.New(config.Audit, config.Store)
	config.Store = auditLog.Store()
	s := &Service{config: config, began: time.Now(), nodes: nodeClients{identity: config.Identity, dial: config.Dial}}
	s.audit = auditLog
	c, err := s.recover()
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	s.stop = stop
	s.loop = newLoop(c, config, func(l core.Launch) { s.workers.Go(func() { s.launch(ctx, l) }) })
	s.archive, s.inherited = archive.New(config.History.Objects, config.History.Limits), c.LastApplication()
	s.term = rpc.FormatTerm(c.Term())
	if _, err := s.loop.applyEffects(); err != nil {
		return nil, errors.Join(state.WriteError(err), s.Close())
	}
	s.route()
	s.workers.Go(func() { s.loop.run(ctx) })
	s.workers.Go(func() { s.audit.Run(ctx, config.Log) })
	s.workers.Go(func() { s.rollKeys(ctx) })
	s.workers.Go(func() { s.driveRotations(ctx) })
	s.workers.Go(func() { s.expireUsage(ctx) })
	s.workers.Go(func() { s.keepHistory(ctx) })
	s.workers.Go(func() { s.sampleLoad(ctx) })
	s.workers.Go(func() { s.collectBlobs(ctx) })
	s.workers.Go(func() { s.sweepResults(ctx) })
	return s, nil
}

// recover builds the registry and the core from the store.
func (s *Service) recover() (c *core.Core, err error) {
	config, now := s.config, time.Now()
	stored, err := readStored(config.Store)
	if err != nil {
		return nil, err
	}
	settings, err := s.recoverSettings()
	if err != nil {
		return nil, err
	}
	if c, err = core.New(config.Core, settings.Queues, stored, now); err != nil {
		return nil, err
	}
	if s.registry, err = registry.Open(config.Store); err != nil {
		return nil, err
	}
	if s.sessions, err = session.Open(config.Store); err != nil {
		return nil, err
	}
	if err := s.storeSettings(settings); err != nil {
		return nil, err
	}
	if err := s.chooseSigner(); err != nil {
		return nil, err
	}
	keys, err := s.registry.Keys(now, config.KeyPeriod)
	if err != nil {
		return nil, err
	}
	s.useKeys(c, keys)
	s.useSettings(c, settings)
	c.SetNodeRules(s.registry.NodeRules())
	s.logOverrides(registry.Conflicts(nil, s.registry.Overrides(c.Chain)))
	return c, nil
}

func readStored(store state.Store) (core.Stored, error) {
	if err := backup.CheckFinished(store); err != nil {
		return core.Stored{}, err
	}
	stored := core.Stored{Cluster: &state.Cluster{}}
	if err := store.Get(state.ClusterKey, stored.Cluster); errors.Is(err, state.ErrNotFound) {
		return core.Stored{}, nil
	} else if err != nil {
		return stored, err
	}
	apps, err := state.Load[state.Application](store, state.ApplicationPrefix)
	if err != nil {
		return stored, err
	}
	if stored.Checkpoints, err = state.Load[state.Checkpoint](store, state.CheckpointPrefix); err != nil {
		return stored, err
	}
	nodes, err := state.Load[state.Node](store, state.NodePrefix)
	stored.Applications, stored.Nodes = slices.Collect(maps.Values(apps)), slices.Collect(maps.Values(nodes))
	return stored, err
}

func (s *Service) route() {
	s.calls = observe.NewTimer("rpc", "How long calls took. Those that watch or await are long polls.", "method", "code")
	options := connect.WithHandlerOptions(rpc.HandlerOptions(), connect.WithInterceptors( // the outermost first
		connect.UnaryInterceptorFunc(s.timed),
		connect.UnaryInterceptorFunc(s.audited), connect.UnaryInterceptorFunc(coded),
	))
	s.routes, s.procedures = http.NewServeMux(), s.multiplexed()
	s.routes.Handle(bobbinv1connect.NewClientServiceHandler(clientService{s}, options))
	s.routes.Handle(bobbinv1connect.NewAdminServiceHandler(adminService{s}, options))
	s.routes.Handle(bobbinv1connect.NewAuthorityServiceHandler(authorityService{s}, options))
	s.routes.Handle(bobbinv1connect.NewMasterServiceHandler(masterService{s}, options))
	s.routes.Handle(bobbinv1connect.NewSecretServiceHandler(secretService{s}, options))
	s.routes.Handle(bobbinv1connect.NewTrackerServiceHandler(trackerService{s}, options))
	s.routes.Handle(bobbinv1connect.NewStorageServiceHandler(storageService{s}, options))
	s.routes.Handle(bobbinv1connect.NewTokenServiceHandler(tokenService{s}, options))
	s.routes.Handle(bobbinv1connect.NewLoginServiceHandler(loginService{s}, options, connect.WithReadMaxBytes(maxLoginRequest)))
	s.routes.Handle(masterRoute+"/", s.plainRoute(s.relayToMaster))
	s.routes.Handle("GET /results/{application}", s.plainRoute(s.getResult))
	s.routes.Handle("GET /results/{application}/{path...}", s.plainRoute(s.getResultFile))
	s.routes.Handle("PUT "+reuse.Route+"/{key}", s.plainRoute(s.keepResult))
	s.routes.Handle("POST "+reuse.NotesRoute, s.plainRoute(s.serveNotes))
	s.routes.Handle("POST "+reuse.RangesRoute, s.plainRoute(s.serveRanges))
	s.routes.Handle("PUT /blobs/{digest}", s.plainRoute(s.putBlob))
	s.routes.Handle("POST /blobs", s.plainRoute(s.postBlob))
	s.routes.Handle("GET /admin/backup", s.plainRoute(s.backup))
	s.routes.Handle("GET /blobs/{digest}", s.plainRoute(s.getBlob))
	s.routes.Handle("PUT /logs/{container}", s.plainRoute(s.putLogs))
	s.routeObservers()
	yarnrest.Mount(s.routes, yarnCluster{clientService{s}})
}

// Leading reports whether this is still the active ResourceManager.
func (s *Service) Leading() bool { return s.config.Leading() }

// Close stops the service, but none of the cluster's work. Calls then fail as unavailable.
func (s *Service) Close() error {
	s.stop()
	s.workers.Wait()
	s.nodes.close()
	return nil
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
