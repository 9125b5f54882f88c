package pid1

import (
	"errors"
	"io"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

const sharedMemory = "/dev/shm"

// Descriptors that init is started with.
const (
	// AgentFD is a stream socket. The agent sends a container on it as one byte with
	// descriptors. Init sends a byte back when it has the first, and one whenever a
	// container has ended and it could take the next.
	AgentFD      = 3 + iota
	ExecutableFD // a copy of the binary, where the original will not do
	FDCount
)

// The order of a container's descriptors on AgentFD. A copy of standard input fills the
// positions that the plan does not use. The folder above each scratch folder comes next.
const (
	Stdin     = iota // the payload's
	Logs             // the folder above the plan's LogFolder
	Door             // the payload's end
	AgentDoor        // held for the agent's successor
	Control          // a connection to the agent
	Listener         // the control socket for its successor, not blocking; init keeps its first container's
	Dir              // the container's folder
	Cgroup           // the group that the payload is born in
	Secrets          // a pipe that holds them as JSON
	FirstScratch
)

// maxDescriptors is Linux's limit on the descriptors of one message.
const maxDescriptors = 253

// receive returns the next container's descriptors, or io.EOF if there will be none.
func receive() ([]int, error) {
	rights := make([]byte, unix.CmsgSpace(4*maxDescriptors))
	n, size, _, _, err := unix.Recvmsg(AgentFD, make([]byte, 1), rights, 0)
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
	return fds, nil
}

func sendReadOnlyRoot() error {
	root, err := CloneMount(Mount{Source: "/"})
	if err != nil {
		return err
	}
	return unix.Sendmsg(AgentFD, []byte{0}, unix.UnixRights(root), nil, 0)
}

// tellAgent ignores errors: they mean that it has gone, which the next receive sees.
func tellAgent() { _, _ = unix.Write(AgentFD, []byte{0}) }

var errIncomplete = errors.New("not all of the container's descriptors arrived")

// Follows reports whether the init that ran the plan before may run p next. Both must be
// reusable, and have the same user, network and read-only folders. The writable folders
// must be the same ones too, though they may have been renamed.
func (p *Plan) Follows(before *Plan) bool {
	sameUser := p.UID == before.UID && p.GID == before.GID && p.UserProcesses == before.UserProcesses
	sameNetwork := p.Hostname == before.Hostname && p.HostNetwork == before.HostNetwork
	sameLayout := p.Cwd == before.Cwd && slices.EqualFunc(p.Mounts, before.Mounts, func(a, b Mount) bool {
		return a == b || a.Writable && b.Writable && a.Target == b.Target
	})
	sameImage := p.Image == before.Image || p.Image != nil && before.Image != nil && *p.Image == *before.Image
	return p.Reusable && before.Reusable && sameUser && sameNetwork && sameLayout && sameImage
}

// CanBeEmptied reports whether no mount lies within a folder that the payload may write.
func (p *Plan) CanBeEmptied() bool {
	writable := []string{sharedMemory}
	for _, m := range p.Mounts {
		if m.Writable {
			writable = append(writable, m.Target)
		}
	}
	return !slices.ContainsFunc(p.Mounts, func(m Mount) bool {
		return slices.ContainsFunc(writable, func(folder string) bool { return strings.HasPrefix(m.Target, folder+"/") })
	})
}
