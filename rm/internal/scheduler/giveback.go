package scheduler

import (
	"cmp"
	"slices"
	"time"

	"github.com/bobbin-run/bobbin/internal/resource"
)

const (
	// keepFor is how long an application is left alone after room above its
	// share came to it because nobody else could use it. It doubles each time,
	// up to keepDoublings times, until a new application or reservation appears.
	keepFor       = 10 * time.Second
	keepDoublings = 6
	fewRivals     = 8
)

// Share returns the most that an application should hold now, its master
// included. It is below what the application holds only while others, short of
// their own shares, wait for that room; a master then gives the excess back
// between tasks. Otherwise it is the whole cluster.
func (s *Scheduler) Share(id string) resource.Resource {
	a := s.apps[id]
	if a == nil {
		return resource.Resource{}
	}
	var share vec
	if slices.ContainsFunc(a.seats, func(t *seat) bool { return t.giving }) {
		for _, t := range a.seats {
			if t.giving {
				share.add(&t.target, 1)
			} else {
				share.add(&t.used, 1)
			}
		}
		return s.resource(share)
	}
	var held vec
	for _, t := range a.seats {
		held.add(&t.used, 1)
	}
	for _, p := range s.partitions {
		share.add(&p.known, 1)
	}
	for d := range share {
		share[d] = max(share[d], held[d])
	}
	return s.resource(share)
}

func (s *Scheduler) setTarget(t *seat, giving bool, target vec) {
	if t.giving == giving && (!giving || t.target == target) {
		return
	}
	t.giving, t.target = giving, target
	if a := t.app; !a.reshared {
		a.reshared = true
		s.reshared = append(s.reshared, a)
	}
}

// noteGrant is the guard against churn. Shares are an estimate, and serving
// order has the last word: room that goes to an application above its share
// while others wait is room that they could not use.
func (s *Scheduler) noteGrant(t *seat, k *ask) {
	p := t.partition
	if p.contended && !k.master && t.owed(&k.size, &t.used) < -sliver {
		if t.keepEra != p.era {
			t.keepEra, t.kept = p.era, 0
		} else if s.now >= t.keepUntil {
			t.kept = min(t.kept+1, keepDoublings)
		}
		t.keepUntil = s.now + keepFor<<t.kept
		s.setTarget(t, false, vec{})
	}
}

// A shortfall is what the applications below their shares are waiting for, in
// the resources that they lack.
type shortfall struct {
	firm amount // fits within their shares
	// first is one container each for those whose share is less than that, and
	// who have none. It never costs another application its last one.
	first amount
	// part is one container each for the others that are owed less than one,
	// and mostOwed the most that any of them is. It moves only to narrow a gap.
	part     amount
	mostOwed float64
	seats    []*seat // whose shortfall it is
}

func (short *shortfall) met() bool {
	return short.firm == amount{} && short.first == amount{} && short.part == amount{}
}

// shortfalls holds each shortfall at the account within which it must be made
// up: the queue whose maximum is in the way, or else root.
type shortfalls map[*account]*shortfall

// giver is an application above its share, part way through giving.
type giver struct {
	seat    *seat
	left    []*Allocation // not yet considered
	holding vec
	tasks   int
	excess  float64
}

// reclaim sets a target for just enough of the applications above their shares
// to make up what the others are short of.
func (s *Scheduler) reclaim(p *partition) {
	short := shortfalls{}
	for _, t := range p.seats {
		short.add(t)
	}
	p.contended = len(short) > 0
	var givers []giver
	for _, t := range p.seats {
		if p.contended && t.tasks > 0 && !t.app.removed {
			if excess := -t.owed(&t.newest().size, &t.used); excess > sliver {
				if s.now >= t.keepUntil || t.keepEra != p.era {
					givers = append(givers, giver{t, t.held, t.used, t.tasks, excess})
					continue
				}
				s.reviewAt(t.keepUntil)
			}
		}
		s.setTarget(t, false, vec{})
	}
	slices.SortFunc(givers, func(a, b giver) int {
		return cmp.Or(cmp.Compare(b.excess, a.excess), compareApps(b.seat.app, a.seat.app))
	})
	// First whole containers above a share, then those that straddle it.
	for _, least := range []float64{1 - sliver, sliver} {
		for i := range givers {
			for a := givers[i].seat.parent; a != nil; a = a.parent {
				if lack := short[a]; lack != nil {
					givers[i].give(lack, least)
				}
			}
		}
	}
	for _, g := range givers {
		s.setTarget(g.seat, g.holding != g.seat.used, g.holding)
	}
}

