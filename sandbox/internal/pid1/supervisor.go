package pid1

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/bobbin-run/bobbin/internal/secret"
)

const (
	// killInterval is how often SIGKILL is repeated, for processes that fork while they are being killed.
	killInterval = 10 * time.Millisecond
	// drainTimeout bounds the wait for a pipe that was passed out of the container.
	drainTimeout = 5 * time.Second
	maxReport    = 32 << 10
)

// A supervisor owns one payload from its start to its last descendant's death.
type supervisor struct {
	*lasting
	plan  *Plan
	meter *meter
	// ends carries requests to end the container; the first names the cause.
	ends chan ending
	// workers use the plan's descriptors until the exit is recorded.
	workers sync.WaitGroup
	// measuring is held while an AskScratch is served.
	measuring sync.Mutex

	pid      int
	started  time.Time
	logs     [2]cappedLog
	logFiles [2]logFile
	report   Report
	mask     *secret.Mask
	pipes    []*os.File
	readers  sync.WaitGroup
}

type ending struct {
	cause Cause
	grace time.Duration
}

func newSupervisor(plan *Plan, kept *lasting) *supervisor {
	s := &supervisor{plan: plan, lasting: kept, ends: make(chan ending)}
	s.meter = &meter{plan: plan, scratch: plan.fds[FirstScratch:], input: statInput(plan.fds[Stdin])}
	return s
}

// close ends the control connections, which tells agents that the exit file is
// written. Cancel start's context first.
func (s *supervisor) close() {
	s.workers.Wait()
	for i, fd := range s.plan.fds {
		if i != Listener && fd >= 0 {
			unix.Close(fd)
		}
	}
	for _, pipe := range s.pipes {
		pipe.Close()
	}
	for i := range s.logs {
		s.logFiles[i].close()
	}
}

// takeFD passes one of the plan's descriptors to the caller, who closes it.
func (s *supervisor) takeFD(position int) (fd int) {
	fd, s.plan.fds[position] = s.plan.fds[position], -1
	return fd
}

// end asks supervise to end the container, unless that has happened.
func (s *supervisor) end(ctx context.Context, e ending) {
	select {
	case s.ends <- e:
	case <-ctx.Done():
	}
}

// start sets up the namespaces, or reuses those of an earlier container, and starts the payload.
func (s *supervisor) start(ctx context.Context) (err error) {
	if err := s.receiveSecrets(); err != nil {
		return err
	}
	if s.last != nil {
		err = reuseNamespaces(s.plan, s.last)
	} else if err = isolate(s.plan); err == nil {
		err = unix.Setrlimit(unix.RLIMIT_CORE, &unix.Rlimit{})
		s.spawner = newSpawner(s.plan)
	}
	if err != nil {
		return err
	}

	const closed = ^uintptr(0)
	files := []uintptr{uintptr(s.plan.fds[Stdin]), closed, closed, closed, closed}
	if s.plan.Door {
		files[DoorFD] = uintptr(s.plan.fds[Door])
	}
	readers := map[int]func(io.Reader){}
	for i, name := range []string{"stdout", "stderr"} {
		s.logFiles[i] = logFile{parent: s.plan.fds[Logs], folder: s.plan.LogFolder, name: name}
		s.logs[i] = cappedLog{file: &s.logFiles[i], limit: s.plan.LogLimit}
		readers[1+i] = func(r io.Reader) { s.logs[i].copyFrom(s.mask.Reader(r)) }
	}
	if s.plan.Reports {
		readers[ReportFD] = func(r io.Reader) {
			reports := json.NewDecoder(io.LimitReader(r, maxReport))
			for reports.Decode(&s.report) == nil {
				continue
			}
		}
	}
	for fd, read := range readers {
		r, w, err := os.Pipe()
		if err != nil {
			return err
		}
		defer w.Close()
		if s.plan.UID != 0 {
			// Or the payload could not open /dev/stdout. Not every system allows it.
			_ = w.Chown(int(s.plan.UID), int(s.plan.GID))
		}
		files[fd] = w.Fd()
		s.pipes = append(s.pipes, r)
		s.readers.Go(func() { read(r) })
	}

	s.started = time.Now()
	if s.pid, err = s.spawner.spawn(s.plan, files); err != nil {
		return err
	}
	afterSpawn(s.plan, s.pid)
	for _, poll := range s.meter.start(s.pid) {
		s.workers.Go(func() {
			if cause := poll.run(ctx); cause != "" {
				s.end(ctx, ending{cause, 0})
			}
		})
	}
	control := s.takeFD(Control)
	s.workers.Go(func() { s.answer(ctx, control) })
	s.workers.Go(func() { s.serveControl(ctx, s.listener) })
	return nil
}

