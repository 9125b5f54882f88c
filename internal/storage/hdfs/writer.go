package hdfs

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/bobbin-run/bobbin/internal/storage"
	"github.com/bobbin-run/bobbin/internal/storage/remote"
)

// bufferSize is all that a writer holds in memory.
const bufferSize = 256 << 10

// Create makes the file at once, and its missing parents. Its data goes in one
// stream, which is not resumed if it breaks, because HDFS reports a file's true
// length only after the writer's lease has ended. The caller starts again instead.
func (f FS) Create(path string) (storage.Writer, error) {
	tries := 0
	err := remote.Retry(f.ctx, func() error {
		tries++
		return f.try(nil, "CREATE", path, "overwrite", "false")
	})
	if tries > 1 && errors.Is(err, fs.ErrExist) { // The try whose answer was lost may have made it.
		if entry, statErr := f.Stat(path); statErr == nil && entry.Size == 0 && entry.Mode.IsRegular() {
			err = nil
		}
	}
	if err != nil {
		return nil, remote.Fail("create", path, err)
	}
	s := &stream{fs: f, path: path}
	return &writer{bufio.NewWriterSize(s, bufferSize), s}, nil
}

type writer struct {
	*bufio.Writer
	stream *stream
}

func (w *writer) Sync() error {
	if err := w.Flush(); err != nil {
		return err
	}
	return w.stream.end(nil)
}

func (w *writer) Close() error {
	_ = w.stream.end(fs.ErrClosed) // If the file was finished, Sync has reported any error.
	return nil
}

// A stream is the request that carries a file's data, from its first byte on.
type stream struct {
	fs     FS
	path   string
	pipe   *io.PipeWriter
	done   chan struct{}
	sent   int64
	failed error // once done is closed
}

func (s *stream) Write(p []byte) (int, error) {
	if s.pipe == nil {
		if err := s.start(); err != nil {
			return 0, err
		}
	}
	n, err := s.pipe.Write(p)
	s.sent += int64(n)
	if err != nil {
		return n, s.end(err)
	}
	return n, nil
}

func (s *stream) start() error {
	r, err := s.fs.request("CREATE", s.path, "overwrite", "true")
	if err != nil {
		return err
	}
	body, pipe := io.Pipe()
	r.Body, r.ContentLength = body, -1
	s.pipe, s.done = pipe, make(chan struct{})
	go func() {
		defer close(s.done)
		defer body.Close()
		response, err := s.fs.transport.RoundTrip(r)
		s.failed = remote.Unavailable(err)
		if err == nil {
			response.Body.Close()
		}
	}()
	return nil
}

// end completes the request, or with a cause breaks it off.
func (s *stream) end(cause error) error {
	if s.pipe == nil {
		return nil
	}
	s.pipe.CloseWithError(cause)
	<-s.done
	if err := cmp.Or(s.failed, cause); err != nil {
		return remote.Fail("write", s.path, err)
	}
	entry, err := s.fs.Stat(s.path)
	if err == nil && entry.Size != s.sent {
		return remote.Fail("write", s.path, fmt.Errorf("HDFS kept %d of its %d bytes", entry.Size, s.sent))
	}
	return err
}