func (all shortfalls) add(t *seat) {
	k := t.head()
	if k == nil || k.wait == forLocality || k.wait == forMasters {
		return
	}
	owed := t.owed(&k.size, &t.used)
	count := min(int(min(owed+sliver, MaxCount)), t.waiting)
	firm := count >= k.batch()
	if !firm && (k.gang || owed <= sliver) {
		return
	}
	scope := cmp.Or(k.limiter(), t.partition.root)
	if scope.isUser || !k.placeable() {
		return
	}
	if all[scope] == nil {
		all[scope] = &shortfall{}
	}
	short := all[scope]
	pool := &short.firm
	if !firm && t.tasks == 0 {
		count, pool = 1, &short.first
	} else if !firm {
		count, pool, short.mostOwed = 1, &short.part, max(short.mostOwed, owed)
	}
	need := k.size.amount().times(float64(count))
	var lacking amount
	for d := range need {
		if need[d] > float64(t.partition.free[d]) {
			lacking[d] = need[d]
		}
	}
	if lacking == (amount{}) { // the room is there, but in pieces or beyond a maximum
		lacking = need
	}
	pool.add(&lacking, 1)
	short.seats = append(short.seats, t)
}

// give hands over containers, newest first, while at least the given part of
// one is above the share.
func (g *giver) give(short *shortfall, least float64) {
	for ; len(g.left) > 0 && !short.met(); g.left = g.left[:len(g.left)-1] {
		c := g.left[len(g.left)-1]
		if c == nil || c.Master || !c.node.usable() {
			continue
		}
		above := -g.seat.owed(&c.size, &g.holding)
		if above < least {
			return
		}
		// Among many rivals, one is sure to win a container wholly above the share.
		rivals := short.seats[:min(len(short.seats), fewRivals)]
		sure := len(rivals) == fewRivals && above >= 1-sliver
		if !sure && !slices.ContainsFunc(rivals, func(rival *seat) bool { return g.wouldLose(c, rival) }) {
			return
		}
		narrows := above+short.mostOwed > 1+sliver
		if draw(&short.firm, &c.size) || g.tasks > 1 && (draw(&short.first, &c.size) || narrows && draw(&short.part, &c.size)) {
			g.holding.add(&c.size, -1)
			g.tasks--
		}
	}
}

// wouldLose reports whether the giver, without c, would come after rival in the
// serving order. If not, c would only come back.
func (g *giver) wouldLose(c *Allocation, rival *seat) bool {
	given := g.seat.used.plus(&g.holding, -1).plus(&c.size, 1)
	for own := &g.seat.account; own.parent != nil; own = own.parent {
		if room := own.headroom().plus(&given, 1); own.isUser && own.tasks > 1 && !room.covers(&c.size) {
			return true
		}
		for other := &rival.account; other != nil; other = other.parent {
			if other.parent != own.parent {
				continue
			}
			if own.parent.order == byArrival {
				return compareApps(rival.app, g.seat.app) < 0
			}
			rest := own.used.plus(&given, -1)
			return other.load(&other.used) < own.load(&rest)
		}
	}
	return false
}

// draw takes size off pool, and reports whether that was of any use.
func draw(pool *amount, size *vec) (useful bool) {
	for d := range pool {
		if pool[d] > 0 && size[d] > 0 {
			pool[d], useful = max(0, pool[d]-float64(size[d])), true
		}
	}
	return useful
}
