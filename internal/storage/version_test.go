package storage_test

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bobbin-run/bobbin/internal/storage"
	"github.com/bobbin-run/bobbin/internal/storage/storagetest"
)

// listedFile writes a file, and returns once the file system's clock has moved on from the file's times.
func listedFile(t *testing.T, data []byte) (string, storage.Version) {
	path := filepath.Join(t.TempDir(), "file")
	storagetest.Must(t, os.WriteFile(path, data, 0o644))
	version := storage.VersionOrZero(os.Open(path))
	for tick := version; tick.Changed <= version.Changed; tick = storage.VersionOrZero(os.Open(path + ".clock")) {
		storagetest.Must(t, os.WriteFile(path+".clock", []byte("tick"), 0o644))
	}
	return path, version
}

func writeAt(path, text string, offset int64) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = file.WriteAt([]byte(text), offset)
	return errors.Join(err, file.Close())
}

func TestAChangedFileIsNotReadOn(t *testing.T) {
	const size = 100_000
	old := storagetest.Noise(size)
	for name, change := range map[string]func(path string, modified time.Time) error{
		"rewritten in the middle, with its time set back": func(path string, modified time.Time) error {
			return errors.Join(writeAt(path, "new", size/2), os.Chtimes(path, modified, modified))
		},
		"longer, with another start": func(path string, _ time.Time) error {
			return errors.Join(writeAt(path, "new", 0), writeAt(path, "more", size))
		},
		"longer, with another end": func(path string, _ time.Time) error { return writeAt(path, "new and more", size-3) },
		"cut short":                func(path string, _ time.Time) error { return os.Truncate(path, size-1) },
		"replaced by a file of the same size and time": func(path string, modified time.Time) error {
			other := path + ".new"
			return errors.Join(os.WriteFile(other, old, 0o644), writeAt(other, "new", size/2),
				os.Chtimes(other, modified, modified), os.Rename(other, path))
		},
	} {
		path, version := listedFile(t, old)
		synctest.Test(t, func(t *testing.T) {
			early, err := storage.Local{}.OpenVersion(path, version)
			storagetest.Must(t, err)
			defer early.Close()
			storagetest.Must(t, change(path, time.Unix(0, version.Modified)))

			// An open file may outlive its name, and is then as good as before.
			got := make([]byte, 10)
			_, err = early.ReadAt(got, size/2)
			outlived := strings.HasPrefix(name, "replaced") && err == nil && bytes.HasPrefix(old[size/2:], got)
			if !errors.Is(err, storage.ErrChanged) && !outlived {
				t.Errorf("%s: a reader that was open got %q, %v", name, got, err)
			}
			_, err = storage.Local{}.OpenVersion(path, version)
			if !errors.Is(err, storage.ErrChanged) || !strings.Contains(err.Error(), path) {
				t.Errorf("%s: a new reader got %v", name, err)
			}
		})
	}
}

func TestAFileCanBeReadWhileItGrows(t *testing.T) {
	data := storagetest.Noise(20_000)
	path, version := listedFile(t, data)
	var writer sync.WaitGroup
	writer.Go(func() {
		for i := range int64(2000) {
			if err := writeAt(path, "+", version.Size+i); err != nil {
				t.Error(err)
			}
		}
	})
	defer writer.Wait()
	for range 200 {
		file, err := storage.Local{}.OpenVersion(path, version)
		storagetest.Must(t, err)
		got, err := io.ReadAll(io.NewSectionReader(file, 0, 1<<20))
		if err := errors.Join(err, file.Close()); err != nil || !bytes.Equal(got, data) {
			t.Fatalf("read %d bytes: %v", len(got), err)
		}
	}
}

func TestAMountThatNumbersFilesItselfCanReadThem(t *testing.T) {
	path, version := listedFile(t, []byte("text"))
	version.ID++
	file, err := storage.Local{}.OpenVersion(path, version)
	storagetest.Must(t, err)
	storagetest.Must(t, file.Close())

	version.Fingerprint++
	if _, err := (storage.Local{}).OpenVersion(path, version); !errors.Is(err, storage.ErrChanged) {
		t.Errorf("another file of the same size and times gave %v", err)
	}
}
