// Package yarnimport turns Hadoop YARN's capacity-scheduler.xml or
// fair-scheduler.xml into Bobbin's scheduler configuration. Every setting in the
// file is either carried over or listed in a note, and the result is always valid.
package yarnimport

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"

	"github.com/bobbin-run/bobbin/rm/queues"
)

// Result is an imported configuration.
type Result struct {
	Config queues.Config
	// Notes lists the settings that were dropped or changed, and the defaults
	// that differ.
	Notes []Note
}

// Note is about one setting. Line is zero for one that the file leaves out.
type Note struct {
	Line    int    `json:"line"`
	Setting string `json:"setting"`
	Value   string `json:"value"`
	Reason  string `json:"reason"`
}

// Import converts the contents of a file. Errors call it name.
func Import(name string, data []byte) (*Result, error) {
	top, err := parse(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	r := &Result{Notes: []Note{}}
	switch top.name {
	case "configuration":
		err = r.importCapacity(top)
	case "allocations":
		err = r.importFair(top)
	default:
		err = fmt.Errorf("it starts with <%.40s>; a capacity-scheduler.xml starts with <configuration>, "+
			"and a fair-scheduler.xml with <allocations>", top.name)
	}
	if err == nil {
		err = r.Config.Validate()
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	r.noteACLs()
	slices.SortStableFunc(r.Notes, func(a, b Note) int { return a.Line - b.Line })
	return r, nil
}

// YAML returns the scheduler block, as it goes in the ResourceManager's
// configuration or in a scenario.
func (r *Result) YAML() ([]byte, error) {
	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	if err := encoder.Encode(map[string]queues.Config{"scheduler": r.Config}); err != nil {
		return nil, err
	}
	err := encoder.Close()
	return text.Bytes(), err
}

// A setting is a property or an element of the file.
type setting struct {
	line        int
	name, value string
}

var errNoEquivalent = errors.New("there is no such setting in Bobbin")

func (r *Result) note(s setting, format string, args ...any) {
	r.Notes = append(r.Notes, Note{s.line, s.name, strings.TrimSpace(s.value), fmt.Sprintf(format, args...)})
}

func (r *Result) drop(s setting, why error) { r.note(s, "not carried over: %v", why) }

// apply changes a queue, unless the change fails or would make it invalid.
func (r *Result) apply(q *queues.Queue, s setting, change func(*queues.Queue) error) {
	changed := *q
	err := change(&changed)
	if err == nil {
		// Validate the queue by itself. A sibling takes whatever capacity it leaves.
		alone := changed
		alone.Queues, alone.Template = nil, nil
		probe := queues.Config{Kind: r.Config.Kind, Root: alone}
		if q != &r.Config.Root {
			alone.Name = "a"
			probe.Root = queues.Queue{Queues: []queues.Queue{alone, {Name: "b"}}}
		}
		err = cause(probe.Validate())
	}
	if err != nil {
		r.drop(s, err)
		return
	}
	*q = changed
}

// addRule adds a placement rule, unless it is invalid for the queues.
func (r *Result) addRule(s setting, rule queues.Rule) {
	if err := r.Config.CheckRule(rule); err != nil {
		r.drop(s, cause(err))
		return
	}
	r.Config.Placement = append(r.Config.Placement, rule)
}

// cause strips the path from an error of Validate.
func cause(err error) error { return cmp.Or(errors.Unwrap(err), err) }

func (r *Result) setUserLimit(s setting, user string) {
	var limit *int
	if err := setCount(&limit, s.value); err != nil {
		r.drop(s, err)
		return
	}
	if r.Config.Users == nil {
		r.Config.Users = map[string]queues.User{}
	}
	r.Config.Users[user] = queues.User{MaxRunningApps: limit}
}

// noteACLs points out where the same ACLs come to something else in Bobbin.
func (r *Result) noteACLs() {
	restricted := false
	walk(&r.Config.Root, "root", func(q *queues.Queue, path string) {
		restricted = restricted || q.ACL.Submit != nil && !slices.Contains(q.ACL.Submit, "*")
		if slices.Contains(q.ACL.Administer, "*") {
			r.note(setting{name: path + " administer ACL", value: "*"}, "carried over, and Bobbin enforces it: "+
				"any user can kill this queue's applications")
		}
	})
	if restricted && r.Config.Root.ACL.Submit == nil {
		r.note(setting{name: "root submit ACL"}, "left out, which in YARN opens every queue to all; "+
			"in Bobbin each queue's own ACL restricts it")
	}
}

func walk(q *queues.Queue, path string, visit func(*queues.Queue, string)) {
	visit(q, path)
	for i := range q.Queues {
		walk(&q.Queues[i], path+"."+q.Queues[i].Name, visit)
	}
}

func isLeaf(q *queues.Queue) bool { return len(q.Queues) == 0 && !q.Parent }

// parseACL reads "user1,user2 group1,group2". A leading space means no users.
func parseACL(value string) queues.List {
	if strings.TrimSpace(value) == "*" {
		return queues.List{"*"}
	}
	if strings.Contains(value, "\n") { // laid out on a line of its own
		value = strings.TrimSpace(value)
	}
	// Any stray space separates names: an ACL that was dropped as invalid would
	// leave its queue open.
	separator := func(r rune) bool { return r == ',' || unicode.IsSpace(r) }
	end := strings.IndexFunc(value+" ", unicode.IsSpace)
	list := append(queues.List{}, strings.FieldsFunc(value[:end], separator)...)
	for _, group := range strings.FieldsFunc(value[end:], separator) {
		list = append(list, "@"+group)
	}
	return list
}

func splitList(value string) []string {
	var items []string
	for item := range strings.SplitSeq(value, ",") {
		item = strings.TrimSpace(item)
		if item != "" {
			items = append(items, item)
		}
	}
	return items
}

// parseNumber reads a number as Java does, so "1.0f" is one.
func parseNumber(value string) (float64, error) {
	n, err := strconv.ParseFloat(strings.TrimRight(strings.TrimSpace(value), "fFdD"), 64)
	if err != nil || math.IsNaN(n) || math.IsInf(n, 0) {
		return 0, errors.New("it is not a number")
	}
	return n, nil
}

// setNumber sets *to to value times scale. YARN's -1, for no limit, sets unlimited.
func setNumber(to **float64, value string, scale float64, unlimited *float64) error {
	n, err := parseNumber(value)
	*to = new(round(n * scale))
	if n == -1 {
		*to = unlimited
	}
	return err
}

func round(x float64) float64 { return math.Round(x*1e6) / 1e6 }

// setCount sets *to to value, or to no limit if that is negative.
func setCount(to **int, value string) error {
	n, err := strconv.Atoi(strings.TrimSpace(value))
	if err != nil {
		return errors.New("it is not a whole number")
	}
	*to = &n
	if n < 0 || n >= math.MaxInt32 {
		*to = nil
	}
	return nil
}

func parseBool(value string) (bool, error) {
	switch strings.ToLower(strings.TrimSpace(value)) {
	case "true":
		return true, nil
	case "false":
		return false, nil
	}
	return false, errors.New("it is neither true nor false")
}
