package core

import (
	"container/heap"
	"flag"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/bobbin-run/bobbin/rm/internal/refusal"
	"github.com/bobbin-run/bobbin/rm/internal/state"
	"github.com/bobbin-run/bobbin/rm/queues"
)

// The simulation runs the real core among model nodes, masters and clients, on
// a virtual clock. A seed picks the cluster, the work and the faults: messages
// that are lost, repeated and reordered, partitions, crashes of every party, and
// a store that fails. Safety is checked throughout, convergence once faults stop.

var (
	seeds   = flag.Int("seeds", 100, "how many seeds TestSimulation runs")
	oneSeed = flag.Uint64("seed", 0, "replay this seed of TestSimulation, with its trace")
)

func TestSimulation(t *testing.T) {
	t.Parallel()
	if *oneSeed != 0 {
		simulate(t, *oneSeed)
		return
	}
	simulateSeeds(t, 0, uint64(*seeds))
}

// simulateSeeds runs count seeds, after the first skip. Together they must reach every kind of fault and of end.
func simulateSeeds(t *testing.T, skip, count uint64) {
	var mu sync.Mutex
	seen := map[string]int{}
	t.Run("seeds", func(t *testing.T) { // returns once its parallel subtests have ended
		for seed := skip + 1; seed <= skip+count; seed++ {
			t.Run(fmt.Sprint(seed), func(t *testing.T) {
				t.Parallel()
				w := simulate(t, seed)
				mu.Lock()
				defer mu.Unlock()
				for what, n := range w.seen {
					seen[what] += n
				}
			})
		}
	})
	t.Log(seen)
	for _, what := range []string{
		"rm crash", "node crash", "agent restart", "partition", "store failure",
		"adopted task", "later attempt", "FINISHED", "FAILED", "KILLED",
	} {
		if seen[what] == 0 {
			t.Errorf("no seed reached %q", what)
		}
	}
}

func TestSimulationReplays(t *testing.T) {
	t.Parallel()
	for seed := range uint64(20) {
		if a, b := simulate(t, seed+1).trace, simulate(t, seed+1).trace; a != b {
			t.Fatalf("seed %d ran differently the second time", seed+1)
		}
	}
}

const (
	faultPeriod    = 2 * time.Minute
	recoveryPeriod = 20 * time.Minute
	callTimeout    = 2 * time.Second
)

var simConfig = Config{
	NodeTimeout: 15 * time.Second, MasterTimeout: time.Minute, GrantTimeout: 20 * time.Second, KeepEnded: 1000,
}

type world struct {
	t     *testing.T
	seed  uint64
	rand  *rand.Rand
	start time.Time
	now   time.Time
	queue timers
	trace uint64
	seen  map[string]int

	// How likely a message is to be lost or repeated, and a commit to fail, while faults run.
	loss, repeat, storeFailure float64

	queues queues.Config
	core   *Core // nil while the ResourceManager is down
	alarm  time.Time
	disk   map[string]proto.Message

	nodes   []*modelNode
	clients []*modelClient
	started map[string]bool // every container that has ever started
	// latestObeyed is the latest attempt whose calls the core has accepted, by application.
	latestObeyed map[string]int32
}

