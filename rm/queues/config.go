// Package queues is the scheduler block of the ResourceManager's
// configuration: which scheduler runs, its tree of queues, and the rules that
// place applications in them. docs/scheduling.md describes every key.
//
// The zero [Config] is the Fair scheduler with one queue, root.default, the
// policy [PolicyUsers] and preemption.
package queues

import (
	"time"

	"github.com/bobbin-run/bobbin/internal/resource"
)

// Kind names a scheduler.
type Kind string

// The schedulers.
const (
	FIFO     Kind = "fifo"
	Capacity Kind = "capacity"
	Fair     Kind = "fair"
)

// Policy says how a queue of the Fair scheduler orders what is in it.
type Policy string

// The policies. All but the first are YARN's.
const (
	PolicyUsers Policy = "users" // queues and then users by dominant share, and each user's applications as PolicyFair
	PolicyFair  Policy = "fair"  // least memory first
	PolicyFIFO  Policy = "fifo"  // by priority, then by submission
	PolicyDRF   Policy = "drf"   // lowest dominant share first
)

// Payloads says what code a queue's applications may run.
type Payloads string

// The choices of payload. Built-in masters and workers run under both.
const (
	PayloadsAny  Payloads = "any"
	PayloadsWasm Payloads = "wasm"
)

// Config is the whole scheduler block. A duration left out takes its default.
type Config struct {
	Kind Kind `yaml:"kind,omitempty" config:"enum"`

	// Preemption lets a starved queue or user take containers back from the others. If it is left
	// out, it is on only where [Config.RootPolicy] is [PolicyUsers].
	Preemption *bool `yaml:"preemption,omitempty"`
	// PreemptionTimeout is how long a queue starves before anyone is warned.
	PreemptionTimeout *time.Duration `yaml:"preemption_timeout,omitempty"`
	// PreemptionGrace is the time between the warning and the kill.
	PreemptionGrace *time.Duration `yaml:"preemption_grace,omitempty"`
	// LocalityWait is how long an ask holds out for its nodes, and then again
	// for their racks.
	LocalityWait *time.Duration `yaml:"locality_wait,omitempty"`
	// ReserveAfter is how long an ask waits before room is set aside for it.
	ReserveAfter *time.Duration `yaml:"reserve_after,omitempty"`

	Placement []Rule          `yaml:"placement,omitempty"`
	Users     map[string]User `yaml:"users,omitempty"`

	// Root holds the settings of the root queue, and through it the tree.
	Root Queue `yaml:",inline"`
}

// RootPolicy is the policy of root, which the other queues inherit. A config that names one of
// YARN's schedulers has that scheduler's default, and one that names none shares between users.
func (c Config) RootPolicy() Policy {
	if c.Kind == "" && c.Root.Policy == "" {
		return PolicyUsers
	}
	return c.Root.Policy
}

