package scheduler

import (
	"cmp"
	"slices"
	"time"

	"github.com/bobbin-run/bobbin/internal/resource"
)

const (
	// giveBackBackoff is how long an application is asked for nothing after it was granted room
	// above its share, which shows that nobody else could use that room. The time doubles with
	// each repeat, up to maxBackoffDoublings times, until a new application or reservation
	// appears.
	giveBackBackoff     = 10 * time.Second
	maxBackoffDoublings = 6
	// maxRivals is how many of the waiting applications a donor is compared with.
	maxRivals = 8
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
	if slices.ContainsFunc(a.accounts, func(acct *appAccount) bool { return acct.giving }) {
		for _, acct := range a.accounts {
			if acct.giving {
				share.add(&acct.target, 1)
			} else {
				share.add(&acct.used, 1)
			}
		}
		return s.resource(share)
	}
	var held vec
	for _, acct := range a.accounts {
		held.add(&acct.used, 1)
	}
	for _, p := range s.partitions {
		share.add(&p.known, 1)
	}
	for d := range share {
		share[d] = max(share[d], held[d])
	}
	return s.resource(share)
}

// setTarget says whether an application should give containers back, and down to what.
func (s *Scheduler) setTarget(acct *appAccount, giving bool, target vec) {
	if acct.giving == giving && (!giving || acct.target == target) {
		return
	}
	acct.giving, acct.target = giving, target
	if a := acct.app; !a.shareChanged {
		a.shareChanged = true
		s.shareChanged = append(s.shareChanged, a)
	}
}

// noteGrant keeps an application from giving back the same room again and again. Shares are only
// an estimate, and the serving order decides. If an application above its share is granted room
// while others wait, they could not use that room, so it is not asked to give any back for a
// while.
func (s *Scheduler) noteGrant(acct *appAccount, ask *pendingAsk) {
	p := acct.partition
	if p.contended && !ask.master && acct.owed(&ask.size, &acct.used) < -countEpsilon {
		if acct.backoffGeneration != p.generation {
			acct.backoffGeneration, acct.backoffDoublings = p.generation, 0
		} else if s.now >= acct.backoffUntil {
			acct.backoffDoublings = min(acct.backoffDoublings+1, maxBackoffDoublings)
		}
		acct.backoffUntil = s.now + giveBackBackoff<<acct.backoffDoublings
		s.setTarget(acct, false, vec{})
	}
}

// A shortfall is what the applications below their shares are waiting for, in
// the resources that they lack.
type shortfall struct {
	// whole is the containers that fit whole within their applications' shares.
	whole amount
	// firstTasks is one container for each application that has no task, and whose share is less than one
	// container. No donor gives up its own last task for these.
	firstTasks amount
	// fractional is one container for each other application that is owed less than one, and mostOwed is the
	// largest such fraction. A donor gives for these only if that leaves the two closer to their shares.
	fractional amount
	mostOwed   float64
	apps       []*appAccount // the applications that are short
}

func (short *shortfall) met() bool {
	return short.whole == amount{} && short.firstTasks == amount{} && short.fractional == amount{}
}

// shortfalls holds each shortfall at the account within which it must be made
// up: the queue whose maximum is in the way, or else root.
type shortfalls map[*account]*shortfall

// A donor is an application above its share, while reclaim works out what it should give back.
type donor struct {
	acct    *appAccount
	left    []*Allocation // its containers that have not been considered yet
	holding vec           // what it would hold after giving back
	tasks   int           // and how many tasks
	excess  float64       // how many containers it is above its share
}

// reclaim sets a target for just enough of the applications above their shares
// to make up what the others are short of.
func (s *Scheduler) reclaim(p *partition) {
	short := shortfalls{}
	for _, acct := range p.appAccounts {
		short.add(acct)
	}
	p.contended = len(short) > 0
	var donors []donor
	for _, acct := range p.appAccounts {
		if p.contended && acct.tasks > 0 && !acct.app.removed {
			if excess := -acct.owed(&acct.newest().size, &acct.used); excess > countEpsilon {
				if s.now >= acct.backoffUntil || acct.backoffGeneration != p.generation {
					donors = append(donors, donor{acct, acct.containers, acct.used, acct.tasks, excess})
					continue
				}
				s.reviewAt(acct.backoffUntil)
			}
		}
		s.setTarget(acct, false, vec{})
	}
	slices.SortFunc(donors, func(a, b donor) int {
		return cmp.Or(cmp.Compare(b.excess, a.excess), compareApps(b.acct.app, a.acct.app))
	})
	// First take containers that lie wholly above a share, then those that lie partly above it.
	for _, least := range []float64{1 - countEpsilon, countEpsilon} {
		for i := range donors {
			for a := donors[i].acct.parent; a != nil; a = a.parent {
				if lack := short[a]; lack != nil {
					donors[i].give(lack, least)
				}
			}
		}
	}
	for _, d := range donors {
		s.setTarget(d.acct, d.holding != d.acct.used, d.holding)
	}
}

