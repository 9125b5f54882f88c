package pid1

import (
	"fmt"
	"io"
)

// maxTail is how much of the end of a cut log is kept: a crash explains itself last.
const maxTail = 64 << 10

// A cappedLog writes the first limit bytes of a stream as they come, and its
// tail when it ends. The file only grows, so that it can be followed.
type cappedLog struct {
	file  io.Writer
	limit int64
	total int64
	tail  []byte
}

func (l *cappedLog) cut() bool { return l.total > l.limit }

// copyFrom ignores write errors: a full disk must not block the payload.
func (l *cappedLog) copyFrom(r io.Reader) {
	keep := int(min(l.limit, maxTail))
	for buf := make([]byte, 32<<10); ; {
		n, err := r.Read(buf)
		head := int(min(int64(n), max(l.limit-l.total, 0)))
		if head > 0 {
			_, _ = l.file.Write(buf[:head])
		}
		if head < n && !l.cut() {
			fmt.Fprintf(l.file, "\n[bobbin: log cut at its limit of %d bytes; its end follows when the container ends]\n", l.limit)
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
	if l.cut() {
		tail := l.tail[max(len(l.tail)-keep, 0):]
		fmt.Fprintf(l.file, "[bobbin: %d bytes left out]\n%s", l.total-l.limit-int64(len(tail)), tail)
	}
}
