// Package logs reads and expires the output that containers' inits have written,
// at DIR/APPLICATION/CONTAINER/stdout and stderr.
package logs

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"
	"unicode"

	"connectrpc.com/connect"

	"github.com/bobbin-run/bobbin/internal/ids"
	"github.com/bobbin-run/bobbin/internal/resource"
	"github.com/bobbin-run/bobbin/internal/rpc"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

const maxPage = 1 << 20

var (
	streams = [...]pb.LogStream{pb.LogStream_LOG_STREAM_STDOUT, pb.LogStream_LOG_STREAM_STDERR}
	fileOf  = map[pb.LogStream]string{streams[0]: "stdout", streams[1]: "stderr"}
)

// A Store is a node's log folder.
type Store struct {
	Root    string
	MaxAge  time.Duration
	MaxSize resource.Bytes
}

// Dir is the folder of one container's logs.
func (s Store) Dir(id ids.Container) string {
	return filepath.Join(s.Root, id.Application.String(), id.String())
}

// Read returns a page of a log. ended is closed once the container's logs are complete.
// Pass nil if they are complete already; logs that do not exist are then an error.
func (s Store) Read(ctx context.Context, id ids.Container, r *pb.LogRange, ended <-chan struct{}) (*pb.LogPage, error) {
	name, ok := fileOf[r.GetStream()]
	if !ok || r.GetLimit() < 0 {
		return nil, rpc.Errorf(connect.CodeInvalidArgument, "name a stream, stdout or stderr, and a limit that is not negative")
	}
	limit := r.GetLimit()
	if limit == 0 || limit > maxPage {
		limit = maxPage
	}
	if ended == nil {
		if _, err := os.Stat(s.Dir(id)); err != nil {
			return nil, rpc.Errorf(connect.CodeNotFound, "the node has no logs of %v: it never ran here, or they have expired", id)
		}
	}
	ctx, cancel := rpc.Poll(ctx)
	defer cancel()
	// The writer is another process, and a watch for each reader would use up the
	// host's inotify instances. So growth is polled, and only the end is pushed.
	for pause := 2 * time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		final := ended == nil || isClosed(ended) // Asked before the read, or the last bytes could be missed.
		page, err := readPage(filepath.Join(s.Dir(id), name), r.GetOffset(), limit)
		if err != nil {
			return nil, rpc.Errorf(connect.CodeInternal, "read the %s of %v: %w", name, id, err)
		}
		page.Complete = page.Complete && final
		if final || len(page.Data) > 0 || !r.GetWait() {
			return page, nil
		}
		select {
		case <-ctx.Done():
			return page, nil
		case <-ended:
		case <-time.After(pause):
		}
	}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// readPage takes a missing file for an empty one: the payload has not written to it.
func readPage(path string, offset, limit int64) (*pb.LogPage, error) {
	f, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return &pb.LogPage{NextOffset: max(offset, 0), Complete: true}, nil
	} else if err != nil {
		return nil, err
	}
	defer f.Close()
	size, err := f.Seek(0, io.SeekEnd)
	if err != nil {
		return nil, err
	}
	if offset < 0 {
		offset = max(size+offset, 0)
	}
	data := make([]byte, min(limit, max(size-offset, 0)))
	if _, err := f.ReadAt(data, offset); err != nil {
		return nil, err
	}
	next := offset + int64(len(data))
	return &pb.LogPage{Data: data, NextOffset: next, Complete: next >= size, Size: size}, nil
}

// Sizes are those of a container's standard output and standard error.
type Sizes [len(streams)]int64

// Sizes measures a container's logs. One that was never written to has no file.
func (s Store) Sizes(id ids.Container) (sizes Sizes) {
	for i, stream := range streams {
		if info, err := os.Stat(filepath.Join(s.Dir(id), fileOf[stream])); err == nil {
			sizes[i] = info.Size()
		}
	}
	return sizes
}

// Empty lists the streams that hold nothing.
func (s Sizes) Empty() (empty []pb.LogStream) {
	for i, size := range s {
		if size == 0 {
			empty = append(empty, streams[i])
		}
	}
	return empty
}

// StderrTail returns the end of a container's standard error, as text that is
// safe to print.
func (s Store) StderrTail(id ids.Container) string {
	const size = 2 << 10
	page, err := readPage(filepath.Join(s.Dir(id), "stderr"), -size, size)
	if err != nil {
		return ""
	}
	text := strings.TrimSpace(string(page.Data))
	if _, rest, ok := strings.Cut(text, "\n"); ok && page.NextOffset > size {
		text = rest // The first line was cut.
	}
	return Printable(text)
}

// Printable makes valid UTF-8 of text, with no control characters but line feeds and tabs.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case r == '\r':
			return -1
		case r != '\n' && r != '\t' && !unicode.IsGraphic(r):
			return unicode.ReplacementChar
		}
		return r
	}, text)
}
