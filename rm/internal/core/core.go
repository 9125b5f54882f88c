// Package core is the ResourceManager's state machine: applications, their
// attempts, containers and nodes, around the scheduler.
//
// It does no I/O and has no lock, goroutine, clock or randomness. Its owner sets
// the time, calls methods for what has happened, and then carries out the
// [Effects] that [Core.Advance] returns. The same calls always give the same
// effects, so tests can drive it through any history.
//
// Messages that go in or come out are never changed afterwards, so they can be
// shared with other goroutines. The core checks what depends on its state; the
// shape of a message and the rights of a caller are checked before.
package core

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/rm/internal/scheduler"
	"github.com/bobbin-run/bobbin/rm/internal/state"
	"github.com/bobbin-run/bobbin/rm/queues"
)

// Config is fixed for the life of a Core.
type Config struct {
	NodeTimeout, MasterTimeout, GrantTimeout time.Duration
	// KeepEnded is how many ended applications are remembered.
	KeepEnded int
	// AppsPerUser is how many unended applications a user may have. Zero is no limit.
	AppsPerUser int
	// KeptLog is how many bytes of each log nodes are to hand over.
	KeptLog int64
}

// Core is the state of one cluster.
type Core struct {
	config    Config
	now       time.Time
	timers    timers
	scheduler *scheduler.Scheduler
	cluster   *state.Cluster
	sessions  uint64 // how many this core has handed out, to nodes and masters

	apps     map[string]*application
	byAge    []*application // oldest first
	ended    []*application // in the order in which they ended
	requests map[request]*application
	tenants  map[string]tenant // by user

	nodes     map[string]*node
	nodeRules *state.NodeRules
	keys      map[string][]byte
	usable    usableNodes
	// expected counts the nodes that were present under the previous ResourceManager, and have
	// neither registered again nor been given up. Until it is zero, a node may still report any
	// container.
	expected int
	// lastReturn is when one of those last registered.
	lastReturn time.Time

	leases map[*scheduler.Allocation]*lease

	ledger ledger
	counts Counts

	effects     Effects
	unsaved     unsaved
	staleOrders []*node // nodes whose orders must be computed again
}

// Effects is what the core's owner must do.
type Effects struct {
	// Writes must be stored, in order, and the outcome given to [Core.Saved]
	// before any other call.
	Writes []state.Write
	// Launches are masters to start. Failures go to [Core.LaunchFailed].
	Launches []Launch
	// Changed lists the topics whose long polls should be woken. It may hold one more than once.
	Changed []Topic
	// Waits are those that have just ended, for the metrics.
	Waits []Wait
	// Next is when to call Advance even if nothing happens, or zero.
	Next time.Time
}

// A Topic is something to wait for: one of the constants below, for an
// application's id or a node's name.
type Topic struct {
	Kind TopicKind
	Name string
}

// TopicKind is the kind of a [Topic].
type TopicKind int

// What can be waited for.
const (
	Report TopicKind = iota // of an application
	Events                  // for an application's master
	Orders                  // for a node
)

// A Launch is a master's container, to be started on its node.
type Launch struct {
	Container Container
	Address   string
	Launch    *pb.Launch
}

// Stored is what earlier cores wrote. For a new cluster it is empty.
type Stored struct {
	Cluster      *state.Cluster
	Applications []*state.Application
	Nodes        []*state.Node
	// Checkpoints are keyed by APPLICATION/KEY.
	Checkpoints map[string]*state.Checkpoint
}

// New takes over a cluster. Its first Writes claim a new epoch, and must be
// stored before any call is served.
func New(config Config, queues queues.Config, stored Stored, now time.Time) (*Core, error) {
	sched, err := scheduler.New(queues)
	if err != nil {
		return nil, err
	}
	c := &Core{
		config: config, now: now, scheduler: sched,
		counts:   Counts{Ended: map[pb.ApplicationState]int64{}, Exited: map[pb.ExitReason]int64{}},
		cluster:  &state.Cluster{Id: now.UnixMilli()},
		apps:     map[string]*application{},
		requests: map[request]*application{},
		tenants:  map[string]tenant{},
		nodes:    map[string]*node{},
		leases:   map[*scheduler.Allocation]*lease{},
	}
	c.unsaved.cluster = true
	if stored.Cluster == nil {
		return c, nil
	}
	c.cluster = proto.CloneOf(stored.Cluster)
	c.cluster.Epoch++
	if err := c.recover(stored); err != nil {
		return nil, fmt.Errorf("recover the stored state: %w", err)
	}
	return c, nil
}

// Term identifies this core. A later core of the same cluster has a greater epoch.
func (c *Core) Term() (cluster, epoch int64) { return c.cluster.Id, c.cluster.Epoch }

// LastApplication is the number of the latest application.
func (c *Core) LastApplication() int64 { return c.cluster.LastApplication }

// Kind is that of the scheduler.
func (c *Core) Kind() queues.Kind { return c.scheduler.Kind() }

// SetTime tells the core the time of the calls that follow.
func (c *Core) SetTime(now time.Time) { c.now = now }

// Advance fires the timers that are due, schedules, and returns the effects of
// all calls since the last Advance. If there are Writes, call it again after Saved.
func (c *Core) Advance() Effects {
	c.timers.fire(c.now)
	next := c.schedule()
	c.refreshOrders()
	effects := c.effects
	c.effects = Effects{}
	effects.Writes = c.writes()
	effects.Next = c.timers.next()
	if !next.IsZero() && (effects.Next.IsZero() || next.Before(effects.Next)) { // zero means never
		effects.Next = next
	}
	return effects
}

// schedule carries out the scheduler's decisions and returns when to ask again.
func (c *Core) schedule() time.Time {
	decisions := c.scheduler.Schedule(c.now)
	for _, allocation := range decisions.Granted {
		c.grant(c.newLease(allocation), allocation.Ask)
	}
	for _, allocation := range decisions.Warned {
		c.warn(c.leases[allocation], allocation.Deadline)
	}
	for _, allocation := range decisions.Spared {
		c.warn(c.leases[allocation], time.Time{})
	}
	for _, allocation := range decisions.Killed {
		for _, ctr := range c.leases[allocation].members {
			c.stop(ctr, pb.ExitReason_EXIT_REASON_PREEMPTED, "preempted for a queue or a user that was below its share")
		}
	}
	for _, id := range decisions.Shares {
		if app := c.apps[id]; app != nil && app.session != nil {
			app.session.cursor++
			c.changed(Events, id)
		}
	}
	return decisions.Next
}

func (c *Core) changed(kind TopicKind, name string) {
	c.effects.Changed = append(c.effects.Changed, Topic{kind, name})
}

// newSession returns a number that no core of this cluster has used, since it starts with the
// epoch.
func (c *Core) newSession() uint64 {
	c.sessions++
	return c.epochBase() | c.sessions
}

// epochBase is above every session number and report version that an earlier core can have reached.
func (c *Core) epochBase() uint64 { return uint64(c.cluster.Epoch) << 40 }

// inOrder returns a map's values by key, so that no effect depends on map order.
func inOrder[V any](m map[string]V) []V {
	values := make([]V, 0, len(m))
	for _, key := range slices.Sorted(maps.Keys(m)) {
		values = append(values, m[key])
	}
	return values
}
