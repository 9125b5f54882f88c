package memo

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"strconv"
	"strings"
	"sync"

	"github.com/bobbin-run/bobbin/internal/reuse"
	"github.com/bobbin-run/bobbin/mapreduce/internal/data/segment"
	mapreducev1 "github.com/bobbin-run/bobbin/proto/bobbin/mapreduce/v1"
)

// Download copies a kept result's files for the job's output, and checks them.
func (r *Recorder) Download(ctx context.Context, store reuse.Client, m *mapreducev1.Memo) (copies []*Copy, _ error) {
	buffer := make([]byte, 128<<10)
	for file, at := range Files(m) {
		if file.MapOutput {
			continue
		}
		body, err := store.Open(ctx, at)
		if err != nil {
			return nil, err
		}
		c := r.Begin(file.Name, false)
		_, err = io.CopyBuffer(c, body, buffer)
		body.Close()
		if err := cmp.Or(err, r.err, c.digest(buffer)); err != nil {
			return nil, err
		}
		if !bytes.Equal(c.Digests, file.Digests) {
			return nil, fmt.Errorf("%s: %w", file.Name, segment.ErrCorrupt)
		}
		copies = append(copies, c)
	}
	return copies, nil
}

// Name returns what a kept map output is called on [Node]. It says where the file and its index are.
func Name(file *mapreducev1.MemoFile, at reuse.Range) string {
	return fmt.Sprint(at, "/", segment.IndexSize(len(file.Digests)/digestSize))
}

// A Reader fetches the map outputs on [Node]. Their segments carry their own checksums. It is safe for concurrent use.
type Reader struct {
	Store reuse.Client

	mu      sync.Mutex
	indexes map[string][]byte // by name
	held    int               // bytes
}

// maxIndexes bounds the memory of the indexes that a worker holds for its next tasks.
const maxIndexes = 8 << 20

// locate returns where one partition of each map output is. The size is zero for one that cannot be found.
func (r *Reader) locate(ctx context.Context, names []string, partition int) ([]reuse.Range, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.indexes == nil || r.held > maxIndexes {
		r.indexes, r.held = map[string][]byte{}, 0
	}
	files := make([]reuse.Range, len(names))
	var unknown []string
	var indexes []reuse.Range
	for i, name := range names {
		word, number, _ := strings.Cut(name, "/")
		files[i], _ = reuse.ParseRange(word) // The master wrote it.
		if size, _ := strconv.ParseInt(number, 10, 64); r.indexes[name] == nil {
			unknown, indexes = append(unknown, name), append(indexes, files[i].Slice(files[i].Size-size, files[i].Size))
		}
	}
	fetched, err := r.Store.Read(ctx, indexes)
	if err != nil {
		return nil, err
	}
	for i, index := range fetched {
		r.indexes[unknown[i]], r.held = index, r.held+len(index)
	}
	for i, file := range files {
		index := r.indexes[names[i]]
		start, end, _ := segment.Find(tail{bytes.NewReader(index), file.Size - int64(len(index))}, file.Size, partition)
		files[i] = file.Slice(start, end)
	}
	return files, nil
}

// A tail is the end of a file, from an offset on.
type tail struct {
	io.ReaderAt
	from int64
}

func (t tail) ReadAt(p []byte, offset int64) (int, error) { return t.ReaderAt.ReadAt(p, offset-t.from) }

// Fetch is shuffle.Client.Fetch for [Node].
func (r *Reader) Fetch(ctx context.Context, name string, partition int) (io.ReadCloser, error) {
	at, err := r.locate(ctx, []string{name}, partition)
	if err != nil || at[0].Size == 0 {
		return nil, cmp.Or(err, reuse.ErrMissing)
	}
	return r.Store.Open(ctx, at[0])
}

// FetchSmall is shuffle.Client.FetchSmall for [Node].
func (r *Reader) FetchSmall(ctx context.Context, names []string, partition, limit int) [][]byte {
	segments := make([][]byte, len(names))
	all, _ := r.locate(ctx, names, partition) // A request for one alone says what is wrong.
	var small []reuse.Range
	var places []int
	for i, at := range all {
		if at.Size > 0 && at.Size <= int64(limit) {
			small, places = append(small, at), append(places, i)
		}
	}
	fetched, _ := r.Store.Read(ctx, small)
	for i, data := range fetched {
		segments[places[i]] = data
	}
	return segments
}
