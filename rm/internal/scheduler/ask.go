package scheduler

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/bobbin-run/bobbin/internal/resource"
)

// Limits on what one application may ask.
const (
	MaxCount       = 10_000_000        // containers in one ask
	maxAsks        = 100_000           // outstanding
	maxPreferences = 1000              // nodes and racks in one ask
	maxPreferred   = 16 * resource.MiB // the names of those, in all outstanding asks
	maxBlacklist   = 100_000
)

const maxSpareAsks = 1024

// Ask is a request for Count containers of one size.
type Ask struct {
	// ID is not shared with another outstanding ask of the application.
	ID       uint64
	Count    int
	Resource resource.Resource
	// Priority orders an application's own asks, highest first.
	Priority int
	Master   bool
	// Nodes and Racks are preferences, given up after a bounded wait.
	Nodes, Racks []string
	Label        string
	// Gang grants all of the containers together or none.
	Gang bool
	// Patient makes an ask that no known node could hold wait for one. It is
	// for the time after a restart, when nodes are still registering.
	Patient bool
}

type ask struct {
	*shape
	app      *app
	seat     *seat // nil while dormant
	count    int   // still to be granted
	id, seq  uint64
	priority int
	position int32 // in its heap
	parkedAt int32 // in partition.parked
	listedAt int32 // in app.asks
	class    uint8
	state    askState
	wait     wait
	master   bool
	gang     bool
	// overtaken is set once a later ask of the same application is served first.
	overtaken bool
	since     instant // when its wait for a reservation began

	*preference
	reservations []*reservation
	lapsed       []*node // where its reservations ran out, once for each time
}

// A shape is a size of container, on nodes with a label. It never changes, and
// asks and containers share recent ones, which keeps them small.
type shape struct {
	size     vec
	resource resource.Resource
	label    string
}

func (s *Scheduler) shape(r resource.Resource, label string) (*shape, error) {
	size, err := s.vec(r)
	if err != nil {
		return nil, err
	}
	if len(r.Named) > 0 { // a name's dimension may be given to another
		r.Named = maps.Clone(r.Named)
		return &shape{size, r, label}, nil
	}
	const mix = 0x9e3779b97f4a7c15
	recent := &s.scratch.shapes[(uint64(r.Memory)*mix+uint64(r.CPU))*mix>>56]
	if *recent == nil || (*recent).size != size || (*recent).label != label {
		*recent = &shape{size, r, label}
	}
	return *recent, nil
}

type askState uint8

const (
	dormant    askState = iota // its application is held, or the ask is over
	unadmitted                 // a master, over its queue's limit for masters
	active
)

// wait is why an active ask is parked: kept out of the search until something
// happens that may help it. An ask whose class fits nowhere needs no parking.
type wait uint8

const (
	notParked   wait = iota
	forRoom          // the nodes with room are blacklisted, or too few for the gang
	forLimit         // a maximum leaves room for its class, but not for it
	forMasters       // placing this master would leave no room for its tasks
	forLocality      // its preferred nodes are full
)

func compareAsks(a, b *ask) int {
	return cmp.Or(cmp.Compare(b.priority, a.priority), cmp.Compare(a.seq, b.seq))
}

func (k *ask) before(o *ask) bool { return compareAsks(k, o) < 0 }

// batch is how many containers the next grant is for, and need their sum.
func (k *ask) batch() int {
	if k.gang {
		return k.count
	}
	return 1
}

func (k *ask) need() vec { return vec{}.plus(&k.size, k.batch()) }

func (k *ask) classBit() classSet { return 1 << k.class }

// Ask adds a request, or refuses one that no node or queue could ever hold.
// While there are no nodes at all, it waits.
func (s *Scheduler) Ask(id string, spec Ask) error {
	a, err := s.app(id)
	if err != nil {
		return err
	}
	if err := a.checkForm(spec); err != nil {
		return err
	}
	patient := spec.Patient || len(s.nodes) == 0
	if patient {
		if err := s.learn(namesIn(spec.Resource)); err != nil {
			return err
		}
	}
	shape, err := s.shape(spec.Resource, spec.Label)
	if err != nil {
		return err
	}
	s.seq++
	k := s.newAsk()
	*k = ask{
		shape: shape, id: spec.ID, seq: s.seq, app: a, count: spec.Count, priority: spec.Priority,
		master: spec.Master, gang: spec.Gang && spec.Count > 1,
	}
	if err := s.checkAsk(k, patient); err != nil {
		return err
	}
	if len(spec.Nodes)+len(spec.Racks) > 0 {
		k.preference = &preference{nodes: slices.Clone(spec.Nodes), racks: slices.Clone(spec.Racks)}
	}
	a.asks.add(k)
	if a.running {
		s.submit(k)
	}
	return nil
}

