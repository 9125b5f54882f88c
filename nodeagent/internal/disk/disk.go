// Package disk holds the file system operations that several parts of the agent
// need and package os lacks, and the rule by which users share a disk.
package disk

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/bobbin-run/bobbin/internal/resource"
)

// Free returns the space and the number of inodes that are left to an
// unprivileged user. A file system that does not count inodes has -1.
func Free(dir string) (space resource.Bytes, inodes int64, err error) {
	var st unix.Statfs_t
	if err := unix.Statfs(dir, &st); err != nil {
		return 0, 0, &fs.PathError{Op: "statfs", Path: dir, Err: err}
	}
	inodes = int64(st.Ffree)
	if st.Files == 0 {
		inodes = -1
	}
	return min(resource.Bytes(st.Bavail)*resource.Bytes(st.Bsize), resource.MaxBytes), inodes, nil
}

// Use is what something takes of a disk.
type Use struct {
	Size  resource.Bytes
	Files int64
}

// Measure adds up the blocks and the entries below a folder. It passes over what it cannot read.
func Measure(dir string) (use Use) {
	const blockSize = 512
	_ = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
		var st unix.Stat_t
		if path != dir && unix.Lstat(path, &st) == nil {
			use.Size += resource.Bytes(st.Blocks * blockSize)
			use.Files++
		}
		return nil
	})
	return use
}

// Same reports whether two folders are on one file system.
func Same(a, b string) bool {
	var first, second unix.Stat_t
	return unix.Stat(a, &first) == nil && unix.Stat(b, &second) == nil && first.Dev == second.Dev
}

// MkdirTraversable creates a folder, with those above it, that containers' users may
// pass through and not list, whatever the umask. One that exists is left as it is.
func MkdirTraversable(dir string) error {
	if _, err := os.Stat(dir); err == nil {
		return nil
	}
	if err := os.MkdirAll(dir, 0o711); err != nil {
		return err
	}
	return os.Chmod(dir, 0o711)
}

// ErrLocked means that another descriptor holds a lock that is in the way.
var ErrLocked = errors.New("in use by another process")

// TryLock takes an advisory lock, which lasts until f is closed, without waiting.
func TryLock(f *os.File, exclusive bool) error {
	how := unix.LOCK_SH
	if exclusive {
		how = unix.LOCK_EX
	}
	switch err := unix.Flock(int(f.Fd()), how|unix.LOCK_NB); {
	case errors.Is(err, unix.EWOULDBLOCK):
		return ErrLocked
	case err != nil:
		return fmt.Errorf("lock %s: %w", f.Name(), err)
	}
	return nil
}

// Unlock releases f's lock and closes it. Closing alone would leave the lock
// with any child that is just then between fork and exec.
func Unlock(f *os.File) {
	_ = unix.Flock(int(f.Fd()), unix.LOCK_UN) // Close does as much, a moment later.
	f.Close()
}
