package guest

import (
	"bytes"
	"errors"
	"path"
	"strings"
)

// A crashLog reads a Go guest's standard error for the deaths that package mr
// cannot report: a fatal error of the runtime, a panic in another goroutine, a
// call of log.Fatal.
type crashLog struct {
	cause string // the runtime's "fatal error: ..." or "panic: ..." line
	where string // the first line of package main in the stack after it
	last  string // the latest line that is not empty

	line   []byte
	inMain bool // the line before named a function of package main
}

const maxLogLine = 1 << 10

func (c *crashLog) Write(p []byte) (int, error) {
	for part := range bytes.Lines(p) {
		c.line = append(c.line, part[:min(len(part), maxLogLine-len(c.line))]...)
		if part[len(part)-1] == '\n' {
			c.read(strings.TrimSpace(string(c.line)))
			c.line = c.line[:0]
		}
	}
	return len(p), nil
}

func (c *crashLog) read(line string) {
	switch {
	case line == "":
		return
	case strings.HasPrefix(line, "fatal error: "), strings.HasPrefix(line, "panic: "):
		c.cause, c.where = line, ""
	case c.inMain && c.where == "":
		file, _, _ := strings.Cut(line, " +0x")
		c.where, _, _ = strings.Cut(path.Base(file), " fp=")
	}
	c.last, c.inMain = line, c.cause != "" && strings.HasPrefix(line, "main.")
}

// at returns message as an error, with the job's line if the stack had one.
func (c *crashLog) at(message string) error {
	if c.where != "" {
		message += "\n  at " + c.where
	}
	return errors.New(message)
}
