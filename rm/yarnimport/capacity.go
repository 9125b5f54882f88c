package yarnimport

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/bobbin-run/bobbin/rm/queues"
)

const prefix = "yarn.scheduler.capacity."

// capacityImport holds the properties that have yet to be dealt with.
type capacityImport struct {
	*Result
	left map[string]setting
	// creates holds the paths of the parents in which YARN creates queues.
	creates map[string]bool
}

func (r *Result) importCapacity(top *element) error {
	c := capacityImport{Result: r, left: map[string]setting{}, creates: map[string]bool{}}
	for _, e := range top.children {
		c.read(e)
	}
	if err := c.expandVariables(); err != nil {
		return err
	}
	if _, ok := c.left[prefix+"root.queues"]; !ok {
		return errors.New("it has no property " + prefix + "root.queues, so it is not a capacity-scheduler.xml")
	}
	r.Config.Kind = queues.Capacity
	if err := c.queue(&r.Config.Root, "root"); err != nil {
		return err
	}
	if err := r.Config.Validate(); err != nil {
		return err
	}
	c.globals()
	c.mappings()
	for _, name := range slices.Sorted(maps.Keys(c.left)) {
		r.drop(c.left[name], whyNot(name))
	}
	c.noteDefaults()
	return nil
}

func (c *capacityImport) read(e *element) {
	if e.name != "property" {
		c.drop(setting{e.line, "<" + e.name + ">", e.attributes["href"]}, errors.New("only <property> elements are read"))
		return
	}
	s := setting{e.line, e.attributes["name"], e.attributes["value"]}
	if name := e.child("name"); name != nil {
		s.name = strings.TrimSpace(name.text)
	}
	if value := e.child("value"); value != nil {
		s.value = value.text
	}
	if earlier, ok := c.left[s.name]; ok && earlier.value != s.value {
		c.drop(earlier, fmt.Errorf("line %d sets it again", s.line))
	}
	if s.value != "" { // to Hadoop, an empty value is no value
		c.left[s.name] = s
	}
}

func (c *capacityImport) take(key string) (setting, bool) {
	s, ok := c.left[prefix+key]
	delete(c.left, prefix+key)
	return s, ok
}

// set applies the property key to q, if the file has it.
func (c *capacityImport) set(q *queues.Queue, key string, change func(q *queues.Queue, value string) error) {
	if s, ok := c.take(key); ok {
		c.apply(q, s, func(q *queues.Queue) error { return change(q, s.value) })
	}
}

func (c *capacityImport) queue(q *queues.Queue, path string) error {
	if strings.Count(path, ".") > queues.MaxDepth {
		return fmt.Errorf("queues nest more than %d deep", queues.MaxDepth)
	}
	children, _ := c.take(path + ".queues")
	for _, name := range splitList(children.value) {
		q.Queues = append(q.Queues, queues.Queue{Name: name})
	}
	for _, key := range []string{"auto-create-child-queue.enabled", "auto-queue-creation-v2.enabled"} {
		c.set(q, path+"."+key, func(q *queues.Queue, value string) error {
			on, err := parseBool(value)
			c.creates[path] = c.creates[path] || on
			q.Parent = c.creates[path] && len(q.Queues) == 0
			return err
		})
	}
	if c.creates[path] {
		var template queues.Queue
		before := len(c.left)
		for _, key := range []string{
			"leaf-queue-template", "auto-queue-creation-v2.template", "auto-queue-creation-v2.leaf-template",
		} {
			c.settings(&template, path+"."+key)
		}
		if len(c.left) < before {
			q.Template = &template
		}
	}
	c.capacities(q, path)
	c.settings(q, path)
	for i := range q.Queues {
		if err := c.queue(&q.Queues[i], path+"."+q.Queues[i].Name); err != nil {
			return err
		}
	}
	return nil
}

// capacities sets those of q's children. Weights and absolute amounts become
// percentages in the same proportions.
func (c *capacityImport) capacities(q *queues.Queue, path string) {
	parts, stated := make([]float64, len(q.Queues)), make([]setting, len(q.Queues))
	sum := 0.0
	for i, child := range q.Queues {
		s, ok := c.take(path + "." + child.Name + ".capacity")
		if !ok {
			continue
		}
		part, err := parseCapacity(s.value)
		if err != nil {
			c.drop(s, err)
			continue
		}
		parts[i], stated[i], sum = part, s, sum+part
	}
	for i, part := range parts {
		if sum == 0 {
			break // they split the parent equally
		}
		percent := round(100 * part / sum)
		value := strings.TrimSpace(stated[i].value)
		if _, err := parseNumber(value); err == nil && math.Abs(sum-100) <= 0.05 && part <= 100 {
			percent = part
		} else if value != "" && !strings.HasSuffix(value, "w") {
			c.note(stated[i], "became %v percent, its part of what it and its siblings have together", percent)
		}
		q.Queues[i].Capacity = &percent
	}
}

