// Package rm is the ResourceManager: it admits applications, starts and restarts
// their masters, and shares the cluster's nodes among them. It knows nothing of
// what applications do, and runs none of their code.
package rm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"connectrpc.com/connect"

	"github.com/bobbin-run/bobbin/internal/rpc"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/rm/internal/audit"
	"github.com/bobbin-run/bobbin/rm/internal/core"
	"github.com/bobbin-run/bobbin/rm/internal/etcd"
	"github.com/bobbin-run/bobbin/rm/internal/reusestore"
	"github.com/bobbin-run/bobbin/rm/internal/service"
	"github.com/bobbin-run/bobbin/rm/internal/state"
	"github.com/bobbin-run/bobbin/rm/internal/ui"
	"github.com/bobbin-run/bobbin/rm/internal/yarnrest"
)

// Options are what a program, and not a config file, decides.
type Options struct {
	// Log defaults to [slog.Default].
	Log *slog.Logger
	// Ephemeral is for a cluster that ends with its process. It does not wait for the
	// disk, leaves logs on their nodes, and seals storage credentials with a key in memory.
	Ephemeral bool
	// Framework runs the jobs that callers describe with RunJob. Without it, that call fails.
	Framework Framework
	// Foreign, if set, says whether an application of another cluster has ended.
	// Masters ask before they remove the files that one has left.
	Foreign func(application string) (ended, known bool)

	// listen and dial, if set, replace TCP. Tests set them to run on a fake clock.
	listen func(ctx context.Context, network, address string) (net.Listener, error)
	dial   rpc.Dialer
}

// A Server is a running ResourceManager.
type Server struct {
	address  string
	owner    string                          // the first administrator, as of the start
	active   atomic.Pointer[service.Service] // nil on a standby
	election *etcd.Election                  // nil without etcd
	web      http.Handler
	standby  http.Handler // nil without etcd
	watchers []*watcher
	file     configFile

	background context.Context // ends when the server stops, with the cause
	stop       context.CancelCauseFunc
	workers    sync.WaitGroup
	closers    []func() error // run after the workers have ended
	close      func() error
}

// Start returns once the ResourceManager serves: as the active one or, with
// etcd, as a standby that may become it. ctx bounds only the start.
func Start(ctx context.Context, c Config, options Options) (*Server, error) {
	if err := c.Validate(); err != nil {
		return nil, err
	}
	s := &Server{file: configFile{c.withDefaults()}, owner: c.withDefaults().Admin.Name}
	s.background, s.stop = context.WithCancelCause(context.Background())
	s.close = sync.OnceValue(s.shutDown)
	options.Log = cmp.Or(options.Log, slog.Default())
	if options.listen == nil {
		options.listen = new(net.ListenConfig).Listen
	}
	s.web = s.newUI(options)
	if err := s.start(ctx, c.withDefaults(), options); err != nil {
		return nil, errors.Join(err, s.close())
	}
	return s, nil
}

func (s *Server) start(ctx context.Context, c Config, options Options) (err error) {
	parts := c.forService(options.Log)
	parts.File, parts.Elected = s.file, c.Etcd != nil
	if parts.Settings, err = c.settings(); err != nil {
		return err
	}
	parts.Foreign, parts.Framework = options.Foreign, options.Framework
	parts.Dial = options.dial
	if parts.Provider, err = c.OIDC.provider(); err != nil {
		return err
	}
	if err := s.certify(&parts, c); err != nil {
		return err
	}
	if err := s.openData(&parts, c, !options.Ephemeral); err != nil {
		return err
	}
	listener, err := options.listen(ctx, "tcp", c.Listen)
	if err != nil {
		return err
	}
	s.address = "https://" + listener.Addr().String()
	if c.Etcd == nil {
		err = s.leadAlone(parts)
	} else {
		err = s.standForElection(parts, c)
	}
	if err != nil {
		return errors.Join(err, listener.Close())
	}
	server := rpc.NewServer(parts.Identity, router{s}, options.Log)
	s.workers.Go(func() { s.stop(server.ServeTLS(listener, "", "")) })
	s.workers.Go(func() {
		<-s.background.Done()
		server.Close()
	})
	return nil
}

func (s *Server) leadAlone(parts service.Config) error {
	parts.Leading = func() bool { return true }
	active, err := service.Start(parts)
	if err == nil {
		s.active.Store(active)
		s.closers = append(s.closers, active.Close)
	}
	return err
}

// A router gives each request to the part of the server that answers it now.
type router struct{ *Server }

