package tracker

import (
	"maps"
	"slices"
	"time"
)

const (
	// maxNodeFailures is how many failures put a node on the blacklist.
	maxNodeFailures = 3
	// blacklistPatience is how long a job may run nothing before its blacklist is dropped.
	// The nodes on it may be the only ones that have its label, or room for a worker.
	blacklistPatience = time.Minute
	// patience is how long a task that failed waits for a node that it has not failed on.
	patience = 5 * time.Second
)

// SetNodes says how many nodes the cluster has.
func (t *Tracker) SetNodes(n int) { t.nodes = n }

// BlameNode counts a failure against a node.
func (t *Tracker) BlameNode(node string) { t.nodeFailures[node]++ }

// blacklist is empty if it would hold a third of the cluster: then the job is the likelier culprit.
func (t *Tracker) blacklist() (nodes []string) {
	for node, failures := range t.nodeFailures {
		if failures >= maxNodeFailures {
			nodes = append(nodes, node)
		}
	}
	if 3*len(nodes) >= t.nodes {
		return nil
	}
	return nodes
}

func (t *Tracker) reviewBlacklist() {
	switch {
	case len(t.running) > 0 || t.blacklist() == nil:
		t.blacklistEnds = time.Time{}
	case t.blacklistEnds.IsZero():
		t.blacklistEnds = t.now.Add(blacklistPatience)
	case !t.blacklistEnds.After(t.now):
		clear(t.nodeFailures)
	}
}

// Blacklisted reports whether a node is to run nothing more of this job.
func (t *Tracker) Blacklisted(node string) bool { return slices.Contains(t.blacklist(), node) }

// A retry is a waiting task that would rather run elsewhere.
type retry struct {
	failedOn []string
	until    time.Time
}

func (t *Tracker) retryElsewhere(task *task, node string) {
	if !slices.Contains(task.failedOn, node) {
		task.failedOn = append(task.failedOn, node)
	}
	if len(task.failedOn) < t.nodes {
		t.retries[task] = retry{task.failedOn, t.now.Add(patience)}
	}
}

func (t *Tracker) avoids(task *task, node string) bool {
	return slices.Contains(t.retries[task].failedOn, node)
}

// Unwanted lists the nodes on which one more worker would be of no use for now:
// the blacklist, and those that a retry or a speculative copy must keep off.
func (t *Tracker) Unwanted() []string {
	nodes := t.blacklist()
	for retry := range maps.Values(t.retries) {
		nodes = append(nodes, retry.failedOn...)
	}
	if stragglers := t.stragglers(); len(stragglers) > 0 {
		nodes = append(nodes, stragglers[0].Node)
	}
	slices.Sort(nodes)
	nodes = slices.Compact(nodes)
	if len(nodes) >= t.nodes {
		return nil
	}
	return nodes
}
