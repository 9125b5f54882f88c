package yarnimport

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// variable matches ${NAME}, which Hadoop replaces in the values of a <configuration>.
var variable = regexp.MustCompile(`\$\{([^}$ ]+)\}`)

const (
	maxSubstitutions = 20       // in one value, as in Hadoop
	maxExpansion     = 16 << 20 // the bytes that substitutions may write, in all values together
)

// expandVariables replaces each ${NAME} by the value of that property. Hadoop also looks in the
// ResourceManager's system properties, environment and other files. Those are not at hand, so a name
// that this file lacks stays as it is, and gets a note.
func (c *capacityImport) expandVariables() error {
	raw, used, written := maps.Clone(c.left), map[string]bool{}, 0
	for _, name := range slices.Sorted(maps.Keys(raw)) {
		s := raw[name]
		for count := 0; ; count++ {
			match := variable.FindStringSubmatch(s.value)
			if match == nil {
				break
			}
			source, defined := raw[match[1]]
			if !defined {
				c.note(raw[name], "%.80s is not defined in this file, so it was not expanded; "+
					"write its value in its place, and import again", match[0])
				break
			}
			if count == maxSubstitutions {
				return fmt.Errorf("line %d: %s refers to itself, or to more than %d variables", s.line, name, maxSubstitutions)
			}
			s.value, used[source.name] = strings.Replace(s.value, match[0], source.value, 1), true
			written += len(s.value)
			if written > maxExpansion {
				return fmt.Errorf("line %d: the variables expand to more than %d MiB", s.line, maxExpansion>>20)
			}
		}
		c.left[name] = s
	}
	for name := range used {
		if !strings.HasPrefix(name, prefix) { // it has done its job, so it is not reported as dropped
			delete(c.left, name)
		}
	}
	return nil
}

// noteVariables reports each ${NAME} in a fair-scheduler.xml, where Hadoop expands none either.
func (r *Result) noteVariables(e *element) {
	for _, text := range append(slices.Sorted(maps.Values(e.attributes)), e.text) {
		if name := variable.FindString(text); name != "" {
			r.note(setting{e.line, e.name, text}, "%.80s was not expanded, since YARN expands no variables in this file; "+
				"write its value in its place, and import again", name)
		}
	}
	for _, child := range e.children {
		r.noteVariables(child)
	}
}
