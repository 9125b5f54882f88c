package archive

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/bobbin-run/bobbin/internal/ids"
	"github.com/bobbin-run/bobbin/internal/resource"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// A container's object is this header, its standard output and its standard error.
type logHeader struct {
	Format         uint32
	Stdout, Stderr int64
}

const (
	logFormat  = 1
	logSuffix  = ".log"
	maxLogPage = 1 << 20
)

var logHeaderSize = int64(binary.Size(logHeader{}))

func logName(id ids.Container) string { return id.Application.String() + "/" + id.String() + logSuffix }

// Logs is the output of one container.
type Logs struct {
	Container ids.Container
	// Body holds Stdout bytes of standard output, followed by Stderr bytes of standard error.
	Stdout, Stderr int64
	Body           io.Reader
	// Routine marks the logs of a task that completed. They may not use the last quarter of their
	// application's room, which is kept for masters and failures.
	Routine bool
}

// The errors of PutLogs for want of room. ErrFull may clear with the next sweep; ErrOverLimit does
// not.
var (
	ErrFull      = errors.New("the history is full (history.max_size)")
	ErrOverLimit = errors.New("the application's logs have reached their limit (history.logs_per_application)")
)

// PutLogs stores a container's logs, unless it has them.
func (a *Archive) PutLogs(ctx context.Context, logs Logs) error {
	if err := a.Measure(ctx); err != nil {
		return err
	}
	if _, err := a.logHeader(ctx, logs.Container); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	head, err := binary.Append(nil, binary.BigEndian, logHeader{logFormat, logs.Stdout, logs.Stderr})
	if err != nil {
		return err
	}
	app, size := logs.Container.Application, logHeaderSize+logs.Stdout+logs.Stderr
	if err := a.reserve(app, charge(size), logs.Routine); err != nil {
		return err
	}
	object := &exactReader{io.MultiReader(bytes.NewReader(head), logs.Body), size}
	if err = a.store.Put(ctx, logName(logs.Container), object); err != nil {
		a.account(app, -charge(size))
	}
	return err
}

// An exactReader reads a given number of bytes from r, and fails if r has fewer.
type exactReader struct {
	r    io.Reader
	left int64
}

func (e *exactReader) Read(p []byte) (int, error) {
	if e.left == 0 {
		return 0, io.EOF
	}
	n, err := e.r.Read(p[:min(int64(len(p)), e.left)])
	e.left -= int64(n)
	if err == io.EOF && e.left > 0 {
		err = io.ErrUnexpectedEOF
	}
	return n, err
}

func (a *Archive) reserve(id ids.Application, size int64, routine bool) error {
	room := a.limits.LogsPerApplication
	if routine {
		room -= room / 4
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case a.sizes == nil: // It has not been measured yet.
		return ErrFull
	case resource.Bytes(a.sizes[id]+size) > room:
		return ErrOverLimit
	case resource.Bytes(a.total+size) > a.limits.Total:
		return ErrFull
	}
	a.sizes[id] += size
	a.total += size
	return nil
}

func (a *Archive) read(ctx context.Context, name string, offset, length int64) ([]byte, error) {
	if length == 0 {
		return nil, nil
	}
	r, err := a.store.Get(ctx, name, offset, length)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	data := make([]byte, length)
	if _, err := io.ReadFull(r, data); err != nil {
		return nil, fmt.Errorf("read %s: %w", name, err)
	}
	return data, nil
}

func (a *Archive) logHeader(ctx context.Context, id ids.Container) (head logHeader, err error) {
	data, err := a.read(ctx, logName(id), 0, logHeaderSize)
	if err == nil {
		_, err = binary.Decode(data, binary.BigEndian, &head)
	}
	if err == nil {
		err = checkFormat(logName(id), head.Format, logFormat)
	}
	if err == nil && (min(head.Stdout, head.Stderr) < 0 || max(head.Stdout, head.Stderr) > int64(resource.MaxBytes)) {
		err = fmt.Errorf("%s is damaged", logName(id))
	}
	return head, err
}

func checkFormat(name string, format, known uint32) error {
	if format > known {
		return fmt.Errorf("%s has format %d, and this version of Bobbin reads up to %d; run the newer version", name, format, known)
	}
	return nil
}

// ReadLog returns a page. It fails with [fs.ErrNotExist] if the container's logs are not here.
func (a *Archive) ReadLog(ctx context.Context, id ids.Container, r *pb.LogRange) (*pb.LogPage, error) {
	stderr := r.Stream == pb.LogStream_LOG_STREAM_STDERR
	head, err := a.logHeader(ctx, id)
	if errors.Is(err, fs.ErrNotExist) {
		log, err := a.findShortLog(ctx, id)
		if err != nil {
			return nil, err
		}
		stream := log.Stdout
		if stderr {
			stream = log.Stderr
		}
		return pageOf(r, int64(len(stream)), func(offset, length int64) ([]byte, error) { return stream[offset:][:length], nil })
	} else if err != nil {
		return nil, err
	}
	start, size := logHeaderSize, head.Stdout
	if stderr {
		start, size = logHeaderSize+head.Stdout, head.Stderr
	}
	return pageOf(r, size, func(offset, length int64) ([]byte, error) { return a.read(ctx, logName(id), start+offset, length) })
}

func pageOf(r *pb.LogRange, size int64, read func(offset, length int64) ([]byte, error)) (*pb.LogPage, error) {
	offset, limit := r.Offset, r.Limit
	if offset < 0 {
		offset = max(0, size+offset)
	}
	if limit <= 0 || limit > maxLogPage {
		limit = maxLogPage
	}
	data, err := read(min(offset, size), min(limit, max(0, size-offset)))
	next := offset + int64(len(data))
	return &pb.LogPage{Data: data, NextOffset: next, Complete: next >= size, Size: size}, err
}
