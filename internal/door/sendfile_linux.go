package door

import (
	"cmp"
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// ReadFrom passes a part of a file to the container without copying it, which
// is how an HTTP server answers with one. Package net does so only for TCP.
func (c *countedConn) ReadFrom(r io.Reader) (sent int64, err error) {
	var file *os.File
	part, limited := r.(*io.LimitedReader)
	if limited {
		file, _ = part.R.(*os.File)
	}
	socket, err := c.SyscallConn()
	if file == nil || err != nil {
		return io.Copy(c.UnixConn, r)
	}
	var failure error
	err = socket.Write(func(fd uintptr) (done bool) {
		for part.N > 0 {
			n, err := unix.Sendfile(int(fd), int(file.Fd()), nil, int(min(part.N, 1<<30)))
			switch {
			case errors.Is(err, unix.EAGAIN):
				return false
			case errors.Is(err, unix.EINTR):
				continue
			case err != nil || n == 0:
				failure = os.NewSyscallError("sendfile", err)
				return true
			}
			sent += int64(n)
			part.N -= int64(n)
		}
		return true
	})
	return sent, cmp.Or(err, failure)
}
