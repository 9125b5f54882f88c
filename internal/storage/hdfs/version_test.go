package hdfs_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"testing"

	"github.com/bobbin-run/bobbin/internal/storage"
	"github.com/bobbin-run/bobbin/internal/storage/hdfs"
	"github.com/bobbin-run/bobbin/internal/storage/storagetest"
)

func TestOnlyAnAppendLeavesAVersionReadable(t *testing.T) {
	type state struct {
		id, modified int
		data         string
	}
	listed := state{id: 16390, modified: 1000, data: "old"}
	for later, readable := range map[state]bool{
		listed:                   true,
		{16390, 2000, "old+new"}: true,
		{16390, 2000, "new"}:     false, // truncated, and appended to
		{16390, 2000, "o"}:       false,
		{16391, 1000, "new"}:     false,
		{16391, 2000, "new+new"}: false,
	} {
		now := listed
		files := hdfs.New(t.Context(), storagetest.Direct(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Query().Get("op") == "OPEN" {
				now = later // at the last moment
				fmt.Fprint(w, now.data)
				return
			}
			const status = `{"FileStatus": {"type": "FILE", "fileId": %d, "modificationTime": %d, "length": %d}}`
			fmt.Fprintf(w, status, now.id, now.modified, len(now.data))
		})))
		const path = "hdfs://warehouse/log"
		entry, err := files.Stat(path)
		storagetest.Must(t, err)
		reader, err := files.OpenVersion(path, entry.Version)
		storagetest.Must(t, err)
		got, err := io.ReadAll(io.NewSectionReader(reader, 0, 100))
		if readable && (err != nil || string(got) != listed.data) || !readable && !errors.Is(err, storage.ErrChanged) {
			t.Errorf("%+v: read %q, %v", later, got, err)
		}
	}
}