func parseCapacity(value string) (float64, error) {
	value = strings.TrimSpace(value)
	if strings.HasPrefix(value, "[") {
		limit, err := parseResources(value)
		if err != nil || limit.Memory == nil {
			return 0, cmp.Or(err, errors.New("it names no memory"))
		}
		return float64(*limit.Memory), nil
	}
	n, err := parseNumber(strings.TrimSuffix(value, "w"))
	if n < 0 || n > 1e9 {
		return 0, errors.New("it is out of range")
	}
	return n, err
}

// settings applies the properties that start with path.
func (c *capacityImport) settings(q *queues.Queue, path string) {
	set := func(key string, change func(*queues.Queue, string) error) { c.set(q, path+"."+key, change) }
	if s, ok := c.take(path + ".maximum-capacity"); ok {
		c.apply(q, s, func(q *queues.Queue) error {
			if strings.Contains(s.value, "[") {
				return c.setMax(q, s)
			}
			err := setNumber(&q.MaxCapacity, s.value, 1, nil)
			if q.MaxCapacity != nil && *q.MaxCapacity == 100 {
				q.MaxCapacity = nil
			}
			return err
		})
	}
	if isLeaf(q) { // YARN ignores these on a parent, and Bobbin would pass them down
		c.leafSettings(q, path+".")
		set("maximum-applications", func(q *queues.Queue, v string) error { return setCount(&q.MaxApps, v) })
	}
	set("max-parallel-apps", func(q *queues.Queue, v string) error { return setCount(&q.MaxRunningApps, v) })
	set("acl_submit_applications", func(q *queues.Queue, v string) error {
		q.ACL.Submit = parseACL(v)
		return nil
	})
	set("acl_administer_queue", func(q *queues.Queue, v string) error {
		q.ACL.Administer = parseACL(v)
		return nil
	})
	set("accessible-node-labels", func(q *queues.Queue, v string) error {
		q.Labels = append(queues.List{}, splitList(v)...)
		return nil
	})
	set("disable_preemption", func(q *queues.Queue, v string) error {
		disabled, err := parseBool(v)
		q.Preemptable = new(!disabled)
		return err
	})
	set("state", func(q *queues.Queue, v string) error {
		v = strings.ToUpper(strings.TrimSpace(v))
		q.Stopped = v == "STOPPED"
		return unless(q.Stopped || v == "RUNNING", "a state is RUNNING or STOPPED")
	})
	set("ordering-policy", func(_ *queues.Queue, v string) error {
		v = strings.TrimSpace(v)
		return unless(v == "fifo" || v == "utilization", "a leaf serves by priority, then by submission; "+
			"min_user_limit_percent shares it among users")
	})
}

func (c *capacityImport) leafSettings(q *queues.Queue, path string) {
	c.set(q, path+"minimum-user-limit-percent", func(q *queues.Queue, v string) error {
		return setNumber(&q.MinUserLimitPercent, v, 1, nil)
	})
	c.set(q, path+"user-limit-factor", func(q *queues.Queue, v string) error {
		var unlimited *float64
		// root will get a factor, and this queue must not inherit it
		if _, ok := c.left[prefix+"user-limit-factor"]; ok {
			unlimited = new(1e6)
		}
		return setNumber(&q.UserLimitFactor, v, 1, unlimited)
	})
	c.set(q, path+"maximum-am-resource-percent", func(q *queues.Queue, v string) error {
		return setNumber(&q.MaxMasterPercent, v, 100, nil)
	})
}

func (c *capacityImport) globals() {
	root := &c.Config.Root
	c.leafSettings(root, "")
	c.set(root, "maximum-applications", func(q *queues.Queue, v string) error { return setCount(&q.MaxApps, v) })
	c.set(root, "user.max-parallel-apps", func(q *queues.Queue, v string) error {
		return setCount(&q.MaxRunningAppsPerUser, v)
	})
	c.set(root, "root.capacity", func(_ *queues.Queue, v string) error {
		n, _ := parseNumber(v)
		return unless(n == 100, "root is the whole cluster")
	})
	c.set(root, "resource-calculator", func(_ *queues.Queue, v string) error {
		return unless(strings.Contains(v, "DominantResourceCalculator"),
			"every resource is always counted, not memory alone")
	})
	if s, ok := c.take("max-parallel-apps"); ok {
		var limit *int
		if err := setCount(&limit, s.value); err != nil {
			c.drop(s, err)
		}
		walk(root, "root", func(q *queues.Queue, _ string) { q.MaxRunningApps = cmp.Or(q.MaxRunningApps, limit) })
	}
	for _, name := range slices.Sorted(maps.Keys(c.left)) {
		user, isUser := strings.CutPrefix(name, prefix+"user.")
		if user, isLimit := strings.CutSuffix(user, ".max-parallel-apps"); isUser && isLimit {
			c.setUserLimit(c.left[name], user)
			delete(c.left, name)
		}
	}
}

