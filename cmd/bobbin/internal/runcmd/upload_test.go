package runcmd

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/bobbin-run/bobbin/internal/storage"
	"github.com/bobbin-run/bobbin/internal/storage/packfile"
	"github.com/bobbin-run/bobbin/internal/storage/storagetest"
	"github.com/bobbin-run/bobbin/mapreduce/job"
)

// blobMap is a [packfile.Store] in memory.
type blobMap map[string][]byte

func (m blobMap) Put(blob *io.SectionReader) (string, error) {
	data, err := io.ReadAll(blob)
	digest := fmt.Sprintf("%x", sha256.Sum256(data))
	m[digest] = data
	return digest, err
}

func (m blobMap) Get(digest string, offset int64) (io.ReadCloser, error) {
	return io.NopCloser(bytes.NewReader(m[digest][offset:])), nil
}

func TestAnUploadListsAsTheDiskDoes(t *testing.T) {
	dir := t.TempDir()
	storagetest.Put(t, storage.Local{}, dir, map[string]string{"in/a": "a\n", "in/empty": "", "in/sub/b": "b\n", "done/_SUCCESS": ""})
	storagetest.Must(t, errors.Join(os.Symlink("in", dir+"/link"), os.Link(dir+"/in/a", dir+"/hard")))
	spec := job.Spec{
		Inputs:     []string{dir + "/in", dir + "/link", dir + "/done", dir + "/hard", dir + "/link"},
		Selections: []job.Selection{{}, {}, {}, {Name: "other"}, {Name: "other", Pattern: "*"}},
	}
	in, err := findLocalInput(spec.Selected())
	storagetest.Must(t, err)
	store := blobMap{}
	p, err := in.pack(t.Context(), store, io.Discard)
	storagetest.Must(t, err)
	if p.Size() != 4 {
		t.Errorf("%d bytes travel, want each file's once", p.Size())
	}
	digest, err := p.Save(store)
	storagetest.Must(t, err)
	p, err = packfile.Load(store, digest)
	storagetest.Must(t, err)

	want := []string{"/in/a a\n", "/in/empty ", "/in/sub/b b\n", "other/hard a\n", "other/link/empty ", "other/link/sub/b b\n"}
	for _, fsys := range []storage.FS{storage.Local{}, p.FS(store)} {
		files, err := spec.ListInputs(fsys)
		storagetest.Must(t, err)
		var got []string
		for _, f := range files {
			reader, err := f.Open(fsys)
			storagetest.Must(t, err)
			data, err := io.ReadAll(io.NewSectionReader(reader, 0, f.Size))
			storagetest.Must(t, errors.Join(err, reader.Close()))
			got = append(got, f.Input+strings.TrimPrefix(f.Path, dir)+" "+string(data))
		}
		if !slices.Equal(got, want) {
			t.Errorf("%T holds %q, want %q", fsys, got, want)
		}
	}
}

func TestAFileThatIsRewrittenDuringAnUploadIsNamed(t *testing.T) {
	path := t.TempDir() + "/in"
	storagetest.Must(t, os.WriteFile(path, []byte("old\n"), 0o644))
	in, err := findLocalInput(job.Spec{Inputs: []string{path}}.Selected())
	storagetest.Must(t, errors.Join(err, os.WriteFile(path, []byte("new and longer\n"), 0o644)))
	if _, err := in.pack(t.Context(), blobMap{}, io.Discard); !errors.Is(err, storage.ErrChanged) || !strings.Contains(err.Error(), path) {
		t.Errorf("got %v", err)
	}
}
