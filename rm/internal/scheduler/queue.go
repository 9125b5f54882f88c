package scheduler

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/bobbin-run/bobbin/rm/queues"
)

// Defaults of the configuration.
const (
	defaultPreemptionTimeout = 5 * time.Second
	defaultPreemptionGrace   = 15 * time.Second
	defaultLocalityWait      = time.Second
	defaultReserveAfter      = 2 * time.Second
	// The policy "users" acts sooner, since a newcomer may have to preempt twice: for its master, and
	// then for its tasks.
	usersPreemptionTimeout = 2 * time.Second
	usersPreemptionGrace   = 5 * time.Second
)

// settings is the configuration that belongs to no queue, with its defaults.
type settings struct {
	kind                                          queues.Kind
	preemption                                    bool
	starvation, grace, localityWait, reserveAfter time.Duration
	rules                                         []queues.Rule
	users                                         map[string]queues.User
	limitNames                                    []string // named resources in any min or max
}

type queue struct {
	// limited is set if it or an ancestor has a maximum.
	limited  bool
	path     string
	parent   *queue
	children []*queue
	config   queues.Queue // with what it inherits filled in, and without its children
	kind     queues.Kind
	leaf     bool
	created  bool // by a placement rule
	stopped  bool
	order    order

	weight      float64
	childWeight float64 // the sum over its children
	min, max    vec
	hasMin      bool
	maxPart     float64 // the most that it may hold of the cluster, by max_capacity here and above

	// Applications here and below. Those that are removed count in apps until
	// their last container is released.
	apps, running int
	runningBy     map[string]int
}

// Reconfigure replaces the configuration, or refuses it and changes nothing.
// Containers stay where they are. Reservations and warnings are withdrawn, and
// made again if the new configuration calls for them.
func (s *Scheduler) Reconfigure(config queues.Config) error {
	if err := config.Validate(); err != nil {
		return err
	}
	byUser := config.RootPolicy() == queues.PolicyUsers
	timeout, grace := defaultPreemptionTimeout, defaultPreemptionGrace
	if byUser {
		timeout, grace = usersPreemptionTimeout, usersPreemptionGrace
	}
	next := settings{
		kind:         cmp.Or(config.Kind, queues.Fair),
		preemption:   or(config.Preemption, byUser),
		starvation:   or(config.PreemptionTimeout, timeout),
		grace:        or(config.PreemptionGrace, grace),
		localityWait: or(config.LocalityWait, defaultLocalityWait),
		reserveAfter: or(config.ReserveAfter, defaultReserveAfter),
		rules:        config.Placement,
		users:        config.Users,
		limitNames:   limitNames(&config.Root),
	}
	if err := s.registerNames(next.limitNames); err != nil {
		return err
	}
	top := config.Root
	top.Name, top.Policy = "root", config.RootPolicy()
	if len(top.Queues) == 0 {
		top.Queues = []queues.Queue{{Name: "default"}}
	}
	tree := map[string]*queue{}
	root := s.build(tree, nil, top, next.kind, 1)

	apps := slices.SortedFunc(maps.Values(s.apps), func(a, b *app) int { return cmp.Compare(a.seq, b.seq) })
	for _, a := range apps {
		old := a.queue
		if tree[old.path] == nil && old.created {
			s.create(tree, old.path)
		}
		if q := tree[old.path]; q == nil || !q.leaf {
			return fmt.Errorf("queue %s must stay a leaf queue while it holds applications (%d, such as %s); "+
				"stop it and let it drain, or move them",
				old.path, old.apps, a.ID)
		}
	}
	for path, q := range tree {
		// What an operator set at run time lasts until the file says otherwise.
		if old := s.queues[path]; old != nil && old.config.Stopped == q.config.Stopped {
			q.stopped = old.stopped
		}
	}

	running := make([][]*Allocation, len(apps))
	for i, a := range apps {
		running[i] = s.detach(a)
	}
	s.settings, s.root, s.queues = next, root, tree
	for i := range s.relaxing {
		s.relaxing[i].at = min(s.relaxing[i].at, s.now+s.localityWait)
	}
	for _, p := range s.partitions {
		p.resetAccounts(root)
	}
	for i, a := range apps {
		s.attach(a, tree[a.queue.path], running[i])
	}
	s.changed, s.recheck, s.notBefore = true, len(s.nonRunnable) > 0, s.now
	return nil
}

