package pid1

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// serveControl serves the agent's successors, until ctx
// ends. Being connected is an agent's only proof that the container lives: no
// process id is stored.
//
// It must not run before the payload has started, which could otherwise inherit
// a connection: not every system can accept one as close-on-exec.
func (s *supervisor) serveControl(ctx context.Context, listener *os.File) {
	accept := func(listener uintptr) (tried bool) {
		fd, _, err := unix.Accept(int(listener))
		if err == nil {
			s.workers.Go(func() { s.answer(ctx, fd) })
		} else if !errors.Is(err, unix.EAGAIN) {
			time.Sleep(killInterval) // Out of descriptors or memory, for now.
		}
		return !errors.Is(err, unix.EAGAIN)
	}
	raw, err := listener.SyscallConn()
	if err != nil || listener.SetDeadline(time.Time{}) != nil {
		return
	}
	s.workers.Add(1)
	context.AfterFunc(ctx, func() {
		defer s.workers.Done()
		_ = listener.SetDeadline(time.Now()) // It has just taken another.
	})
	for err == nil {
		err = raw.Read(accept)
	}
}

func (s *supervisor) answer(ctx context.Context, fd int) {
	unix.CloseOnExec(fd)
	_ = unix.SetNonblock(fd, true) // It fails only for a bad descriptor.
	conn := os.NewFile(uintptr(fd), ControlFile)
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now()) })() // It fails once conn is closed.
	if s.plan.Tethered {
		defer s.end(ctx, ending{Stopped, 0})
	}
	request := make([]byte, 1)
	for {
		if _, err := conn.Read(request); err != nil {
			return
		}
		var err error
		switch request[0] {
		case AskStop:
			s.end(ctx, ending{Stopped, s.plan.Grace})
		case AskKill:
			s.end(ctx, ending{Stopped, 0})
		case AskUsage:
			err = json.NewEncoder(conn).Encode(s.meter.current())
		case AskScratch:
			s.workers.Go(func() { s.sendScratch(conn) }) // A slow walk must not hold up a request to kill.
		case AskDoor:
			err = s.sendDoor(conn)
		}
		if err != nil {
			return
		}
	}
}

// sendScratch does nothing while an earlier call is under way, whose answer serves for both.
func (s *supervisor) sendScratch(conn *os.File) {
	if !s.measuring.TryLock() {
		return
	}
	s.meter.checkScratch()
	usage := s.meter.current()
	usage.Fresh = true
	s.measuring.Unlock()
	_ = json.NewEncoder(conn).Encode(usage) // It fails only if the agent has hung up.
}

func (s *supervisor) sendDoor(conn *os.File) error {
	var rights []byte
	if s.plan.Door {
		rights = unix.UnixRights(s.plan.fds[AgentDoor])
	}
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	closed := raw.Control(func(fd uintptr) { err = unix.Sendmsg(int(fd), []byte{AskDoor}, rights, nil, 0) })
	return errors.Join(closed, err)
}
