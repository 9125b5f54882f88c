package sandbox

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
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
	// spare is its folder, once that has been emptied.
	spare  string
	expiry *time.Timer
}

// initLog, in the container's folder, is init's own standard error.
const initLog = "init.log"

func (idle *idleInit) suits(c *Container) bool {
	return idle.spare != "" && filepath.Dir(idle.spare) == filepath.Dir(c.dir) && c.plan.Follows(idle.last)
}

// waits reports whether the init is still there. It sends nothing while idle, so its socket is readable only once it has died.
func (idle *idleInit) waits() (waits bool) {
	if raw, err := idle.socket.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { // It fails only for a closed socket.
			_, _, err := unix.Recvfrom(int(fd), make([]byte, 1), unix.MSG_PEEK|unix.MSG_DONTWAIT)
			waits = errors.Is(err, unix.EAGAIN)
		})
	}
	return waits
}

// stop ends the init, and removes its spare.
func (idle *idleInit) stop() {
	idle.initProcess.stop()
	_ = os.RemoveAll(idle.spare) // It is empty, and goes with the folder above it at the latest.
}

// startInit returns once the new init has the files, because macOS may shut down a socket that
// is closed while it is being passed.
func (r *Runtime) startInit(c *Container, files []*os.File) (*initProcess, error) {
	log, err := os.OpenFile(filepath.Join(c.dir, initLog), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	socket, far, err := door.StreamPair()
	if err != nil {
		return nil, err
	}
	process, err := r.host.startInit(pid1.InitName, log, far, c.plan.Namespaces, c.plan.HostNetwork)
	far.Close()
	if err != nil {
		socket.Close()
		return nil, err
	}
	p := &initProcess{process, socket, time.Now()}
	if err = p.send(files); err == nil {
		err = p.awaitByte()
	}
	if err != nil {
		p.stop()
		return nil, fmt.Errorf("it did not take the container: %w", err)
	}
	return p, nil
}

// send avoids File.Fd, which would put the files in blocking mode.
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
	_, _, err := p.socket.WriteMsgUnix([]byte{0}, unix.UnixRights(fds...), nil)
	return err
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
	if c.init.awaitByte() == nil && !c.stopped.Load() {
		r.keepIdle(&idleInit{initProcess: c.init, last: c.plan})
	} else {
		c.init.stop()
	}
}

// keepIdle lets an init wait for a container, or else stops it.
func (r *Runtime) keepIdle(idle *idleInit) {
	r.mu.Lock()
	if r.containers == nil || len(r.idle) >= 2*runtime.NumCPU() || time.Since(idle.started) > initLife {
		r.mu.Unlock()
		idle.stop()
		return
	}
	defer r.mu.Unlock()
	r.idle = append(r.idle, idle)
	r.watchers.Add(1)
	idle.expiry = time.AfterFunc(r.idleTime, func() {
		defer r.watchers.Done()
		if r.takeIdle(func(other *idleInit) bool { return other == idle }) != nil {
			idle.stop()
		}
	})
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
	if idle.expiry.Stop() {
		r.watchers.Done()
	}
	r.idle = slices.Delete(r.idle, i, i+1)
	return idle
}
