package archive

import (
	"errors"
	"io"
	"io/fs"
	"maps"
	"net/url"
	"strings"
	"testing"

	"github.com/bobbin-run/bobbin/internal/storage/s3"
	"github.com/bobbin-run/bobbin/internal/storage/s3/s3test"
	"github.com/bobbin-run/bobbin/internal/storage/storagetest"
)

func TestABucketActsAsAFolderDoes(t *testing.T) {
	bucket := Bucket{Transport: s3.Server{URL: &url.URL{}, Transport: storagetest.Direct(&s3test.Server{})}, URL: "s3://bucket/history"}
	for _, objects := range []Objects{Folder{Path: t.TempDir()}, bucket} {
		ctx := t.Context()
		for _, name := range []string{"a/deep/log", "a/gone", "ab/other"} {
			storagetest.Must(t, objects.Put(ctx, name, strings.NewReader("0123456789 and more"), 10))
		}
		if objects.Put(ctx, "a/short", strings.NewReader("012"), 10) == nil {
			t.Errorf("%T stored a short object", objects)
		}
		storagetest.Must(t, errors.Join(objects.Delete(ctx, "a/gone"), objects.Delete(ctx, "a/gone")))
		if _, err := objects.Get(ctx, "a/gone", 0, -1); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%T, a missing object: %v", objects, err)
		}
		for length, want := range map[int64]string{3: "234", -1: "23456789"} {
			r, err := objects.Get(ctx, "a/deep/log", 2, length)
			storagetest.Must(t, err)
			if got, err := io.ReadAll(r); string(got) != want || errors.Join(err, r.Close()) != nil {
				t.Errorf("%T: read %q, %v; want %q", objects, got, err, want)
			}
		}
		for folder, want := range map[string]map[string]int64{"": {"a/deep/log": 10, "ab/other": 10}, "a": {"a/deep/log": 10}, "none": {}} {
			got := map[string]int64{}
			err := objects.List(ctx, folder, func(name string, size int64) error { got[name] = size; return nil })
			if err != nil || !maps.Equal(got, want) {
				t.Errorf("%T: listed %v, %v in %q", objects, got, err, folder)
			}
		}
	}
}
