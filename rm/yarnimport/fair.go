package yarnimport

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/bobbin-run/bobbin/rm/queues"
)

func (r *Result) importFair(top *element) error {
	r.Config.Kind = queues.Fair
	r.noteVariables(top)
	root := &r.Config.Root
	var defaults queues.Queue // for the queues that leave a setting out
	var policy *element
	for _, e := range top.children {
		s := setting{e.line, e.name, e.text}
		switch e.name {
		case "queue", "pool":
			if strings.EqualFold(e.attributes["name"], "root") {
				r.fairQueue(root, "root", e)
			} else {
				r.fairChild(root, "root", e)
			}
		case "user":
			r.fairUser(e)
		case "queuePlacementPolicy":
			policy = e
		case "userMaxAppsDefault":
			r.apply(root, s, func(q *queues.Queue) error { return setCount(&q.MaxRunningAppsPerUser, s.value) })
		case "queueMaxAMShareDefault":
			r.fairSetting(root, s, "maxAMShare")
		case "queueMaxAppsDefault":
			r.fairSetting(&defaults, s, "maxRunningApps")
		case "queueMaxResourcesDefault":
			r.fairSetting(&defaults, s, "maxResources")
		case "defaultQueueSchedulingPolicy", "defaultQueueSchedulingMode":
			r.fairSetting(&defaults, s, "schedulingPolicy")
		case "defaultMinSharePreemptionTimeout", "defaultFairSharePreemptionTimeout", "fairSharePreemptionTimeout":
			r.fairTimeout(s)
		default:
			r.drop(s, whyNotFair(e.name))
		}
	}
	// YARN's Fair scheduler has root.default whether or not the file lists it.
	if !slices.ContainsFunc(root.Queues, func(q queues.Queue) bool { return q.Name == "default" }) {
		root.Queues = append(root.Queues, queues.Queue{Name: "default"})
	}
	if err := r.Config.Validate(); err != nil {
		return err
	}
	r.fairPlacement(policy)
	creates := slices.ContainsFunc(r.Config.Placement, func(rule queues.Rule) bool { return rule.Create })
	fillDefaults(root, &defaults, queues.PolicyFair, creates)
	r.note(setting{name: "yarn.scheduler.fair.preemption"},
		"is in yarn-site.xml; if it is true there, add preemption: true")
	return nil
}

func (r *Result) fairChild(parent *queues.Queue, path string, e *element) {
	name := e.attributes["name"]
	i := slices.IndexFunc(parent.Queues, func(q queues.Queue) bool { return q.Name == name })
	if i < 0 {
		i, parent.Queues = len(parent.Queues), append(parent.Queues, queues.Queue{Name: name})
	}
	q := &parent.Queues[i]
	r.fairQueue(q, path+"."+name, e)
	hasCreatedChildren := q.Parent || strings.EqualFold(e.attributes["type"], "parent") || q.Template != nil
	q.Parent = len(q.Queues) == 0 && hasCreatedChildren
}

func (r *Result) fairQueue(q *queues.Queue, path string, e *element) {
	for _, child := range e.children {
		s := setting{child.line, child.name + " of " + path, child.text}
		switch child.name {
		case "queue", "pool":
			r.fairChild(q, path, child)
		case "maxChildResources":
			template := &queues.Queue{}
			r.fairSetting(template, s, "maxResources")
			if !template.Max.IsZero() {
				q.Template = template
			}
		default:
			r.fairSetting(q, s, child.name)
		}
	}
}

// fairSetting applies s as the queue element of the given name.
func (r *Result) fairSetting(q *queues.Queue, s setting, name string) {
	isRoot := q == &r.Config.Root
	r.apply(q, s, func(q *queues.Queue) (err error) {
		switch name {
		case "weight":
			err = setNumber(&q.Weight, s.value, 1, new(-1.0))
			if isRoot {
				q.Weight = nil // it has no siblings, so nothing is lost
			}
		case "minResources":
			q.Min, err = parseResources(s.value)
		case "maxResources":
			err = r.setMax(q, s)
		case "maxRunningApps":
			err = setCount(&q.MaxRunningApps, s.value)
		case "maxAMShare":
			err = setNumber(&q.MaxMasterPercent, s.value, 100, new(100.0))
		case "schedulingPolicy", "schedulingMode":
			q.Policy = queues.Policy(strings.ToLower(strings.TrimSpace(s.value)))
		case "aclSubmitApps":
			q.ACL.Submit = parseACL(s.value)
		case "aclAdministerApps":
			q.ACL.Administer = parseACL(s.value)
		case "allowPreemptionFrom":
			var allowed bool
			allowed, err = parseBool(s.value)
			q.Preemptable = &allowed
		default:
			err = whyNotFair(name)
		}
		return err
	})
}

func whyNotFair(name string) error {
	switch {
	case strings.HasSuffix(name, "PreemptionTimeout"):
		return errors.New("one preemption_timeout holds for all queues")
	case strings.HasSuffix(name, "PreemptionThreshold"):
		return errors.New("a queue always starves below half of its share")
	}
	return errNoEquivalent
}