func (s router) ServeCall(ctx context.Context, from rpc.Peer, call *pb.Frame) *pb.Frame {
	if active := s.active.Load(); active != nil && active.Leading() {
		return active.ServeCall(ctx, from, call)
	}
	return &pb.Frame{Standby: true, Code: uint32(connect.CodeUnavailable), Error: rpc.Message(s.errStandby())}
}

func (s router) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch active := s.active.Load(); {
	case yarnrest.FromBrowser(r):
		http.Redirect(w, r, "/ui/", http.StatusFound)
	case active == nil || !active.Leading():
		s.standby.ServeHTTP(w, r)
	case ui.Serves(r.URL.Path):
		s.web.ServeHTTP(w, r)
	default:
		active.ServeHTTP(w, r)
	}
}

func (s *Server) shutDown() (err error) {
	s.stop(nil)
	s.workers.Wait()
	if cause := context.Cause(s.background); !errors.Is(cause, context.Canceled) {
		err = cause
	}
	for _, closer := range slices.Backward(s.closers) {
		err = errors.Join(err, closer())
	}
	return err
}

func (s *Server) openData(parts *service.Config, c Config, durable bool) (err error) {
	if err := os.MkdirAll(c.DataDir, 0o700); err != nil {
		return err
	}
	if c.Etcd == nil {
		if parts.Store, err = state.OpenFile(c.stateFile(), durable); err != nil {
			return err
		}
		s.closers = append(s.closers, parts.Store.Close)
	}
	auditFile := filepath.Join(c.DataDir, "audit.log")
	parts.Audit = audit.Config{Name: onThisHost(auditFile), Limit: int64(c.Limits.sharedAuditLog())}
	if parts.Audit.Files, err = audit.OpenFiles(auditFile, int64(c.Limits.AuditLog)); err != nil {
		return err
	}
	s.closers = append(s.closers, parts.Audit.Files.Close)
	if parts.Sealer, err = sealerFor(parts.Authority, durable); err != nil {
		return err
	}
	parts.History = c.history()
	if durable { // otherwise the nodes last as long as the cluster does, and logs can stay there
		parts.Core.KeptLog = int64(c.History.Log)
	}
	parts.Blobs, parts.History.Objects, err = c.openBlobDir(s.background, durable, parts.Log)
	return err
}

func (c *Config) listensOnLoopback() bool {
	host, _, _ := net.SplitHostPort(c.Listen) // The config has been validated.
	return host == "localhost" || net.ParseIP(host).IsLoopback()
}

func (c *Config) stateFile() string { return filepath.Join(c.DataDir, "state.db") }

func (c *Config) forService(log *slog.Logger) service.Config {
	t, l := c.Timeouts, c.Limits
	return service.Config{
		Core: core.Config{
			NodeTimeout: t.Node, MasterTimeout: t.Master, GrantTimeout: t.Grant,
			KeepEnded: l.EndedApplications, AppsPerUser: l.ApplicationsPerUser,
		},
		Log: log, TempDir: c.DataDir,

		MetricsHash: c.MetricsTokenHash,
		Local:       c.listensOnLoopback(),

		TokenLifetime: t.Token, CertificateLifetime: t.Certificate, KeyPeriod: t.SigningKey, UnusedBlob: t.UnusedBlob,
		Reuse:   &reusestore.Store{Dir: c.CacheDir, Quota: l.CachePerUser, MaxIdle: t.UnusedResult},
		MaxBlob: l.Blob, StoragePerUser: l.StoragePerUser,
		RequestsPerSecond: l.RequestsPerSecond, MaxAttempts: l.MasterAttempts,
	}
}

// Address is the URL that the server listens on.
func (s *Server) Address() string { return s.address }

// Reload puts the scheduler, users, endpoints and admin blocks in force, from the file that [Load]
// read. If they are refused, those in force stay. A standby only checks that its file has those in force.
func (s *Server) Reload(ctx context.Context) error {
	if active := s.active.Load(); active != nil {
		return active.Hangup(ctx)
	}
	if err := s.checkFile(ctx); err != nil {
		return fmt.Errorf("this ResourceManager is a standby, and applies nothing: %w", err)
	}
	return nil
}

// Lend makes a file a blob of the first administrator's, without copying or reading it.
// It is for an ephemeral cluster. Nodes still check the digest.
func (s *Server) Lend(path, digest string) error {
	active := s.active.Load()
	if active == nil {
		return errors.New("this ResourceManager is a standby")
	}
	return active.Lend(s.owner, path, digest)
}

// Done is closed when the server has stopped serving. Close then says why.
func (s *Server) Done() <-chan struct{} { return s.background.Done() }

// Close stops the ResourceManager. Containers run on, and the next one takes them over.
func (s *Server) Close() error { return s.close() }
