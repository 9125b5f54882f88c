package nodeagent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/bobbin-run/bobbin/internal/rpc"
	"github.com/bobbin-run/bobbin/nodeagent/internal/cache"
	"github.com/bobbin-run/bobbin/nodeagent/internal/containers"
	"github.com/bobbin-run/bobbin/nodeagent/internal/health"
	"github.com/bobbin-run/bobbin/nodeagent/internal/logs"
	"github.com/bobbin-run/bobbin/nodeagent/tracker"
	"github.com/bobbin-run/bobbin/sandbox"
)

const (
	// tidyInterval is the longest time between two checks of the logs and the cache against their limits.
	tidyInterval = 10 * time.Minute
	// pausePerLog spaces those checks. It is far more than it takes to measure one container's logs.
	pausePerLog = 3 * time.Millisecond
	// lastLogsTimeout is how long a node that leaves spends on uploading logs.
	lastLogsTimeout = 10 * time.Second
)

// An Agent is a running NodeManager. End it with Close, Leave or Detach; only the
// first of those calls does anything.
type Agent struct {
	config  Config
	options Options
	log     *slog.Logger
	address string

	runtime    *sandbox.Runtime
	member     *rpc.Member
	cache      *cache.Cache
	logs       logs.Store
	sweeper    *logs.Sweeper
	uploader   *logs.Uploader
	health     *health.Checker
	containers *containers.Manager
	tracker    *tracker.Tracker
	listener   net.Listener
	handler    http.Handler
	// closers undo the set-up, when called last to first.
	closers []func() error

	running context.Context // its cause is why the agent cannot go on
	halt    context.CancelCauseFunc
	loops   sync.WaitGroup
	ending  sync.Once
}

var errEnded = errors.New("the agent was ended")

// Start adopts what an earlier agent left in the data folder, and returns once
// the node is registered. It waits for a ResourceManager that is away until ctx
// ends; after that ctx has no effect.
func Start(ctx context.Context, config Config, options Options) (*Agent, error) {
	if err := config.Validate(); err != nil {
		return nil, err
	}
	a := &Agent{config: config.withDefaults(), options: options, log: cmp.Or(options.Log, slog.New(slog.DiscardHandler))}
	a.log = a.log.With("node", config.Name)
	a.running, a.halt = context.WithCancelCause(context.Background())
	steps := []func(context.Context) error{a.openFolders, a.openRuntime, a.checkDevices, a.listen, a.enrol, a.assemble, a.register}
	for _, step := range steps {
		if err := step(ctx); err != nil {
			if errors.Is(err, tracker.ErrDismissed) {
				a.containers.Evacuate(false)
			}
			return nil, errors.Join(err, a.Detach())
		}
	}
	a.log.Info("registered", "address", a.address, "offers", a.config.Resources.String(), "isolation", a.Isolation())
	a.loops.Go(a.report)
	a.loops.Go(a.watchHealth)
	a.loops.Go(a.tidy)
	a.loops.Go(func() { a.uploader.Run(a.running, a.member.Manager, a.containers.IsLive) })
	a.loops.Go(func() { a.member.KeepFresh(a.running, a.log) })
	return a, nil
}

// Isolation is what the node got: [sandbox.Cgroup] or [sandbox.Monitor].
func (a *Agent) Isolation() sandbox.Isolation { return a.runtime.Isolation() }

// Address is the URL at which the cluster reaches the node.
func (a *Agent) Address() string { return a.address }

// Wait returns nil when ctx ends or the agent is ended. It returns an error when
// the agent cannot go on: its listener has failed, or the ResourceManager has
// dismissed the node, whose containers have then been stopped.
func (a *Agent) Wait(ctx context.Context) error {
	select {
	case <-ctx.Done():
	case <-a.running.Done():
		if err := context.Cause(a.running); !errors.Is(err, errEnded) {
			return err
		}
	}
	return nil
}

// Close is for a cluster that ends as a whole. It stops every container, removes
// the applications' files and temporary paths, and unregisters the node.
func (a *Agent) Close() error { return a.end(func() { a.evacuate(true) }) }

