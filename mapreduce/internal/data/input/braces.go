package input

import (
	"fmt"
	"strings"
)

// Limits of a glob.
const (
	maxGlob         = 16 << 10 // bytes
	maxAlternatives = 1024     // patterns that its braces stand for
	maxNesting      = 32       // braces within braces
)

var errAlternatives = fmt.Errorf("the braces stand for more than %d names: use * or [a-z]", maxAlternatives)

// expandBraces makes ab and ac of a{b,c}. Braces may be nested, and may hold slashes.
func expandBraces(glob string) ([]string, error) {
	if len(glob) > maxGlob {
		return nil, fmt.Errorf("the pattern is longer than %d bytes: give several inputs", maxGlob)
	}
	groups, err := findGroups(glob)
	if err != nil {
		return nil, err
	}
	return expander{glob, groups}.expand(0, len(glob))
}

// findGroups maps the index of each opening brace to those of its commas and its closing brace. A brace
// without a partner is plain text, and so is one after a backslash or in [brackets].
func findGroups(glob string) (map[int][]int, error) {
	groups := map[int][]int{}
	var open [][]int // for each brace that is not closed yet, its index and its commas'
	for i := 0; i < len(glob); i++ {
		last := len(open) - 1
		switch c := glob[i]; {
		case c == '\\':
			i++
		case c == '[':
			if end := strings.IndexAny(glob[i:], "]/"); end > 0 && glob[i+end] == ']' {
				i += end
			}
		case c == '{' && len(open) == maxNesting:
			return nil, fmt.Errorf("the braces are nested more than %d deep", maxNesting)
		case c == '{':
			open = append(open, []int{i})
		case c == ',' && last >= 0:
			open[last] = append(open[last], i)
		case c == '}' && last >= 0:
			groups[open[last][0]] = append(open[last][1:], i)
			open = open[:last]
		}
	}
	return groups, nil
}

type expander struct {
	glob   string
	groups map[int][]int
}

// expand returns what glob[start:end] stands for.
func (e expander) expand(start, end int) ([]string, error) {
	all, copied := []string{""}, start // all covers the glob up to copied
	for i := start; i < end; i++ {
		stops := e.groups[i]
		if stops == nil {
			continue
		}
		choices, err := e.choices(i)
		if err != nil {
			return nil, err
		}
		if len(all)*len(choices) > maxAlternatives {
			return nil, errAlternatives
		}
		all = product(all, e.glob[copied:i], choices)
		i = stops[len(stops)-1]
		copied = i + 1
	}
	return product(all, e.glob[copied:end], []string{""}), nil
}

// choices returns what the group that opens at an index stands for.
func (e expander) choices(opening int) (all []string, _ error) {
	stops, previous := e.groups[opening], opening
	for _, stop := range stops {
		expanded, err := e.expand(previous+1, stop)
		if err != nil {
			return nil, err
		}
		all, previous = append(all, expanded...), stop
		if len(all) > maxAlternatives {
			return nil, errAlternatives
		}
	}
	if len(stops) == 1 { // Hadoop takes {a} for a, and a shell takes it for itself.
		all = append(all, e.glob[opening:previous+1])
	}
	return all, nil
}

func product(heads []string, middle string, tails []string) (all []string) {
	for _, head := range heads {
		for _, tail := range tails {
			all = append(all, head+middle+tail)
		}
	}
	return all
}
