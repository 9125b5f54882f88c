package amsdk

import (
	"bytes"
	"cmp"
	"compress/flate"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"connectrpc.com/connect"

	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

const (
	// The key of a journal's page is runnerPrefix, the format's version and the page's number.
	runnerPrefix   = "runner/"
	plainPrefix    = runnerPrefix + "1/" // JSON lines, of results only
	deflatedPrefix = runnerPrefix + "2/" // JSON lines, compressed

	// A page is saved again with each batch of entries, until it is this large.
	fullPage = 8 << 10
	// maxSave is about as much as one call saves, whole or not at all.
	maxSave = 2 << 20
	// maxJournal leaves the rest of the checkpoint to the master's own code.
	maxJournal = 14 << 20

	// overflowMark replaces the first page of a journal that has run out of room.
	overflowMark = "full"
	// endOfStream is an empty final block, which ends a deflate stream that has been flushed.
	endOfStream = "\x01\x00\x00\xff\xff"
)

var errOverflowed = fmt.Errorf("the master was restarted and cannot resume: its tasks' results had outgrown their %v "+
	"of the checkpoint; return large results as outputs, and not as captured standard output", Bytes(maxJournal))

// An entry is the end of one try. Unless another try follows, it is also the task's result.
type entry struct {
	Task      string `json:"task"`
	Tries     int    `json:"tries"`
	Container string `json:"in,omitempty"`

	// Again means that another try follows. The counts are those that it starts with.
	Again    bool `json:"again,omitempty"`
	Failures int  `json:"failures,omitempty"`
	Losses   int  `json:"losses,omitempty"`

	Node     string     `json:"on,omitempty"`
	Reason   ExitReason `json:"reason,omitempty"`
	ExitCode int32      `json:"code,omitempty"`
	Output   string     `json:"output,omitempty"`
	Stdout   []byte     `json:"stdout,omitempty"`
	Err      string     `json:"error,omitempty"`
}

// A journal appends entries to pages in the master's checkpoint.
//
// Once it runs out of room it records no more, and no later attempt can resume: with
// a part of the record missing, that attempt could repeat tasks or confuse them.
type journal struct {
	// page is the one that is being filled, through deflater.
	page     bytes.Buffer
	deflater *flate.Writer
	// pages and size measure those before it, and firstKey names the first.
	pages, size int
	firstKey    string
	overflowed  bool
}

// load returns the entries of earlier attempts, in order.
func (j *journal) load(ctx context.Context, m *Master) (entries []entry, _ error) {
	saved, err := m.Saved(ctx)
	if err != nil {
		return nil, err
	}
	for _, key := range slices.Sorted(maps.Keys(saved)) {
		if !strings.HasPrefix(key, runnerPrefix) {
			continue
		}
		if string(saved[key]) == overflowMark {
			return nil, errOverflowed
		}
		if entries, err = appendPage(entries, key, saved[key]); err != nil {
			return nil, fmt.Errorf("the checkpoint %q is not in a format that this runner reads: %w", key, err)
		}
		j.firstKey = cmp.Or(j.firstKey, key)
		j.pages++
		j.size += len(saved[key])
	}
	return entries, nil
}

func appendPage(entries []entry, key string, page []byte) ([]entry, error) {
	var lines io.Reader
	switch {
	case strings.HasPrefix(key, plainPrefix):
		lines = bytes.NewReader(page)
	case strings.HasPrefix(key, deflatedPrefix):
		lines = flate.NewReader(bytes.NewReader(page))
	default:
		return nil, errors.New("a newer one wrote it")
	}
	for decoder := json.NewDecoder(lines); ; {
		var e entry
		if err := decoder.Decode(&e); errors.Is(err, io.EOF) {
			return entries, nil
		} else if err != nil {
			return nil, err
		}
		entries = append(entries, e)
	}
}

// record returns once the entries are durable, or the journal is marked as overflowed.
func (j *journal) record(ctx context.Context, m *Master, entries []entry) error {
	for len(entries) > 0 && !j.overflowed {
		pages, rest, err := j.encode(entries)
		if err != nil {
			return err
		}
		entries = rest
		j.firstKey = cmp.Or(j.firstKey, pages[0].GetKey())
		if j.size <= maxJournal {
			_, err = call(ctx, &pb.SaveCheckpointRequest{Entries: pages}, m.rm.SaveCheckpoint)
		}
		checkpointIsFull := connect.CodeOf(err) == connect.CodeFailedPrecondition
		if j.size > maxJournal || checkpointIsFull {
			j.overflowed = true
			err = m.Save(ctx, j.firstKey, []byte(overflowMark))
		}
		if err != nil {
			return fmt.Errorf("record the results of tasks: %w", err)
		}
	}
	return nil
}

// encode adds as many entries as one call can save. It returns the pages that have changed, and the other entries.
func (j *journal) encode(entries []entry) (pages []*pb.CheckpointEntry, rest []entry, err error) {
	if j.deflater == nil {
		if j.deflater, err = flate.NewWriter(&j.page, flate.DefaultCompression); err != nil {
			return nil, nil, err
		}
	}
	for sizeBefore := j.size; len(entries) > 0 && j.size-sizeBefore < maxSave; {
		for len(entries) > 0 && j.page.Len() < fullPage {
			if err := json.NewEncoder(j.deflater).Encode(entries[0]); err != nil {
				return nil, nil, err
			}
			entries = entries[1:]
		}
		if err := j.deflater.Flush(); err != nil {
			return nil, nil, err
		}
		value := append(bytes.Clone(j.page.Bytes()), endOfStream...)
		pages = append(pages, &pb.CheckpointEntry{Key: fmt.Sprintf("%s%06d", deflatedPrefix, j.pages), Value: value})
		if j.page.Len() >= fullPage {
			j.pages++
			j.size += len(value)
			j.page.Reset()
			j.deflater.Reset(&j.page)
		}
	}
	return pages, entries, nil
}
