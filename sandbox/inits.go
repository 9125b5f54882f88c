package sandbox

import (
	"context"
	"fmt"
	"net"
	"os"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/bobbin-run/bobbin/internal/door"
	"github.com/bobbin-run/bobbin/sandbox/internal/pid1"
)

const (
	// idleTime is how long an init waits for another container of the same user.
	// Starting and ending an init and its namespaces is most of what a short one costs.
	idleTime = 500 * time.Millisecond
	// initLife bounds how long new containers go on seeing a system file that the host has replaced.
	initLife = time.Minute
)

// An initProcess is an init that this process has started.
type initProcess struct {
	*os.Process
	line    *net.UnixConn
	started time.Time
}

// An idleInit has no container.
type idleInit struct {
	*initProcess
	last *pid1.Plan
	wake context.CancelFunc
}

// assign gives a container's descriptors to an idle init, or else to a new one.
func (r *Runtime) assign(plan *pid1.Plan, files []*os.File) (*initProcess, error) {
	if idle := r.takeIdle(func(idle *idleInit) bool { return plan.Follows(idle.last) }); idle != nil {
		if idle.resume(plan, files) == nil {
			return idle.initProcess, nil
		}
		idle.dismiss() // A new one will do, or say what is wrong.
	}
	line, far, err := door.StreamPair()
	if err != nil {
		return nil, err
	}
	process, err := r.host.startInit(pid1.InitName, files[pid1.Stderr], far, plan.Namespaces, plan.HostNetwork)
	far.Close()
	if err != nil {
		line.Close()
		return nil, err
	}
	p := &initProcess{process, line, time.Now()}
	if err := p.send(files); err != nil {
		p.dismiss()
		return nil, fmt.Errorf("it did not take the container: %w", err)
	}
	return p, nil
}

// resume sends the container's own mounts along, since init has left the host's files behind.
func (p *initProcess) resume(plan *pid1.Plan, files []*os.File) error {
	for _, m := range plan.OwnMounts() {
		fd, err := pid1.Tree(m)
		if err != nil {
			return err
		}
		tree := os.NewFile(uintptr(fd), m.Source)
		defer tree.Close()
		files = append(files, tree)
	}
	return p.send(files)
}

// send returns once init has the files: macOS may shut a socket down that is closed
// on its way. It avoids File.Fd, which would put them in blocking mode.
func (p *initProcess) send(files []*os.File) error {
	defer runtime.KeepAlive(files)
	fds := make([]int, len(files))
	for i, f := range files {
		raw, err := f.SyscallConn()
		if err != nil {
			return err
		}
		if err := raw.Control(func(fd uintptr) { fds[i] = int(fd) }); err != nil {
			return err
		}
	}
	if _, _, err := p.line.WriteMsgUnix([]byte{0}, unix.UnixRights(fds...), nil); err != nil {
		return err
	}
	return p.hear()
}

func (p *initProcess) hear() error {
	_, err := p.line.Read(make([]byte, 1))
	return err
}

// dismiss returns once init has ended, which it does when it has no container.
func (p *initProcess) dismiss() {
	p.line.Close()
	_, _ = p.Wait() // The exit file says more than the status.
}

// awaitRelease returns once c's init is idle, or has ended.
func (r *Runtime) awaitRelease(c *Container) {
	if c.init.hear() != nil || c.stopped.Load() || !r.keepIdle(c.init, c.plan) {
		c.init.dismiss()
	}
}

func (r *Runtime) keepIdle(p *initProcess, last *pid1.Plan) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.containers == nil || len(r.idle) >= 2*runtime.NumCPU() || time.Since(p.started) > initLife {
		return false
	}
	ctx, wake := context.WithTimeout(context.Background(), r.idleTime)
	idle := &idleInit{p, last, wake}
	r.idle = append(r.idle, idle)
	r.watchers.Go(func() {
		<-ctx.Done()
		if r.takeIdle(func(other *idleInit) bool { return other == idle }) != nil {
			idle.dismiss()
		}
	})
	return true
}

// takeIdle returns nil if no idle init suits.
func (r *Runtime) takeIdle(suits func(*idleInit) bool) *idleInit {
	r.mu.Lock()
	defer r.mu.Unlock()
	i := slices.IndexFunc(r.idle, suits)
	if i < 0 {
		return nil
	}
	idle := r.idle[i]
	idle.wake()
	r.idle = slices.Delete(r.idle, i, i+1)
	return idle
}
