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

// maxFreeAsks bounds the ended asks that are kept for reuse.
const maxFreeAsks = 1024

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
	// Leasable lets [Scheduler.Extend] serve it, unless it is a gang or has preferences.
	Leasable bool
	// Patient makes an ask that no known node could hold wait, rather than be refused. It is for
	// the time after a restart, when nodes are still registering.
	Patient bool
}

// A pendingAsk is an [Ask] that still has containers to be granted.
type pendingAsk struct {
	*shape
	app      *app
	owner    *appAccount // nil while dormant
	count    int         // still to be granted
	id, seq  uint64
	priority int
	position int32 // its index in the heap that holds it
	parkedAt int32 // its index in partition.parked
	listedAt int32 // its index in app.asks
	class    uint8
	state    askState
	wait     wait
	master   bool
	gang     bool
	leasable bool
	// overtaken is set once a later ask of the same application is served first.
	overtaken bool
	since     instant // when its wait for a reservation began

	*preference
	reservations []*reservation
	expiredOn    []*node // the nodes where its reservations expired, once for each time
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
	if len(r.Named) > 0 { // not cached, since a name's dimension may later go to another name
		r.Named = maps.Clone(r.Named)
		return &shape{size, r, label}, nil
	}
	// Multiplicative hashing: the top byte picks one of the 256 places in the cache.
	const golden = 0x9e3779b97f4a7c15
	hash := (uint64(r.Memory)*golden + uint64(r.CPU)) * golden
	recent := &s.scratch.shapes[hash>>56]
	if *recent == nil || (*recent).size != size || (*recent).label != label {
		*recent = &shape{size, r, label}
	}
	return *recent, nil
}

type askState uint8

const (
	dormant    askState = iota // its application is not runnable, or the ask has ended
	unadmitted                 // a master, over its claimant's limit for masters
	active
)

// wait is why an active ask is parked, which means kept out of the search until something happens
// that may help it. An ask whose class fits on no node is not parked: the search skips it anyway.
type wait uint8

const (
	notParked   wait = iota
	forRoom          // the nodes with room are blacklisted, or too few for the gang
	forLimit         // a maximum leaves room for its class, but not for it
	forMasters       // placing this master would leave no room for its tasks
	forLocality      // its preferred nodes are full
)

func compareAsks(a, b *pendingAsk) int {
	return cmp.Or(cmp.Compare(b.priority, a.priority), cmp.Compare(a.seq, b.seq))
}

func (ask *pendingAsk) before(o *pendingAsk) bool { return compareAsks(ask, o) < 0 }

// batch is how many containers the ask's next grant is for: one, or the whole gang.
func (ask *pendingAsk) batch() int {
	if ask.gang {
		return ask.count
	}
	return 1
}

// need is what the ask's next grant amounts to.
func (ask *pendingAsk) need() vec { return vec{}.plus(&ask.size, ask.batch()) }

func (ask *pendingAsk) classBit() classSet { return 1 << ask.class }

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
		if err := s.registerNames(namesIn(spec.Resource)); err != nil {
			return err
		}
	}
	shape, err := s.shape(spec.Resource, spec.Label)
	if err != nil {
		return err
	}
	s.seq++
	ask := s.newAsk()
	*ask = pendingAsk{
		shape: shape, id: spec.ID, seq: s.seq, app: a, count: spec.Count, priority: spec.Priority,
		master: spec.Master, gang: spec.Gang && spec.Count > 1,
		leasable: spec.Leasable && !spec.Gang && len(spec.Nodes)+len(spec.Racks) == 0,
	}
	if err := s.checkAsk(ask, patient); err != nil {
		return err
	}
	if len(spec.Nodes)+len(spec.Racks) > 0 {
		ask.preference = &preference{nodes: slices.Clone(spec.Nodes), racks: slices.Clone(spec.Racks)}
	}
	a.asks.add(ask)
	if a.running {
		s.submit(ask)
	}
	return nil
}

