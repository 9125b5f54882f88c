package guest

import (
	"bytes"
	"errors"
	"fmt"
	"path"
	"regexp"
	"strings"
	"sync"

	"github.com/bobbin-run/bobbin/amsdk/bundle"
	"github.com/bobbin-run/bobbin/internal/wasm"
)

// A crashLog reads a guest's standard error for the deaths that its SDK cannot report: a fatal
// error of the language's runtime, a panic in another goroutine, an import that fails.
// Its findings may be read once the guest has ended.
type crashLog struct {
	mu sync.Mutex // since a process may write between its runs
	findings
	line []byte
}

type findings struct {
	cause string // the runtime's line, such as "fatal error: ..." or "panic: ..."
	where string // the innermost line of the job's own source in the stack that goes with it
	last  string // the latest line that is not empty

	inMain      bool // the line before named a function of Go's package main
	innerIsLast bool // as in a Python traceback
}

// reset forgets what an earlier run has printed.
func (c *crashLog) reset() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.findings = findings{}
}

const maxLogLine = 1 << 10

func (c *crashLog) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for part := range bytes.Lines(p) {
		c.line = append(c.line, part[:min(len(part), maxLogLine-len(c.line))]...)
		if part[len(part)-1] == '\n' {
			c.read(strings.TrimSpace(string(c.line)))
			c.line = c.line[:0]
		}
	}
	return len(p), nil
}

// pythonFrame is a line of a Python stack, in a file of the job's folder.
var pythonFrame = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^File ".*/program/(.+\.py)", line (\d+)`) })

func (c *crashLog) read(line string) {
	switch {
	case line == "":
		return
	case strings.HasPrefix(line, "fatal error: "), strings.HasPrefix(line, "panic: "), strings.HasPrefix(line, "SIGABRT: "):
		c.cause, c.where = line, ""
	case strings.HasPrefix(line, "Fatal Python error: "):
		c.cause, c.where, c.innerIsLast = line, "", false
	case strings.HasPrefix(line, "Traceback (most recent call last)"):
		c.where, c.innerIsLast = "", true
	case strings.HasPrefix(line, `File "`) && (c.where == "" || c.innerIsLast):
		if frame := pythonFrame().FindStringSubmatch(line); frame != nil && !strings.HasPrefix(frame[1], bundle.PythonSDK+"/") {
			c.where = frame[1] + ":" + frame[2]
		}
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

// exit returns the error for a guest that has ended badly, in the way that how says.
func (c *crashLog) exit(how string) error {
	switch {
	case c.cause != "":
		return c.at(c.cause)
	case c.last != "":
		return c.at("the job " + how + " after printing: " + c.last)
	}
	return errors.New("the job " + how)
}

// ranOutOfMemory knows the words of Go, of Rust and of the Wasmtime runner.
func (c *crashLog) ranOutOfMemory() bool {
	return strings.Contains(c.cause+c.last, "out of memory") || strings.HasPrefix(c.last, "memory allocation of ")
}

// exhausted is [wasm.ErrOutOfMemory] in the job's terms.
type exhausted struct{ error }

func (exhausted) Is(target error) bool { return target == wasm.ErrOutOfMemory }

// exhausted returns the error for a guest that went beyond its limit, in the way that how says.
func (c Config) exhausted(crash *crashLog, how string) error {
	const format = "the job ran out of memory: %s its limit of %v, which is its part of a %v container: raise --memory"
	return exhausted{crash.at(fmt.Sprintf(format, how, c.Memory, c.Container))}
}
