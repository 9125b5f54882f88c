package sandbox

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/bobbin-run/bobbin/sandbox/internal/pid1"
)

// ErrDetached means that the Runtime was closed while the container ran.
var ErrDetached = errors.New("the container runs on without this agent")

const (
	// answerTimeout is how long init may take to answer, or to obey a kill.
	answerTimeout = 10 * time.Second
	usageTimeout  = time.Second
)

// A Container is a payload and its init. Its methods may be called concurrently.
type Container struct {
	runtime *Runtime
	dir     string
	plan    *pid1.Plan
	conn    *net.UnixConn // nil if init had ended before Adopt
	init    *initProcess  // nil if adopted

	asking         sync.Mutex // held from a request for usage to its answer
	answers        chan pid1.Usage
	scratchAnswers chan struct{} // init has answered AskScratch
	measured       atomic.Pointer[pid1.Usage]

	detached, stopped atomic.Bool
	done              chan struct{} // closed once exit and err are set
	released          chan struct{} // closed once init is idle, or no child of this process
	exit              Exit
	err               error
}

func (r *Runtime) newContainer(dir string, plan *pid1.Plan) *Container {
	c := &Container{
		runtime: r, dir: dir, plan: plan,
		answers: make(chan pid1.Usage, 1), scratchAnswers: make(chan struct{}, 1),
		done: make(chan struct{}), released: make(chan struct{}),
	}
	c.measured.Store(&pid1.Usage{})
	return c
}

// Adopt takes over the container that an earlier agent started in dir, whether
// it still runs or not. If it does, and has a door, Adopt also returns the
// agent's end of that. The error is fs.ErrNotExist if dir holds no container.
func (r *Runtime) Adopt(dir string) (c *Container, agentDoor *os.File, err error) {
	if dir, err = filepath.Abs(dir); err != nil {
		return nil, nil, err
	}
	plan := new(pid1.Plan)
	if err := readRecord(filepath.Join(dir, pid1.PlanFile), plan); err != nil {
		return nil, nil, err
	}
	c = r.newContainer(dir, plan)
	c.conn, err = dial(dir)
	switch {
	case err == nil:
		agentDoor, err = receiveDoor(c.conn)
	case errors.Is(err, unix.ECONNREFUSED), errors.Is(err, unix.ENOENT):
		err = nil
	}
	if err == nil {
		err = r.watch(c)
	}
	if err != nil {
		if c.conn != nil {
			c.conn.Close()
		}
		if agentDoor != nil {
			agentDoor.Close()
		}
		return nil, nil, fmt.Errorf("adopt the container in %s: %w", dir, err)
	}
	return c, agentDoor, nil
}

func readRecord(path string, into any) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if err := pid1.Decode(data, into); err != nil {
		return fmt.Errorf("read %s: %w", path, err)
	}
	return nil
}

// receiveDoor returns nil if there is no door, or if init has just ended.
func receiveDoor(conn *net.UnixConn) (*os.File, error) {
	if err := conn.SetDeadline(time.Now().Add(answerTimeout)); err != nil {
		return nil, err
	}
	_, _ = conn.Write([]byte{pid1.AskDoor}) // The read fails too.
	oob := make([]byte, unix.CmsgSpace(4))
	_, n, _, _, err := conn.ReadMsgUnix(make([]byte, 1), oob)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return nil, fmt.Errorf("its init does not answer: %w", err)
	}
	if err := conn.SetDeadline(time.Time{}); err != nil || n <= 0 {
		return nil, err
	}
	return passedFile(oob[:n], "door")
}

// passedFile returns the file in a socket's control message, or nil if there is none.
func passedFile(oob []byte, name string) (*os.File, error) {
	messages, err := unix.ParseSocketControlMessage(oob)
	if err != nil || len(messages) == 0 {
		return nil, err
	}
	fds, err := unix.ParseUnixRights(&messages[0])
	if err != nil || len(fds) == 0 {
		return nil, err
	}
	return os.NewFile(uintptr(fds[0]), name), nil
}

