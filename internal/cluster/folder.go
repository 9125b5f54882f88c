package cluster

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/bobbin-run/bobbin/nodeagent"
)

// An embedded cluster lives in a temporary folder, on which its process holds a
// lock. A folder with no lock on it is therefore that of a process that died.
const (
	folderPrefix = "bobbin-cluster-"
	// guestsFile has a shared lock on it from each other process that uses the cluster.
	guestsFile = "guests"

	guestPatience = 2 * time.Second
)

type folder struct {
	path string
	lock *os.File
}

func newFolder() (*folder, error) {
	for {
		path, err := os.MkdirTemp("", folderPrefix)
		if err == nil {
			path, err = filepath.Abs(path)
		}
		if err != nil {
			return nil, fmt.Errorf("make a temporary folder (TMPDIR says where): %w", err)
		}
		f, err := claim(path)
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.EWOULDBLOCK) {
			continue // another process swept it before it was locked
		}
		if err != nil {
			return nil, errors.Join(err, os.Remove(path))
		}
		// Containers run under other user ids, and pass through to their own folders.
		if err := errors.Join(os.Chmod(path, 0o711), create(path, map[string][]byte{guestsFile: nil})); err != nil {
			return nil, errors.Join(err, f.remove())
		}
		return f, nil
	}
}

// claim locks a folder of this user's that no process holds.
func claim(path string) (*folder, error) {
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
	return &folder{path, lock}, nil
}

func (f *folder) remove() error { return errors.Join(removeTree(f.path), f.lock.Close()) }

// removeTree also removes folders that a container has made read-only.
func removeTree(path string) error {
	if os.RemoveAll(path) == nil {
		return nil
	}
	root, err := os.OpenRoot(path)
	if err != nil {
		return err
	}
	defer root.Close()
	// RemoveAll reports whatever stays closed.
	_ = fs.WalkDir(root.FS(), ".", func(name string, entry fs.DirEntry, _ error) error {
		if entry != nil && entry.IsDir() {
			_ = root.Chmod(name, 0o700)
		}
		return nil
	})
	return os.RemoveAll(path)
}

// sweep removes what this user's killed commands have left, also outside their
// folders. It reports nothing: that is no fault of the command that runs now.
func sweep() {
	entries, _ := os.ReadDir(os.TempDir())
	for _, entry := range entries {
		if suffix, ok := strings.CutPrefix(entry.Name(), folderPrefix); !ok || suffix == "" || strings.Trim(suffix, "0123456789") != "" {
			continue
		}
		f, err := claim(filepath.Join(os.TempDir(), entry.Name()))
		if err != nil {
			continue
		}
		for number := 1; ; number++ {
			node, err := LoadNode(filepath.Join(f.path, NodeName(number)+".yaml"))
			if err != nil {
				break
			}
			_ = nodeagent.Purge(node.DataDir)
		}
		_ = f.remove()
	}
}

// awaitGuests gives other processes a moment to finish what they are reading.
func (f *folder) awaitGuests() {
	guests, err := os.Open(filepath.Join(f.path, guestsFile))
	if err != nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), guestPatience)
	defer cancel()
	go func() {
		defer cancel()
		defer guests.Close()
		_ = unix.Flock(int(guests.Fd()), unix.LOCK_EX) // only a courtesy
	}()
	<-ctx.Done()
}

// ErrGone is the error for an embedded cluster whose process has ended.
var ErrGone = errors.New("the embedded cluster has ended")

// Visit asks the embedded cluster with the given client file, in another process,
// not to end in a hurry before leave is called.
func Visit(clientFile string) (leave func(), err error) {
	dir := filepath.Dir(clientFile)
	if f, err := claim(dir); !errors.Is(err, unix.EWOULDBLOCK) {
		if err == nil {
			_ = f.lock.Close() // nothing was written
		}
		return nil, ErrGone
	}
	guests, err := os.Open(filepath.Join(dir, guestsFile))
	if err != nil {
		return nil, ErrGone
	}
	if err := unix.Flock(int(guests.Fd()), unix.LOCK_SH); err != nil {
		return nil, errors.Join(err, guests.Close())
	}
	return func() { _ = guests.Close() }, nil
}
