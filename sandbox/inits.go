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
	// initLife is the age after which an init is not reused. Its mounts still show
	// a system file that the host has replaced since it started.
	initLife = time.Minute
)

// An initProcess is an init that this process has started.
type initProcess struct {
	*os.Process
	socket  *net.UnixConn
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
	idle := r.takeIdle(func(idle *idleInit) bool { return plan.Follows(idle.last) })
	if idle != nil {
		if err := idle.resume(plan, files); err == nil {
			return idle.initProcess, nil
		}
		idle.stop() // A new one will do, or say what is wrong.
	}
	socket, far, err := door.StreamPair()
	if err != nil {
		return nil, err
	}
	process, err := r.host.startInit(pid1.InitName, files[pid1.Stderr], far, plan.Namespaces, plan.HostNetwork)
	far.Close()
	if err != nil {
		socket.Close()
		return nil, err
	}
	p := &initProcess{process, socket, time.Now()}
	if err := p.send(files); err != nil {
		p.stop()
		return nil, fmt.Errorf("it did not take the container: %w", err)
	}
	return p, nil
}

// resume gives an idle init its next container. It sends the container's own mounts
// too, since init has changed its root and can no longer reach the host's files.
func (p *initProcess) resume(plan *pid1.Plan, files []*os.File) error {
	for _, m := range plan.OwnMounts() {
		fd, err := pid1.CloneMount(m)
		if err != nil {
			return err
		}
		tree := os.NewFile(uintptr(fd), m.Source)
		defer tree.Close()
		files = append(files, tree)
	}
	return p.send(files)
}

// send returns only once init has the files, because macOS may shut down a socket that
// is closed while it is being passed. It avoids File.Fd, which would put them in blocking mode.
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
	if _, _, err := p.socket.WriteMsgUnix([]byte{0}, unix.UnixRights(fds...), nil); err != nil {
		return err
	}
	return p.awaitByte()
}

func (p *initProcess) awaitByte() error {
	_, err := p.socket.Read(make([]byte, 1))
	return err
}

// stop hangs up, and waits for init to end. It ends as soon as it has no container.
func (p *initProcess) stop() {
	p.socket.Close()
	_, _ = p.Wait() // The exit file says more than the status.
}

// awaitRelease returns once c's init is idle, or has ended.
func (r *Runtime) awaitRelease(c *Container) {
	reusable := c.init.awaitByte() == nil && !c.stopped.Load()
	kept := reusable && r.keepIdle(c.init, c.plan)
	if !kept {
		c.init.stop()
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
			idle.stop()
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
