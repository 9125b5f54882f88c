package scheduler

import "slices"

// epsilon absorbs rounding where shares are compared, as a relative error.
const epsilon = 1e-9

// scratch is memory that is used again from one call to the next.
type scratch struct {
	shapes      [256]*shape
	asks        []*pendingAsk
	racks       []*rack
	claims      []claim
	breakpoints []breakpoint
	apps        []*appAccount
}

// setQuotas divides the partition among the queues and claimants that are in use, as if each wanted
// everything. The limit on masters is a part of this quota rather than of the share, since a share
// follows demand and an application has no demand until its master runs.
func (s *Scheduler) setQuotas(p *partition) {
	var walk func(*account)
	walk = func(a *account) {
		if a.queue.leaf {
			claimants := a.appendClaimants(nil)
			each := a.quota.times(1 / float64(len(claimants)))
			for _, claimant := range claimants {
				claimant.quota = each
				s.reconsiderMasters(claimant)
			}
			return
		}
		children := make([]*queue, len(a.children.accounts))
		for i, child := range a.children.accounts {
			children[i] = child.queue
		}
		for i, quota := range apportion(&a.quota, children, p.label, &p.scale) {
			a.children.accounts[i].quota = quota
			walk(a.children.accounts[i])
		}
	}
	p.root.quota = p.scale.amount()
	walk(p.root)
}

// setShares computes what every account would hold if containers could be cut to any size, and
// were handed out in serving order until every demand was met or nothing was left.
func (s *Scheduler) setShares(p *partition) {
	p.appAccounts = emptied(p.appAccounts)
	for i := range p.classes {
		p.classes[i].checked = false
	}
	p.sumDemand(p.root)
	s.divide(p.root, p.scale.amount(), amount{})
}

// sumDemand sums demand from the bottom up, and caps it at each account's ceiling. A master is all
// or nothing, so masters are kept apart as the base demand. Only the extra demand is scaled down,
// which keeps the proportions of the tasks.
func (p *partition) sumDemand(a *account) {
	a.baseDemand, a.extraDemand, a.share, a.unsatisfied = amount{}, amount{}, amount{}, false
	if acct := a.asApp; acct != nil {
		p.appAccounts = append(p.appAccounts, acct)
		base, all := acct.masters, acct.used.plus(&acct.pending, 1)
		if base == (vec{}) && acct.waiting > 0 && acct.head().master {
			base = acct.head().size
		}
		all.add(&base, -1)
		a.baseDemand, a.extraDemand = base.amount(), all.amount()
	}
	for _, child := range a.children.accounts {
		p.sumDemand(child)
		a.baseDemand.add(&child.baseDemand, 1)
		a.extraDemand.add(&child.extraDemand, 1)
		a.unsatisfied = a.unsatisfied || child.unsatisfied
	}
	hasQuota := a.asApp == nil && (!a.isUser || a.queue.sharesByUser())
	if hasQuota {
		// Masters beyond the quota have no better claim than tasks.
		f := a.quota.fraction(&a.baseDemand)
		a.extraDemand.add(&a.baseDemand, 1-f)
		a.baseDemand = a.baseDemand.times(f)
	}
	var room amount
	for d := range room {
		room[d] = float64(min(a.ceiling[d], p.scale[d])) - a.baseDemand[d]
		// Scaling keeps proportions, so one scarce resource would shrink the demand for all the
		// others. Cap that resource alone if the partition has none of it, or if it is a named
		// one, which few of a queue's applications ask for.
		if p.scale[d] == 0 || (d >= firstNamed && a.asApp == nil) {
			a.extraDemand[d] = max(0, min(a.extraDemand[d], room[d]))
		}
	}
	if f := room.fraction(&a.extraDemand); f < 1 {
		a.extraDemand, a.unsatisfied = a.extraDemand.times(f), true
	}
}