// watch follows c until its init hangs up, or the runtime closes.
func (r *Runtime) watch(c *Container) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.containers == nil {
		return errors.New("the sandbox runtime is closed")
	}
	r.containers[c] = struct{}{}
	r.watchers.Go(func() {
		c.follow()
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.containers, c)
	})
	// The runtime does not wait for this goroutine. It lasts as long as init,
	// which may be longer than the runtime.
	go func() {
		defer close(c.released)
		if c.init != nil {
			r.awaitRelease(c)
		}
	}()
	return nil
}

func (c *Container) follow() {
	defer close(c.done)
	if c.conn != nil {
		decoder := json.NewDecoder(c.conn)
		for {
			var usage pid1.Usage
			if decoder.Decode(&usage) != nil {
				break
			}
			c.measured.Store(&usage)
			if usage.Fresh {
				select {
				case c.scratchAnswers <- struct{}{}:
				default:
				}
			}
			select {
			case c.answers <- usage:
			default:
			}
		}
		c.conn.Close()
		if c.detached.Load() {
			c.err = ErrDetached
			return
		}
	}
	c.exit = c.collect()
}

func (c *Container) detach() {
	c.detached.Store(true)
	if c.conn != nil {
		c.conn.Close()
	}
}

// abandon ends a container that nobody will watch.
func (c *Container) abandon() {
	c.ask(pid1.AskKill)
	c.init.stop()
	c.conn.Close()
}

// ask ignores errors: they mean that init has ended, which follow sees.
func (c *Container) ask(request byte) {
	if c.conn != nil {
		_, _ = c.conn.Write([]byte{request})
	}
}

// Isolation is what the container was started under.
func (c *Container) Isolation() Isolation {
	if c.plan.Cgroup != "" {
		return Cgroup
	}
	return Monitor
}

// Layers lists the layers that the container really has.
func (c *Container) Layers() []Layer {
	layers := make([]Layer, len(c.plan.Layers))
	for i, name := range c.plan.Layers {
		layers[i] = Layer(name)
	}
	return layers
}

// Usage measures the container now, or gives its final usage.
func (c *Container) Usage() Usage {
	c.asking.Lock()
	defer c.asking.Unlock()
	select {
	case <-c.answers: // Discard a late answer to an earlier request.
	default:
	}
	c.ask(pid1.AskUsage)
	select {
	case <-c.done:
		return c.exit.Usage
	case <-c.answers:
	case <-time.After(usageTimeout):
	}
	usage := usageOf(*c.measured.Load())
	if c.plan.Cgroup != "" {
		if counted, err := readCgroup(c.plan.Cgroup); err == nil {
			counted.PeakScratch = usage.PeakScratch
			return counted.Usage
		}
	}
	return usage
}

// Stop sends every process SIGTERM, and SIGKILL after the grace period. It does
// not wait.
func (c *Container) Stop() { c.end(pid1.AskStop, c.plan.Grace) }

// Kill is Stop with no grace period.
func (c *Container) Kill() { c.end(pid1.AskKill, 0) }

func (c *Container) end(request byte, grace time.Duration) {
	c.stopped.Store(true)
	c.ask(request)
	if c.init == nil {
		return
	}
	// A payload with no namespaces and no uid of its own can send its init SIGSTOP. Kill an init that does not obey.
	time.AfterFunc(grace+answerTimeout, func() {
		select {
		case <-c.released: // It may be another container's by now.
		default:
			if !c.detached.Load() {
				_ = c.init.Kill() // It fails only if init has ended.
			}
		}
	})
}

// Done is closed when Wait no longer blocks.
func (c *Container) Done() <-chan struct{} { return c.done }

// Wait returns once every process of the container is gone and its logs are
// complete. The error is the context's, or ErrDetached.
func (c *Container) Wait(ctx context.Context) (Exit, error) {
	select {
	case <-c.done:
		return c.exit, c.err
	case <-ctx.Done():
		return Exit{}, context.Cause(ctx)
	}
}

// Remove kills the container if it still runs, and deletes its folder.
func (c *Container) Remove() error {
	select {
	case <-c.done:
	default:
		c.Kill()
		<-c.done
	}
	if c.err != nil {
		return c.err
	}
	var err error
	if c.plan.Cgroup != "" {
		_, err = releaseCgroup(c.plan.Cgroup)
	}
	<-c.released
	return errors.Join(err, c.runtime.vacate(c))
}
