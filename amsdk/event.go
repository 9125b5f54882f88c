package amsdk

import "time"

// An Event is one of [Granted], [Refused], [Started], [Exited],
// [PreemptionWarning], [NodeLost] and [ShareChanged]. Ignore any other kind:
// later versions may add some.
type Event interface{ event() }

// Granted is a container that the master now holds, and should launch or release.
// Exactly one [Exited] follows, whatever happens to it.
type Granted struct {
	Container  string
	Ask        AskID
	Node, Rack string
	Resource   Resource
	// Lease is empty unless the ask was leasable. Containers with the same lease run one at a time,
	// in the order of their launches. One that waits a second exits as [Killed], without having started.
	Lease string
}

// Refused ends an ask that can never be met.
type Refused struct {
	Ask    AskID
	Reason string
}

// Started says that a container's program runs. A short-lived one may skip it.
type Started struct{ *ContainerStatus }

// Exited says that the master no longer holds a container.
type Exited struct{ *ContainerStatus }

// PreemptionWarning says that a container will be killed unless it ends first.
type PreemptionWarning struct {
	Container string
	// Deadline is zero when an earlier warning is withdrawn.
	Deadline time.Time
}

// NodeLost says that a node is gone, with all that the application kept on it.
type NodeLost struct{ Node string }

// ShareChanged says how much the application's tasks should hold now. A master
// that reuses containers releases the excess between tasks.
type ShareChanged struct {
	// Share is nil when there is no bound.
	Share *Resource
	// Nodes counts those that take work.
	Nodes int
}

func (Granted) event()           {}
func (Refused) event()           {}
func (Started) event()           {}
func (Exited) event()            {}
func (PreemptionWarning) event() {}
func (NodeLost) event()          {}
func (ShareChanged) event()      {}