// add counts what an application is short of, if room that others give back would help it.
func (all shortfalls) add(acct *appAccount) {
	ask := acct.head()
	if ask == nil || ask.wait == forLocality || ask.wait == forMasters {
		return
	}
	owed := acct.owed(&ask.size, &acct.used)
	count := min(int(min(owed+countEpsilon, MaxCount)), acct.waiting)
	whole := count >= ask.batch()
	if !whole && (ask.gang || owed <= countEpsilon) {
		return
	}
	scope := cmp.Or(ask.blockingAccount(), acct.partition.root)
	if scope.isUser || !ask.placeable() {
		return
	}
	if all[scope] == nil {
		all[scope] = &shortfall{}
	}
	short := all[scope]
	pool := &short.whole
	if !whole && acct.tasks == 0 {
		count, pool = 1, &short.firstTasks
	} else if !whole {
		count, pool, short.mostOwed = 1, &short.fractional, max(short.mostOwed, owed)
	}
	need := ask.size.amount().times(float64(count))
	var lacking amount
	for d := range need {
		if need[d] > float64(acct.partition.free[d]) {
			lacking[d] = need[d]
		}
	}
	if lacking == (amount{}) { // enough is free, but it is spread over nodes or beyond a maximum
		lacking = need
	}
	pool.add(&lacking, 1)
	short.apps = append(short.apps, acct)
}

// give picks containers to give back, newest first, as long as the fraction of each that lies
// above the share is at least least.
func (d *donor) give(short *shortfall, least float64) {
	for ; len(d.left) > 0 && !short.met(); d.left = d.left[:len(d.left)-1] {
		c := d.left[len(d.left)-1]
		if c == nil || c.Master || !c.node.usable() {
			continue
		}
		above := -d.acct.owed(&c.size, &d.holding)
		if above < least {
			return
		}
		// With many rivals, assume that one of them wins a container that lies wholly above the
		// share.
		rivals := short.apps[:min(len(short.apps), maxRivals)]
		sure := len(rivals) == maxRivals && above >= 1-countEpsilon
		if !sure && !slices.ContainsFunc(rivals, func(rival *appAccount) bool { return d.wouldLose(c, rival) }) {
			return
		}
		narrows := above+short.mostOwed > 1+countEpsilon
		useful := deduct(&short.whole, &c.size)
		if !useful && d.tasks > 1 {
			useful = deduct(&short.firstTasks, &c.size) || narrows && deduct(&short.fractional, &c.size)
		}
		if useful {
			d.holding.add(&c.size, -1)
			d.tasks--
		}
	}
}

// wouldLose reports whether the donor, without c, would come after rival in the serving order. If
// not, the room would be granted straight back to the donor.
func (d *donor) wouldLose(c *Allocation, rival *appAccount) bool {
	given := d.acct.used.plus(&d.holding, -1).plus(&c.size, 1)
	for own := &d.acct.account; own.parent != nil; own = own.parent {
		room := own.headroom().plus(&given, 1)
		if own.isUser && own.tasks > 1 && !room.covers(&c.size) {
			return true // its user's limit would keep the room from coming back
		}
		for other := &rival.account; other != nil; other = other.parent {
			if other.parent != own.parent {
				continue
			}
			if own.parent.order == byArrival {
				return compareApps(rival.app, d.acct.app) < 0
			}
			rest := own.used.plus(&given, -1)
			return other.load(&other.used) < own.load(&rest)
		}
	}
	return false
}

// deduct takes size off pool, and reports whether that was of any use.
func deduct(pool *amount, size *vec) (useful bool) {
	for d := range pool {
		if pool[d] > 0 && size[d] > 0 {
			pool[d], useful = max(0, pool[d]-float64(size[d])), true
		}
	}
	return useful
}
