package scheduler

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/bobbin-run/bobbin/internal/resource"
	"github.com/bobbin-run/bobbin/rm/queues"
)

// The properties run from a fixed seed. To explore, pass -rapid.seed=0 for a
// random one, and a large -rapid.checks.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	m.Run()
}

var leaves = []string{"root.a", "root.p.b", "root.p.c", "root.d"}

func maybe[T any](t *rapid.T, name string, values ...T) *T {
	if i := rapid.IntRange(-len(values), len(values)-1).Draw(t, name); i >= 0 {
		return &values[i]
	}
	return nil
}

func pick[T any](t *rapid.T, name string, values ...T) T {
	return rapid.SampledFrom(values).Draw(t, name)
}

func drawConfig(t *rapid.T) queues.Config {
	c := queues.Config{Kind: pick(t, "kind", "", queues.Fair, queues.Capacity, queues.FIFO)}
	c.Preemption = new(c.Kind != queues.FIFO && pick(t, "preemption", true, false))
	queue := func(name string, children ...queues.Queue) queues.Queue {
		q := queues.Queue{Name: name, Queues: children, MaxRunningApps: maybe(t, "max running", 2, 3)}
		q.Max.CPU = maybe(t, "max", 6*resource.Core, 9*resource.Core)
		switch c.Kind {
		case "", queues.Fair:
			q.Weight, q.Min.CPU = maybe(t, "weight", 0.0, 2, 5), maybe(t, "min", 2*resource.Core, 5*resource.Core)
			q.Policy = pick(t, "policy", "", "", queues.PolicyDRF, queues.PolicyFIFO, queues.PolicyUsers)
		case queues.Capacity:
			q.Capacity, q.MaxCapacity = maybe(t, "capacity", 0.0, 10, 40), maybe(t, "max capacity", 60.0, 90)
			q.MinUserLimitPercent, q.UserLimitFactor = maybe(t, "user percent", 25.0), maybe(t, "user factor", 1.0)
		}
		return q
	}
	c.Root.Queues = []queues.Queue{queue("a"), queue("p", queue("b"), queue("c")), queue("d")}
	c.Root.Queues[2].Capacity, c.Root.Queues[1].Queues[1].Capacity = nil, nil
	return c
}

func drawSize(t *rapid.T) resource.Resource {
	r := resource.Resource{
		Memory: pick[resource.Bytes](t, "memory", 1, 1, 2, 5) * resource.GiB,
		CPU:    pick[resource.CPU](t, "cpu", 1000, 1000, 500, 2000, 3000),
	}
	if rapid.IntRange(0, 9).Draw(t, "gpu") == 9 {
		r.Named = map[string]int64{"gpu": 1}
	}
	return r
}

// A world drives two schedulers with the same random events. The second is there
// to show that decisions depend on nothing else.
type world struct {
	t         *rapid.T
	s, twin   *Scheduler
	now, next time.Time
	nodes     []Node
	apps      []string
	held      []*Allocation
	twinOf    map[*Allocation]*Allocation
	ids       uint64
	grants    int
	kills     int
}

func newWorldWith(t *rapid.T, c queues.Config) *world {
	w := &world{t: t, now: time.Unix(0, 0), twinOf: map[*Allocation]*Allocation{}}
	var err error
	if w.s, err = New(c); err != nil {
		t.Fatal(err)
	}
	w.twin, _ = New(c)
	for i := range rapid.IntRange(1, 5).Draw(t, "nodes") {
		w.nodes = append(w.nodes, Node{Name: fmt.Sprint("n", i), Rack: fmt.Sprint("r", i%2), Capacity: resource.Resource{
			Memory: pick[resource.Bytes](t, "memory", 8, 16) * resource.GiB,
			CPU:    pick[resource.CPU](t, "cpu", 3, 4, 8) * resource.Core,
			Named:  map[string]int64{"gpu": int64(i % 2)},
		}})
		w.setNode(w.nodes[i])
	}
	return w
}

func newWorld(t *rapid.T) *world {
	w := newWorldWith(t, drawConfig(t))
	// Some worlds start with every class taken, so that sizes share classes.
	if pick(t, "crowded classes", false, true) {
		w.both(func(s *Scheduler) error { return s.AddApp(App{ID: "sizes", Queue: "root.a"}) })
		for i := range maxClasses - 1 {
			ask := Ask{
				ID: uint64(i), Count: 1, Patient: true,
				Resource: resource.Resource{Memory: resource.Bytes(20+i) * resource.GiB},
			}
			w.both(func(s *Scheduler) error { return s.Ask("sizes", ask) })
		}
	}
	return w
}