func (r *Result) fairUser(e *element) {
	user := e.attributes["name"]
	for _, child := range e.children {
		s := setting{child.line, child.name + " of user " + user, child.text}
		if child.name == "maxRunningApps" {
			r.setUserLimit(s, user)
		} else {
			r.drop(s, errNoEquivalent)
		}
	}
}

func (r *Result) fairTimeout(s setting) {
	const most = 30 * 24 * 60 * 60
	seconds, err := parseNumber(s.value)
	if err = cmp.Or(err, unless(seconds >= 0 && seconds <= most, "a timeout is at most 30 days")); err != nil {
		r.drop(s, err)
		return
	}
	timeout := time.Duration(seconds * float64(time.Second))
	if other := r.Config.PreemptionTimeout; other != nil && *other != timeout {
		timeout = min(timeout, *other)
		r.note(s, "one preemption_timeout holds for minimums and shares alike; the shorter, %v, was taken", timeout)
	}
	r.Config.PreemptionTimeout = &timeout
}

// fillDefaults gives q and the queues below it what they leave out. A policy is
// inherited in Bobbin and not in YARN, so it is stated wherever it changes.
func fillDefaults(q, defaults *queues.Queue, inherited queues.Policy, creates bool) {
	policy := cmp.Or(q.Policy, defaults.Policy, queues.PolicyFair)
	if policy != inherited {
		q.Policy = policy
	}
	if q.Name != "" || isLeaf(q) { // not root
		q.MaxRunningApps = cmp.Or(q.MaxRunningApps, defaults.MaxRunningApps)
		if q.Max.IsZero() && fitsUnder(q.Min, defaults.Max) {
			q.Max = defaults.Max
		}
	}
	for i := range q.Queues {
		fillDefaults(&q.Queues[i], defaults, policy, creates)
	}
	if creates && !isLeaf(q) {
		template := cmp.Or(q.Template, &queues.Queue{})
		fillDefaults(template, defaults, policy, false)
		if template.Policy != "" || template.MaxRunningApps != nil || !template.Max.IsZero() {
			q.Template = template
		}
	}
}

func fitsUnder(least, most queues.Limit) bool {
	return queues.Config{Root: queues.Queue{Queues: []queues.Queue{{Name: "a", Min: least, Max: most}}}}.Validate() == nil
}

// fairPlacement converts the rules. In Bobbin a named queue wins by default, so
// the rules that YARN tries before "specified" override it.
func (r *Result) fairPlacement(policy *element) {
	if policy == nil {
		s := setting{name: "queuePlacementPolicy"}
		r.note(s, "left out, so as by YARN's default a job that names no queue gets one named after its user; "+
			"a named queue must exist")
		r.addRule(s, queues.Rule{Queue: queues.UserPlaceholder, Create: true})
		return
	}
	override := true
	for _, e := range policy.children {
		name := e.attributes["name"]
		s := setting{e.line, "placement rule", name}
		rule := queues.Rule{Create: creates(e), Override: override}
		var err error
		switch name {
		case "specified":
			override = false
			if rule.Create {
				r.note(s, "a queue that a submission names must exist; it is not created")
			}
			continue
		case "reject":
			rule.Reject, rule.Create = true, false
		case "nestedUserQueue":
			if err = unless(len(e.children) == 1, "it needs one rule inside it"); err == nil {
				rule.Queue, err = ruleQueue(e.children[0])
				rule.Queue += "." + queues.UserPlaceholder
			}
			if err == nil && rule.Create && strings.HasPrefix(rule.Queue, "{") && !creates(e.children[0]) {
				r.nestUnderExisting(s, rule)
				continue
			}
		default:
			rule.Queue, err = ruleQueue(e)
			rule.Create = rule.Create && rule.Queue != "root.default"
		}
		if err != nil {
			r.drop(s, err)
		} else {
			r.addRule(s, rule)
		}
	}
}

// nestUnderExisting stands in for a rule that creates users' queues but not their
// groups': one rule for each parent that a group could name.
func (r *Result) nestUnderExisting(s setting, rule queues.Rule) {
	for _, q := range r.Config.Root.Queues {
		if !isLeaf(&q) {
			rule.Group, rule.Queue = q.Name, q.Name+"."+queues.UserPlaceholder
			r.addRule(s, rule)
		}
	}
	r.note(s, "became one rule for each parent queue, which matches any member of the group of that name")
}

func creates(rule *element) bool {
	return !strings.EqualFold(rule.attributes["create"], "false") && rule.attributes["name"] != "secondaryGroupExistingQueue"
}

func ruleQueue(rule *element) (string, error) {
	switch name := rule.attributes["name"]; name {
	case "user":
		return queues.UserPlaceholder, nil
	case "primaryGroup":
		return queues.PrimaryGroupPlaceholder, nil
	case "secondaryGroupExistingQueue":
		return queues.GroupPlaceholder, nil
	case "default":
		return "root." + strings.TrimPrefix(cmp.Or(rule.attributes["queue"], "default"), "root."), nil
	default:
		return "", fmt.Errorf("there is no rule like %.40q in Bobbin", name)
	}
}
