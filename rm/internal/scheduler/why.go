package scheduler

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/bobbin-run/bobbin/internal/resource"
)

// Why says what holds an application back, in sentences for its user. It returns
// nothing if the application waits for nothing.
func (s *Scheduler) Why(id string, now time.Time) []string {
	const mostKinds = 5
	a, err := s.app(id)
	if err != nil {
		return nil
	}
	if !a.running {
		if limit := s.runningLimit(a.User, a.queue, nil); limit != nil {
			return []string{fmt.Sprintf("The application waits to start: %v.", limit)}
		}
		return []string{"The application is about to start."}
	}
	// Asks that differ only in where they would like to run are told as one.
	type kind struct {
		size   vec
		label  string
		master bool
		gang   *ask
	}
	var firsts []*ask
	var kinds []kind
	counts := map[kind]int{}
	for _, k := range a.asks.sorted() {
		key := kind{size: k.size, label: k.label, master: k.master}
		if k.gang {
			key.gang = k
		}
		if counts[key] == 0 {
			firsts, kinds = append(firsts, k), append(kinds, key)
		}
		counts[key] += k.count
	}
	e := explainer{s: s, now: s.now}
	if s.started {
		e.now = max(s.now, now.Sub(s.epoch))
	}
	for i, k := range firsts[:min(len(firsts), mostKinds)] {
		e.explain(k, counts[kinds[i]])
	}
	if more := len(firsts) - mostKinds; more > 0 {
		e.say("Asks of %s wait too.", plural(more, "other size"))
	}
	return e.sentences
}

type explainer struct {
	s         *Scheduler
	now       instant
	sentences []string
}

func (e *explainer) say(format string, args ...any) {
	if sentence := fmt.Sprintf(format, args...); !slices.Contains(e.sentences, sentence) {
		e.sentences = append(e.sentences, sentence)
	}
}

func (e *explainer) until(t instant) time.Duration {
	return max(t-e.now, 0).Round(100 * time.Millisecond)
}

func (e *explainer) explain(k *ask, count int) {
	subject := fmt.Sprintf("%d containers of %v wait", count, k.resource)
	switch {
	case k.master:
		subject = fmt.Sprintf("The master (%v) waits", k.resource)
	case k.gang:
		subject = fmt.Sprintf("A gang of %d containers of %v waits", count, k.resource)
	case count == 1:
		subject = fmt.Sprintf("1 container of %v waits", k.resource)
	}
	cause, competing := e.cause(k)
	e.say("%s: %s.", subject, cause)
	if competing {
		e.standing(k.seat)
	}
	e.remedy(k, competing)
}

// cause says why k is not granted, and whether that is for want of room that
// other containers hold.
func (e *explainer) cause(k *ask) (cause string, competing bool) {
	s, p := e.s, k.seat.partition
	if len(s.nodes) == 0 {
		return "no node has registered with the ResourceManager", false
	}
	if err := s.checkFits(k.app.queue, k.label, &k.size, k.batch(), &vec{}); err != nil {
		return err.Error(), false
	}
	c := takeCensus(k)
	if c.usable < k.batch() {
		return "the nodes that could hold it are out of reach (" + c.exclusions() + ")", false
	}
	if k.state == unadmitted {
		return e.masterLimit(k), false
	}
	if a := k.limiter(); a != nil {
		return e.limit(k, a), !a.isUser
	}
	switch {
	case k.wait == forLocality:
		where := "the racks that it prefers"
		if k.accepts == NodeLocal {
			where = "the nodes that it prefers (" + strings.Join(k.nodes[:min(len(k.nodes), 3)], ", ") + ")"
		}
		return fmt.Sprintf("%s are full, and it holds out for them for another %v (locality_wait is %v)", where, e.until(k.relaxAt), s.localityWait), false
	case k.wait == forMasters && c.open > 0:
		if guard := newMasterGuard(k); !guard.on {
			return "the nodes with room are being cleared of masters, for another application's large container", false
		}
		if tasks := takeCensus(&ask{shape: &shape{size: k.app.task}, app: k.app, seat: k.seat}); tasks.usable < max(k.app.Gang, 1) && len(tasks.excluded) > 0 {
			return fmt.Sprintf("the nodes that could hold its tasks of %v are out of reach (%s)", s.resource(k.app.task), tasks.exclusions()), false
		}
		return fmt.Sprintf("beside it and the masters that run now (%v) there would be no room for its tasks of %v, so it starts when another application ends",
			s.resource(p.root.masters), s.resource(k.app.task)), false
	case c.besideMasters < k.batch():
		return fmt.Sprintf("masters hold %v, and leave too little room on the nodes until their applications end", s.resource(p.root.masters)), false
	case c.open >= k.batch():
		return "there is room, and it is about to be granted", false
	case k.gang:
		cause = fmt.Sprintf("the nodes%s have room for only %d of them, and a gang starts all at once", labelled(k.label), c.open)
	default:
		room := c.nearest.openTo(k)
		cause = fmt.Sprintf("no node%s has that much free; the nearest, %s, has %s free", labelled(k.label), c.nearest.name, s.lacking(&room, &room, &k.size))
	}
	if excluded := c.exclusions(); excluded != "" {
		cause += " (passed over: " + excluded + ")"
	}
	return cause, true
}

