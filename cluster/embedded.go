package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/bobbin-run/bobbin/internal/resource"
	"github.com/bobbin-run/bobbin/internal/usercache"
	"github.com/bobbin-run/bobbin/nodeagent"
	"github.com/bobbin-run/bobbin/rm"
	"github.com/bobbin-run/bobbin/sandbox"
)

const (
	// cacheSize bounds the blobs, compiled modules and environments that embedded clusters keep for one another.
	cacheSize = 20 * resource.GiB
	// logSize bounds a node's logs, and half of it the output of one program. It is
	// large because the disk is the user's own, and the logs go with the cluster.
	logSize = 200 * resource.GiB
)

// An Embedded cluster is a ResourceManager and its nodes inside this process.
// They talk over loopback as any others do, and their containers are real.
type Embedded struct {
	folder  *folder
	manager *rm.Server
	agents  []*nodeagent.Agent
	health  nodeagent.Health // of each node
}

// Start starts a cluster whose nodes and ResourceManager have the given options, and
// returns once the nodes have registered. If the process dies, so do the containers,
// and the next Start removes their files.
func Start(ctx context.Context, nodes int, options nodeagent.Options, manager rm.Options, stores rm.Endpoints) (*Embedded, error) {
	sweep()
	folder, err := newFolder()
	if err != nil {
		return nil, err
	}
	e := &Embedded{folder: folder, health: nodeagent.Health{Interval: healthInterval}}
	options.Log = cmp.Or(options.Log, slog.New(slog.DiscardHandler))
	if err := e.start(ctx, nodes, options, manager, stores); err != nil {
		return nil, errors.Join(fmt.Errorf("start the embedded cluster: %w", cmp.Or(context.Cause(ctx), err)), e.Close())
	}
	return e, nil
}

func (e *Embedded) start(ctx context.Context, nodes int, options nodeagent.Options, manager rm.Options, stores rm.Endpoints) error {
	b, err := newBlueprint(true)
	if err != nil {
		return err
	}
	b.embedded = true
	anyPort := endpoint{host: loopback}
	files := map[string][]byte{}
	if err := b.addManagers(files, Layout{managers: []endpoint{anyPort}}); err != nil {
		return err
	}
	if err := cmp.Or(create(e.folder.Path, files), os.Mkdir(e.path("data"), 0o711)); err != nil {
		return err
	}
	config, err := rm.Load(e.path(ManagerFile))
	if err != nil {
		return err
	}
	config.Endpoints = stores
	cache := usercache.Dir()
	if cache != "" {
		config.CacheDir = filepath.Join(cache, "results")
	}
	done := takeTurn(cache)
	manager.Ephemeral = true
	e.manager, err = rm.Start(ctx, config, manager)
	done()
	if err != nil {
		return err
	}

	clear(files)
	if err := b.addMembers(files, []string{e.manager.Address()}, slices.Repeat([]endpoint{anyPort}, nodes)); err != nil {
		return err
	}
	if err := create(e.folder.Path, files); err != nil {
		return err
	}
	options.Private = append(options.Private, e.folder.Path)
	for number := 1; number <= nodes; number++ {
		config, err := LoadNode(e.path(NodeName(number) + ".yaml"))
		if err != nil {
			return err
		}
		config.Tethered, config.Health = true, e.health
		config.CacheDir, config.Retention.CacheSize = cmp.Or(cache, e.path("cache")), cacheSize
		config.Retention.LogSize = logSize
		config.LogDir = e.path("data", config.Name+"-logs")
		agent, err := nodeagent.Start(ctx, config, options)
		if err != nil {
			return err
		}
		e.agents = append(e.agents, agent)
	}
	return e.checkNodes()
}

// takeTurn keeps a user's clusters from starting in the same millisecond, which
// would give their applications the same ids. No command waits long for its turn:
// the one before it may have been suspended.
func takeTurn(cache string) (done func()) {
	if cache == "" {
		return func() {}
	}
	lock, err := os.OpenFile(filepath.Join(cache, "start.lock"), os.O_RDONLY|os.O_CREATE, 0o600)
	if err != nil {
		return func() {}
	}
	for range 1000 {
		if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB); !errors.Is(err, unix.EWOULDBLOCK) {
			break
		}
		time.Sleep(time.Millisecond)
	}
	return func() { time.AfterFunc(time.Millisecond, func() { _ = lock.Close() }) }
}

func (e *Embedded) path(elements ...string) string {
	return filepath.Join(e.folder.Path, filepath.Join(elements...))
}

// Lend gives the owner a blob that stays where it is, in a file with the given digest.
// That spares each command the copying of what an earlier one has left in the cache.
func (e *Embedded) Lend(path, digest string) error { return e.manager.Lend(path, digest) }

// Address is the URL of the ResourceManager, and so of the web UI.
func (e *Embedded) Address() string { return e.manager.Address() }

// ClientFile is the path of the owner's client file.
func (e *Embedded) ClientFile() string { return e.path(AdminFile) }

// ManagerConfig is the path of the ResourceManager's config.
func (e *Embedded) ManagerConfig() string { return e.path(ManagerFile) }

// Isolation is what the nodes got from the host.
func (e *Embedded) Isolation() sandbox.Isolation { return e.agents[0].Isolation() }

// LogFile is where a node keeps a stream of a container, "stdout" or "stderr", until Close.
func (e *Embedded) LogFile(node, application, container, stream string) string {
	return e.path("data", node+"-logs", application, container, stream)
}

// Done is closed if the ResourceManager stops by itself. Close then says why.
func (e *Embedded) Done() <-chan struct{} { return e.manager.Done() }

// Crash ends a node as the death of its machine would: its containers are killed, and nobody is told.
func (e *Embedded) Crash(node string) error {
	for i, agent := range e.agents {
		if NodeName(i+1) == node {
			return agent.Detach() // Its containers are tethered to it.
		}
	}
	return fmt.Errorf("the cluster has no node %.80q", node)
}

// Close stops every container and daemon, and removes the cluster's files.
func (e *Embedded) Close() error {
	e.folder.awaitVisitors()
	errs := make([]error, len(e.agents))
	var closing sync.WaitGroup
	for i, agent := range e.agents {
		closing.Go(func() { errs[i] = agent.Close() })
	}
	closing.Wait()
	if e.manager != nil {
		errs = append(errs, e.manager.Close())
	}
	return errors.Join(append(errs, e.folder.Remove())...)
}