// newAsk returns an ask to overwrite. One that has just ended is still in the
// cache, and makes no garbage.
func (s *Scheduler) newAsk() *ask {
	spare := s.scratch.asks
	if len(spare) == 0 {
		return new(ask)
	}
	s.scratch.asks = spare[:len(spare)-1]
	return spare[len(spare)-1]
}

func (a *app) checkForm(spec Ask) error {
	switch {
	case spec.Count < 1 || spec.Count > MaxCount:
		return fmt.Errorf("an ask is for 1 to %d containers, not %d", MaxCount, spec.Count)
	case spec.Master && spec.Count > 1:
		return errors.New("an ask for a master is for one container")
	case len(spec.Nodes)+len(spec.Racks) > maxPreferences:
		return fmt.Errorf("an ask prefers at most %d nodes and racks", maxPreferences)
	case a.asks.preferred+footprint(spec.Nodes, spec.Racks) > maxPreferred:
		return fmt.Errorf("the nodes and racks that an application's outstanding asks prefer are limited to %v; ask for several containers in each", maxPreferred)
	case len(a.asks.list) >= maxAsks:
		return fmt.Errorf("an application has at most %d asks outstanding; ask for several containers in each", maxAsks)
	case a.asks.find(spec.ID) != nil:
		return fmt.Errorf("ask %d is still outstanding; give each ask its own id", spec.ID)
	}
	return nil
}

// Cancel lowers an ask's count, or ends it if count is not positive. An ask that
// is over already is left alone, since a cancellation can cross a grant.
func (s *Scheduler) Cancel(id string, askID uint64, count int) {
	a := s.apps[id]
	if a == nil {
		return
	}
	k := a.asks.find(askID)
	if k == nil {
		return
	}
	if count <= 0 || count > k.count {
		count = k.count
	}
	for k.gang && len(k.reservations) > 0 {
		s.unreserve(k.reservations[0])
	}
	s.reduce(k, count)
	if k.state == active {
		k.unpark()
	}
}

// CancelAll ends every ask of an application.
func (s *Scheduler) CancelAll(id string) {
	if a := s.apps[id]; a != nil {
		for _, k := range a.asks.sorted() {
			s.reduce(k, k.count)
		}
	}
}

// reduce takes count containers off an ask.
func (s *Scheduler) reduce(k *ask, count int) {
	s.changed = true
	if count == k.count {
		s.withdraw(k)
		k.count = 0
		k.app.asks.remove(k)
		// Lists that are pruned lazily may still hold an ask with preferences.
		if k.preference == nil && len(s.scratch.asks) < maxSpareAsks {
			s.scratch.asks = append(s.scratch.asks, k)
		}
		return
	}
	k.count -= count
	if k.state == active {
		k.seat.countPending(k, -count)
	}
	for len(k.reservations) > k.count {
		s.unreserve(k.reservations[len(k.reservations)-1])
	}
}

// submit brings a dormant ask into its application's queue.
func (s *Scheduler) submit(k *ask) {
	k.seat, s.changed = k.app.seat(s.partition(k.label)), true
	if !k.master {
		s.activate(k)
		return
	}
	k.state = unadmitted
	leaf := k.seat.leaf()
	leaf.unadmitted.push(entry{k.app.Priority, k.app.seq, k})
	s.reconsiderMasters(leaf)
}

func (s *Scheduler) activate(k *ask) {
	t, p := k.seat, k.seat.partition
	k.state, k.wait, k.class = active, notParked, uint8(p.classify(&k.size))
	p.classes[k.class].asks++
	t.countPending(k, k.count)
	t.offer(k)
	s.notePreferences(k)
	s.fresh, s.changed = append(s.fresh, k), true
}

// withdraw makes an ask dormant.
func (s *Scheduler) withdraw(k *ask) {
	t := k.seat
	switch k.state {
	case dormant:
		return
	case unadmitted:
		t.leaf().unadmitted.remove(k)
	case active:
		for len(k.reservations) > 0 {
			s.unreserve(k.reservations[0])
		}
		k.unpark()
		t.retract(k)
		t.countPending(k, -k.count)
		t.partition.classes[k.class].asks--
		if t.waiting == 0 && k.preference != nil {
			t.byNode = nil
		}
	}
	if k.master {
		s.reconsiderMasters(t.leaf())
	}
	k.state, k.seat = dormant, nil
}
