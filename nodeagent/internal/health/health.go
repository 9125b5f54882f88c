// Package health decides whether a node should get new work.
package health

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/bobbin-run/bobbin/internal/resource"
	"github.com/bobbin-run/bobbin/nodeagent/internal/disk"
	"github.com/bobbin-run/bobbin/nodeagent/internal/logs"
)

const (
	// maxLines and maxLine bound what is kept of a script's output.
	maxLines = 5
	maxLine  = 400
)

// A Checker examines a node. Its methods are not for concurrent use.
type Checker struct {
	Folders []string
	MinFree resource.Bytes
	// Script is a program and its arguments, or empty.
	Script []string
	// Timeout bounds the script, and the disk checks.
	Timeout time.Duration

	probing atomic.Bool
}

// Check returns what is wrong with the node, or "". With sync it also waits for
// a write to reach each disk, which is too slow for the agent's start.
func (c *Checker) Check(ctx context.Context, sync bool) string {
	problems := c.checkDisks(ctx, sync)
	if len(c.Script) > 0 {
		problems = append(problems, c.runScript(ctx)...)
	}
	return logs.Printable(strings.Join(problems, "; "))
}

// checkDisks gives up on a disk that does not answer. The goroutine that is stuck
// in it stays, and no other is started until it returns.
func (c *Checker) checkDisks(ctx context.Context, sync bool) []string {
	found := make(chan []string, 1)
	if c.probing.CompareAndSwap(false, true) {
		go func() {
			var problems []string
			for _, dir := range c.Folders {
				if err := c.checkDisk(dir, sync); err != nil {
					problems = append(problems, err.Error())
				}
			}
			c.probing.Store(false)
			found <- problems
		}()
	}
	select {
	case problems := <-found:
		return problems
	case <-ctx.Done():
		return nil
	case <-time.After(c.Timeout):
		return []string{fmt.Sprintf("a disk of the node's folders did not answer within %v", c.Timeout)}
	}
}

func (c *Checker) checkDisk(dir string, sync bool) error {
	space, inodes, err := disk.Free(dir)
	switch {
	case err != nil:
	case space < c.MinFree:
		// The message leaves out the free space, or each check would be a new problem to report.
		return fmt.Errorf("the disk of %s is full: less than %v is free (health.min_free)", dir, c.MinFree)
	case inodes >= 0 && inodes < disk.MinInodes:
		return fmt.Errorf("the disk of %s is out of inodes", dir)
	default:
		err = probe(dir, sync)
	}
	if failed, ok := errors.AsType[*os.PathError](err); ok {
		return fmt.Errorf("the disk of %s is failing: %s: %w", dir, failed.Op, failed.Err)
	}
	return err
}

func probe(dir string, sync bool) error {
	f, err := os.CreateTemp(dir, ".health-")
	if err != nil {
		return err
	}
	removed := os.Remove(f.Name()) // First, so that a crash leaves nothing.
	if _, err = f.WriteString("probe"); err == nil && sync {
		err = f.Sync()
	}
	return errors.Join(removed, err, f.Close())
}

// runScript ignores the exit status, as YARN does: a slip in a script that every
// node shares should not stop the whole cluster.
func (c *Checker) runScript(ctx context.Context) []string {
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	output, input := io.Pipe()
	cmd := exec.CommandContext(ctx, c.Script[0], c.Script[1:]...)
	cmd.Stdout = input
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = time.Second // A child may hold the pipe open.
	if err := cmd.Start(); err != nil {
		return []string{fmt.Sprintf("the health script cannot be run: %v", err)}
	}
	go func() {
		_ = cmd.Wait()
		input.Close()
	}()
	problems := errorLines(output)
	if ctx.Err() != nil {
		problems = append(problems, fmt.Sprintf("the health script did not finish within %v", c.Timeout))
	}
	return problems
}

func errorLines(output io.Reader) (lines []string) {
	r := bufio.NewReaderSize(output, maxLine)
	for continued := false; ; {
		line, more, err := r.ReadLine()
		if err != nil {
			return lines
		}
		line = bytes.TrimPrefix(line, []byte("\ufeff"))
		if !continued && bytes.HasPrefix(line, []byte("ERROR")) && len(lines) < maxLines {
			lines = append(lines, "the health script says: "+string(line))
		}
		continued = more
	}
}