func simulate(t *testing.T, seed uint64) *world {
	w := &world{
		t: t, seed: seed, rand: rand.New(rand.NewPCG(seed, 0)), start: time.Unix(1_800_000_000, 0),
		seen: map[string]int{}, disk: map[string]proto.Message{},
		started: map[string]bool{}, latestObeyed: map[string]int32{},
	}
	w.now = w.start
	w.loss, w.repeat, w.storeFailure = pick(w, 0, 0.02, 0.2), pick(w, 0, 0.1), pick(w, 0, 0, 0.1)
	half := 50.0
	w.queues = queues.Config{
		Kind: pick(w, queues.FIFO, queues.Fair, queues.Capacity, ""),
		Root: queues.Queue{Queues: []queues.Queue{{Name: "a"}, {Name: "b"}}},
	}
	w.queues.Preemption = new(w.queues.Kind != queues.FIFO && w.chance(0.5))
	if w.queues.Kind == queues.Capacity {
		w.queues.Root.Queues[0].Capacity, w.queues.Root.Queues[1].Capacity = &half, &half
	}
	w.startManager()
	for i := range 1 + w.rand.IntN(4) {
		w.nodes = append(w.nodes, newModelNode(w, fmt.Sprint("n", i)))
	}
	for i := range 1 + w.rand.IntN(6) {
		w.clients = append(w.clients, newModelClient(w, i))
	}
	for range w.rand.IntN(12) {
		w.after(w.upTo(faultPeriod), w.fault)
	}
	for w.faultsRun() || w.unsettled() != "" {
		if w.now.Sub(w.start) > faultPeriod+recoveryPeriod {
			w.failf("no convergence: %s", w.unsettled())
		}
		next := heap.Pop(&w.queue).(timer)
		w.now = next.at
		next.fire()
	}
	return w
}

func (w *world) faultsRun() bool                    { return w.now.Sub(w.start) < faultPeriod }
func (w *world) chance(p float64) bool              { return w.rand.Float64() < p }
func (w *world) faulty(p float64) bool              { return w.faultsRun() && w.chance(p) }
func (w *world) upTo(d time.Duration) time.Duration { return time.Duration(w.rand.Int64N(int64(d))) }
func (w *world) after(d time.Duration, f func())    { w.queue.add(w.now.Add(d), f) }

func pick[T any](w *world, choices ...T) T { return choices[w.rand.IntN(len(choices))] }

func (w *world) logf(format string, args ...any) {
	line := fmt.Sprintf("%10.3f ", w.now.Sub(w.start).Seconds()) + fmt.Sprintf(format, args...)
	hash := fnv.New64()
	fmt.Fprint(hash, w.trace, line)
	w.trace = hash.Sum64()
	if *oneSeed != 0 {
		w.t.Log(line)
	}
}

func (w *world) failf(format string, args ...any) {
	w.t.Fatalf("at %v: %s\nreplay with: go test ./rm/internal/core -run 'TestSimulation$' -seed %d",
		w.now.Sub(w.start), fmt.Sprintf(format, args...), w.seed)
}

func (w *world) note(what, about string) {
	w.seen[what]++
	w.logf("%s %s", what, about)
}

func (w *world) fault() {
	node, outage := pick(w, w.nodes...), w.upTo(pick(w, 2*time.Second, 40*time.Second))
	switch w.rand.IntN(5) {
	case 0, 1:
		w.crashManager(outage)
	case 2:
		w.note("node crash", node.name)
		node.wipe()
		node.restartAgent(outage)
	case 3:
		w.note("agent restart", node.name)
		node.restartAgent(outage)
	case 4:
		w.note("partition", node.name)
		node.cutUntil = w.now.Add(outage)
	}
}

func (w *world) crashManager(outage time.Duration) {
	if w.core != nil {
		w.note("rm crash", "")
		w.core = nil
		w.after(outage, w.startManager)
	}
}

func (w *world) startManager() {
	var stored Stored
	for _, record := range inOrder(w.disk) {
		switch record := record.(type) {
		case *state.Cluster:
			stored.Cluster = record
		case *state.Application:
			stored.Applications = append(stored.Applications, record)
		case *state.Node:
			stored.Nodes = append(stored.Nodes, record)
		}
	}
	var err error
	w.core, err = New(simConfig, w.queues, stored, w.now)
	if err != nil {
		w.failf("start: %v", err)
	}
	w.logf("rm starts")
	w.alarm = time.Time{}
	if !w.settle() {
		w.crashManager(time.Second)
	}
}

