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
	// Asks that differ only in where they would like to run are explained together.
	type kind struct {
		size   vec
		label  string
		master bool
		gang   *pendingAsk
	}
	var firsts []*pendingAsk
	var kinds []kind
	counts := map[kind]int{}
	for _, ask := range a.asks.sorted() {
		key := kind{size: ask.size, label: ask.label, master: ask.master}
		if ask.gang {
			key.gang = ask
		}
		if counts[key] == 0 {
			firsts, kinds = append(firsts, ask), append(kinds, key)
		}
		counts[key] += ask.count
	}
	e := explainer{s: s, now: s.now}
	if s.started {
		e.now = max(s.now, now.Sub(s.startedAt))
	}
	for i, ask := range firsts[:min(len(firsts), mostKinds)] {
		e.explain(ask, counts[kinds[i]])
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

func (e *explainer) explain(ask *pendingAsk, count int) {
	subject := fmt.Sprintf("%d containers of %v wait", count, ask.resource)
	switch {
	case ask.master:
		subject = fmt.Sprintf("The master (%v) waits", ask.resource)
	case ask.gang:
		subject = fmt.Sprintf("A gang of %d containers of %v waits", count, ask.resource)
	case count == 1:
		subject = fmt.Sprintf("1 container of %v waits", ask.resource)
	}
	cause, competing := e.cause(ask)
	e.say("%s: %s.", subject, cause)
	if competing {
		e.standing(ask.owner)
	}
	e.remedy(ask, competing)
}

// cause says why the ask is not granted, and whether that is for want of room that other
// containers hold.
func (e *explainer) cause(ask *pendingAsk) (cause string, competing bool) {
	s, p := e.s, ask.owner.partition
	if len(s.nodes) == 0 {
		return "no node has registered with the ResourceManager", false
	}
	if err := s.checkFits(ask.app.queue, ask.label, &ask.size, ask.batch(), &vec{}); err != nil {
		return err.Error(), false
	}
	c := surveyNodes(ask)
	if c.usable < ask.batch() {
		return "the nodes that could hold it are out of reach (" + c.exclusions() + ")", false
	}
	if ask.state == unadmitted {
		return e.masterLimit(ask), false
	}
	if a := ask.blockingAccount(); a != nil {
		return e.limit(ask, a), !a.isUser
	}
	switch {
	case ask.wait == forLocality:
		where := "the racks that it prefers"
		if ask.accepts == NodeLocal {
			where = "the nodes that it prefers (" + strings.Join(ask.nodes[:min(len(ask.nodes), 3)], ", ") + ")"
		}
		return fmt.Sprintf("%s are full, and it holds out for them for another %v (locality_wait is %v)",
			where, e.until(ask.relaxAt), s.localityWait), false
	case ask.wait == forMasters && c.open > 0:
		if guard := newMasterGuard(ask); !guard.on {
			return "the nodes with room are being cleared of masters, for another application's large container", false
		}
		tasks := surveyNodes(&pendingAsk{shape: &shape{size: ask.app.task}, app: ask.app, owner: ask.owner})
		if tasks.usable < max(ask.app.Gang, 1) && len(tasks.excluded) > 0 {
			return fmt.Sprintf("the nodes that could hold its tasks of %v are out of reach (%s)",
				s.resource(ask.app.task), tasks.exclusions()), false
		}
		return fmt.Sprintf("beside it and the masters that run now (%v) there would be no room for its tasks of %v, "+
			"so it starts when another application ends",
			s.resource(p.root.masters), s.resource(ask.app.task)), false
	case c.besideMasters < ask.batch():
		return fmt.Sprintf("masters hold %v, and leave too little room on the nodes until their applications end",
			s.resource(p.root.masters)), false
	case c.open >= ask.batch():
		return "there is room, and it is about to be granted", false
	case ask.gang:
		cause = fmt.Sprintf("the nodes%s have room for only %d of them, and a gang starts all at once",
			labelled(ask.label), c.open)
	default:
		room := c.nearest.roomFor(ask)
		cause = fmt.Sprintf("no node%s has that much free; the nearest, %s, has %s free",
			labelled(ask.label), c.nearest.name, s.lacking(&room, &room, &ask.size))
	}
	if excluded := c.exclusions(); excluded != "" {
		cause += " (passed over: " + excluded + ")"
	}
	return cause, true
}

func (e *explainer) masterLimit(ask *pendingAsk) string {
	s, claimant := e.s, ask.owner.claimant()
	held, limit, next := claimant.masters.plus(&claimant.admitted, 1), claimant.masterLimit(), claimant.unadmitted.top()
	room := limit.plus(&held, -1)
	if held == (vec{}) || room.covers(&next.size) {
		return "it is about to be admitted"
	}
	cause := fmt.Sprintf("the masters of %s have %s, "+
		"and one more would take them past %s (max_master_percent is %v, of its share)",
		claimant.name(), s.lacking(&held, &room, &next.size),
		s.lacking(&limit, &room, &next.size), claimant.queue.masterPercent())
	ahead := 0
	for _, other := range claimant.unadmitted {
		if other.before(&claimant.unadmitted[ask.position]) {
			ahead++
		}
	}
	if ahead > 0 {
		cause += fmt.Sprintf("; it is behind %s", plural(ahead, "other"))
	}
	return cause
}

func (e *explainer) limit(ask *pendingAsk, a *account) string {
	s, q, room, need := e.s, a.queue, a.headroom(), ask.need()
	holds := s.lacking(&a.used, &room, &need)
	if a.reserved != (vec{}) {
		holds += " (with " + s.lacking(&a.reserved, &room, &need) + " more reserved)"
	}
	most := s.lacking(&a.max, &room, &need)
	if !a.isUser {
		return fmt.Sprintf("queue %s holds %s, and may hold at most %s (%s)", q.path, holds, most, q.maxSetting())
	}
	setting := fmt.Sprintf("%s have asks, and min_user_limit_percent is %v",
		plural(a.parent.asking, "user"), or(q.config.MinUserLimitPercent, 100))
	if a.max == a.ceiling {
		setting = fmt.Sprintf("user_limit_factor is %v", or(q.config.UserLimitFactor, 0))
	}
	return fmt.Sprintf("user %s holds %s in queue %s, and may hold at most %s (%s)", a.user, holds, q.path, most, setting)
}

// standing says how the application and its queue compare with their shares.
func (e *explainer) standing(acct *appAccount) {
	s, leaf := e.s, acct.leaf()
	e.say("The application holds %v and its share is %v; queue %s holds %v and its share is %v.",
		s.resource(acct.used), s.resource(acct.share.vec()),
		leaf.queue.path, s.resource(leaf.used), s.resource(leaf.share.vec()))
	if user := acct.claimant(); user.isUser && len(leaf.users) > 1 {
		e.say("The queue is shared by %s; %s holds %v and has a share of %v.",
			plural(len(leaf.users), "user"), user.user, s.resource(user.used), s.resource(user.share.vec()))
	}
	if leaf.order != byArrival {
		return
	}
	rivals := leaf
	if acct.partition.root.order == byArrival {
		rivals = acct.partition.root
	}
	ahead := 0
	for _, other := range rivals.appendApps(nil) {
		if other.waiting > 0 && compareApps(other.app, acct.app) < 0 {
			ahead++
		}
	}
	if ahead > 0 {
		e.say("Queue %s serves by priority, then by submission, and has %s to serve first.",
			rivals.queue.path, plural(ahead, "application"))
	}
}

// remedy says what the scheduler is doing about the wait.
func (e *explainer) remedy(ask *pendingAsk, competing bool) {
	s, claimant := e.s, ask.owner.claimant()
	if len(ask.reservations) > 0 {
		r := ask.reservations[0]
		where, nodes := r.placements[0].node.name, map[*node]bool{}
		for _, r := range ask.reservations {
			for _, at := range r.placements {
				nodes[at.node] = true
			}
		}
		if len(nodes) > 1 {
			where += " and " + plural(len(nodes)-1, "other node")
		}
		switch r.kind {
		case accumulating:
			e.say("Room is being reserved for it on %s, as containers there end.", where)
		case excludingMasters:
			e.say("New masters are being kept off %s, to make room for it.", where)
		case preempting:
			e.say("Containers on %s are being preempted for it, and have up to %v left (preemption_grace is %v).",
				where, e.until(r.expires-killTimeout), s.grace)
			return
		}
	}
	who := "queue"
	if claimant.isUser {
		who = "user"
	}
	switch {
	case !competing || !claimant.starving() || claimant.used == claimant.partition.root.used: // preemption would not help
	case !s.preemption:
		e.say("Preemption is off, so the %s gets its share as other containers end or are given back.", who)
	case claimant.starvedSince != never && !claimant.mayPreempt:
		e.say("Preemption may act for the %s in %v (preemption_timeout is %v).",
			who, e.until(claimant.starvedSince+s.starvation), s.starvation)
	default:
		e.say("Preemption has found nothing more to take that would make room and leave other %ss their shares.", who)
		e.spared(claimant)
	}
}

// spared names the claimant that is furthest above its share, and says why it keeps what it has.
func (e *explainer) spared(starved *account) {
	var most *account
	for _, other := range starved.partition.root.appendClaimants(nil) {
		overShare := other != starved && !other.withinShare(other.used)
		if overShare && (most == nil || other.satisfaction() > most.satisfaction()) {
			most = other
		}
	}
	if most == nil {
		return
	}
	why := "the containers that would make room are more than the difference"
	if !or(most.queue.config.Preemptable, true) {
		why = "its preemptable setting is false"
	} else if !most.preemptable() && most.marked == (vec{}) {
		why = "it is within 10% of its guarantee"
	}
	who := "Queue " + most.queue.path
	if most.isUser { // users do not learn each other's names
		who = "Another user in queue " + most.queue.path
	}
	e.say("%s holds %v and its share is %v, but %s.",
		who, e.s.resource(most.used), e.s.resource(most.share.vec()), why)
}

// A nodeSurvey counts how many of an ask's containers the nodes could take, and why nodes that are
// large enough were passed over.
type nodeSurvey struct {
	usable, besideMasters, open int            // if they were empty, if only masters stayed, and now
	nearest                     *node          // the one that is closest to having room
	excluded                    map[string]int // by reason
}

func surveyNodes(ask *pendingAsk) nodeSurvey {
	c := nodeSurvey{excluded: map[string]int{}}
	want, best := ask.size.amount(), -1.0
	for _, n := range ask.owner.partition.nodes.nodes {
		switch {
		case !n.capacity.covers(&ask.size):
		case !n.usable():
			c.excluded[n.unavailable]++
		case n.level < ask.app.MinFeatureLevel:
			c.excluded["not yet upgraded"]++
		case n.lacks(ask.app) != "":
			c.excluded["without "+n.lacks(ask.app)]++
		case ask.app.blacklist[n.name]:
			c.excluded["on the application's blacklist"]++
		default:
			c.usable += n.capacity.slotsFor(&ask.size)
			c.besideMasters += n.besideMasters().slotsFor(&ask.size)
			room := n.roomFor(ask)
			c.open += room.slotsFor(&ask.size)
			if n.free.slotsFor(&ask.size) > room.slotsFor(&ask.size) {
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

// roomFor is the room on n that the ask may use, its own reservations included.
func (n *node) roomFor(ask *pendingAsk) vec {
	own := func(r *reservation) bool { return r.ask == ask && r.kind != excludingMasters }
	if slices.ContainsFunc(n.reservations, own) {
		return n.free
	}
	return n.unreserved
}

func (c *nodeSurvey) exclusions() string {
	var parts []string
	for _, why := range slices.Sorted(maps.Keys(c.excluded)) {
		parts = append(parts, plural(c.excluded[why], "node")+" "+why)
	}
	return strings.Join(parts, ", ")
}

// lacking formats v for a message. It shows only the resources of which room has less than need,
// even if v has none of them.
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
