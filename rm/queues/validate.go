package queues

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/bobbin-run/bobbin/internal/config"
)

// Limits on a configuration.
const (
	maxQueues     = 100_000
	MaxDepth      = 16 // levels below root
	maxNameLength = 255
	maxDuration   = 30 * 24 * time.Hour
)

var namePattern = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_-]*$`)

// Validate reports the first thing wrong with c. The error carries the path of
// the key at fault, which the loader turns into a file and a line.
func (c Config) Validate() error {
	v := validator{kind: c.Kind}
	switch c.Kind {
	case "":
		v.kind = Fair
	case FIFO, Capacity, Fair:
	default:
		return bad("kind", "%q is not a scheduler; use fifo, capacity or fair", c.Kind)
	}
	return cmp.Or(
		duration("preemption_timeout", c.PreemptionTimeout),
		duration("preemption_grace", c.PreemptionGrace),
		duration("locality_wait", c.LocalityWait),
		duration("reserve_after", c.ReserveAfter),
		refuse(c.Preemption != nil && *c.Preemption && v.kind == FIFO, "preemption",
			"the fifo scheduler has no shares to defend; use kind capacity or fair"),
		c.Root.checkRoot(),
		v.queue(&c.Root, "root", 0),
		c.checkRules(),
		c.checkUsers(),
	)
}

func (c Config) checkUsers() error {
	for _, name := range slices.Sorted(maps.Keys(c.Users)) {
		if err := count("max_running_apps", c.Users[name].MaxRunningApps); err != nil {
			return config.At(err, "users", name)
		}
	}
	return nil
}

func (q *Queue) checkRoot() error {
	const whole = "root is the whole cluster; set this on a queue below it"
	return cmp.Or(
		refuse(q.Name != "", "name", "the top queue is always named root; list others under queues"),
		refuse(q.Weight != nil, "weight", whole),
		refuse(!q.Min.IsZero(), "min", whole),
		refuse(!q.Max.IsZero(), "max", whole),
		refuse(q.Capacity != nil, "capacity", whole),
		refuse(q.MaxCapacity != nil, "max_capacity", whole),
	)
}

type validator struct {
	kind   Kind
	queues int
}

func (v *validator) queue(q *Queue, path string, depth int) error {
	if err := cmp.Or(v.settings(q), q.checkAccess(), v.template(q, depth)); err != nil {
		return err
	}
	if len(q.Queues) > 0 && depth == MaxDepth {
		return bad("queues", "queues nest more than %d deep", MaxDepth)
	}
	seen := map[string]bool{}
	for i := range q.Queues {
		child := &q.Queues[i]
		v.queues++
		err := cmp.Or(
			refuse(v.queues > maxQueues, "name", fmt.Sprintf("there are more than %d queues", maxQueues)),
			checkName("name", child.Name),
			refuse(seen[child.Name], "name", fmt.Sprintf("%s has two queues named %s", path, child.Name)),
			v.queue(child, path+"."+child.Name, depth+1),
		)
		if err != nil {
			return config.At(err, "queues", i)
		}
		seen[child.Name] = true
	}
	return q.checkCapacities(path)
}

func (v *validator) template(q *Queue, depth int) error {
	t := q.Template
	if t == nil {
		return nil
	}
	if depth > 0 && !q.Parent && len(q.Queues) == 0 {
		return bad("template", "a leaf has no children to apply it to; add parent: true")
	}
	err := cmp.Or(
		refuse(t.Name != "", "name", "a created queue is named by its placement rule"),
		refuse(t.Parent, "parent", "a template describes a leaf"),
		refuse(len(t.Queues) > 0, "queues", "a template describes a leaf"),
		refuse(t.Template != nil, "template", "a template describes a leaf"),
		refuse(t.Capacity != nil, "capacity", "created queues split their parent's capacity equally"),
		v.settings(t),
		t.checkAccess(),
	)
	if err != nil {
		return config.At(err, "template")
	}
	return nil
}

func (v *validator) settings(q *Queue) error {
	only := func(kind Kind, key string, set bool) error {
		return refuse(set && v.kind != kind, key, fmt.Sprintf("%s is a setting of kind %s, and this scheduler is of kind %s",
			key, kind, v.kind))
	}
	return cmp.Or(
		only(Fair, "weight", q.Weight != nil),
		only(Fair, "min", !q.Min.IsZero()),
		only(Fair, "policy", q.Policy != ""),
		only(Capacity, "capacity", q.Capacity != nil),
		only(Capacity, "max_capacity", q.MaxCapacity != nil),
		only(Capacity, "min_user_limit_percent", q.MinUserLimitPercent != nil),
		only(Capacity, "user_limit_factor", q.UserLimitFactor != nil),
		refuse(!slices.Contains([]Policy{"", PolicyUsers, PolicyFair, PolicyFIFO, PolicyDRF}, q.Policy),
			"policy", fmt.Sprintf("%q is not a policy; use users, fair, fifo or drf", q.Policy)),
		between("weight", q.Weight, 0, 1e6),
		refuse(q.Weight != nil && *q.Weight > 0 && *q.Weight < 0.001, "weight", "the smallest weight above 0 is 0.001"),
		between("capacity", q.Capacity, 0, 100),
		between("max_capacity", q.MaxCapacity, 0, 100),
		between("min_user_limit_percent", q.MinUserLimitPercent, 0, 100),
		between("user_limit_factor", q.UserLimitFactor, 0.001, 1e6),
		between("max_master_percent", q.MaxMasterPercent, 0, 100),
		refuse(above(q.Capacity, q.MaxCapacity), "max_capacity", "max_capacity is below the queue's capacity"),
		count("max_apps", q.MaxApps),
		count("max_running_apps", q.MaxRunningApps),
		count("max_running_apps_per_user", q.MaxRunningAppsPerUser),
		refuse(q.MaxPriority != nil && (*q.MaxPriority < 0 || *q.MaxPriority > MaxPriority),
			"max_priority", fmt.Sprintf("max_priority must be from 0 to %d", MaxPriority)),
		q.Min.check("min"),
		q.Max.check("max"),
		refuse(q.Min.exceeds(q.Max), "min", "min is above the queue's max"),
	)
}

// MaxPriority bounds an application's priority, above and below zero.
const MaxPriority = 1000

// checkCapacities requires the children's capacities to sum to 100, unless
// some leave theirs out and so split the rest.
func (q *Queue) checkCapacities(path string) error {
	const tolerance = 0.05 // lets three queues have 33.33 each
	sum, set, last := 0.0, 0, 0
	for i, child := range q.Queues {
		if child.Capacity != nil {
			sum, set, last = sum+*child.Capacity, set+1, i
		}
	}
	allSet := set > 0 && set == len(q.Queues)
	if sum > 100+tolerance || (allSet && sum < 100-tolerance) {
		err := fmt.Errorf("the capacities of the queues in %s sum to %.6g, and must sum to 100", path, sum)
		return config.At(err, "queues", last, "capacity")
	}
	return nil
}

func (q *Queue) checkAccess() error {
	principal := func(s string) bool { return s != "" && s != "@" && !strings.ContainsAny(s, " ,\t\r\n") }
	clean := func(s string) bool { return path.IsAbs(s) && !slices.Contains(strings.Split(s, "/"), "..") }
	const notPrincipal, notPath = "is not a user, an @group or *", "is not an absolute path free of .."
	return cmp.Or(
		refuse(!slices.Contains([]Payloads{"", PayloadsAny, PayloadsWasm}, q.Payloads),
			"payloads", fmt.Sprintf("%q is not a choice of payloads; use any or wasm", q.Payloads)),
		each(q.Labels, func(s string) bool { return s != "" }, "is not a label", "labels"),
		each(q.ACL.Submit, principal, notPrincipal, "acl", "submit"),
		each(q.ACL.Administer, principal, notPrincipal, "acl", "administer"),
		each(q.Data.Read, clean, notPath, "data", "read"),
		each(q.Data.Write, clean, notPath, "data", "write"),
	)
}

func (c Config) checkRules() error {
	for i, rule := range c.Placement {
		if err := c.CheckRule(rule); err != nil {
			return config.At(err, "placement", i)
		}
	}
	return nil
}

// CheckRule says what is wrong with a placement rule for c's queues, if anything.
func (c Config) CheckRule(r Rule) error {
	if r.Reject {
		return refuse(r.Queue != "" || r.Create, "reject", "a rule either rejects or names a queue")
	}
	if r.Queue == "" {
		return errors.New("a rule needs a queue, or reject: true")
	}
	parts := strings.Split(strings.TrimPrefix(r.Queue, "root."), ".")
	if len(parts) > MaxDepth {
		return bad("queue", "queues nest more than %d deep", MaxDepth)
	}
	// Follow the path through the listed queues. q becomes nil where it leaves them: at a
	// placeholder, or at a queue that the rule creates.
	q, path := &c.Root, "root"
	if len(q.Queues) == 0 {
		q = &Queue{Queues: []Queue{{Name: "default"}}}
	}
	for _, part := range parts {
		if q != nil && !q.Parent && len(q.Queues) == 0 {
			return bad("queue", "%s is a leaf; give it parent: true to have queues below it", path)
		}
		if part == UserPlaceholder || part == GroupPlaceholder || part == PrimaryGroupPlaceholder {
			q = nil
			continue
		}
		if strings.ContainsAny(part, "{}%") {
			return bad("queue", "%q is not a placeholder; use {user}, {group} or {primary_group}, as a whole part of the path",
				part)
		}
		if err := checkName("queue", part); err != nil {
			return err
		}
		if q == nil {
			continue
		}
		path += "." + part
		if i := slices.IndexFunc(q.Queues, func(q Queue) bool { return q.Name == part }); i >= 0 {
			q = &q.Queues[i]
		} else if r.Create {
			q = nil
		} else {
			return bad("queue", "there is no queue %s; list it under queues, or add create: true", path)
		}
	}
	return refuse(q != nil && (q.Parent || len(q.Queues) > 0), "queue",
		path+" is a parent, and applications run only in leaves")
}

func (l Limit) check(key string) error {
	for _, name := range slices.Sorted(maps.Keys(l.Named)) {
		if l.Named[name] < 0 {
			return config.At(errors.New("a count cannot be negative"), key, "resources", name)
		}
	}
	return refuse(negative(l.Memory) || negative(l.CPU) || negative(l.Disk), key, "an amount cannot be negative")
}

func (l Limit) exceeds(other Limit) bool {
	for name, n := range l.Named {
		if most, ok := other.Named[name]; ok && n > most {
			return true
		}
	}
	return above(l.Memory, other.Memory) || above(l.CPU, other.CPU) || above(l.Disk, other.Disk)
}

func negative[T ~int64](amount *T) bool { return amount != nil && *amount < 0 }

func above[T ~int64 | float64](a, b *T) bool { return a != nil && b != nil && *a > *b }

func checkName(key, name string) error {
	switch {
	case name == "":
		return bad(key, "a queue needs a name")
	case len(name) > maxNameLength:
		return bad(key, "a queue's name is limited to %d characters", maxNameLength)
	case name == "root":
		return bad(key, "only the top queue is named root; list its children directly under queues")
	case !namePattern.MatchString(name):
		return bad(key, "%q is not a queue name; use letters, digits, _ and -", name)
	}
	return nil
}

func each(list []string, ok func(string) bool, problem string, keys ...any) error {
	for i, s := range list {
		if !ok(s) {
			return config.At(fmt.Errorf("%q %s", s, problem), append(keys, i)...)
		}
	}
	return nil
}

func between(key string, x *float64, low, high float64) error {
	if x != nil && (math.IsNaN(*x) || *x < low || *x > high) {
		return bad(key, "%v is not between %v and %.0f", *x, low, high)
	}
	return nil
}

func count(key string, n *int) error {
	return refuse(n != nil && *n < 0, key, "a count cannot be negative; leave it out for no limit")
}

func duration(key string, d *time.Duration) error {
	return refuse(d != nil && (*d < 0 || *d > maxDuration), key, "a wait must be between 0s and 720h")
}

func refuse(wrong bool, key, problem string) error {
	if wrong {
		return config.At(errors.New(problem), key)
	}
	return nil
}

func bad(key, format string, args ...any) error { return config.At(fmt.Errorf(format, args...), key) }
