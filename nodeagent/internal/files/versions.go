package files

import (
	"io/fs"
	"os"
	"path"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/bobbin-run/bobbin/internal/storage"
)

// Versions returns the version of each named file in a folder, and the zero value for one that
// Open would refuse. The folder is checked once for all of them, which is most of the cost of an Open.
func (v *View) Versions(p string, names []string) []storage.Version {
	versions := make([]storage.Version, len(names))
	// After a failure Open gets every name: a file may be granted though its folder is not.
	_ = v.at(p, read, follow, func(at place) error {
		dir, err := at.open(syscall.O_DIRECTORY)
		if err != nil {
			return err
		}
		defer dir.Close()
		resolved, err := pathOf(dir)
		if err != nil {
			return err
		}
		for i, name := range names {
			if v.private.check(path.Join(p, name)) == nil && v.private.check(path.Join(resolved, name)) == nil {
				versions[i] = storage.VersionOrZero(openChild(dir, name))
			}
		}
		return nil
	})
	for i, name := range names {
		if versions[i] == (storage.Version{}) {
			versions[i] = storage.VersionOrZero(v.Open(storage.Join(p, name)))
		}
	}
	return versions
}

// openChild opens only a regular file that is directly in dir, and follows no link.
func openChild(dir *os.File, name string) (*os.File, error) {
	if strings.Contains(name, "/") {
		return nil, fs.ErrInvalid
	}
	var stat unix.Stat_t // Merely opening a device can have effects.
	if err := unix.Fstatat(int(dir.Fd()), name, &stat, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return nil, err
	}
	if stat.Mode&unix.S_IFMT != unix.S_IFREG {
		return nil, fs.ErrInvalid
	}
	const flags = unix.O_RDONLY | unix.O_NOFOLLOW | unix.O_NONBLOCK | unix.O_NOCTTY | unix.O_CLOEXEC
	fd, err := unix.Openat(int(dir.Fd()), name, flags, 0)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), name), nil
}