// Queue is one queue and those below it. "Inherited" means that a queue which
// leaves the setting out takes its parent's.
type Queue struct {
	Name string `yaml:"name,omitempty"`
	// Parent marks a queue that lists no children, but in which placement
	// rules create them.
	Parent bool `yaml:"parent,omitempty"`
	// Stopped refuses new applications, here and below.
	Stopped bool `yaml:"stopped,omitempty"`

	// Weight, Min and Policy (inherited) belong to the Fair scheduler.
	Weight *float64 `yaml:"weight,omitempty"`
	Min    Limit    `yaml:"min,omitempty,flow"`
	Policy Policy   `yaml:"policy,omitempty" config:"enum"`

	// Capacity and MaxCapacity, in percent of the parent, belong to the
	// Capacity scheduler, as do the two user limits (inherited).
	Capacity            *float64 `yaml:"capacity,omitempty"`
	MaxCapacity         *float64 `yaml:"max_capacity,omitempty"`
	MinUserLimitPercent *float64 `yaml:"min_user_limit_percent,omitempty"`
	UserLimitFactor     *float64 `yaml:"user_limit_factor,omitempty"`

	// Max bounds what the queue and those below it hold together.
	Max Limit `yaml:"max,omitempty,flow"`
	// MaxMasterPercent bounds masters, in percent of a leaf's share. Inherited.
	MaxMasterPercent *float64 `yaml:"max_master_percent,omitempty"`
	// Past MaxApps a submission is refused; past the other two it waits. Each
	// counts the applications in this queue and below it.
	MaxApps               *int `yaml:"max_apps,omitempty"`
	MaxRunningApps        *int `yaml:"max_running_apps,omitempty"`
	MaxRunningAppsPerUser *int `yaml:"max_running_apps_per_user,omitempty"`
	// MaxPriority is the highest priority that an application may be given. Inherited.
	MaxPriority *int `yaml:"max_priority,omitempty"`
	// Preemptable, if false, shields the queue's containers. Inherited.
	Preemptable *bool `yaml:"preemptable,omitempty"`
	// Labels lists the node labels open to the queue, or "*". Nodes without a
	// label are open to all. Inherited.
	Labels List `yaml:"labels,omitempty,flow"`

	ACL  ACL  `yaml:"acl,omitempty"`
	Data Data `yaml:"data,omitempty"`
	// Payloads and HostNetwork are inherited.
	Payloads    Payloads `yaml:"payloads,omitempty" config:"enum"`
	HostNetwork *bool    `yaml:"host_network,omitempty"`

	// Template holds the settings of the children that placement rules create.
	Template *Queue  `yaml:"template,omitempty"`
	Queues   []Queue `yaml:"queues,omitempty"`
}

const (
	// DefaultMasterPercent is [Queue.MaxMasterPercent] where no queue sets it.
	DefaultMasterPercent = 50
	// DefaultMaxApps is root's [Queue.MaxApps] if it sets none.
	DefaultMaxApps = 100_000
)

// Limit bounds the resources that it names, and no others.
type Limit struct {
	Memory *resource.Bytes  `yaml:"memory,omitempty"`
	CPU    *resource.CPU    `yaml:"cpu,omitempty"`
	Disk   *resource.Bytes  `yaml:"disk,omitempty"`
	Named  map[string]int64 `yaml:"resources,omitempty"`
}

// IsZero reports whether the limit bounds nothing.
func (l Limit) IsZero() bool {
	return l.Memory == nil && l.CPU == nil && l.Disk == nil && len(l.Named) == 0
}

// List is a list for which empty and left out (nil) differ.
type List []string

// IsZero reports whether the list was left out, so that an empty one survives
// being written as YAML.
func (l List) IsZero() bool { return l == nil }

// ACL says who may use a queue. An entry is a user, "@group" or "*".
type ACL struct {
	Submit     List `yaml:"submit,omitempty,flow"`
	Administer List `yaml:"administer,omitempty,flow"`
}

// IsZero reports whether both lists were left out.
func (a ACL) IsZero() bool { return a.Submit == nil && a.Administer == nil }

// Data lists the absolute paths that a queue's applications may use.
type Data struct {
	Read  []string `yaml:"read,omitempty"`
	Write []string `yaml:"write,omitempty"`
}

// Rule places an application in a queue. The first rule that matches the
// submitter and leads to a leaf queue wins.
type Rule struct {
	// User and Group, where set, narrow whom the rule matches.
	User  string `yaml:"user,omitempty"`
	Group string `yaml:"group,omitempty"`
	// Queue is a path, any part of which may be a placeholder.
	Queue string `yaml:"queue,omitempty"`
	// Create makes the queue if it is missing. It goes again once empty.
	Create bool `yaml:"create,omitempty"`
	// Reject refuses the application instead.
	Reject bool `yaml:"reject,omitempty"`
	// Override applies the rule even to a submission that names its queue.
	Override bool `yaml:"override,omitempty"`
}

// Placeholders in a [Rule]'s queue.
const (
	UserPlaceholder         = "{user}"
	GroupPlaceholder        = "{group}" // each of the user's groups in turn
	PrimaryGroupPlaceholder = "{primary_group}"
)

// User holds the limits of one user.
type User struct {
	// MaxRunningApps replaces root's MaxRunningAppsPerUser.
	MaxRunningApps *int `yaml:"max_running_apps,omitempty"`
}