// build adds a queue and those below it to tree. Under the Capacity scheduler, capacity is used if
// the queue's config states none.
func (s *Scheduler) build(
	tree map[string]*queue, parent *queue, config queues.Queue, kind queues.Kind, capacity float64,
) *queue {
	children := config.Queues
	config.Queues = nil
	q := &queue{
		path: config.Name, parent: parent, kind: kind, stopped: config.Stopped,
		leaf:      len(children) == 0 && !config.Parent,
		weight:    or(config.Weight, 1),
		min:       s.limit(config.Min, vec{}),
		max:       s.limit(config.Max, noLimit()),
		maxPart:   or(config.MaxCapacity, 100) / 100,
		runningBy: map[string]int{},
	}
	q.hasMin = q.min != vec{}
	if kind == queues.Capacity {
		q.weight = or(config.Capacity, capacity)
	}
	if parent != nil {
		inherit(&config, &parent.config)
		q.path, q.maxPart = parent.path+"."+config.Name, q.maxPart*parent.maxPart
		parent.children = append(parent.children, q)
		parent.childWeight += q.weight
	}
	switch {
	case kind == queues.FIFO, q.leaf && (kind == queues.Capacity || config.Policy == queues.PolicyFIFO):
		q.order = byArrival
	case kind == queues.Capacity, config.Policy == queues.PolicyDRF, config.Policy == queues.PolicyUsers:
		q.order = byDominant
	}
	q.config, tree[q.path] = config, q
	q.limited = q.hasMaximum() || parent != nil && parent.limited

	rest, unstated := 100.0, 0
	for _, child := range children {
		rest -= or(child.Capacity, 0)
		if child.Capacity == nil {
			unstated++
		}
	}
	for _, child := range children {
		s.build(tree, q, child, kind, max(rest, 0)/float64(max(unstated, 1)))
	}
	return q
}

func inherit(q, parent *queues.Queue) {
	q.Policy = cmp.Or(q.Policy, parent.Policy)
	q.MinUserLimitPercent = cmp.Or(q.MinUserLimitPercent, parent.MinUserLimitPercent)
	q.UserLimitFactor = cmp.Or(q.UserLimitFactor, parent.UserLimitFactor)
	q.MaxMasterPercent = cmp.Or(q.MaxMasterPercent, parent.MaxMasterPercent)
	q.MaxPriority = cmp.Or(q.MaxPriority, parent.MaxPriority)
	q.Preemptable = cmp.Or(q.Preemptable, parent.Preemptable)
	q.Payloads = cmp.Or(q.Payloads, parent.Payloads)
	q.HostNetwork = cmp.Or(q.HostNetwork, parent.HostNetwork)
	if q.Labels == nil {
		q.Labels = parent.Labels
	}
}