// both applies an event, which may be refused, and reports whether it was taken.
func (w *world) both(event func(*Scheduler) error) bool {
	err := event(w.s)
	if other := event(w.twin); fmt.Sprint(err) != fmt.Sprint(other) {
		w.t.Fatalf("the same event gave %v and %v", err, other)
	}
	return err == nil
}

func (w *world) setNode(n Node) { w.both(func(s *Scheduler) error { return s.SetNode(n) }) }

func (w *world) addApp(t *rapid.T) (string, bool) {
	w.ids++
	spec := App{
		ID: fmt.Sprint("app", w.ids), User: pick(t, "user", "ana", "bo"),
		Queue: pick(t, "queue", leaves...), Submitted: w.now,
	}
	if !w.both(func(s *Scheduler) error { return s.AddApp(spec) }) {
		return "", false
	}
	w.apps = append(w.apps, spec.ID)
	return spec.ID, true
}

func (w *world) ask(id string, ask Ask) bool {
	w.ids++
	ask.ID = w.ids
	return w.both(func(s *Scheduler) error { return s.Ask(id, ask) })
}

func (w *world) release(c *Allocation) {
	w.s.Release(c)
	w.twin.Release(w.twinOf[c])
	w.held = without(w.held, c)
}

func (w *world) heldBy(id string) []*Allocation {
	return slices.DeleteFunc(slices.Clone(w.held), func(c *Allocation) bool { return c.App != id })
}

func (w *world) end(id string) {
	w.both(func(s *Scheduler) error { s.RemoveApp(id); return nil })
	w.apps = without(w.apps, id)
}

// schedule calls Schedule and checks what must hold after every call.
func (w *world) schedule() Decisions {
	d, twin := w.s.Schedule(w.now), w.twin.Schedule(w.now)
	describe := func(d Decisions) string {
		key := func(c *Allocation) string { return fmt.Sprint(c.App, c.Ask, c.Node) }
		return fmt.Sprint(summary(d.Granted, key), summary(d.Warned, key), summary(d.Killed, key), d.Shares, d.Next)
	}
	if describe(d) != describe(twin) {
		w.t.Fatalf("the same events gave\n%s\n%s", describe(d), describe(twin))
	}
	for i, c := range d.Granted {
		w.held, w.twinOf[c] = append(w.held, c), twin.Granted[i]
	}
	w.next, w.grants, w.kills = d.Next, w.grants+len(d.Granted), w.kills+len(d.Killed)
	if err := w.s.Check(); err != nil {
		w.t.Fatal(err)
	}
	for _, c := range d.Granted {
		w.checkLimits(c)
	}
	for _, c := range d.Killed {
		if c.Deadline.IsZero() || c.Deadline.After(w.now) {
			w.t.Fatalf("%s lost a container without its grace period", c.App)
		}
	}
	for _, id := range w.apps {
		why := strings.Join(w.s.Why(id, w.now), " ")
		a := w.s.apps[id]
		waits := !a.running || len(a.asks.list) > 0
		if (why != "") != waits || strings.Contains(why, "about to") || strings.Contains(why, "%!") {
			w.t.Fatalf("%s has %d asks, and its reason is %q", id, len(a.asks.list), why)
		}
		for _, ask := range w.s.apps[id].asks.list {
			if ask.wait != forLocality {
				continue
			}
			n := w.s.nodes[ask.nodes[0]]
			usable := n != nil && n.partition == ask.owner.partition && ask.app.mayUse(n)
			hasRoom := usable && n.unreserved.covers(&ask.size) && ask.blockingAccount() == nil
			if ask.relaxAt <= w.s.now || hasRoom {
				w.t.Fatalf("%s holds out for a node that has room, or for too long", id)
			}
		}
	}
	return d
}

// checkLimits sums the containers afresh, for a new one's node and queues.
func (w *world) checkLimits(fresh *Allocation) {
	n := fresh.node
	if !fresh.app.mayUse(n) {
		w.t.Fatalf("%s was given %s, which it may not use", fresh.App, n.name)
	}
	fits := func(what string, limit vec, counts func(*Allocation) bool) {
		for _, c := range w.held {
			if c != fresh && counts(c) {
				limit.add(&c.size, -1)
			}
		}
		if !limit.covers(&fresh.size) {
			w.t.Fatalf("a container of %s takes %s over its limit", fresh.App, what)
		}
	}
	fits(n.name, n.capacity, func(c *Allocation) bool { return c.node == n })
	for q := fresh.app.queue; q != nil; q = q.parent {
		fits(q.path, q.ceiling(n.partition.label, &n.partition.total), func(c *Allocation) bool {
			return c.node.partition == n.partition && q.contains(c.app.queue)
		})
	}
}