// supervise returns when no process of the container is left.
func (s *supervisor) supervise(signals <-chan os.Signal) Exit {
	var (
		exit          Exit
		exited, empty = s.reap()
		timeout, kill <-chan time.Time
	)
	if s.plan.Timeout > 0 {
		timeout = time.After(s.plan.Timeout)
	}
	end := func(e ending) {
		if exited != nil {
			exit.Cause = cmp.Or(exit.Cause, e.cause)
		}
		if e.grace == 0 {
			kill = time.After(0)
		} else if kill == nil {
			signalTree(s.plan, s.pid, unix.SIGTERM)
			kill = time.After(e.grace)
		}
	}
	for {
		select {
		case e := <-s.ends:
			end(e)
		case <-signals:
			end(ending{Stopped, s.plan.Grace})
		case <-timeout:
			end(ending{OverTime, s.plan.Grace})
		case <-kill:
			signalTree(s.plan, s.pid, unix.SIGKILL)
			kill = time.After(killInterval)
		case status := <-exited:
			exited = nil
			exit.Wall = time.Since(s.started)
			exit.Code = status.ExitStatus()
			if status.Signaled() {
				exit.Signal = int(status.Signal())
				exit.Code = 128 + exit.Signal
			}
			// Kill the other processes, unless a grace period is running: a shell dies of
			// SIGTERM long before the program that it started has cleaned up.
			if kill == nil {
				signalTree(s.plan, s.pid, unix.SIGKILL)
				kill = time.After(killInterval)
			}
		case <-empty:
			// Where init cannot adopt orphans, some may be left that it cannot wait for.
			signalTree(s.plan, s.pid, unix.SIGKILL)
			s.finish(&exit)
			return exit
		}
	}
}

// reap delivers the payload's status, and closes empty when init has no child left.
func (s *supervisor) reap() (exited chan unix.WaitStatus, empty chan struct{}) {
	exited, empty = make(chan unix.WaitStatus), make(chan struct{})
	go func() {
		defer close(empty)
		for {
			var status unix.WaitStatus
			var usage unix.Rusage
			pid, err := unix.Wait4(-1, &status, 0, &usage)
			if err != nil && !errors.Is(err, unix.EINTR) {
				return
			}
			s.meter.countReaped(&usage)
			if pid == s.pid {
				exited <- status
			}
		}
	}()
	return exited, empty
}

func (s *supervisor) finish(exit *Exit) {
	drained := make(chan struct{})
	go func() {
		s.readers.Wait()
		close(drained)
	}()
	select {
	case <-drained:
	case <-time.After(drainTimeout):
		for _, pipe := range s.pipes {
			pipe.Close()
		}
		<-drained
	}
	exit.Stdout, exit.Stderr = s.logs[0].total, s.logs[1].total
	exit.Usage = s.meter.final()
	exit.Message, exit.Warning = s.mask.Hide(s.report.Message), s.mask.Hide(s.report.Warning)
	if s.report.OutOfMemory {
		exit.Cause = cmp.Or(exit.Cause, OverMemory)
	}
	if s.plan.Scratch > 0 && exit.Usage.Scratch > s.plan.Scratch {
		exit.Cause = cmp.Or(exit.Cause, OverDisk)
	}
}