func limitNames(q *queues.Queue) []string {
	names := slices.AppendSeq(slices.Collect(maps.Keys(q.Min.Named)), maps.Keys(q.Max.Named))
	if q.Template != nil {
		names = append(names, limitNames(q.Template)...)
	}
	for i := range q.Queues {
		names = append(names, limitNames(&q.Queues[i])...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// deepest returns the lowest queue of tree on the way to path, and the names
// that remain.
func deepest(tree map[string]*queue, path string) (*queue, []string) {
	q, rest := tree["root"], strings.Split(path, ".")[1:]
	for len(rest) > 0 && tree[q.path+"."+rest[0]] != nil {
		q, rest = tree[q.path+"."+rest[0]], rest[1:]
	}
	return q, rest
}

// create adds a missing leaf and its missing ancestors to tree. It returns nil
// if a leaf is in the way.
func (s *Scheduler) create(tree map[string]*queue, path string) *queue {
	q, rest := deepest(tree, path)
	if q.leaf {
		return nil
	}
	for i, name := range rest {
		config := queues.Queue{Parent: true, Template: q.config.Template}
		if i == len(rest)-1 {
			config = or(q.config.Template, queues.Queue{})
		}
		config.Name = name
		// Created queues share their parent equally, unless it lists queues: those have all of its
		// capacity.
		capacity := 1.0
		if len(q.children) > 0 && !q.children[0].created {
			capacity = 0
		}
		q = s.build(tree, q, config, q.kind, capacity)
		q.created = true
	}
	return q
}

// prune removes q and its ancestors, as far as they were created and are empty.
func (s *Scheduler) prune(q *queue) {
	for ; q.disposable(); q = q.parent {
		q.parent.children = without(q.parent.children, q)
		q.parent.childWeight -= q.weight
		delete(s.queues, q.path)
	}
}

// disposable reports whether a rule created the queue, and it holds nothing that would be lost with it.
func (q *queue) disposable() bool {
	return q.created && q.apps == 0 && len(q.children) == 0 && q.stopped == q.config.Stopped
}

// SetQueueState stops a queue, so that it and those below it drain, or starts it.
func (s *Scheduler) SetQueueState(path string, stopped bool) error {
	q, err := s.lookUp(path)
	if err != nil {
		return err
	}
	if !stopped && q.parent != nil {
		if above := q.parent.stoppedAtOrAbove(); above != nil {
			return fmt.Errorf("queue %s cannot start while %s is stopped", q.path, above.path)
		}
	}
	q.stopped = stopped
	s.prune(q)
	return nil
}

// Chain returns the settings of each queue from root down to path, with what
// they inherit filled in. The path may be one that [Scheduler.Place] returned
// for a queue yet to be created. It returns nil if there can be no such queue.
func (s *Scheduler) Chain(path string) []queues.Queue {
	q := s.queues[fullPath(path)]
	if q == nil {
		q = s.create(s.queues, fullPath(path))
		if q == nil {
			return nil
		}
		defer s.prune(q)
	}
	var chain []queues.Queue
	for at := q; at != nil; at = at.parent {
		chain = append(chain, at.config)
	}
	slices.Reverse(chain)
	return chain
}

// stoppedAtOrAbove returns the stopped queue at or above q, if any.
func (q *queue) stoppedAtOrAbove() *queue {
	for q != nil && !q.stopped {
		q = q.parent
	}
	return q
}

// contains reports whether other is q or lies below it.
func (q *queue) contains(other *queue) bool {
	for other != nil && other != q {
		other = other.parent
	}
	return other == q
}

func (q *queue) mayUse(label string) bool {
	labels := q.config.Labels
	return label == "" || labels == nil || slices.Contains(labels, label) || slices.Contains(labels, "*")
}

// guaranteed is the part of the cluster that a Capacity queue can count on.
func (q *queue) guaranteed() float64 {
	part := 1.0
	for ; q.parent != nil; q = q.parent {
		if q.weight == 0 {
			return 0
		}
		part *= q.weight / q.parent.childWeight
	}
	return part
}

// guarantee is the capacity or the minimum of the queue, in a partition of the
// given size.
func (q *queue) guarantee(total *vec) amount {
	if q.kind == queues.Capacity {
		return total.amount().times(q.guaranteed())
	}
	return q.min.amount()
}

// ceiling is the most that the queue may hold of a partition of the given size.
func (q *queue) ceiling(label string, total *vec) vec {
	if q.leaf && !q.mayUse(label) {
		return vec{}
	}
	limit := q.max
	if or(q.config.MaxCapacity, 100) < 100 {
		for d := range limit {
			limit[d] = min(limit[d], portion(float64(total[d]), q.maxPart, d))
		}
	}
	return limit
}

// partOfMin is how far used goes toward the queue's minimum. The minimum is
// met once any resource that it names is.
func (q *queue) partOfMin(used *vec) float64 {
	part := 0.0
	for d, least := range q.min {
		if least > 0 {
			part = max(part, float64(used[d])/float64(least))
		}
	}
	return part
}

// or returns *p, or otherwise if p is nil.
func or[T any](p *T, otherwise T) T {
	if p == nil {
		return otherwise
	}
	return *p
}
