package storage_test

import (
	"errors"
	"testing"

	"github.com/bobbin-run/bobbin/internal/storage"
	"github.com/bobbin-run/bobbin/internal/storage/storagetest"
)

func TestLocal(t *testing.T) { storagetest.Run(t, storagetest.Tree(storage.Local{}, t.TempDir())) }

// dying is a tree whose nth change fails. If late is set, it takes effect all the same.
type dying struct {
	storage.Local
	left *int
	late bool
}

func (d dying) change(do func() error) error {
	*d.left--
	if *d.left > 0 {
		return do()
	}
	if d.late && *d.left == 0 {
		_ = do()
	}
	return errors.New("the master died")
}

func (d dying) Mkdir(path string) error { return d.change(func() error { return d.Local.Mkdir(path) }) }

func (d dying) Rename(from, to string) error {
	return d.change(func() error { return d.Local.Rename(from, to) })
}

func (d dying) Create(path string) (file storage.Writer, err error) {
	err = d.change(func() error {
		file, err = d.Local.Create(path)
		return err
	})
	return file, err
}

func TestNextMasterFinishesACommit(t *testing.T) {
	for variant := range 4 {
		overwrite, late := variant&1 != 0, variant&2 != 0
		storagetest.Interrupt(t, overwrite, func() (storagetest.Store, func(int) (storagetest.Store, func() bool)) {
			root := t.TempDir()
			return storagetest.Tree(storage.Local{}, root), func(n int) (storagetest.Store, func() bool) {
				return storagetest.Tree(dying{left: &n, late: late}, root), func() bool { return n <= 0 }
			}
		})
	}
}

func TestFailedOverwritePutsTheOldOutputBack(t *testing.T) {
	root, old := t.TempDir(), map[string]string{"out/part-0": "old", "out/_SUCCESS": ""}
	whole := storagetest.Tree(storage.Local{}, root)
	storagetest.Put(t, whole.FS, root, old)
	storagetest.Begin(t, whole.Job("master", true))
	storagetest.Stage(t, whole.Job("master", true), "a", "part-0", "new")
	if err := storagetest.Tree(dying{left: new(6)}, root).Job("master", true).Commit([]string{"a"}); err == nil {
		t.Fatal("the commit succeeded without its last rename")
	}
	storagetest.Expect(t, whole.FS, root+"/out", map[string]string{})
	storagetest.Must(t, whole.Job("master", true).Clean())
	storagetest.Expect(t, whole.FS, root, old)
}
