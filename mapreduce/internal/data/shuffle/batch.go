package shuffle

import (
	"bufio"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net/http"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/bobbin-run/bobbin/mapreduce/internal/data/segment"
)

const (
	// MaxBatch bounds the map outputs of one batch.
	MaxBatch = 256
	// MaxSmall bounds the segments that a batch can carry.
	MaxSmall = 1 << 20

	maxName      = 512
	batchTimeout = 10 * time.Second
)

// serveBatch leaves out what is too large or cannot be read. A request for that one alone says why.
func serveBatch(w http.ResponseWriter, r *http.Request, store *os.Root, partition int) {
	limit, err := strconv.ParseInt(r.URL.Query().Get("limit"), 10, 64)
	list, readErr := io.ReadAll(io.LimitReader(r.Body, MaxBatch*maxName))
	names := strings.Fields(string(list))
	if err != nil || readErr != nil || len(names) > MaxBatch {
		http.Error(w, fmt.Sprintf("want POST ?partition=NUMBER&limit=BYTES, with up to %d names", MaxBatch), http.StatusBadRequest)
		return
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	out := bufio.NewWriterSize(struct{ io.Writer }{w}, 32<<10) // Given w itself, it would pass each segment on alone.
	defer out.Flush()
	b := batch{store: store, folders: map[string]*os.Root{}, partition: partition, limit: min(limit, MaxSmall)}
	defer b.close()
	for _, name := range names {
		if b.copy(out, name) != nil {
			return // The client sees a short body.
		}
	}
}

// A batch reads one partition of many map outputs, with as few system calls as it can.
type batch struct {
	store     *os.Root
	folders   map[string]*os.Root // those of containers, once opened
	partition int
	limit     int64
}

func (b *batch) open(name string) (_ *os.File, err error) {
	folder, file, _ := strings.Cut(name, "/")
	if b.folders[folder] == nil {
		if b.folders[folder], err = b.store.OpenRoot(folder); err != nil {
			return nil, err
		}
	}
	return b.folders[folder].OpenFile(file, os.O_RDONLY|syscall.O_NONBLOCK, 0) // The flag spares Go setting it and clearing it again.
}

func (b *batch) copy(out *bufio.Writer, name string) error {
	var start, end int64
	file, err := b.open(name)
	if err == nil {
		defer file.Close()
		if size, err := file.Seek(0, io.SeekEnd); err == nil {
			start, end, _ = segment.Find(file, size, b.partition)
		}
	}
	if end-start > b.limit {
		end = start
	}
	if _, err := out.Write(binary.LittleEndian.AppendUint32(out.AvailableBuffer(), uint32(end-start))); err != nil || end == start {
		return err
	}
	n, err := out.ReadFrom(io.NewSectionReader(file, start, end-start))
	if err == nil && n < end-start {
		err = io.ErrUnexpectedEOF
	}
	return err
}

func (b *batch) close() {
	for _, folder := range b.folders {
		if folder != nil {
			folder.Close()
		}
	}
}

// FetchSmall gets one partition of several map outputs of a node, in one request. It leaves
// a segment nil if that has more than limit bytes, or on any failure: use [Client.Fetch] for those.
func (c Client) FetchSmall(ctx context.Context, node string, names []string, partition, limit int) [][]byte {
	segments := make([][]byte, len(names))
	ctx, cancel := context.WithTimeout(ctx, batchTimeout)
	defer cancel()
	url := fmt.Sprintf("%s/?partition=%d&limit=%d", c.URL(node), partition, limit)
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(strings.Join(names, "\n")))
	if err != nil {
		return segments
	}
	response, err := c.HTTP.Do(request)
	if err != nil {
		return segments
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return segments
	}
	for i := range segments {
		var length uint32
		if binary.Read(response.Body, binary.LittleEndian, &length) != nil || int(length) > limit {
			break
		}
		data := make([]byte, length)
		if _, err := io.ReadFull(response.Body, data); err != nil {
			break
		}
		if length > 0 {
			segments[i] = data
		}
	}
	_, _ = response.Body.Read(make([]byte, 1)) // Reaching the end lets the connection be used again.
	return segments
}