// newAsk returns an ask to overwrite. It reuses one that has just ended if it can, since that is
// still in the CPU's cache and makes no garbage.
func (s *Scheduler) newAsk() *pendingAsk {
	free := s.scratch.asks
	if len(free) == 0 {
		return new(pendingAsk)
	}
	s.scratch.asks = free[:len(free)-1]
	return free[len(free)-1]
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
		return fmt.Errorf("the nodes and racks that an application's outstanding asks prefer are limited to %v; "+
			"ask for several containers in each", maxPreferred)
	case len(a.asks.list) >= maxAsks:
		return fmt.Errorf("an application has at most %d asks outstanding; ask for several containers in each", maxAsks)
	case a.asks.find(spec.ID) != nil:
		return fmt.Errorf("ask %d is still outstanding; give each ask its own id", spec.ID)
	}
	return nil
}

// Cancel lowers an ask's count, or ends it if count is not positive. An ask that has already ended
// is left alone, since its last grant may have been on its way when the master cancelled.
func (s *Scheduler) Cancel(id string, askID uint64, count int) {
	a := s.apps[id]
	if a == nil {
		return
	}
	ask := a.asks.find(askID)
	if ask == nil {
		return
	}
	if count <= 0 || count > ask.count {
		count = ask.count
	}
	for ask.gang && len(ask.reservations) > 0 {
		s.unreserve(ask.reservations[0])
	}
	s.reduce(ask, count)
	if ask.state == active {
		ask.unpark()
	}
}

// CancelAll ends every ask of an application.
func (s *Scheduler) CancelAll(id string) {
	if a := s.apps[id]; a != nil {
		for _, ask := range a.asks.sorted() {
			s.reduce(ask, ask.count)
		}
	}
}

// reduce takes count containers off an ask.
func (s *Scheduler) reduce(ask *pendingAsk, count int) {
	s.changed = true
	if count == ask.count {
		s.withdraw(ask)
		ask.count = 0
		ask.app.asks.remove(ask)
		// An ask with preferences is not reused, since rack.waiting and other lists may still
		// point to it.
		if ask.preference == nil && len(s.scratch.asks) < maxFreeAsks {
			s.scratch.asks = append(s.scratch.asks, ask)
		}
		return
	}
	ask.count -= count
	if ask.state == active {
		ask.owner.countPending(ask, -count)
	}
	for len(ask.reservations) > ask.count {
		s.unreserve(ask.reservations[len(ask.reservations)-1])
	}
}

// submit brings a dormant ask into its application's queue.
func (s *Scheduler) submit(ask *pendingAsk) {
	ask.owner, s.changed = ask.app.accountIn(s.partition(ask.label)), true
	if !ask.master {
		s.activate(ask)
		return
	}
	ask.state = unadmitted
	claimant := ask.owner.claimant()
	claimant.unadmitted.push(heapEntry{ask.app.Priority, ask.app.seq, ask})
	s.reconsiderMasters(claimant)
}

// activate lets an ask compete for nodes.
func (s *Scheduler) activate(ask *pendingAsk) {
	acct, p := ask.owner, ask.owner.partition
	ask.state, ask.wait, ask.class = active, notParked, uint8(p.classify(&ask.size))
	p.classes[ask.class].asks++
	acct.countPending(ask, ask.count)
	acct.enqueue(ask)
	s.notePreferences(ask)
	s.newAsks, s.changed = append(s.newAsks, ask), true
}

// withdraw makes an ask dormant.
func (s *Scheduler) withdraw(ask *pendingAsk) {
	acct := ask.owner
	switch ask.state {
	case dormant:
		return
	case unadmitted:
		acct.claimant().unadmitted.remove(ask)
	case active:
		for len(ask.reservations) > 0 {
			s.unreserve(ask.reservations[0])
		}
		ask.unpark()
		acct.dequeue(ask)
		acct.countPending(ask, -ask.count)
		acct.partition.classes[ask.class].asks--
		if acct.waiting == 0 && ask.preference != nil {
			acct.byNode = nil
		}
	}
	if ask.master {
		s.reconsiderMasters(acct.claimant())
	}
	ask.state, ask.owner = dormant, nil
}
