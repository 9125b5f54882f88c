package guest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/amsdk/mr/engine/transport"
	"github.com/bobbin-run/bobbin/internal/resource"
	"github.com/bobbin-run/bobbin/sandbox"
)

const (
	// pipeSize lets a guest hand over a few batches without waiting for the host.
	pipeSize   = 4 * abi.BatchSize
	watchEvery = 50 * time.Millisecond
	// grace is how long a guest has to print its stack, and how long its output is read after it has exited.
	grace = time.Second
)

// A Process is a job whose code runs in a child of this process. The child is
// kept for the next run if it asks for that, and else started afresh.
type Process struct {
	command func() *exec.Cmd
	config  Config
	child   *child
	// Overhead is what the child may hold beyond its limit, if it is an engine that bounds its guest itself.
	Overhead resource.Bytes
}

// NewProcess returns a job that command starts. The command's Env must not be nil, or the child
// would inherit the worker's. Call [sandbox.HideFromChildren] first.
func NewProcess(command func() *exec.Cmd, config Config) *Process {
	return &Process{command: command, config: config}
}

// Run runs the program once. The error says why it crashed.
func (p *Process) Run(ctx context.Context, host abi.Host, seed [32]byte) (err error) {
	if p.child == nil {
		if p.child, err = startChild(p.command(), p.config); err != nil {
			return fmt.Errorf("start the job's program: %w", err)
		}
	}
	c := p.child
	c.crash.reset()
	stopWatching := c.watch(ctx, p.config.Memory+p.Overhead)
	err = c.pipes.Serve(host, seed)
	if errors.Is(err, transport.ErrClosed) {
		<-c.exited
	}
	overLimit := stopWatching()
	if err == nil && overLimit == 0 && ctx.Err() == nil {
		return nil
	}
	p.Close()
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case overLimit > 0:
		return p.config.exhausted(&c.crash, "it reached "+overLimit.String()+", above")
	case errors.Is(err, transport.ErrClosed):
		return p.explain(c)
	}
	return fmt.Errorf("the job crashed: %w", err)
}

// Close ends the child, if one is waiting for a further run.
func (p *Process) Close() {
	if c := p.child; c != nil {
		p.child = nil
		c.signal(syscall.SIGKILL)
		<-c.exited
		closeAll(c.ends...)
	}
}

// explain returns the error for a child that has exited by itself, if that is one.
func (p *Process) explain(c *child) error {
	state := c.cmd.ProcessState
	switch {
	case state.Success():
		return nil
	case c.crash.ranOutOfMemory():
		return p.config.exhausted(&c.crash, "it asked for more than")
	case state.Exited():
		return c.crash.exit("exited with status " + strconv.Itoa(state.ExitCode()))
	}
	return c.crash.exit("was ended by " + state.String())
}

// A child is a running guest, with a process group of its own.
type child struct {
	pipes  *transport.Pipes
	cmd    *exec.Cmd
	ends   []*os.File    // the host's, of the pipes
	exited chan struct{} // closed once its group is gone
	crash  crashLog
}

func startChild(cmd *exec.Cmd, config Config) (*child, error) {
	theirAnswers, answers, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer closeAll(theirAnswers)
	calls, theirCalls, err := os.Pipe()
	if err != nil {
		closeAll(answers)
		return nil, err
	}
	defer closeAll(theirCalls)
	widen(theirAnswers, theirCalls)

	c := &child{cmd: cmd, ends: []*os.File{answers, calls}, exited: make(chan struct{})}
	c.pipes = transport.NewPipes(calls, answers, int(config.Record))
	cmd.Env = append(append(cmd.Env, config.Env...),
		abi.ProcessVariable+"="+abi.ProcessVersion, abi.MemoryVariable+"="+strconv.FormatInt(int64(config.Memory), 10))
	cmd.Stdout, cmd.Stderr = config.Stdout, io.MultiWriter(&c.crash, config.Stderr)
	cmd.ExtraFiles = []*os.File{theirAnswers, theirCalls}
	cmd.SysProcAttr, cmd.WaitDelay = &syscall.SysProcAttr{Setpgid: true}, grace
	if err := cmd.Start(); err != nil {
		closeAll(c.ends...)
		return nil, err
	}
	go func() {
		defer close(c.exited)
		_ = cmd.Wait()            // ProcessState has the outcome.
		c.signal(syscall.SIGKILL) // What it has started may hold its pipes open.
	}()
	return c, nil
}

func (c *child) signal(signal syscall.Signal) {
	select {
	case <-c.exited: // The group's number may be another's by now.
	default:
		_ = syscall.Kill(-c.cmd.Process.Pid, signal) // It may have gone already,
		_ = c.cmd.Process.Signal(signal)             // or have left its group.
	}
}

// watch ends the child if ctx does, or if it takes too much memory. In that case stop returns how much.
func (c *child) watch(ctx context.Context, limit resource.Bytes) (stop func() resource.Bytes) {
	var watcher sync.WaitGroup
	var overLimit resource.Bytes
	stopped := make(chan struct{})
	watcher.Go(func() {
		for ticks := time.Tick(watchEvery); overLimit == 0; {
			select {
			case <-stopped:
				return
			case <-ctx.Done():
				c.signal(syscall.SIGKILL)
				return
			case <-ticks:
			}
			if used := sandbox.ChildMemory(c.cmd.Process.Pid, limit); used > limit {
				overLimit = used
			}
		}
		c.signal(syscall.SIGABRT) // on which Go and Python print their stacks
		select {
		case <-c.exited:
		case <-time.After(grace):
			c.signal(syscall.SIGKILL)
		}
	})
	return func() resource.Bytes {
		close(stopped)
		watcher.Wait()
		return overLimit
	}
}

func closeAll(pipes ...*os.File) {
	for _, pipe := range pipes {
		_ = pipe.Close() // a pipe has nothing to flush
	}
}