// Leave is Close for a node whose applications go on elsewhere, and so still need
// their temporary paths.
func (a *Agent) Leave() error { return a.end(func() { a.evacuate(false) }) }

// Detach leaves the containers running, for the next agent on the same data folder.
func (a *Agent) Detach() error { return a.end(func() {}) }

func (a *Agent) evacuate(applicationsEnd bool) {
	a.containers.Evacuate(applicationsEnd)
	a.stopLoops()
	ctx, cancel := context.WithTimeout(context.Background(), lastLogsTimeout)
	defer cancel()
	if err := a.uploader.Flush(ctx, a.member.Manager); err != nil {
		a.log.Info("some logs are not in the history", "error", rpc.Message(err))
	}
	// A ResourceManager that is not told finds out by the node's silence.
	if err := a.tracker.Unregister(); err != nil {
		a.log.Info("could not unregister", "error", rpc.Message(err))
	}
}

func (a *Agent) end(first func()) (err error) {
	a.ending.Do(func() {
		first()
		a.stopLoops()
		for _, closer := range slices.Backward(a.closers) {
			err = errors.Join(err, closer())
		}
	})
	return err
}

func (a *Agent) stopLoops() {
	a.halt(errEnded)
	a.loops.Wait()
}

func (a *Agent) report() {
	if err := a.tracker.Run(a.running); err != nil {
		a.containers.Evacuate(false)
		a.halt(err)
	}
}

func (a *Agent) watchHealth() {
	ticker := time.NewTicker(a.config.Health.Interval)
	defer ticker.Stop()
	for {
		select {
		case <-a.running.Done():
			return
		case <-ticker.C:
			a.checkHealth(a.running, true)
		}
	}
}

// Problem says why the node takes no new work. It is empty while the node is healthy.
func (a *Agent) Problem() string { return a.containers.Problem() }

func (a *Agent) checkHealth(ctx context.Context, sync bool) {
	problem := a.health.Check(ctx, sync)
	if ctx.Err() != nil {
		return
	}
	changed := a.containers.SetProblem(problem)
	if changed && problem != "" {
		a.log.Warn("unhealthy, so it gets no new work", "problem", problem)
	} else if changed {
		a.log.Info("healthy again")
	}
}

func (a *Agent) tidy() {
	for {
		select {
		case <-a.running.Done():
			return
		case <-a.containers.Ends():
		case <-time.After(min(tidyInterval, max(a.logs.MaxAge, time.Second))):
			a.cache.Trim()
		}
		kept, err := a.sweeper.Expire(time.Now(), a.containers.IsLive, a.containers.Holds)
		if err != nil {
			a.log.Warn("could not remove old logs", "error", err)
		}
		// With many logs and short containers, keep the sweeps to a small share of the time.
		// The pause depends on the logs that are left, and not on how long this sweep took:
		// a slow sweep would then cause a long pause, and so an even larger backlog.
		select {
		case <-a.running.Done():
		case <-time.After(time.Duration(kept) * pausePerLog):
		}
	}
}

// Purge kills the containers that a dead agent left in its data folder, and
// removes their applications' files and temporary paths. It needs no
// ResourceManager, and fails if an agent is using the folder.
func Purge(dataDir string) error {
	if _, err := os.Stat(dataDir); errors.Is(err, os.ErrNotExist) {
		return nil
	}
	a := &Agent{config: Config{DataDir: dataDir, Isolation: sandbox.Auto}.withDefaults(), log: slog.New(slog.DiscardHandler)}
	a.running, a.halt = context.WithCancelCause(context.Background())
	for _, step := range []func(context.Context) error{a.openFolders, a.openRuntime, a.removeLeftovers} {
		if err := step(a.running); err != nil {
			return fmt.Errorf("purge %s: %w", dataDir, errors.Join(err, a.Detach()))
		}
	}
	return a.Detach()
}

func (a *Agent) removeLeftovers(context.Context) error {
	err := a.openContainers(containers.Config{})
	if err == nil {
		a.containers.Evacuate(true)
	}
	return err
}
