package files

import (
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// assume changes the calling thread alone. Giving up fsuid 0 also drops the
// capabilities that override file permissions.
func (a account) assume() error {
	if err := unix.Setgroups(a.groups); err != nil {
		return err
	}
	// These calls report no error, and return the previous id. Repeating them shows whether they worked.
	_, _ = unix.Setfsgid(a.gid), unix.Setfsuid(a.uid)
	gid, _ := unix.SetfsgidRetGid(a.gid)
	uid, _ := unix.SetfsuidRetUid(a.uid)
	if uid != a.uid || gid != a.gid {
		return unix.EPERM
	}
	return nil
}

// pathOf returns where an open file is, without links.
func pathOf(f *os.File) (string, error) {
	return os.Readlink("/proc/self/fd/" + strconv.Itoa(int(f.Fd())))
}

func renameExclusive(fromDir int, from string, toDir int, to string) error {
	return unix.Renameat2(fromDir, from, toDir, to, unix.RENAME_NOREPLACE)
}

// openBeneath opens an absolute path for reading, in the tree at root. It follows
// no link, which could lead back to the host's own mounts, and waits for no FIFO.
func openBeneath(root *os.File, path string) (*os.File, error) {
	fd, err := unix.Openat2(int(root.Fd()), "."+path, &unix.OpenHow{
		Flags:   unix.O_RDONLY | unix.O_NONBLOCK | unix.O_NOCTTY | unix.O_CLOEXEC,
		Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_SYMLINKS,
	})
	if err != nil {
		return nil, err
	}
	if err := unix.SetNonblock(fd, false); err != nil {
		unix.Close(fd)
		return nil, err
	}
	return os.NewFile(uintptr(fd), path), nil
}