var placeholders = strings.NewReplacer(
	"%user", queues.UserPlaceholder,
	"%primary_group", queues.PrimaryGroupPlaceholder,
	"%secondary_group", queues.GroupPlaceholder,
)

// mappings converts entries like "u:ana:etl" and "g:staff:people.%user".
func (c *capacityImport) mappings() {
	override := false
	c.set(&c.Config.Root, "queue-mappings-override.enable", func(_ *queues.Queue, v string) (err error) {
		override, err = parseBool(v)
		return err
	})
	paths := map[string][]string{} // of the queues with each name
	walk(&c.Config.Root, "root", func(q *queues.Queue, path string) { paths[q.Name] = append(paths[q.Name], path) })
	all, _ := c.take("queue-mappings")
	for _, entry := range splitList(all.value) {
		s := setting{all.line, all.name, entry}
		parts := strings.Split(strings.Join(strings.Fields(entry), ""), ":")
		if len(parts) != 3 || parts[0] != "u" && parts[0] != "g" || parts[1] == "" {
			c.drop(s, errors.New("a mapping reads u:USER:QUEUE or g:GROUP:QUEUE"))
			continue
		}
		rule := queues.Rule{Queue: fullPath(placeholders.Replace(parts[2]), paths), Override: override}
		if parts[0] == "g" {
			rule.Group = parts[1]
		} else if parts[1] != "%user" {
			rule.User = parts[1]
		}
		// The rule may create its queue if YARN creates queues in the parent. If the parent varies
		// with the user, any queue that it could be counts.
		parent := rule.Queue[:max(strings.LastIndex(rule.Queue, "."), 0)]
		fixed, _, varies := strings.Cut(parent, "{")
		for path, creates := range c.creates {
			isParent := path == parent || (varies && strings.HasPrefix(path+".", fixed))
			if creates && isParent {
				rule.Create = true
			}
		}
		c.addRule(s, rule)
	}
}

// fullPath resolves a mapping's queue, which may start at any uniquely named queue.
func fullPath(name string, paths map[string][]string) string {
	first, _, _ := strings.Cut(name, ".")
	if first == "root" {
		return name
	}
	if found := paths[first]; len(found) == 1 {
		return found[0] + name[len(first):]
	}
	return "root." + name
}

func (c *capacityImport) noteDefaults() {
	root, unlimited := &c.Config.Root, false
	walk(root, "root", func(q *queues.Queue, _ string) { unlimited = unlimited || isLeaf(q) && q.UserLimitFactor == nil })
	if unlimited && root.UserLimitFactor == nil {
		c.note(setting{name: "user-limit-factor"}, "where it is left out, YARN holds a user to the queue's capacity "+
			"and Bobbin does not; set user_limit_factor: 1 for that")
	}
	if root.MaxMasterPercent == nil {
		c.note(setting{name: "maximum-am-resource-percent"},
			"where it is left out, masters may hold 50 percent of a queue, not 10")
	}
	c.note(setting{name: "yarn.resourcemanager.scheduler.monitor.enable"},
		"is in yarn-site.xml; if it is true there, add preemption: true")
}

// whyNot explains a property that nothing took.
func whyNot(name string) error {
	for _, known := range []struct{ part, why string }{
		{"locality", "the wait for a preferred node is a time, locality_wait"},
		{"maximum-allocation", "a container is bounded only by the nodes and by its queue's maximum"},
		{".accessible-node-labels.", "a queue has the same percentages under every label"},
		{"template.capacity", "created queues split their parent's capacity equally"},
		{"mapping-rule", "JSON mapping rules must be rewritten as placement rules"},
		{"user-limit", "it is not set on a leaf queue"},
	} {
		if strings.Contains(name, known.part) {
			return errors.New(known.why)
		}
	}
	if strings.HasSuffix(name, "capacity") || strings.HasSuffix(name, ".queues") {
		return errors.New("no parent lists this queue")
	}
	return errNoEquivalent
}

func unless(ok bool, why string) error {
	if ok {
		return nil
	}
	return errors.New(why)
}
