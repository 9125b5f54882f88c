package sandbox

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/bobbin-run/bobbin/internal/door"
	"github.com/bobbin-run/bobbin/sandbox/internal/pid1"
)

// ReadOnlyRoot returns the root folder of a read-only copy of the host's mounts, as they are
// now. The error is [errors.ErrUnsupported] on a host that has no namespaces.
//
// It is for opening the files that a payload is handed. A descriptor's own mode protects
// little: its holder can open /proc/self/fd/N anew, or call fchmod. But it cannot leave the
// descriptor's mount, and a read-only mount refuses every change, even by the file's owner.
func (r *Runtime) ReadOnlyRoot() (*os.File, error) {
	switch {
	case r.host.namespaces != nil:
		return nil, errors.ErrUnsupported
	case r.host.rootless:
		return r.readOnlyRootFromChild()
	}
	fd, err := pid1.CloneMount(pid1.Mount{Source: "/"})
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), "/"), nil
}

// readOnlyRootFromChild has the copy made in a user namespace, where that needs no root. The copy outlives the child.
func (r *Runtime) readOnlyRootFromChild() (*os.File, error) {
	socket, far, err := door.StreamPair()
	if err != nil {
		return nil, err
	}
	defer socket.Close()
	child, err := r.host.startInit(pid1.ViewName, far, far, true, true)
	far.Close()
	if err != nil {
		return nil, err
	}
	defer child.Wait() //nolint:errcheck // It writes its complaint to the socket.
	complaint, oob := make([]byte, 512), make([]byte, unix.CmsgSpace(4))
	n, oobSize, _, _, err := socket.ReadMsgUnix(complaint, oob)
	if err != nil {
		return nil, fmt.Errorf("copy the host's mounts: %w", err)
	}
	root, err := passedFile(oob[:oobSize], "/")
	if root == nil && err == nil {
		err = fmt.Errorf("copy the host's mounts: %s", complaint[:n])
	}
	return root, err
}
