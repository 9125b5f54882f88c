package scheduler

import (
	"fmt"
	"slices"
	"strings"

	"github.com/bobbin-run/bobbin/rm/queues"
)

// Place returns the full path of the leaf queue for a submission, which may
// have named one. It changes nothing: a queue that a rule creates comes into
// being with its first application.
func (s *Scheduler) Place(user string, groups []string, requested string) (string, error) {
	for i, rule := range s.rules {
		if !matches(rule, user, groups) || requested != "" && !rule.Override {
			continue
		}
		if rule.Reject {
			return "", fmt.Errorf("placement rule %d rejects this submission by %s%s", i+1, user, rejectAdvice(rule))
		}
		if path := s.follow(rule, user, groups); path != "" {
			return path, nil
		}
	}
	if requested == "" {
		if q := s.queues["root.default"]; q != nil && q.leaf {
			return q.path, nil
		}
		return "", notFound(fmt.Sprintf("no placement rule gives %s a queue, and there is no root.default; name a queue (%s)",
			user, s.root.someLeaves()))
	}
	if s.mayCreate(user, groups, fullPath(requested)) {
		return fullPath(requested), nil
	}
	q, err := s.lookUpLeaf(requested)
	if err != nil {
		return "", err
	}
	return q.path, nil
}

func rejectAdvice(rule queues.Rule) string {
	if rule.Override {
		return ""
	}
	return "; name a queue"
}

func matches(rule queues.Rule, user string, groups []string) bool {
	return (rule.User == "" || rule.User == "*" || rule.User == user) &&
		(rule.Group == "" || slices.Contains(groups, rule.Group))
}

// follow returns the leaf that a rule leads to, or "". A queue that exists
// comes before one to be created.
func (s *Scheduler) follow(rule queues.Rule, user string, groups []string) string {
	paths := expand(rule, user, groups)
	for _, path := range paths {
		if q := s.queues[path]; q != nil && q.leaf && (rule.Create || !q.created) {
			return path
		}
	}
	for _, path := range paths {
		if rule.Create && s.creatable(path) {
			return path
		}
	}
	return ""
}

// creatable reports whether path is missing, and no leaf queue is in the way of creating it.
func (s *Scheduler) creatable(path string) bool {
	q, rest := deepest(s.queues, path)
	return len(rest) > 0 && !q.leaf
}

// mayCreate reports whether path is missing and some rule would create it for
// this user.
func (s *Scheduler) mayCreate(user string, groups []string, path string) bool {
	return s.queues[path] == nil && s.creatable(path) && slices.ContainsFunc(s.rules, func(rule queues.Rule) bool {
		return rule.Create && matches(rule, user, groups) && slices.Contains(expand(rule, user, groups), path)
	})
}

// Resolve returns the path of the queue that a person means by a name: one that
// exists, or else one that a placement rule would create for some user.
func (s *Scheduler) Resolve(name string) (string, error) {
	q, err := s.lookUp(name)
	if err == nil {
		return q.path, nil
	}
	path := fullPath(name)
	creates := func(rule queues.Rule) bool { return rule.Create && leadsThrough(rule, path) }
	if s.creatable(path) && slices.ContainsFunc(s.rules, creates) {
		return path, nil
	}
	return "", err
}

// leadsThrough reports whether a rule's queue may be path, or lie below it.
func leadsThrough(rule queues.Rule, path string) bool {
	pattern, parts := strings.Split(fullPath(rule.Queue), "."), strings.Split(path, ".")
	return len(parts) <= len(pattern) && slices.EqualFunc(pattern[:len(parts)], parts, func(want, part string) bool {
		return want == part || strings.Contains(want, "{")
	})
}

// expand returns the paths that a rule's queue stands for.
func expand(rule queues.Rule, user string, groups []string) []string {
	path := strings.ReplaceAll(fullPath(rule.Queue), queues.UserPlaceholder, queueName(user))
	if strings.Contains(path, queues.PrimaryGroupPlaceholder) {
		if len(groups) == 0 {
			return nil
		}
		path = strings.ReplaceAll(path, queues.PrimaryGroupPlaceholder, queueName(groups[0]))
	}
	if !strings.Contains(path, queues.GroupPlaceholder) {
		return []string{path}
	}
	if rule.Group != "" {
		groups = []string{rule.Group}
	}
	var paths []string
	for _, group := range groups {
		paths = append(paths, strings.ReplaceAll(path, queues.GroupPlaceholder, queueName(group)))
	}
	return paths
}

// queueName makes a user's or a group's name into one part of a path. A dot
// becomes _dot_, as in YARN.
func queueName(name string) string {
	if name == "" || name == "root" {
		return "_" + name
	}
	var b strings.Builder
	for _, c := range []byte(name) {
		switch {
		case c == '.':
			b.WriteString("_dot_")
		case c == '_', c == '-', '0' <= c && c <= '9', 'a' <= c && c <= 'z', 'A' <= c && c <= 'Z':
			b.WriteByte(c)
		default:
			fmt.Fprintf(&b, "_%02x", c)
		}
	}
	return b.String()
}

func fullPath(name string) string {
	if name == "root" || strings.HasPrefix(name, "root.") {
		return name
	}
	return "root." + name
}

// lookUp finds a queue by its path, with or without "root.", or by the last
// part of it where that is unique.
func (s *Scheduler) lookUp(name string) (*queue, error) {
	if q := s.queues[fullPath(name)]; q != nil {
		return q, nil
	}
	var found []string
	for path, q := range s.queues {
		if q.config.Name == name {
			found = append(found, path)
		}
	}
	slices.Sort(found)
	switch len(found) {
	case 0:
		return nil, notFound(fmt.Sprintf("there is no queue %.300q (%s)", name, s.root.someLeaves()))
	case 1:
		return s.queues[found[0]], nil
	}
	return nil, fmt.Errorf("%d queues are named %s; give the full path, such as %s or %s",
		len(found), name, found[0], found[1])
}

func (s *Scheduler) lookUpLeaf(name string) (*queue, error) {
	q, err := s.lookUp(name)
	if err == nil && !q.leaf {
		return nil, notFound(fmt.Sprintf("queue %s is a parent, and applications run only in leaves (%s)",
			q.path, q.someLeaves()))
	}
	return q, err
}

// someLeaves names the first few leaves below q, for a message.
func (q *queue) someLeaves() string {
	const few = 8
	var paths []string
	var walk func(*queue)
	walk = func(q *queue) {
		if q.leaf {
			paths = append(paths, q.path)
		}
		for i := 0; i < len(q.children) && len(paths) <= few; i++ {
			walk(q.children[i])
		}
	}
	walk(q)
	if len(paths) == 0 {
		return "its leaves are created by placement rules"
	}
	if len(paths) > few {
		paths[few] = "and more"
	}
	return "leaf queues: " + strings.Join(paths, ", ")
}
