package input

import (
	"errors"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/internal/storage"
	"github.com/bobbin-run/bobbin/internal/storage/storagetest"
)

// asTasksGetThem lists a path, and passes each file through a task's message.
func asTasksGetThem(t *testing.T, fsys storage.FS, path string) (files []File) {
	found, err := List(fsys, []Selection{{Path: path}})
	storagetest.Must(t, err)
	for _, f := range found {
		files = append(files, SplitOf(Split{{File: f}}.Pieces())[0].File)
	}
	return files
}

func TestTasksReadTheVersionThatWasListed(t *testing.T) {
	dir := t.TempDir()
	path := dir + "/in"
	write(path, "a\nb\n")
	files := asTasksGetThem(t, storage.Local{}, dir)
	appendTo(t, path, "c\n")
	if got, err := readAll(files, 2, 64, 64); !slices.Equal(got, []string{"a", "b"}) {
		t.Errorf("a file that grew gave %q, %v", got, err)
	}
	for name, change := range map[string]func(){
		"shorter":  func() { write(path, "a\n") },
		"longer":   func() { write(path, "x\ny\nz\n") },
		"replaced": func() { storagetest.Must(t, os.Rename(write(dir+"/new", "x\ny\n").Path, path)) },
	} {
		change()
		if got, err := readAll(files, 2, 64, 64); !errors.Is(err, storage.ErrChanged) || !strings.Contains(err.Error(), path) {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestAnObjectThatWasReplacedIsNamed(t *testing.T) {
	bucket := newBucket(t, map[string]string{"in/x": "old\n"})
	file := asTasksGetThem(t, bucket, "s3://b/in")[0]
	storagetest.Put(t, bucket, "s3://b", map[string]string{"in/x": "new\n"})
	reader := NewReader(bucket, Split{{File: file, End: file.Size}}, abi.Source{Format: abi.Lines}, 64)
	defer reader.Close()
	if _, _, err := reader.Fill(nil, 64); !errors.Is(err, storage.ErrChanged) || !strings.Contains(err.Error(), file.Path) {
		t.Errorf("got %v", err)
	}
}

func TestByInputKeepsTheOrderAndTheList(t *testing.T) {
	files := []File{{Path: "1"}, {Path: "2", Input: "b"}, {Path: "3"}, {Path: "4"}}
	before := slices.Clone(files)
	groups := ByInput(files)
	want := map[string][]File{"": {before[0], before[2], before[3]}, "b": {before[1]}}
	if !maps.EqualFunc(groups, want, slices.Equal) || !slices.Equal(files, before) {
		t.Errorf("got %v from what is now %v", groups, files)
	}
}
