package pid1

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/signal"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// killInterval paces SIGKILL at a tree that forks while it is being killed.
	killInterval = 10 * time.Millisecond
	// drainTimeout bounds the wait for a pipe that was passed out of the container.
	drainTimeout = 5 * time.Second
	maxReport    = 32 << 10
)

// A supervisor owns one payload from its start to its last descendant's death.
type supervisor struct {
	plan    *Plan
	control *control
	meter   *meter
	// ends carries requests to end the container; the first names the cause.
	ends chan ending

	pid     int
	started time.Time
	logs    [2]cappedLog
	report  Report
	pipes   []*os.File
	readers sync.WaitGroup
}

type ending struct {
	cause Cause
	grace time.Duration
}

func newSupervisor(plan *Plan) *supervisor {
	s := &supervisor{plan: plan, ends: make(chan ending)}
	s.meter = &meter{plan: plan, ends: s.ends}
	s.control = &control{plan: plan, meter: s.meter, ends: s.ends}
	return s
}

func (s *supervisor) start() error {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, unix.SIGTERM, unix.SIGINT, unix.SIGHUP, unix.SIGQUIT)
	go func() {
		<-signals
		s.ends <- ending{Stopped, s.plan.Grace}
	}()
	// The scratch folders are out of reach once the root has changed.
	if err := s.meter.openScratch(); err != nil {
		return err
	}
	if err := isolate(s.plan); err != nil {
		return err
	}
	if err := unix.Setrlimit(unix.RLIMIT_CORE, &unix.Rlimit{}); err != nil {
		return err
	}

	const closed = ^uintptr(0)
	files := []uintptr{0, closed, closed, closed, closed}
	if s.plan.Door {
		files[DoorFD] = DoorFD
	}
	readers := map[int]func(io.Reader){}
	for i, file := range []*os.File{os.Stdout, os.Stderr} {
		s.logs[i] = cappedLog{file: file, limit: s.plan.LogLimit}
		readers[1+i] = s.logs[i].copyFrom
	}
	if s.plan.Reports {
		readers[ReportFD] = func(r io.Reader) {
			_ = json.NewDecoder(io.LimitReader(r, maxReport)).Decode(&s.report) // Most have nothing to report.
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

	var err error
	s.started = time.Now()
	if s.pid, err = spawn(s.plan, files); err != nil {
		return err
	}
	afterSpawn(s.plan, s.pid)
	s.meter.start(s.pid)
	go s.control.serve()
	return nil
}

// supervise returns when no process of the container is left.
func (s *supervisor) supervise() Exit {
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
		case <-timeout:
			end(ending{OverTime, s.plan.Grace})
		case <-kill:
			signalTree(s.plan, s.pid, unix.SIGKILL)
			kill = time.After(killInterval)
		case status := <-exited:
			exited = nil
			exit.Wall = time.Since(s.started)
			if exit.Code = status.ExitStatus(); status.Signaled() {
				exit.Signal = int(status.Signal())
				exit.Code = 128 + exit.Signal
			}
			// During a grace period the others keep theirs: a shell dies of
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
			pid, err := unix.Wait4(-1, &status, 0, nil)
			if err != nil && !errors.Is(err, unix.EINTR) {
				return
			}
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
	exit.LogsCut = s.logs[0].cut() || s.logs[1].cut()
	exit.Usage = s.meter.final()
	exit.Message = s.report.Message
	if s.report.OutOfMemory {
		exit.Cause = cmp.Or(exit.Cause, OverMemory)
	}
	if s.plan.Scratch > 0 && exit.Usage.Scratch > s.plan.Scratch {
		exit.Cause = cmp.Or(exit.Cause, OverDisk)
	}
}
