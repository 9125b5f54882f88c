package scheduler

import (
	"fmt"
	"slices"

	"github.com/bobbin-run/bobbin/rm/queues"
)

// A runningLimit is a limit on running applications that has been reached.
type runningLimit struct {
	queue          *queue
	user           string // empty if the limit is the queue's own
	setting        string
	running, limit int
}

func (l *runningLimit) String() string {
	who := "queue " + l.queue.path + " already runs " + plural(l.running, "application")
	if l.user != "" {
		who = fmt.Sprintf("user %s already runs %s in %s", l.user, plural(l.running, "application"), l.queue.path)
	}
	return fmt.Sprintf("%s, and %s is %d", who, l.setting, l.limit)
}

// runningLimit returns what keeps one more application of user from running in
// q, if anything. The application may already be running in the queue from.
func (s *Scheduler) runningLimit(user string, q, from *queue) *runningLimit {
	for ; q != nil && !q.contains(from); q = q.parent {
		if limit := q.config.MaxRunningApps; limit != nil && q.running >= *limit {
			return &runningLimit{q, "", "its max_running_apps", q.running, *limit}
		}
		limit, setting := q.config.MaxRunningAppsPerUser, "max_running_apps_per_user"
		if own := s.users[user].MaxRunningApps; own != nil && q.parent == nil {
			limit, setting = own, "that user's max_running_apps"
		}
		if limit != nil && q.runningBy[user] >= *limit {
			return &runningLimit{q, user, setting, q.runningBy[user], *limit}
		}
	}
	return nil
}

// addNonRunnable keeps an application waiting until the limits on running applications let it
// start.
func (s *Scheduler) addNonRunnable(a *app) {
	i, _ := slices.BinarySearchFunc(s.nonRunnable, a, compareApps)
	s.nonRunnable, a.heldSince, s.changed = slices.Insert(s.nonRunnable, i, a), never, true
}

func (s *Scheduler) removeNonRunnable(a *app) {
	i, _ := slices.BinarySearchFunc(s.nonRunnable, a, compareApps)
	s.nonRunnable = slices.Delete(s.nonRunnable, i, i+1)
}

// start makes an application runnable, so that its asks compete for nodes.
func (s *Scheduler) start(a *app) {
	a.running = true
	a.countRunning(+1)
	for c := range a.containers() { // it has some only if it was being evicted
		s.withdrawWarning(c)
	}
	for _, ask := range a.asks.sorted() {
		s.submit(ask)
	}
}

func (s *Scheduler) startRunnableApps() {
	if !s.recheck {
		return
	}
	s.recheck = false
	for _, round := range inTurns(s.nonRunnable) {
		for _, a := range round {
			if s.runningLimit(a.User, a.queue, nil) == nil {
				s.start(a)
			}
		}
	}
	s.nonRunnable = slices.DeleteFunc(s.nonRunnable, func(a *app) bool { return a.running })
}

// inTurns groups waiting applications so that users take turns under a queue's max_running_apps. An
// application is in group n if its user would be running n others there by the time it starts.
// Where the policy is not "users", all are in the first group.
func inTurns(waiting []*app) (rounds [][]*app) {
	type line struct {
		limited *queue
		user    string
	}
	ahead := map[line]int{}
	for _, a := range waiting {
		turn, limited := 0, a.queue
		for limited != nil && limited.config.MaxRunningApps == nil {
			limited = limited.parent
		}
		if limited != nil && a.queue.sharesByUser() {
			turn = limited.runningBy[a.User] + ahead[line{limited, a.User}]
			ahead[line{limited, a.User}]++
		}
		for len(rounds) <= turn {
			rounds = append(rounds, nil)
		}
		rounds[turn] = append(rounds[turn], a)
	}
	return rounds
}

// reconsiderMasters has the next call of Schedule look at a claimant's waiting masters.
func (s *Scheduler) reconsiderMasters(claimant *account) {
	if !claimant.listed && claimant.unadmitted.top() != nil {
		claimant.listed = true
		s.admitting = append(s.admitting, claimant)
	}
}

// admitMasters lets masters compete for nodes, in order, while they stay within
// their part of the claimant's quota. A claimant's first is always let in.
func (s *Scheduler) admitMasters() {
	for _, claimant := range s.admitting {
		claimant.listed = false
		limit := claimant.masterLimit()
		for ask := claimant.unadmitted.top(); ask != nil; ask = claimant.unadmitted.top() {
			held := claimant.masters.plus(&claimant.admitted, 1)
			room := limit.plus(&held, -1)
			if held != (vec{}) && !room.covers(&ask.size) {
				break
			}
			claimant.unadmitted.remove(ask)
			s.activate(ask)
		}
	}
	s.admitting = emptied(s.admitting)
}

// masterLimit is how much of a claimant's quota its masters may hold together.
func (a *account) masterLimit() (limit vec) {
	for d := range limit {
		limit[d] = portion(a.quota[d], a.queue.masterPercent()/100, d)
	}
	return limit
}

func (q *queue) masterPercent() float64 {
	return or(q.config.MaxMasterPercent, queues.DefaultMasterPercent)
}
