package remote

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"sync"

	"github.com/bobbin-run/bobbin/internal/storage"
)

const (
	// A read of less than minRead is served from a buffer, so that a look at a
	// small file's head and then all of it take one request.
	minRead = 64 << 10
	// While reads are sequential, each request asks for growth times as much as the one
	// before. So reading a whole file takes few requests, and reading a little wastes little.
	growth    = 8
	maxWindow = 64 << 20
)

// A Fetch asks once for up to length bytes of a file from an offset, and also
// returns the file's size. At or past the end, the body is nil. An error that
// matches [storage.ErrChanged] ends the read at once.
type Fetch func(offset, length int64) (body io.ReadCloser, size int64, err error)

// NewReader returns a reader that goes on where a broken transfer stopped.
func NewReader(ctx context.Context, path string, fetch Fetch) storage.Reader {
	return &reader{ctx: ctx, path: path, fetch: fetch, size: -1}
}

type reader struct {
	ctx   context.Context
	path  string
	fetch Fetch

	mu        sync.Mutex
	size      int64         // negative until it is known
	body      io.ReadCloser // nil, or the bytes from next to end
	next, end int64
	window    int64 // of the latest request
	buffer    []byte
	buffered  int64 // the offset of buffer
}

func (r *reader) ReadAt(p []byte, offset int64) (n int, err error) {
	if offset < 0 {
		return 0, Fail("read", r.path, fs.ErrInvalid)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for n < len(p) && err == nil {
		var got int
		switch at := offset + int64(n); {
		case at >= r.buffered && at < r.buffered+int64(len(r.buffer)):
			n += copy(p[n:], r.buffer[at-r.buffered:])
		case r.size >= 0 && at >= r.size:
			return n, io.EOF
		case len(p)-n >= minRead:
			got, err = r.read(p[n:], at)
			n += got
		default:
			if r.buffer == nil {
				r.buffer = make([]byte, minRead)
			}
			got, err = r.read(r.buffer[:minRead], at)
			r.buffer, r.buffered = r.buffer[:got], at
		}
	}
	return n, Fail("read", r.path, err)
}

// read returns at least one byte, unless it fails or finds the end. A try that
// brought bytes is no failure, so a long read survives any number of breaks.
func (r *reader) read(p []byte, at int64) (n int, err error) {
	var changed error
	err = Retry(r.ctx, func() error {
		if r.body == nil || r.next != at {
			err := r.request(at, int64(len(p)))
			if errors.Is(err, storage.ErrChanged) {
				changed = err
				return nil
			}
			if err != nil || r.body == nil {
				return err
			}
		}
		var err error
		n, err = io.ReadFull(r.body, p[:min(int64(len(p)), r.end-at)])
		r.next += int64(n)
		if err != nil || r.next == r.end {
			r.closeBody()
		}
		switch {
		case n > 0:
			return nil
		case errors.Is(err, io.EOF): // which a caller would take for the end of the file
			return io.ErrUnexpectedEOF
		}
		return err
	})
	return n, cmp.Or(changed, err)
}

func (r *reader) request(at, length int64) error {
	r.closeBody()
	if at == r.next {
		length = max(length, min(r.window*growth, maxWindow))
	}
	body, size, err := r.fetch(at, length)
	if err != nil {
		return err
	}
	r.body, r.size, r.next, r.end, r.window = body, size, at, min(at+length, size), length
	if at >= size {
		r.closeBody()
	}
	return nil
}

func (r *reader) closeBody() {
	if r.body != nil {
		_ = r.body.Close() // nothing was written
		r.body = nil
	}
}

func (r *reader) Close() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closeBody()
	return nil
}