func (e *explainer) masterLimit(k *ask) string {
	s, leaf := e.s, k.seat.leaf()
	held, limit, next := leaf.masters.plus(&leaf.admitted, 1), leaf.masterLimit(), leaf.unadmitted.top()
	room := limit.plus(&held, -1)
	if held == (vec{}) || room.covers(&next.size) {
		return "it is about to be admitted"
	}
	cause := fmt.Sprintf("the masters in queue %s have %s, and one more would take them past %s (max_master_percent is %v, of the queue's share)",
		leaf.queue.path, s.lacking(&held, &room, &next.size), s.lacking(&limit, &room, &next.size), leaf.queue.masterPercent())
	ahead := 0
	for _, other := range leaf.unadmitted {
		if other.before(&leaf.unadmitted[k.position]) {
			ahead++
		}
	}
	if ahead > 0 {
		cause += fmt.Sprintf("; it is behind %s", plural(ahead, "other"))
	}
	return cause
}

func (e *explainer) limit(k *ask, a *account) string {
	s, q, room, need := e.s, a.queue, a.headroom(), k.need()
	holds := s.lacking(&a.used, &room, &need)
	if a.reserved != (vec{}) {
		holds += " (with " + s.lacking(&a.reserved, &room, &need) + " more reserved)"
	}
	most := s.lacking(&a.max, &room, &need)
	if !a.isUser {
		return fmt.Sprintf("queue %s holds %s, and may hold at most %s (%s)", q.path, holds, most, q.maxSetting())
	}
	setting := fmt.Sprintf("%s have asks, and min_user_limit_percent is %v", plural(a.parent.asking, "user"), or(q.config.MinUserLimitPercent, 100))
	if a.max == a.ceiling {
		setting = fmt.Sprintf("user_limit_factor is %v", or(q.config.UserLimitFactor, 0))
	}
	return fmt.Sprintf("user %s holds %s in queue %s, and may hold at most %s (%s)", a.user, holds, q.path, most, setting)
}

// standing says how the application and its queue compare with their shares.
func (e *explainer) standing(t *seat) {
	s, leaf := e.s, t.leaf()
	e.say("The application holds %v and its share is %v; queue %s holds %v and its share is %v.",
		s.resource(t.used), s.resource(t.share.vec()), leaf.queue.path, s.resource(leaf.used), s.resource(leaf.share.vec()))
	if leaf.order != byArrival {
		return
	}
	rivals := leaf
	if t.partition.root.order == byArrival {
		rivals = t.partition.root
	}
	ahead := 0
	for _, other := range rivals.appendSeats(nil) {
		if other.waiting > 0 && compareApps(other.app, t.app) < 0 {
			ahead++
		}
	}
	if ahead > 0 {
		e.say("Queue %s serves by priority, then by submission, and has %s to serve first.", rivals.queue.path, plural(ahead, "application"))
	}
}

