package input

import (
	"errors"
	"path"
	"slices"
	"strings"

	"github.com/bobbin-run/bobbin/internal/storage"
)

const (
	globSigns = "*?[{"
	// anyDepth stands for any number of folders. At the end of a pattern it matches all that is below.
	anyDepth = "**"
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
	if slash := strings.LastIndexByte(text[:from+sign], '/'); slash >= 0 {
		return text[:max(slash, 1)], text[slash+1:]
	}
	// The alternatives of {/a,/b} are not below the working folder.
	alternatives, _ := expandBraces(text) // Walk reports the error
	switch {
	case !slices.ContainsFunc(alternatives, path.IsAbs):
		return ".", text
	case !slices.ContainsFunc(alternatives, func(a string) bool { return !path.IsAbs(a) }):
		return "/", text
	}
	return text, ""
}

// patterns are the alternatives of a glob, or what is left of them in a folder that it leads into.
// Each is names joined by slashes, with no braces left to expand.
type patterns []string

func parseGlob(glob string) (patterns, error) {
	alternatives, err := expandBraces(glob)
	if err != nil {
		return nil, err
	}
	var all patterns
	for _, alternative := range append(alternatives, glob) { // The braces may also be part of a file's name.
		names := slices.DeleteFunc(strings.Split(alternative, "/"), func(name string) bool { return name == "" || name == "." })
		names = slices.CompactFunc(names, func(a, b string) bool { return a == anyDepth && b == anyDepth })
		if slices.Contains(names, "..") {
			return nil, errors.New("a pattern cannot lead upward: put .. before it, or give a second input")
		}
		if len(names) == 0 { // the folder itself
			names = []string{anyDepth}
		}
		all = append(all, strings.Join(names, "/"))
	}
	return all.distinct(), nil
}

func (p patterns) distinct() patterns {
	slices.Sort(p)
	return slices.Compact(p)
}

// A match is what some patterns make of one name in a folder.
type match struct {
	whole  bool     // a pattern ends at the name
	below  patterns // the rest of those that go on below it
	hidden bool     // a pattern would have matched, if the name were not hidden
}

func (m match) any() bool { return m.whole || len(m.below) > 0 }

// inFolder returns the patterns for the entries of the folder that m is about.
func (m match) inFolder() patterns {
	if m.whole {
		return append(m.below, anyDepth).distinct()
	}
	return m.below.distinct()
}

func (p patterns) match(name string) (m match) {
	for _, pattern := range p {
		if rest, deep := strings.CutPrefix(pattern, anyDepth+"/"); deep {
			if !isHidden(name) {
				m.below = append(m.below, pattern)
			}
			pattern = rest
		}
		switch first, rest, more := strings.Cut(pattern, "/"); {
		case !matchName(first, name):
		case keepsHidden(first, name):
			m.hidden = m.hidden || !more
		case more:
			m.below = append(m.below, rest)
		default:
			m.whole = true
		}
	}
	return m
}

// toGoSyntax turns the shell's [!a] into the [^a] of [path.Match], and leaves escaped brackets alone.
var toGoSyntax = strings.NewReplacer(`\\`, `\\`, `\[`, `\[`, "[!", "[^")

func matchName(pattern, name string) bool {
	if pattern == name || pattern == anyDepth {
		return true
	}
	if strings.Contains(pattern, "[!") {
		pattern = toGoSyntax.Replace(pattern)
	}
	matches, _ := path.Match(pattern, name) // a malformed pattern matches nothing
	return matches
}
