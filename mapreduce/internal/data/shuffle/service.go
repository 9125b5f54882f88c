// Package shuffle moves map outputs between nodes: an auxiliary service that a
// NodeManager runs, and the client that workers fetch with.
//
// A request names a map output and a partition, and optionally how many bytes
// of it the client already has:
//
//	GET /CONTAINER/NAME?partition=3&skip=65536
//
// The answer is that partition's segment, which carries its own checksums. For the
// partition -1 it is all the segments. A batch names several map outputs in its body, a line each:
//
//	POST /?partition=3&limit=16384
//
// Its answer has for each a length, in four bytes, little-endian, and the segment. The length
// is zero for one that is over the limit or cannot be read.
package shuffle

import (
	"errors"
	"io"
	"io/fs"
	"net/http"
	"os"
	"strconv"
	"strings"

	"github.com/bobbin-run/bobbin/mapreduce/internal/data/segment"
)

// Name is what a node calls the service.
const Name = "shuffle"

// Service answers one request. The node gives it the store that holds the
// files of the caller's application, and no others.
func Service(w http.ResponseWriter, r *http.Request, store *os.Root) {
	query := r.URL.Query()
	partition, err := strconv.Atoi(query.Get("partition"))
	if err == nil && r.Method == http.MethodPost {
		serveBatch(w, r, store, partition)
		return
	}
	var skip int64
	if err == nil && query.Has("skip") {
		skip, err = strconv.ParseInt(query.Get("skip"), 10, 64)
	}
	if err != nil || r.Method != http.MethodGet {
		http.Error(w, "want GET CONTAINER/NAME?partition=NUMBER&skip=BYTES", http.StatusBadRequest)
		return
	}
	file, err := store.Open(strings.TrimPrefix(r.URL.Path, "/"))
	if errors.Is(err, fs.ErrNotExist) {
		http.Error(w, "the node has no such map output", http.StatusNotFound)
		return
	} else if err != nil {
		http.Error(w, "the node cannot open the map output", http.StatusServiceUnavailable)
		return
	}
	defer file.Close()

	length, err := seek(file, partition, skip)
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		err = failed.Err // the node's own paths are not for tenants
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusUnprocessableEntity)
		return
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Content-Length", strconv.FormatInt(length, 10))
	_, _ = io.CopyN(w, file, length) // the client sees a short body, and asks for the rest
}

// seek moves to the first byte that the client lacks, and returns how many remain.
func seek(file *os.File, partition int, skip int64) (int64, error) {
	info, err := file.Stat()
	if err != nil {
		return 0, err
	}
	start, end, err := segment.Find(file, info.Size(), partition)
	if err != nil {
		return 0, err
	}
	if skip < 0 || skip > end-start {
		return 0, errors.New("skip is outside the partition")
	}
	_, err = file.Seek(start+skip, io.SeekStart)
	return end - start - skip, err
}
