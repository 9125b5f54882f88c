package guest

import (
	"os"

	"golang.org/x/sys/unix"
)

// widen asks for pipes of pipeSize. The system may refuse, which only costs time.
func widen(pipes ...*os.File) {
	for _, pipe := range pipes {
		_, _ = unix.FcntlInt(pipe.Fd(), unix.F_SETPIPE_SZ, pipeSize)
	}
}
