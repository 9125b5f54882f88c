package input

import (
	"fmt"
	"strings"
)

// copyingSuffix ends the name of a file that "hadoop fs -put" is still writing.
const copyingSuffix = "._COPYING_"

// isHidden reports whether a name is one that Hadoop and Spark give to what is not data.
func isHidden(name string) bool {
	return hasHiddenPrefix(name) || strings.HasSuffix(name, copyingSuffix)
}

// hasHiddenPrefix makes an exception of a partition, such as _day=1.
func hasHiddenPrefix(name string) bool {
	return strings.HasPrefix(name, ".") || strings.HasPrefix(name, "_") && !strings.Contains(name, "=")
}

// keepsHidden reports whether name is hidden by something that the pattern does not spell out.
func keepsHidden(pattern, name string) bool {
	return hasHiddenPrefix(name) && !strings.HasPrefix(pattern, name[:1]) ||
		strings.HasSuffix(name, copyingSuffix) && !strings.HasSuffix(pattern, copyingSuffix)
}

// passedOver is the paths that would have been read if they were not hidden.
type passedOver struct {
	first []string
	count int
}

func (p *passedOver) add(path string) {
	const shown = 3
	p.count++
	if p.count <= shown {
		p.first = append(p.first, path)
	}
}

func (p passedOver) explain(input string) error {
	paths := strings.Join(p.first, ", ")
	if more := p.count - len(p.first); more > 0 {
		paths += fmt.Sprintf(" and %d more", more)
	}
	return fmt.Errorf("the input %s has nothing to read, since names that start with _ or . or end in %s are passed over: %s. "+
		"To read one, give its own path as the input", input, copyingSuffix, paths)
}
