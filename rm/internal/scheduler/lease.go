package scheduler

// Extend takes up to most containers off an application's first ask, to run one after another in
// the room that c holds. It takes none unless that ask would be as good a use of the room as any:
// it is leasable and of c's shape, and no other application is owed the room or has reserved it.
// It leaves each of the application's other containers as many, so that its last tasks spread out.
func (s *Scheduler) Extend(c *Allocation, most int) (askID uint64, count int) {
	acct, n := c.owner, c.node
	wanted := c.state != safe || acct.giving || len(n.reservations) > 0
	if wanted || c.Master || c.app.removed || !n.usable() || n.partition != acct.partition || c.app.blacklist[n.name] {
		return 0, 0
	}
	ask := acct.head()
	if ask == nil || !ask.leasable || ask.size != c.size || acct.overLimit() {
		return 0, 0
	}
	askID, count = ask.id, min(most, max(1, ask.count/max(1, acct.tasks)))
	if count > 0 {
		s.Cancel(c.App, askID, count)
	}
	return askID, max(0, count)
}

// overLimit reports whether an account or one above it holds more than it may, as after a maximum was lowered.
func (acct *appAccount) overLimit() bool {
	for a := &acct.account; a != nil; a = a.parent {
		if a.maxApplies() && !a.max.covers(&a.used) {
			return true
		}
	}
	return false
}
