package wasm

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"strings"
	"syscall"

	wsys "github.com/tetratelabs/wazero/experimental/sys"
	"github.com/tetratelabs/wazero/sys"
	"golang.org/x/sys/unix"
)

// rootFS is a guest's file system. os.Root resolves every path; calls that act
// on a name itself go to the kernel with the descriptor of its parent, because
// os.Root's versions of them blur the errors that WASI programs tell apart.
type rootFS struct{ root *os.Root }

// relative makes a guest's path relative to the root. It keeps a trailing slash, which says that the path must be a directory.
func relative(name string) string {
	name = strings.TrimLeft(name, "/")
	if name == "" {
		return "."
	}
	return name
}

func errno(err error) wsys.Errno {
	if err == nil {
		return 0
	}
	if code, ok := errors.AsType[syscall.Errno](err); ok {
		return wsys.UnwrapOSError(code)
	}
	if errors.Is(err, fs.ErrClosed) {
		return wsys.EBADF
	}
	return wsys.EPERM // os.Root has no errno for a path that escapes.
}

// at calls do with name's parent directory and last element, which has no slash.
func (r rootFS) at(name string, do func(dir int, base string) error) error {
	parent, base := path.Split(path.Clean(relative(name)))
	if base == ".." {
		return unix.EPERM
	}
	dir, err := r.root.OpenFile(relative(parent), os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	defer dir.Close()
	return do(int(dir.Fd()), base)
}

// checkSlash refuses "name/" where name is not itself a directory.
func (r rootFS) checkSlash(name string) error {
	if !strings.HasSuffix(name, "/") {
		return nil
	}
	info, err := r.root.Lstat(path.Clean(relative(name)))
	if err == nil && !info.IsDir() {
		return unix.ENOTDIR
	}
	return err
}

// checkNewFile refuses "name/" as the name of a new link.
func (r rootFS) checkNewFile(name string) error {
	if !strings.HasSuffix(name, "/") {
		return nil
	}
	if err := r.checkSlash(name); err != nil {
		return err
	}
	return unix.EEXIST
}

var openFlags = [...]struct {
	wasi wsys.Oflag
	host int
}{
	{wsys.O_RDWR, unix.O_RDWR}, {wsys.O_WRONLY, unix.O_WRONLY}, {wsys.O_APPEND, unix.O_APPEND},
	{wsys.O_CREAT, unix.O_CREAT}, {wsys.O_EXCL, unix.O_EXCL}, {wsys.O_TRUNC, unix.O_TRUNC},
	{wsys.O_DIRECTORY, unix.O_DIRECTORY}, {wsys.O_NONBLOCK, unix.O_NONBLOCK},
	{wsys.O_SYNC | wsys.O_RSYNC, unix.O_SYNC}, {wsys.O_DSYNC, unix.O_DSYNC},
}

func (r rootFS) OpenFile(name string, flag wsys.Oflag, perm fs.FileMode) (wsys.File, wsys.Errno) {
	name = relative(name)
	if flag == wsys.O_WRONLY && perm == 0 {
		// This is how wazero sets times without following a link; path_open
		// always gives a mode. A real open would follow it, or fail on a folder.
		return unopened{fs: r, name: name}, 0
	}
	if flag&wsys.O_NOFOLLOW != 0 && flag&wsys.O_EXCL == 0 {
		// os.Root follows a last link whatever the flags say.
		if info, err := r.root.Lstat(name); err == nil && info.Mode()&fs.ModeSymlink != 0 {
			return nil, wsys.ELOOP
		}
	}
	var host int
	for _, f := range openFlags {
		if flag&f.wasi != 0 {
			host |= f.host
		}
	}
	f, err := r.root.OpenFile(name, host, perm.Perm())
	if err != nil {
		return nil, errno(err)
	}
	return &file{os: f, fd: int(f.Fd()), appending: flag&wsys.O_APPEND != 0, nonblocking: flag&wsys.O_NONBLOCK != 0}, 0
}

func stat(info fs.FileInfo, err error) (sys.Stat_t, wsys.Errno) {
	if err != nil {
		return sys.Stat_t{}, errno(err)
	}
	return sys.NewStat_t(info), 0
}

func (r rootFS) Lstat(name string) (sys.Stat_t, wsys.Errno) {
	return stat(r.root.Lstat(relative(name)))
}

func (r rootFS) Stat(name string) (sys.Stat_t, wsys.Errno) {
	return stat(r.root.Stat(relative(name)))
}

func (r rootFS) Chmod(name string, perm fs.FileMode) wsys.Errno {
	return errno(r.root.Chmod(relative(name), perm.Perm()))
}

func (r rootFS) Mkdir(name string, perm fs.FileMode) wsys.Errno {
	return errno(r.at(name, func(dir int, base string) error { return unix.Mkdirat(dir, base, uint32(perm.Perm())) }))
}

func (r rootFS) Rmdir(name string) wsys.Errno {
	return errno(r.at(name, func(dir int, base string) error { return unix.Unlinkat(dir, base, unix.AT_REMOVEDIR) }))
}

func (r rootFS) Unlink(name string) wsys.Errno {
	if err := r.checkSlash(name); err != nil {
		return errno(err)
	}
	return errno(r.at(name, func(dir int, base string) error { return unix.Unlinkat(dir, base, 0) }))
}

func (r rootFS) Rename(from, to string) wsys.Errno {
	if strings.HasSuffix(to, "/") {
		from += "/"
	}
	if err := r.checkSlash(from); err != nil {
		return errno(err)
	}
	return r.between(from, to, unix.Renameat)
}

func (r rootFS) Link(from, to string) wsys.Errno {
	if err := errors.Join(r.checkSlash(from), r.checkNewFile(to)); err != nil {
		return errno(err)
	}
	return r.between(from, to, func(fromDir int, fromBase string, toDir int, toBase string) error {
		return unix.Linkat(fromDir, fromBase, toDir, toBase, 0)
	})
}

func (r rootFS) between(from, to string, do func(int, string, int, string) error) wsys.Errno {
	return errno(r.at(from, func(fromDir int, fromBase string) error {
		return r.at(to, func(toDir int, toBase string) error { return do(fromDir, fromBase, toDir, toBase) })
	}))
}

func (r rootFS) Symlink(target, name string) wsys.Errno {
	if path.IsAbs(target) {
		return wsys.EPERM
	}
	if err := r.checkNewFile(name); err != nil {
		return errno(err)
	}
	return errno(r.at(name, func(dir int, base string) error { return unix.Symlinkat(target, dir, base) }))
}

func (r rootFS) Readlink(name string) (string, wsys.Errno) {
	target, err := r.root.Readlink(relative(name))
	return target, errno(err)
}

func (r rootFS) Utimens(name string, atime, mtime int64) wsys.Errno {
	return errno(r.root.Chtimes(relative(name), timeOrZero(atime), timeOrZero(mtime)))
}

// unopened stands for a name whose own times are about to be set.
type unopened struct {
	wsys.UnimplementedFile
	fs   rootFS
	name string
}

func (u unopened) Utimens(atime, mtime int64) wsys.Errno {
	old, code := u.fs.Lstat(u.name)
	if code != 0 {
		return code
	}
	return errno(u.fs.at(u.name, func(dir int, base string) error {
		return unix.UtimesNanoAt(dir, base, timespecs(old, atime, mtime), unix.AT_SYMLINK_NOFOLLOW)
	}))
}
