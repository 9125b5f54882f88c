package output

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/bobbin-run/bobbin/internal/storage"
	"github.com/bobbin-run/bobbin/internal/storage/storagetest"
)

// folder is an output that puts its files straight into a folder.
type folder string

func (f folder) Create(_, name string) (storage.Writer, error) {
	return storage.Local{}.Create(filepath.Join(string(f), name))
}

func keep(out storage.Output, name string, pieces ...string) error {
	file, err := Create(out, "attempt", name, None)
	if err != nil {
		return err
	}
	for _, piece := range pieces {
		_, writeErr := file.Write([]byte(piece))
		err = errors.Join(err, writeErr)
	}
	return errors.Join(err, file.Keep())
}

func TestOverlappedFilesAreWhole(t *testing.T) {
	dir, want := t.TempDir(), map[string]string{}
	out := Overlap(folder(dir))
	for i := range 3 * maxOverlaps {
		name, middle := fmt.Sprint(i), strings.Repeat("x", i%3*smallFile/2)
		storagetest.Must(t, keep(out, name, name, middle, "end"))
		want[name] = name + middle + "end"
	}
	storagetest.Must(t, out.Wait())
	storagetest.Expect(t, storage.Local{}, dir, want)
}

func TestAFailureInTheBackgroundIsReported(t *testing.T) {
	out := Overlap(folder(t.TempDir()))
	storagetest.Must(t, keep(out, "missing/file", "text"))
	storagetest.Fails(t, out.Wait(), "store missing/file")
}