// advance lets time pass, calling Schedule when it asks to be called.
func (w *world) advance(by time.Duration, killed func(*Allocation)) {
	end := w.now.Add(by)
	for calls := 0; ; calls++ {
		d := w.schedule()
		for _, c := range d.Killed {
			killed(c)
		}
		switch {
		case calls > 1000:
			w.t.Fatal("the scheduler does not come to rest")
		case len(d.Killed) > 0:
		case !w.next.IsZero() && w.next.Before(end):
			w.now = w.next
		case w.now.Before(end):
			w.now = end
		default:
			return
		}
	}
}

// Whatever happens, in any order: the sums are right, no limit is exceeded, and nothing that fits
// waits without a reason.
func TestAnyHistoryIsSafe(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t)
		withApp := func(action func(*rapid.T, string)) func(*rapid.T) {
			return func(t *rapid.T) {
				if len(w.apps) == 0 {
					w.addApp(t)
				}
				action(t, pick(t, "app", w.apps...))
			}
		}
		ask := withApp(func(t *rapid.T, id string) {
			ask := Ask{
				Count: rapid.IntRange(1, 9).Draw(t, "count"), Resource: drawSize(t),
				Priority: pick(t, "priority", 0, 0, 1),
			}
			switch pick(t, "sort", "plain", "plain", "gang", "local", "master", "label") {
			case "gang":
				ask.Gang = true
			case "local":
				ask.Nodes = []string{pick(t, "node", w.nodes...).Name}
			case "master":
				ask.Master, ask.Count = true, 1
			case "label":
				ask.Label = "ssd"
			}
			w.ask(id, ask)
		})
		wait := func(t *rapid.T) {
			w.advance(pick(t, "wait", time.Second, 6*time.Second, 70*time.Second), func(c *Allocation) {
				if pick(t, "dies at once", true, false) {
					w.release(c)
				}
			})
		}
		t.Repeat(map[string]func(*rapid.T){
			"":    func(*rapid.T) { w.schedule() },
			"ask": ask, "ask again": ask, "wait": wait, "wait again": wait,
			"job": func(t *rapid.T) {
				if id, ok := w.addApp(t); ok {
					w.ask(id, Ask{Count: 30, Resource: drawSize(t)})
				}
			},
			"release": func(t *rapid.T) {
				if len(w.held) > 0 {
					w.release(w.held[rapid.IntRange(0, len(w.held)-1).Draw(t, "container")])
				}
			},
			"change app": withApp(func(t *rapid.T, id string) {
				queue, node := pick(t, "queue", leaves...), pick(t, "node", w.nodes...).Name
				askID := rapid.Uint64Range(0, w.ids).Draw(t, "ask")
				switch pick(t, "change", "end", "move", "priority", "blacklist", "cancel") {
				case "end":
					w.end(id)
				case "move":
					w.both(func(s *Scheduler) error { return s.UpdateApp(id, queue, s.apps[id].Priority) })
				case "priority":
					w.both(func(s *Scheduler) error { return s.UpdateApp(id, s.apps[id].queue.path, int(askID%3)-1) })
				case "blacklist":
					w.both(func(s *Scheduler) error { return s.SetBlacklist(id, []string{node}) })
				case "cancel":
					w.both(func(s *Scheduler) error { s.Cancel(id, askID, int(askID%2)); return nil })
				}
			}),
			"change cluster": func(t *rapid.T) {
				n := pick(t, "node", w.nodes...)
				switch pick(t, "change", "restore", "away", "label", "shrink", "remove", "reload") {
				case "away":
					n.Unavailable = "unhealthy"
				case "label":
					n.Label = "ssd"
				case "shrink":
					n.Capacity.CPU /= 2
				case "remove":
					w.both(func(s *Scheduler) error { s.RemoveNode(n.Name); return nil })
					w.held = slices.DeleteFunc(w.held, func(c *Allocation) bool { return c.Node == n.Name })
					return
				case "reload":
					c := drawConfig(t)
					w.both(func(s *Scheduler) error { return s.Reconfigure(c) })
				}
				w.setNode(n)
			},
		})
	})
}

