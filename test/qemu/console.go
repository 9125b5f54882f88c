//go:build linux

package main

import (
	"errors"
	"fmt"
	"io"
	"strings"
)

// Lines that the guest's init prints around each suite.
const (
	suiteMark  = "### suite "
	statusMark = "### status "
)

// A console follows the guest's output. Success has to be seen for each test:
// a guest that crashes or hangs reports no failure.
type console struct {
	suites  []suite
	out     io.Writer
	verbose bool

	transcript strings.Builder
	partial    string
	current    string
	passed     map[[2]string]bool // by suite and test
	status     map[string]string
	skipped    []string
}

func newConsole(suites []suite, out io.Writer, verbose bool) *console {
	return &console{suites: suites, out: out, verbose: verbose, passed: map[[2]string]bool{}, status: map[string]string{}}
}

// firmwareCodes would reset the user's terminal.
var firmwareCodes = strings.NewReplacer("\x1b", "", "\r", "")

func (c *console) Write(p []byte) (int, error) {
	lines := strings.Split(c.partial+firmwareCodes.Replace(string(p)), "\n")
	c.partial = lines[len(lines)-1]
	for _, line := range lines[:len(lines)-1] {
		c.transcript.WriteString(line + "\n")
		progress := c.observe(line)
		if progress || c.verbose {
			fmt.Fprintln(c.out, line)
		}
	}
	return len(p), nil
}

// observe reports whether a line is progress worth showing.
func (c *console) observe(line string) bool {
	if _, name, ok := strings.Cut(line, suiteMark); ok {
		c.current = name
		return true
	}
	if _, status, ok := strings.Cut(line, statusMark); ok {
		c.status[c.current] = status
	}
	if _, test, ok := strings.Cut(line, "--- SKIP: "); ok {
		c.skipped = append(c.skipped, test)
	}
	if rest, ok := strings.CutPrefix(line, "--- PASS: "); ok {
		test, _, _ := strings.Cut(rest, " ")
		c.passed[[2]string{c.current, test}] = true
	}
	return strings.HasPrefix(line, "--- ")
}

func (c *console) verdict() error {
	var problems []error
	for _, s := range c.suites {
		if status, ended := c.status[s.importPath]; !ended {
			problems = append(problems, fmt.Errorf("%s did not run to its end", s.importPath))
		} else if status != "0" {
			problems = append(problems, fmt.Errorf("%s exited with status %s", s.importPath, status))
		}
		for _, test := range s.tests {
			if !c.passed[[2]string{s.importPath, test}] {
				problems = append(problems, fmt.Errorf("%s did not pass", test))
			}
		}
	}
	for _, test := range c.skipped {
		problems = append(problems, fmt.Errorf("skipped: %s", test))
	}
	return errors.Join(problems...)
}
