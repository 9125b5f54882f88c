package input

import (
	"io/fs"
	"net/url"
	"strings"
	"testing"

	"github.com/bobbin-run/bobbin/internal/storage"
	"github.com/bobbin-run/bobbin/internal/storage/s3"
	"github.com/bobbin-run/bobbin/internal/storage/s3/s3test"
	"github.com/bobbin-run/bobbin/internal/storage/storagetest"
)

// refusesOverwrite reports whether a job with these inputs may not replace the output.
func refusesOverwrite(t *testing.T, fsys storage.FS, output string, inputs ...Selection) bool {
	t.Helper()
	files, err := List(fsys, inputs)
	storagetest.Must(t, err)
	err = CheckOverwrite(fsys, output, "input", files)
	if err != nil && !strings.HasPrefix(err.Error(), "--overwrite would remove the input ") {
		t.Fatal(err)
	}
	return err != nil
}

// followsLinks lists a link as what it leads to, as a node does.
type followsLinks struct{ storage.Local }

func (d followsLinks) List(dir string) ([]storage.Entry, error) {
	entries, err := d.Local.List(dir)
	for i, entry := range entries {
		if target, err := d.Stat(storage.Join(dir, entry.Name)); err == nil {
			entries[i] = target
		}
	}
	return entries, err
}

func TestAnOverwriteNeverRemovesAnInput(t *testing.T) {
	dir := tree(t, "top/out/_SUCCESS", "top/out/part", "top/out/_bad/deep/rows", "top/out/_loop -> .", "top/out-2/part", "top/in.txt",
		"link -> top/out", "soft/x -> ../top/out/part", "hard/x = top/out/_bad/deep/rows", "above -> top")
	for _, c := range []struct {
		input, output string
		refused       bool
	}{
		{"link", "top/out", true},
		{"top/out", "link", true},
		{"top/out/part", "above/out", true},
		{"top", "top/out", true},
		{"top/*/part", "top/out", true},
		{"soft", "top/out", true},
		{"hard", "top/out", true},
		{"top/*.txt", "top/out", false},
		{"top/out-2", "top/out", false},
		{"top", "top/new", false},
	} {
		for _, disk := range []storage.FS{storage.Local{}, followsLinks{}} {
			if got := refusesOverwrite(t, disk, dir+"/"+c.output, selections(dir, c.input)...); got != c.refused {
				t.Errorf("%+v on %T: refused is %v", c, disk, got)
			}
		}
	}
}

func newBucket(t *testing.T, objects map[string]string) storage.FS {
	bucket := s3.New(t.Context(), s3.Server{
		URL: &url.URL{Scheme: "http", Host: "mock.invalid"}, Key: s3.Key{ID: "id", Secret: "secret"},
		Transport: storagetest.Direct(&s3test.Server{}),
	})
	storagetest.Put(t, bucket, "s3://b", objects)
	return bucket
}

func TestTwoSpellingsOfABucketAreOne(t *testing.T) {
	bucket := newBucket(t, map[string]string{"out/part": "same", "out-2/part": "same"})
	files, err := List(bucket, []Selection{{Path: "s3a://b/out"}, {Path: "s3://b"}})
	if err != nil || len(files) != 2 {
		t.Errorf("got %v, %v", files, err)
	}
	for input, want := range map[string]bool{"s3a://b/out": true, "s3n://b": true, "s3a://b/out-2": false} {
		if got := refusesOverwrite(t, bucket, "s3://b/out", Selection{Path: input}); got != want {
			t.Errorf("%s: refused is %v", input, got)
		}
	}
}

// nameNodes holds /out/part, with one id, on every host. All but the host "other" are one cluster.
type nameNodes struct{ storage.FS }

func (nameNodes) Stat(path string) (storage.Entry, error) {
	if !strings.HasSuffix(path, "/part") {
		return storage.Entry{Name: "out", Mode: fs.ModeDir, Version: storage.Version{ID: 16386}}, nil
	}
	entry := storage.Entry{Name: "part", Size: 1, Version: storage.Version{ID: 16387, Size: 1, Modified: 1}}
	if strings.Contains(path, "//other/") {
		entry.Version.Modified++
	}
	return entry, nil
}

func (n nameNodes) List(dir string) ([]storage.Entry, error) {
	entry, err := n.Stat(dir + "/part")
	return []storage.Entry{entry}, err
}

func TestTwoNamesOfANameNodeAreOne(t *testing.T) {
	files, err := List(nameNodes{}, []Selection{{Path: "hdfs://alias/out"}, {Path: "webhdfs://nn:9870/out"}, {Path: "hdfs://other/out"}})
	if err != nil || len(files) != 2 || files[1].Path != "hdfs://other/out/part" {
		t.Errorf("got %v, %v", files, err)
	}
	for input, want := range map[string]bool{"webhdfs://nn:9870/out": true, "hdfs://other/out": false} {
		if got := refusesOverwrite(t, nameNodes{}, "hdfs://alias/out", Selection{Path: input}); got != want {
			t.Errorf("%s: refused is %v", input, got)
		}
	}
}
