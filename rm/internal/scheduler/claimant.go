package scheduler

import "github.com/bobbin-run/bobbin/rm/queues"

// A claimant is an account whose share the scheduler defends: a user where the policy is "users",
// and a leaf queue under any other. Each claimant has its own limit on masters, and may preempt
// other claimants. The applications of one claimant never preempt each other.

// claimState is what only the accounts of leaf queues and of claimants have. It is nil in every
// other account.
type claimState struct {
	unadmitted    askHeap // masters that wait because of max_master_percent
	admitted      vec     // masters that were admitted, and have no container yet
	killed        vec     // the part of marked that has been killed
	markedMasters vec     // the part of marked that masters hold
	listed        bool    // in Scheduler.admitting
	starvedSince  instant // or never
	mayPreempt    bool    // it has starved for the whole timeout, and has not got its share since
}

func newClaimState() *claimState { return &claimState{starvedSince: never} }

// sharesByUser reports whether the queue has the policy "users".
func (q *queue) sharesByUser() bool { return q.config.Policy == queues.PolicyUsers }

// claimant returns the account that claims room for the application.
func (acct *appAccount) claimant() *account {
	if acct.parent.claimState != nil {
		return acct.parent
	}
	return acct.parent.parent // the parent is a user of a Capacity queue
}

// appendClaimants appends the claimants at or below the account of a queue.
func (a *account) appendClaimants(claimants []*account) []*account {
	switch {
	case a.queue.leaf && a.queue.sharesByUser():
		return append(claimants, a.children.accounts...)
	case a.queue.leaf:
		return append(claimants, a)
	}
	for _, child := range a.children.accounts {
		claimants = child.appendClaimants(claimants)
	}
	return claimants
}

// contains reports whether an application is below the account of a queue or a user.
func (a *account) contains(acct *appAccount) bool {
	if a.isUser {
		return acct.parent == a
	}
	return a.queue.contains(acct.queue)
}

// opponent returns the lowest account that must keep its share if the application loses a container
// to another: its user if the two are in one queue, and otherwise its queue. Between queues the
// user is not protected, or a queue of many users with one container each could lose none.
func (acct *appAccount) opponent(other *appAccount) *account {
	if acct.queue == other.queue {
		return acct.claimant()
	}
	return acct.leaf()
}

// name is what messages call a claimant.
func (a *account) name() string {
	if a.isUser {
		return "user " + a.user + " in queue " + a.queue.path
	}
	return "queue " + a.queue.path
}
