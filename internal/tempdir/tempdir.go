// Package tempdir makes temporary folders that can be cleared away after their
// process has been killed. The process holds a lock on its folder, so one with no
// lock on it is that of a process that died.
package tempdir

import (
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// ErrInUse is the error for a folder that a process holds.
var ErrInUse error = unix.EWOULDBLOCK

// A Dir is a folder that this process holds.
type Dir struct {
	Path string
	lock *os.File
}

// New makes a folder, with an absolute path and a name that starts with prefix.
func New(prefix string) (*Dir, error) {
	for {
		path, err := os.MkdirTemp("", prefix)
		if err == nil {
			path, err = filepath.Abs(path)
		}
		if err != nil {
			return nil, fmt.Errorf("make a temporary folder (TMPDIR says where): %w", err)
		}
		d, err := Claim(path)
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, ErrInUse) {
			continue // another process took it for abandoned before it was locked
		}
		if err != nil {
			return nil, errors.Join(err, os.Remove(path))
		}
		return d, nil
	}
}

// Claim takes a folder of this user's that no process holds.
func Claim(path string) (*Dir, error) {
	lock, err := os.OpenFile(path, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return nil, err
	}
	info, err := lock.Stat()
	if err == nil && int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid() {
		err = fs.ErrPermission
	}
	if err == nil {
		err = unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	}
	if err == nil {
		_, err = os.Lstat(path) // whoever held the lock before may have removed it
	}
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return &Dir{path, lock}, nil
}

// Abandoned claims the folders that New made with prefix for processes that have died.
func Abandoned(prefix string) iter.Seq[*Dir] {
	return func(yield func(*Dir) bool) {
		entries, _ := os.ReadDir(os.TempDir()) // New reports a TMPDIR that cannot be used.
		for _, entry := range entries {
			suffix, ok := strings.CutPrefix(entry.Name(), prefix)
			isNumber := suffix != "" && strings.Trim(suffix, "0123456789") == ""
			if !ok || !isNumber {
				continue
			}
			if d, err := Claim(filepath.Join(os.TempDir(), entry.Name())); err == nil && !yield(d) {
				return
			}
		}
	}
}

// Release leaves the folder as it is, and abandoned.
func (d *Dir) Release() { _ = d.lock.Close() } // nothing was written

// Remove removes the folder as [RemoveAll] does, and releases it.
func (d *Dir) Remove() error {
	defer d.Release()
	return RemoveAll(d.Path)
}