// Every job that is admitted finishes, whether or not it declares its tasks.
func TestEverythingFeasibleFinishes(t *testing.T) {
	type job struct {
		App
		left    int
		started bool
	}
	rapid.Check(t, func(t *rapid.T) {
		w, jobs := newWorld(t), map[string]*job{}
		w.both(func(s *Scheduler) error { s.RemoveApp("sizes"); return nil })
		for i := range rapid.IntRange(2, 8).Draw(t, "jobs") {
			j := &job{left: rapid.IntRange(1, 6).Draw(t, "tasks"), App: App{
				ID: fmt.Sprint("job", i), User: pick(t, "user", "ana", "bo"),
				Queue: pick(t, "queue", leaves...), Task: drawSize(t),
				Master: resource.Resource{Memory: resource.GiB, CPU: pick[resource.CPU](t, "master", 100, 1000)},
			}}
			if pick(t, "gang", false, false, true) {
				j.Gang = j.left
			}
			spec := j.App
			if w.s.CheckApp(spec) != nil {
				continue
			}
			if !pick(t, "declared", true, false) {
				spec.Task, spec.Gang = resource.Resource{}, 0
			}
			w.both(func(s *Scheduler) error { return s.AddApp(spec) })
			w.apps, jobs[j.ID] = append(w.apps, j.ID), j
			w.ask(j.ID, Ask{Count: 1, Master: true, Resource: j.Master})
		}
		restart := func(c *Allocation) { // any loss costs the whole attempt
			if j := jobs[c.App]; slices.Contains(w.held, c) {
				for _, c := range w.heldBy(j.ID) {
					w.release(c)
				}
				j.started = false
				w.both(func(s *Scheduler) error { s.CancelAll(j.ID); return nil })
				w.ask(j.ID, Ask{Count: 1, Master: true, Resource: j.Master})
			}
		}
		for step := 0; len(w.apps) > 0; step++ {
			if step == 400 {
				t.Fatalf("%v never finish: %s", w.apps, w.s.Why(w.apps[0], w.now))
			}
			w.advance(10*time.Second, restart)
			for _, c := range slices.Clone(w.held) {
				switch j := jobs[c.App]; {
				case c.Master && !j.started:
					j.started = true
					if !w.ask(j.ID, Ask{Count: j.left, Gang: j.Gang > 0, Resource: j.Task}) {
						t.Fatalf("%s was admitted, and its tasks were refused", j.ID)
					}
				case !c.Master:
					w.release(c)
					j.left--
					if j.left == 0 {
						w.end(j.ID)
						w.release(w.heldBy(j.ID)[0])
					}
				}
			}
		}
	})
}

// With endless demand and tasks that never end, preemption comes to a stop.
func TestPreemptionSettles(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t)
		again := func(c *Allocation) { w.release(c) }
		for range rapid.IntRange(2, 6).Draw(t, "jobs") {
			if id, ok := w.addApp(t); ok {
				w.ask(id, Ask{Count: 10_000, Resource: drawSize(t)})
			}
			w.advance(pick(t, "gap", 0, time.Minute), again)
		}
		w.advance(time.Hour, again)
		before := w.kills
		w.advance(time.Hour, again)
		if w.kills > before {
			t.Fatalf("%d containers were killed in the second hour", w.kills-before)
		}
	})
}

// Where all tasks are alike, masters that obey Share come to rest, and what they
// give never comes straight back.
func TestGivingBackSettles(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t)
		w.both(func(s *Scheduler) error { s.RemoveApp("sizes"); return nil })
		size := drawSize(t)
		round := func() (given int) {
			w.advance(giveBackBackoff, w.release)
			for _, id := range w.apps {
				for held := w.heldBy(id); overShare(w.s, id, held); held = w.heldBy(id) {
					given++
					w.release(held[len(held)-1])
					w.advance(0, w.release)
				}
			}
			return given
		}
		for range rapid.IntRange(2, 6).Draw(t, "jobs") {
			if id, ok := w.addApp(t); ok {
				w.ask(id, Ask{Count: 10_000, Resource: size})
			}
			round()
		}
		for range 30 {
			round()
		}
		if given := round() + round(); given > 0 {
			t.Fatalf("%d containers were still being given back after five minutes", given)
		}
		for _, x := range w.apps {
			for _, y := range w.apps {
				q := w.s.apps[x].queue
				otherUser := q.sharesByUser() && w.s.apps[x].User != w.s.apps[y].User
				if q.order == byArrival || q != w.s.apps[y].queue || !w.s.apps[y].running || otherUser {
					continue
				}
				// Where containers divide the nodes badly, shares are overestimated.
				more, fewer := w.heldBy(x), w.heldBy(y)
				if len(more) > len(fewer)+1 && !w.s.apps[x].accounts[0].withinShare(more[0].owner.used) {
					t.Fatalf("in %s, %s is above its share with %d containers, and %s has %d",
						q.path, x, len(more), y, len(fewer))
				}
			}
		}
	})
}
