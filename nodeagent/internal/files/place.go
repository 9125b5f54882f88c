package files

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/bobbin-run/bobbin/internal/protocol"
)

// Private holds the paths that no container may reach.
type Private []string

// NewPrivate takes each path both as it is spelt and with its links resolved. It
// adds the kernel's file systems, where the agent's memory is a regular file.
func NewPrivate(paths ...string) (Private, error) {
	private := Private{"/proc", "/sys"}
	for _, p := range paths {
		p, err := filepath.Abs(p)
		if err != nil {
			return nil, err
		}
		private = append(private, p)
		if resolved, err := filepath.EvalSymlinks(p); err == nil && resolved != p {
			private = append(private, resolved)
		}
	}
	return private, nil
}

const errPrivate = refusal("the path belongs to the node's agent or to the kernel, and no grant covers that")

func (private Private) check(p string) error {
	if slices.ContainsFunc(private, func(root string) bool { return protocol.Within(p, root) }) {
		return errPrivate
	}
	return nil
}

// A place is a path, and the entry of the policy that bounds its links.
type place struct {
	path, entry string
	private     Private
}

// entries are the paths that the operator has granted for one kind of access.
type entries []string

// place picks the outermost entry that covers p, if any does: the tenant may be
// able to replace an inner one with a link.
func (e entries) place(p string, private Private) place {
	at := place{path: p, private: private}
	for _, entry := range e {
		if protocol.Within(p, entry) && (at.entry == "" || len(entry) < len(at.entry)) {
			at.entry = entry
		}
	}
	return at
}

// A tree resolves names: an *os.Root within itself, and the host without bound.
type tree interface {
	Stat(name string) (fs.FileInfo, error)
	OpenFile(name string, flag int, perm fs.FileMode) (*os.File, error)
	OpenRoot(name string) (*os.Root, error)
	Readlink(name string) (string, error)
}

type host struct{}

func (host) Stat(name string) (fs.FileInfo, error) { return os.Stat(name) }

func (host) OpenFile(name string, flag int, perm fs.FileMode) (*os.File, error) {
	return os.OpenFile(name, flag, perm)
}

func (host) OpenRoot(name string) (*os.Root, error) { return os.OpenRoot(name) }

func (host) Readlink(name string) (string, error) { return os.Readlink(name) }

// openFolder goes by way of ".", which fails at once where OpenRoot would block on a FIFO.
func openFolder(t tree, name string) (*os.Root, error) { return t.OpenRoot(name + "/.") }

// resolve calls f with the place's name in its tree. The operator chose the
// entry's path, so links on the way to the entry itself are followed.
func (p place) resolve(f func(t tree, name string) error) error {
	if p.entry == "/" || p.entry == p.path {
		return f(host{}, p.path)
	}
	root, err := openFolder(host{}, p.entry)
	if err != nil {
		return err
	}
	defer root.Close()
	err = f(root, p.path[len(p.entry)+1:])
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		// An escape is the only failure of an os.Root that the kernel did not report.
		if _, fromKernel := errors.AsType[syscall.Errno](failed); !fromKernel {
			return refusal(fmt.Sprintf("a link on this path leads out of %q", p.entry))
		}
	}
	return err
}

func (p place) stat() (info fs.FileInfo, err error) {
	err = p.resolve(func(t tree, name string) (err error) {
		info, err = t.Stat(name)
		return err
	})
	if err != nil {
		return nil, err
	}
	resolved, err := filepath.EvalSymlinks(p.path)
	if err == nil {
		err = p.private.check(resolved)
	}
	if err != nil {
		return nil, err
	}
	return info, nil
}

// open opens for reading, without waiting for a FIFO's writer. It checks where the
// open file is, since the path may lead elsewhere by now.
func (p place) open(flag int) (f *os.File, err error) {
	err = p.resolve(func(t tree, name string) (err error) {
		f, err = t.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY|flag, 0)
		return err
	})
	if err != nil {
		return nil, err
	}
	resolved, err := pathOf(f)
	if err == nil {
		err = p.private.check(resolved)
	}
	if err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

// openRegular checks the file's type before it opens it, since merely opening a device can have effects.
func (p place) openRegular() (*os.File, error) {
	if err := regular(p.stat()); err != nil {
		return nil, err
	}
	f, err := p.open(0)
	if err != nil {
		return nil, err
	}
	if err = regular(f.Stat()); err == nil {
		err = syscall.SetNonblock(int(f.Fd()), false)
	}
	if err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

func regular(info fs.FileInfo, err error) error {
	switch {
	case err != nil:
		return err
	case info.IsDir():
		return syscall.EISDIR
	case !info.Mode().IsRegular():
		return errors.New("not a regular file, but a pipe, socket or device")
	}
	return nil
}

// A folder is open, so that what is checked is what is then used.
type folder struct {
	*os.Root
	handle *os.File
	path   string // without links
}

// inParent calls f with the folder that holds the place, and its name there.
func (p place) inParent(f func(dir folder, name string) error) error {
	var dir folder
	err := p.resolve(func(t tree, name string) (err error) {
		dir.Root, err = openFolder(t, path.Dir(name))
		return err
	})
	if err != nil {
		return err
	}
	defer dir.Close()
	if dir.handle, err = dir.Open("."); err != nil {
		return err
	}
	defer dir.handle.Close()
	if dir.path, err = pathOf(dir.handle); err != nil {
		return err
	}
	if err := p.private.check(path.Join(dir.path, path.Base(p.path))); err != nil {
		return err
	}
	return f(dir, path.Base(p.path))
}

// inParentToUnlink is inParent for operations that remove or replace a name. It refuses the
// entry itself, which a tenant could replace with a link, and any folder above the agent's files.
func (p place) inParentToUnlink(f func(dir folder, name string) error) error {
	if p.path == p.entry {
		return refusal("the path that the operator granted cannot itself be moved or removed; use one below it")
	}
	return p.inParent(func(dir folder, name string) error {
		resolved := path.Join(dir.path, name)
		if slices.ContainsFunc(p.private, func(below string) bool { return protocol.Within(below, resolved) }) {
			return errPrivate
		}
		return f(dir, name)
	})
}

func (p place) mkdirAll() error {
	mkdir := func(dir folder, name string) error { return dir.Mkdir(name, 0o777) }
	if info, err := p.stat(); err == nil && info.IsDir() {
		return nil
	}
	err := p.inParent(mkdir)
	if errors.Is(err, fs.ErrNotExist) && p.path != p.entry {
		parent := p
		parent.path = path.Dir(p.path)
		if err = parent.mkdirAll(); err == nil {
			err = p.inParent(mkdir)
		}
	}
	if errors.Is(err, fs.ErrExist) { // Another container may have made it meanwhile.
		if info, statErr := p.stat(); statErr != nil || info.IsDir() {
			return statErr
		}
	}
	return err
}

// rename never replaces. On a file system that cannot promise so, such as NFS, a
// file is linked, and a folder can replace only an empty one made in the same instant.
func rename(fromDir int, from string, toDir int, to string) error {
	err := renameExclusive(fromDir, from, toDir, to)
	if !errors.Is(err, unix.EINVAL) && !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	var st unix.Stat_t
	if unix.Fstatat(toDir, to, &st, unix.AT_SYMLINK_NOFOLLOW) == nil {
		return unix.EEXIST
	}
	switch err := unix.Linkat(fromDir, from, toDir, to, 0); {
	case err == nil:
		return unix.Unlinkat(fromDir, from, 0)
	case errors.Is(err, unix.EEXIST):
		return err
	}
	return unix.Renameat(fromDir, from, toDir, to)
}
