package wasm

import (
	"errors"
	"io"
	"os"
	"time"

	wsys "github.com/tetratelabs/wazero/experimental/sys"
	"github.com/tetratelabs/wazero/sys"
	"golang.org/x/sys/unix"
)

// file is a guest's open file or directory. Reads and writes go straight to
// the descriptor, for the kernel's own errors and offsets.
type file struct {
	os                     *os.File
	fd                     int // -1 once closed
	appending, nonblocking bool
}

var _ wsys.PollableFile = (*file)(nil)

func (f *file) Stat() (sys.Stat_t, wsys.Errno) { return stat(f.os.Stat()) }

func (f *file) Dev() (uint64, wsys.Errno) {
	st, code := f.Stat()
	return st.Dev, code
}

func (f *file) Ino() (sys.Inode, wsys.Errno) {
	st, code := f.Stat()
	return st.Ino, code
}

func (f *file) IsDir() (bool, wsys.Errno) {
	st, code := f.Stat()
	return st.Mode.IsDir(), code
}

func (f *file) IsAppend() bool { return f.appending }

func (f *file) SetAppend(enable bool) wsys.Errno {
	flags, err := unix.FcntlInt(uintptr(f.fd), unix.F_GETFL, 0)
	if err != nil {
		return errno(err)
	}
	flags &^= unix.O_APPEND
	if enable {
		flags |= unix.O_APPEND
	}
	if _, err = unix.FcntlInt(uintptr(f.fd), unix.F_SETFL, flags); err == nil {
		f.appending = enable
	}
	return errno(err)
}

// A guest can make only regular files and directories, which never block.

func (f *file) IsNonblock() bool { return f.nonblocking }

func (f *file) SetNonblock(enable bool) wsys.Errno {
	f.nonblocking = enable
	return 0
}

func (f *file) Poll(wsys.Pflag, int32) (bool, wsys.Errno) { return true, 0 }

func transferred(n int, err error) (int, wsys.Errno) { return max(n, 0), errno(err) }

func (f *file) Read(buf []byte) (int, wsys.Errno) { return transferred(unix.Read(f.fd, buf)) }

func (f *file) Pread(buf []byte, offset int64) (int, wsys.Errno) {
	return transferred(unix.Pread(f.fd, buf, offset))
}

// Write and Pwrite finish or fail: after a short write, wazero would go on to
// the guest's next buffer and leave a gap.
func (f *file) Write(buf []byte) (int, wsys.Errno) {
	n, err := f.os.Write(buf)
	return n, errno(err)
}

func (f *file) Pwrite(buf []byte, offset int64) (int, wsys.Errno) {
	done := 0
	for done < len(buf) {
		n, err := unix.Pwrite(f.fd, buf[done:], offset+int64(done))
		if err != nil {
			return done, errno(err)
		}
		done += n
	}
	return done, 0
}

// distance tells go vet that Seek is wazero's method, and no misspelt io.Seeker.
type distance = int64

func (f *file) Seek(offset distance, whence int) (int64, wsys.Errno) {
	if whence < io.SeekStart || whence > io.SeekEnd {
		return 0, wsys.EINVAL
	}
	position, err := f.os.Seek(offset, whence) // Also rewinds Readdir.
	return position, errno(err)
}

func (f *file) Readdir(n int) ([]wsys.Dirent, wsys.Errno) {
	infos, err := f.os.Readdir(n)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, errno(err)
	}
	entries := make([]wsys.Dirent, len(infos))
	for i, info := range infos {
		entries[i] = wsys.Dirent{Name: info.Name(), Ino: sys.NewStat_t(info).Ino, Type: info.Mode().Type()}
	}
	return entries, 0
}

func (f *file) Truncate(size int64) wsys.Errno {
	if dir, _ := f.IsDir(); dir {
		return wsys.EISDIR
	}
	return errno(f.os.Truncate(size))
}

func (f *file) Sync() wsys.Errno     { return errno(f.os.Sync()) }
func (f *file) Datasync() wsys.Errno { return f.Sync() }

func (f *file) Utimens(atime, mtime int64) wsys.Errno {
	old, code := f.Stat()
	if code != 0 {
		return code
	}
	return errno(setTimes(f.fd, timespecs(old, atime, mtime)))
}

func (f *file) Close() wsys.Errno {
	if f.fd < 0 {
		return 0
	}
	f.fd = -1
	return errno(f.os.Close())
}

// timespecs fills in the times that the guest leaves as they are.
func timespecs(old sys.Stat_t, atime, mtime int64) []unix.Timespec {
	if atime == wsys.UTIME_OMIT {
		atime = old.Atim
	}
	if mtime == wsys.UTIME_OMIT {
		mtime = old.Mtim
	}
	return []unix.Timespec{unix.NsecToTimespec(atime), unix.NsecToTimespec(mtime)}
}

func timeOrZero(nanos int64) time.Time {
	if nanos == wsys.UTIME_OMIT {
		return time.Time{}
	}
	return time.Unix(0, nanos)
}