// settle does what the service's loop does, and reports whether the first commit succeeded.
func (w *world) settle() (stored bool) {
	c := w.core
	c.SetTime(w.now)
	for first := true; ; first = false {
		effects := c.Advance()
		for _, launch := range effects.Launches {
			w.launch(c, launch)
		}
		if len(effects.Writes) == 0 {
			if err := c.Check(); err != nil {
				w.failf("%v", err)
			}
			w.setAlarm(effects.Next)
			return stored || first
		}
		ok, crash := !w.faulty(w.storeFailure), w.faulty(0.01)
		if (ok && !crash) || (crash && w.chance(0.5)) { // a crash may come before or after the write
			for _, write := range effects.Writes {
				w.disk[write.Key] = write.Value
				if write.Value == nil {
					delete(w.disk, write.Key)
				}
			}
		}
		if crash {
			w.crashManager(w.upTo(5 * time.Second))
			return false
		}
		if !ok {
			w.note("store failure", "")
		}
		stored = stored || first && ok
		c.Saved(ok)
	}
}

func (w *world) setAlarm(at time.Time) {
	if at.IsZero() || w.alarm.After(w.now) && !at.Before(w.alarm) {
		return
	}
	if !at.After(w.now) {
		w.failf("the core asks to be called again at once, for ever")
	}
	w.alarm = at
	w.queue.add(at, func() {
		if w.core != nil && w.alarm.Equal(at) {
			w.settle()
		}
	})
}

// send carries a message to or from a node, or a client if that is nil.
func (w *world) send(node *modelNode, deliver func()) {
	for again := true; again; again = w.faulty(w.repeat) {
		delay := w.upTo(20 * time.Millisecond)
		if w.faulty(w.loss) {
			delay = w.upTo(2 * callTimeout)
		}
		if !w.faulty(w.loss) {
			w.after(delay, func() {
				if node == nil || node.reachable() {
					deliver()
				}
			})
		}
	}
}

var errTimeout = refusal.Unavailable.Errorf("no answer")

// call runs f on the core, any number of times, and then done exactly once.
func call[T any](w *world, from *modelNode, f func(*Core) (T, error), done func(T, error)) {
	answered := false
	answer := func(result T, err error) {
		if !answered {
			answered = true
			done(result, err)
		}
	}
	var nothing T
	w.after(callTimeout, func() { answer(nothing, errTimeout) })
	w.send(from, func() {
		c := w.core
		if c == nil {
			return
		}
		c.SetTime(w.now)
		waiters := c.CommitWaiters()
		result, err := f(c)
		needsCommit := c.CommitWaiters() != waiters
		if !w.settle() && needsCommit {
			result, err = nothing, errTimeout
		}
		if w.core == c {
			w.send(from, func() { answer(result, err) })
		}
	})
}

// launch is the master launcher of one incarnation of the ResourceManager.
func (w *world) launch(c *Core, l Launch) {
	node := w.node(l.Container.Node)
	w.send(node, func() { node.start(l.Container) })
	w.after(callTimeout, func() {
		id := l.Container.ID.String()
		if _, wanted := c.Wanted(id); w.core == c && wanted && !w.started[id] {
			w.launch(c, l)
		}
	})
}

func (w *world) node(name string) *modelNode {
	for _, n := range w.nodes {
		if n.name == name {
			return n
		}
	}
	w.failf("the core names an unknown node %q", name)
	return nil
}

// unsettled names something that is left to do.
func (w *world) unsettled() string {
	if w.core == nil {
		return "the ResourceManager is down"
	}
	for _, client := range w.clients {
		if client.final == nil {
			app, err := w.core.Application(client.id)
			if err != nil {
				return fmt.Sprint(client.request, " is not admitted")
			}
			return fmt.Sprint(client.id, " has not ended: ", strings.Join(app.Why(), " "))
		}
	}
	for _, n := range w.nodes {
		if len(n.apps) > 0 || n.session == 0 {
			return fmt.Sprint("node ", n.name, " is not registered or still holds ", n.apps)
		}
	}
	if len(w.core.apps) != len(w.clients) || len(w.core.leases) > 0 {
		return fmt.Sprintf("%d clients made %d applications, and %d containers are left",
			len(w.clients), len(w.core.apps), len(w.core.leases))
	}
	return ""
}
