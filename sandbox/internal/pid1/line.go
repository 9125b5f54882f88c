package pid1

import (
	"errors"
	"io"
	"slices"

	"golang.org/x/sys/unix"
)

// Descriptors that init is started with.
const (
	// LineFD is a stream socket. The agent sends a container down it as one byte with
	// descriptors. Init sends a byte back when it has them, and another if the
	// container has ended and it could take the next.
	LineFD       = 3 + iota
	ExecutableFD // a copy of the binary, where the original will not do
	FDCount
)

// The order of a container's descriptors on the line. Standard input stands in for
// those that the plan has no use for. The scratch folders follow and then, for an
// init that has its root already, the result of [Tree] for each of the plan's own mounts.
const (
	Stdin     = iota // the payload's
	Stdout           // a log file
	Stderr           // the other
	Door             // the payload's end
	AgentDoor        // held for the agent's successor
	Listener         // the control socket, not blocking
	Dir              // the container's folder
	Cgroup           // the group that the payload is born in
	FirstScratch
)

// maxHanded is Linux's limit on the descriptors of one message.
const maxHanded = 253

// receive returns the next container's descriptors, or io.EOF if there will be none.
func receive() ([]int, error) {
	rights := make([]byte, unix.CmsgSpace(4*maxHanded))
	n, size, _, _, err := unix.Recvmsg(LineFD, make([]byte, 1), rights, 0)
	if errors.Is(err, unix.EINTR) {
		return receive()
	} else if n <= 0 {
		return nil, io.EOF
	}
	messages, err := unix.ParseSocketControlMessage(rights[:size])
	if err != nil || len(messages) != 1 {
		return nil, errors.Join(errIncomplete, err)
	}
	fds, err := unix.ParseUnixRights(&messages[0])
	if err != nil || len(fds) < FirstScratch {
		return nil, errors.Join(errIncomplete, err)
	}
	for _, fd := range fds {
		unix.CloseOnExec(fd)
	}
	tellAgent()
	return fds, nil
}

// tellAgent ignores errors: they mean that it has gone, which the next receive sees.
func tellAgent() { _, _ = unix.Write(LineFD, []byte{0}) }

var errIncomplete = errors.New("not all of the container's descriptors arrived")

// Follows reports whether the init that has run before may run p too. That takes
// the same walls, and the same user: one who has a uid of its own.
func (p *Plan) Follows(before *Plan) bool {
	return p.Reusable && before.Reusable && p.UID == before.UID && p.GID == before.GID && p.UserProcesses == before.UserProcesses &&
		p.Cwd == before.Cwd && p.Hostname == before.Hostname && p.HostNetwork == before.HostNetwork &&
		slices.EqualFunc(p.Mounts, before.Mounts, func(a, b Mount) bool {
			return a == b || a.Own && b.Own && a.Target == b.Target
		})
}

// OwnMounts lists those that leave with the container.
func (p *Plan) OwnMounts() []Mount {
	return slices.DeleteFunc(slices.Clone(p.Mounts), func(m Mount) bool { return !m.Own })
}
