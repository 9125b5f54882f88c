package input

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/bobbin-run/bobbin/internal/storage"
)

const (
	globSigns = "*?[{"
	// maxAlternatives bounds what the braces of a pattern stand for.
	maxAlternatives = 1024
)

// SplitGlob returns the folder above the first name that is a pattern, and the
// rest. Without such a name it returns the path as it is.
func SplitGlob(text string) (base, pattern string) {
	from := 0
	if storage.IsURL(text) {
		u, _ := storage.ParseURL(text) // if that fails the whole URL is the base, and is refused as one
		from = len(text) - len(u.Path)
	}
	sign := strings.IndexAny(text[from:], globSigns)
	if sign < 0 {
		return text, ""
	}
	slash := strings.LastIndexByte(text[:from+sign], '/')
	if slash < 0 {
		return ".", text
	}
	return text[:max(slash, 1)], text[slash+1:]
}

// glob adds what a pattern matches below a folder, and fails if that is nothing.
func (l *lister) glob(dir, pattern string) error {
	names := slices.DeleteFunc(strings.Split(pattern, "/"), func(name string) bool { return name == "" })
	if len(names) > 0 && names[len(names)-1] == "**" {
		names[len(names)-1] = "*" // folders are read at every depth in any case
	}
	if len(names) == 0 {
		return l.follow(dir, 0)
	}
	if alternatives(pattern) > maxAlternatives {
		return fmt.Errorf("the braces of the input %.200s stand for more than %d names: use * or [a-z]", pattern, maxAlternatives)
	}
	matched, err := l.match(dir, [][]string{names}, 0)
	if err == nil && !matched {
		err = fmt.Errorf("the input %s matches nothing", storage.Join(dir, pattern))
	}
	return err
}

// match adds what any of the patterns matches below dir. There are several
// where ** may or may not have stood for dir.
func (l *lister) match(dir string, patterns [][]string, depth int) (matched bool, _ error) {
	children, err := l.children(dir, depth)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	for _, child := range children {
		l.entries++
		if l.entries > MaxEntries {
			return false, errTooMany
		}
		whole, below := advance(patterns, child.Name)
		at := storage.Join(dir, child.Name)
		if child.Mode&fs.ModeSymlink != 0 && (whole || below != nil) {
			if child, err = l.fsys.Stat(at); err != nil && (whole || !errors.Is(err, fs.ErrNotExist)) {
				return false, fmt.Errorf("list the input: %w", err)
			}
		}
		found := whole
		err = nil
		if whole {
			l.entries--
			err = l.add(at, child, depth+1)
		} else if below != nil && child.Mode.IsDir() {
			found, err = l.match(at, below, depth+1)
		}
		if err != nil {
			return false, err
		}
		matched = matched || found
	}
	return matched, nil
}

// advance reports whether a name completes one of the patterns, which are all
// ends of one, and returns those that are left for what is below it.
func advance(patterns [][]string, name string) (whole bool, below [][]string) {
	keep := func(rest []string) {
		if len(rest) == 0 {
			whole = true
		} else if !slices.ContainsFunc(below, func(kept []string) bool { return len(kept) == len(rest) }) {
			below = append(below, rest)
		}
	}
	for _, pattern := range patterns {
		for ; pattern[0] == "**"; pattern = pattern[1:] {
			if !hidden(name) {
				keep(pattern)
			}
		}
		if matchName(pattern[0], name) {
			keep(pattern[1:])
		}
	}
	return whole, below
}

// matchName matches hidden names only with a pattern that starts as they do.
func matchName(pattern, name string) bool {
	return pattern == name || slices.ContainsFunc(expandBraces(strings.ReplaceAll(pattern, "[!", "[^")), func(plain string) bool {
		matches, _ := path.Match(plain, name) // a malformed pattern matches nothing
		return matches && (!hidden(name) || plain[0] == name[0])
	})
}

// expandBraces makes ab and ac of a{b,c}.
func expandBraces(pattern string) (all []string) {
	end := strings.IndexByte(pattern, '}')
	start := strings.LastIndexByte(pattern[:max(end, 0)], '{')
	if start < 0 {
		return []string{pattern}
	}
	for choice := range strings.SplitSeq(pattern[start+1:end], ",") {
		all = append(all, expandBraces(pattern[:start]+choice+pattern[end+1:])...)
	}
	return all
}

// alternatives is at least how many patterns expandBraces would return, or else above the limit.
func alternatives(pattern string) int {
	n := 1
	for _, part := range strings.Split(pattern, "{")[1:] {
		n = min(n*(strings.Count(part, ",")+1), maxAlternatives+1)
	}
	return n
}
