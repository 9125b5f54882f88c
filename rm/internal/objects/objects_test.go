package objects

import (
	"errors"
	"io"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/bobbin-run/bobbin/internal/storage/s3"
	"github.com/bobbin-run/bobbin/internal/storage/s3/s3test"
	"github.com/bobbin-run/bobbin/internal/storage/storagetest"
)

func TestABucketActsAsAFolderDoes(t *testing.T) {
	server := s3.Server{URL: &url.URL{}, Transport: storagetest.Direct(&s3test.Server{})}
	link := filepath.Join(t.TempDir(), "link")
	storagetest.Must(t, os.Symlink(t.TempDir(), link))
	for name, store := range map[string]Store{
		"a folder that is yet to be made": Folder{Path: filepath.Join(t.TempDir(), "new"), Durable: true},
		"a link to a folder":              Folder{Path: link},
		"a bucket":                        Bucket{Transport: server, URL: "s3://bucket/history"},
	} {
		t.Run(name, func(t *testing.T) { testStore(t, store) })
	}
}

func testStore(t *testing.T, store Store) {
	ctx := t.Context()
	expect := func(folder string, want map[string]int64) {
		t.Helper()
		got := map[string]int64{}
		err := store.List(ctx, folder, func(name string, size int64) error {
			got[name] = size
			return nil
		})
		if err != nil || !maps.Equal(got, want) {
			t.Errorf("listed %v, %v in %q", got, err, folder)
		}
	}
	expect("", nil)
	for _, name := range []string{"a/deep/log", "a/gone", "ab/other"} {
		storagetest.Must(t, store.Put(ctx, name, strings.NewReader("0123456789")))
	}
	broken := io.MultiReader(strings.NewReader("012"), iotest.ErrReader(io.ErrUnexpectedEOF))
	if store.Put(ctx, "a/short", broken) == nil {
		t.Error("an object whose reader failed was stored")
	}
	storagetest.Must(t, errors.Join(store.Delete(ctx, "a/gone"), store.Delete(ctx, "a/gone")))
	if _, err := store.Get(ctx, "a/gone", 0, ToEnd); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing object: %v", err)
	}
	for name, want := range map[string]bool{"a/gone": false, "ab/other": true} {
		if got, err := store.Exists(ctx, name); got != want || err != nil {
			t.Errorf("%s exists: %v, %v", name, got, err)
		}
	}
	for length, want := range map[int64]string{3: "234", ToEnd: "23456789"} {
		r, err := store.Get(ctx, "a/deep/log", 2, length)
		storagetest.Must(t, err)
		if got, err := io.ReadAll(r); string(got) != want || errors.Join(err, r.Close()) != nil {
			t.Errorf("read %q, %v; want %q", got, err, want)
		}
	}
	expect("", map[string]int64{"a/deep/log": 10, "ab/other": 10})
	expect("a", map[string]int64{"a/deep/log": 10})
	expect("none", nil)
}
