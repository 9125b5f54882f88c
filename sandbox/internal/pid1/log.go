package pid1

import (
	"fmt"
	"io"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// maxTail is how much of the end of a cut log is kept: a crash explains itself last.
const maxTail = 64 << 10

const cutNote = "\n[bobbin: log cut at its limit of %d bytes (the node's limits.log or limits.output); " +
	"its end follows when the container ends]\n"

const bufferSize = 32 << 10

var buffers = sync.Pool{New: func() any { return new([bufferSize]byte) }}

// A logFile is made, with its folder, by the first write. Many streams stay empty.
type logFile struct {
	parent       int
	folder, name string
	file         *os.File
}

func (l *logFile) Write(p []byte) (n int, err error) {
	if l.file == nil {
		_ = unix.Mkdirat(l.parent, l.folder, 0o700) // If it is neither made nor there, the open fails.
		if l.file, err = openAt(l.parent, l.folder+"/"+l.name, unix.O_WRONLY|unix.O_CREAT|unix.O_APPEND); err != nil {
			return 0, err
		}
	}
	return l.file.Write(p)
}

func (l *logFile) close() {
	if l.file != nil {
		l.file.Close()
	}
}

// A cappedLog writes the first limit bytes of a stream as they come, and its
// tail when it ends. The file only grows, so that it can be followed.
//
// In the end the file has the size of the stream only if it is a true copy of it.
// That is how readers know.
type cappedLog struct {
	file   io.Writer
	limit  int64
	total  int64 // the size of the stream
	stored int64 // the size of the file
	tail   []byte
}

func (l *cappedLog) cut() bool { return l.total > l.limit }

// store ignores errors: a full disk must not block the payload.
func (l *cappedLog) store(p []byte) {
	n, _ := l.file.Write(p)
	l.stored += int64(n)
}

func (l *cappedLog) copyFrom(r io.Reader) {
	keep := int(min(l.limit, maxTail))
	buf := buffers.Get().(*[bufferSize]byte)
	defer buffers.Put(buf)
	for {
		n, err := r.Read(buf[:])
		room := max(l.limit-l.total, 0)
		head := int(min(int64(n), room))
		if head > 0 {
			l.store(buf[:head])
		}
		if head < n && !l.cut() {
			l.store(fmt.Appendf(nil, cutNote, l.limit))
		}
		l.total += int64(n)
		l.tail = append(l.tail, buf[head:n]...)
		if len(l.tail) > 4*keep {
			l.tail = append(l.tail[:0], l.tail[len(l.tail)-keep:]...)
		}
		if err != nil {
			break
		}
	}
	if !l.cut() {
		return
	}
	tail := l.tail[max(len(l.tail)-keep, 0):]
	l.store(fmt.Appendf(nil, "[bobbin: %d bytes left out]\n%s", l.total-l.limit-int64(len(tail)), tail))
	if l.stored == l.total { // The notes happen to be as long as what was left out.
		l.store([]byte("\n"))
	}
}