// remedy says what the scheduler is doing about the wait.
func (e *explainer) remedy(k *ask, competing bool) {
	s, leaf := e.s, k.seat.leaf()
	if len(k.reservations) > 0 {
		r := k.reservations[0]
		where, nodes := r.spots[0].node.name, map[*node]bool{}
		for _, r := range k.reservations {
			for _, at := range r.spots {
				nodes[at.node] = true
			}
		}
		if len(nodes) > 1 {
			where += " and " + plural(len(nodes)-1, "other node")
		}
		switch r.kind {
		case gathering:
			e.say("Room is being reserved for it on %s, as containers there end.", where)
		case barring:
			e.say("New masters are being kept off %s, to make room for it.", where)
		case preempting:
			e.say("Containers on %s are being preempted for it, and have up to %v left (preemption_grace is %v).",
				where, e.until(r.expires-killPatience), s.grace)
			return
		}
	}
	switch {
	case !competing || !leaf.starving() || leaf.used == leaf.partition.root.used:
	case !s.preemption:
		e.say("Preemption is off, so the queue gets its share as other containers end or are given back.")
	case leaf.starvedSince != never && !leaf.taking:
		e.say("Preemption may act for the queue in %v (preemption_timeout is %v).", e.until(leaf.starvedSince+s.starvation), s.starvation)
	default:
		e.say("Preemption has found nothing more to take that would make room and leave other queues their shares.")
		e.spared(leaf)
	}
}

// spared names the queue that is furthest above its share, and says why it keeps what it has.
func (e *explainer) spared(starved *account) {
	var most *account
	for _, t := range starved.partition.root.appendSeats(nil) {
		if leaf := t.leaf(); leaf != starved && !leaf.within(leaf.used) && (most == nil || leaf.satisfaction() > most.satisfaction()) {
			most = leaf
		}
	}
	if most == nil {
		return
	}
	why := "the containers that would make room are more than the difference"
	if !or(most.queue.config.Preemptable, true) {
		why = "its preemptable setting is false"
	} else if !most.exposed() && most.doomed == (vec{}) {
		why = "it is within 10% of its guarantee"
	}
	e.say("Queue %s holds %v and its share is %v, but %s.", most.queue.path, e.s.resource(most.used), e.s.resource(most.share.vec()), why)
}

// A census counts how many of an ask's containers the nodes could take, and why
// nodes that are large enough were passed over.
type census struct {
	usable, besideMasters, open int
	nearest                     *node
	excluded                    map[string]int
}

func takeCensus(k *ask) census {
	c := census{excluded: map[string]int{}}
	want, best := k.size.amount(), -1.0
	for _, n := range k.seat.partition.nodes.nodes {
		switch {
		case !n.capacity.covers(&k.size):
		case !n.usable():
			c.excluded[n.unavailable]++
		case k.app.blacklist[n.name]:
			c.excluded["on the application's blacklist"]++
		default:
			c.usable += n.capacity.holds(&k.size)
			c.besideMasters += n.besideMasters().holds(&k.size)
			room := n.openTo(k)
			c.open += room.holds(&k.size)
			if n.free.holds(&k.size) > room.holds(&k.size) {
				c.excluded["reserved for another ask"]++
			}
			open := room.amount()
			if f := open.fraction(&want); f > best {
				c.nearest, best = n, f
			}
		}
	}
	return c
}

// openTo is the room on n that k may use, its own reservations included.
func (n *node) openTo(k *ask) vec {
	if slices.ContainsFunc(n.reservations, func(r *reservation) bool { return r.ask == k && r.kind != barring }) {
		return n.free
	}
	return n.open
}

func (c *census) exclusions() string {
	var parts []string
	for _, why := range slices.Sorted(maps.Keys(c.excluded)) {
		parts = append(parts, plural(c.excluded[why], "node")+" "+why)
	}
	return strings.Join(parts, ", ")
}

// lacking writes out v, zeros included, in just the resources of which room has
// less than need.
func (s *Scheduler) lacking(v, room, need *vec) string {
	var parts []string
	for d := range v {
		if need[d] == 0 || room[d] >= need[d] {
			continue
		}
		switch n := max(v[d], 0); d {
		case memory:
			parts = append(parts, resource.Bytes(n).String())
		case cpu:
			parts = append(parts, resource.CPU(n).String()+" CPU")
		case disk:
			parts = append(parts, resource.Bytes(n).String()+" disk")
		default:
			parts = append(parts, fmt.Sprint(n, " ", s.names[d]))
		}
	}
	return strings.Join(parts, " and ")
}

func (q *queue) maxSetting() string {
	switch percent := q.config.MaxCapacity; {
	case percent == nil:
		return "its max setting"
	case q.config.Max.IsZero():
		return fmt.Sprintf("its max_capacity is %v", *percent)
	}
	return "its max and max_capacity settings"
}

func labelled(label string) string {
	if label == "" {
		return ""
	}
	return fmt.Sprintf(" with the label %q", label)
}

func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