// divide shares out room among the accounts below a, and sets a's share to what they took. idle is
// what lies beyond the room and is in nobody's share.
func (s *Scheduler) divide(a *account, room, idle amount) {
	for d := range room {
		room[d] = min(room[d], float64(a.ceiling[d]))
		idle[d] = min(idle[d], float64(a.ceiling[d])-room[d])
	}
	a.room, a.share = room, amount{}
	if a.order == byArrival {
		s.divideInOrder(a)
		if a.leafState != nil && a.users != nil {
			a.idle = idle
			a.limitUsers()
		}
		return
	}
	left := s.divideByWeight(a)
	// A child's share has the proportions of its total demand, but a fair division inside the
	// child may need other proportions. So the children that want more also split what is left
	// over.
	unsatisfied := 0.0
	for _, child := range a.children.accounts {
		if child.unsatisfied {
			unsatisfied++
		}
	}
	for _, child := range a.children.accounts {
		if child.asApp == nil {
			room, idle := child.share, idle
			if child.unsatisfied {
				room.add(&left, 1/unsatisfied)
			} else {
				idle.add(&left, 1)
			}
			s.divide(child, room, idle)
		}
		a.share.add(&child.share, 1)
	}
}

// divideInOrder serves the applications below a one after another. Where users
// are limited, each user gets an equal part before anyone gets more.
func (s *Scheduler) divideInOrder(a *account) {
	apps := a.appendApps(s.scratch.apps[:0])
	slices.SortFunc(apps, func(x, y *appAccount) int { return compareApps(x.app, y.app) })
	// give adds to an application's share as much of want as fits under every account up to a, and
	// leaves the rest in want.
	give := func(acct *appAccount, want *amount, userPart float64) {
		f := 1.0
		for at := acct.parent; at != a.parent; at = at.parent {
			room := at.ceiling.amount()
			for d := range room {
				if at == a {
					room[d] = a.room[d]
				} else if at.isUser {
					room[d] = min(room[d], a.room[d]*userPart)
				}
			}
			room.add(&at.share, -1)
			f = min(f, room.fraction(want))
		}
		for at := &acct.account; at != a.parent; at = at.parent {
			at.share.add(want, f)
		}
		*want = want.times(1 - f)
	}
	for _, acct := range apps {
		if acct.baseDemand != (amount{}) {
			base := acct.baseDemand
			give(acct, &base, 1)
		}
	}
	if a.leafState != nil && a.users != nil {
		for _, acct := range apps {
			give(acct, &acct.extraDemand, a.queue.userPart(len(a.users)))
		}
	}
	for _, acct := range apps {
		give(acct, &acct.extraDemand, 1)
	}
	s.scratch.apps = emptied(apps)
}

func (a *account) appendApps(apps []*appAccount) []*appAccount {
	if a.asApp != nil {
		return append(apps, a.asApp)
	}
	for _, child := range a.children.accounts {
		apps = child.appendApps(apps)
	}
	return apps
}

// owed is how many more containers of a size fit in the application's share if it holds so much,
// going by the size's dominant resource. It is negative above the share.
func (acct *appAccount) owed(size, holding *vec) float64 {
	each := size.amount()
	d := acct.partition.dominantResource(&each)
	if each[d] == 0 {
		return 0
	}
	return (acct.share[d] - float64(holding[d])) / each[d]
}

// countEpsilon absorbs rounding where containers are counted: a smaller fraction of one counts as
// none.
const countEpsilon = 1e-6

// entitled reports whether the ask's next grant is within its application's share. An application
// with no task and no reservation is entitled to one grant as long as it is owed anything at all.
func (ask *pendingAsk) entitled() bool {
	acct := ask.owner
	holding := acct.used.plus(&acct.reserved, 1)
	owed := acct.owed(&ask.size, &holding)
	hasNothing := acct.tasks == 0 && acct.reserved == vec{}
	return owed+countEpsilon >= float64(ask.batch()) || hasNothing && owed > countEpsilon
}
