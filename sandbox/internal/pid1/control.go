package pid1

import (
	"encoding/json"
	"errors"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// control serves the agent, and after a restart its successor. Being connected
// is an agent's only proof that the container lives: no process id is stored.
type control struct {
	plan  *Plan
	meter *meter
	ends  chan<- ending

	conns sync.Map // of descriptors
}

// serve must not run before the payload has started, which could otherwise
// inherit a connection: not every system can accept one as close-on-exec.
func (c *control) serve() {
	_ = unix.SetNonblock(ListenerFD, false) // If it fails, the loop below polls.
	for {
		fd, _, err := unix.Accept(ListenerFD)
		if err != nil {
			if !errors.Is(err, unix.EINTR) {
				time.Sleep(killInterval) // Out of descriptors or memory, for now.
			}
			continue
		}
		go c.answer(fd)
	}
}

func (c *control) answer(fd int) {
	conn := os.NewFile(uintptr(fd), ControlFile)
	defer conn.Close()
	c.conns.Store(fd, nil)
	defer c.conns.Delete(fd)
	if c.plan.Tethered {
		defer func() { c.ends <- ending{Stopped, 0} }()
	}
	for request := make([]byte, 1); ; {
		if _, err := conn.Read(request); err != nil {
			return
		}
		var err error
		switch request[0] {
		case AskStop:
			c.ends <- ending{Stopped, c.plan.Grace}
		case AskKill:
			c.ends <- ending{Stopped, 0}
		case AskUsage:
			err = json.NewEncoder(conn).Encode(c.meter.current())
		case AskDoor:
			var rights []byte
			if c.plan.Door {
				rights = unix.UnixRights(AgentDoorFD)
			}
			err = unix.Sendmsg(fd, request, rights, nil, 0)
		}
		if err != nil {
			return
		}
	}
}

// hangUp tells every agent that the exit file is there.
func (c *control) hangUp() {
	for fd := range c.conns.Range {
		_ = unix.Shutdown(fd.(int), unix.SHUT_RDWR) // Init's exit does the same, later.
	}
}
