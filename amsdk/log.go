package amsdk

import (
	"bytes"
	"compress/flate"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"

	"connectrpc.com/connect"

	"github.com/bobbin-run/bobbin/internal/ids"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

const (
	// A page is saved again with each append, until it is this large.
	fullPage = 8 << 10
	// maxSave is about as much as one call saves.
	maxSave = 2 << 20
	// maxRecord leaves room in a checkpoint's value for the rest of a page.
	maxRecord = MaxCheckpointValue - 2*fullPage
	// endOfStream is an empty final block, which ends a deflate stream that has been flushed.
	endOfStream = "\x01\x00\x00\xff\xff"
)

// ErrLogFull means that the application's checkpoint has no room for more of a [Log].
var ErrLogFull = errors.New("the application's checkpoint is full")

// A Log is a list of records that outlasts the master's attempt. It is kept in the checkpoint, as
// pages of compressed JSON, so it holds about a million small records. It is safe for concurrent use.
type Log[T any] struct {
	master *Master
	prefix string // of its pages' keys
	limit  int    // on size

	mu sync.Mutex
	// page is the one that is being filled, through deflater.
	page     bytes.Buffer
	deflater *flate.Writer
	// pages and size measure those before it.
	pages, size int
	// failure ends the log for this attempt, which no longer knows what is stored.
	failure error
}

// OpenLog returns the application's log of that name, and the records that earlier attempts appended
// to it. Open a log once in each attempt. Its keys in the checkpoint begin with "log/".
func OpenLog[T any](ctx context.Context, m *Master, name string) (_ *Log[T], records []T, _ error) {
	if err := ids.CheckName("log", name); err != nil {
		return nil, nil, err
	}
	saved, err := m.Saved(ctx)
	if err != nil {
		return nil, nil, err
	}
	l := &Log[T]{master: m, prefix: "log/" + name + "/", limit: math.MaxInt}
	for _, key := range slices.Sorted(maps.Keys(saved)) {
		if !strings.HasPrefix(key, l.prefix) {
			continue
		}
		if records, err = l.appendPage(records, saved[key]); err != nil {
			return nil, nil, fmt.Errorf("read the log %s: %w", name, err)
		}
	}
	return l, records, nil
}

func (l *Log[T]) key(page int) string { return fmt.Sprintf("%s%06d", l.prefix, page) }

// appendPage reads the next page that an earlier attempt saved.
func (l *Log[T]) appendPage(records []T, page []byte) ([]T, error) {
	l.pages++
	l.size += len(page)
	return appendDecoded(records, flate.NewReader(bytes.NewReader(page)))
}

func appendDecoded[T any](records []T, lines io.Reader) ([]T, error) {
	for decoder := json.NewDecoder(lines); ; {
		var record T
		if err := decoder.Decode(&record); errors.Is(err, io.EOF) {
			return records, nil
		} else if err != nil {
			return nil, err
		}
		records = append(records, record)
	}
}

// Append returns once the records are durable. Each call waits for a disk, so append in batches.
// A record is at most 240 KiB of JSON. If storing fails, some of the records may be in the log, and
// later calls in this attempt fail too.
func (l *Log[T]) Append(ctx context.Context, records ...T) error {
	lines := make([][]byte, len(records))
	for i, record := range records {
		line, err := json.Marshal(record)
		if err != nil {
			return err
		}
		if len(line) >= maxRecord {
			return fmt.Errorf("a record of a log is limited to %v, and one is %v", Bytes(maxRecord), Bytes(len(line)))
		}
		lines[i] = append(line, '\n')
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for len(lines) > 0 && l.failure == nil {
		lines, l.failure = l.save(ctx, lines)
	}
	return l.failure
}

// save stores as many lines as one call can, and returns the others.
func (l *Log[T]) save(ctx context.Context, lines [][]byte) (rest [][]byte, err error) {
	if l.deflater == nil {
		if l.deflater, err = flate.NewWriter(&l.page, flate.DefaultCompression); err != nil {
			return nil, err
		}
	}
	request := &pb.SaveCheckpointRequest{}
	for sizeBefore := l.size; len(lines) > 0 && l.size-sizeBefore < maxSave; {
		// The deflater holds bytes back, so only what it was given bounds the page.
		for room := MaxCheckpointValue - fullPage - l.page.Len(); len(lines) > 0 && len(lines[0]) <= room; lines = lines[1:] {
			room -= len(lines[0])
			_, _ = l.deflater.Write(lines[0]) // It writes to memory.
		}
		_ = l.deflater.Flush()
		value := append(bytes.Clone(l.page.Bytes()), endOfStream...)
		if last := len(request.Entries) - 1; last >= 0 && request.Entries[last].Key == l.key(l.pages) {
			request.Entries = request.Entries[:last]
		}
		request.Entries = append(request.Entries, &pb.CheckpointEntry{Key: l.key(l.pages), Value: value})
		if l.page.Len() >= fullPage {
			l.pages++
			l.size += len(value)
			l.page.Reset()
			l.deflater.Reset(&l.page)
		}
	}
	if l.size > l.limit {
		return nil, ErrLogFull
	}
	_, err = call(ctx, request, l.master.rm.SaveCheckpoint)
	if connect.CodeOf(err) == connect.CodeFailedPrecondition {
		err = ErrLogFull
	}
	return lines, err
}
