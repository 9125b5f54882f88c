package storage_test

import (
	"errors"
	"testing"

	"github.com/bobbin-run/bobbin/internal/storage"
	"github.com/bobbin-run/bobbin/internal/storage/storagetest"
)

func TestLocal(t *testing.T) { storagetest.Run(t, storagetest.Tree(storage.Local{}, t.TempDir())) }

// dying is a tree on which the nth rename, and all that follow it, fail.
type dying struct {
	storage.Local
	left *int
}

func (d dying) Rename(from, to string) error {
	if *d.left--; *d.left <= 0 {
		return errors.New("the master died")
	}
	return d.Local.Rename(from, to)
}

func TestNextMasterFinishesACommit(t *testing.T) {
	for _, overwrite := range []bool{false, true} {
		storagetest.Interrupt(t, overwrite, func() (storagetest.Store, func(int) (storagetest.Store, func() bool)) {
			root := t.TempDir()
			return storagetest.Tree(storage.Local{}, root), func(n int) (storagetest.Store, func() bool) {
				return storagetest.Tree(dying{left: &n}, root), func() bool { return n <= 0 }
			}
		})
	}
}

func TestFailedOverwritePutsTheOldOutputBack(t *testing.T) {
	root, old := t.TempDir(), map[string]string{"out/part-0": "old"}
	whole := storagetest.Tree(storage.Local{}, root)
	storagetest.Put(t, whole.FS, root, old)
	storagetest.Begin(t, whole.Job("master", true))
	storagetest.Stage(t, whole.Job("master", true), "a", "part-0", "new")
	if err := storagetest.Tree(dying{left: new(3)}, root).Job("master", true).Commit([]string{"a"}); err == nil {
		t.Fatal("the commit succeeded without its last rename")
	}
	storagetest.Expect(t, whole.FS, root+"/out", map[string]string{})
	storagetest.Must(t, whole.Job("master", true).Clean())
	storagetest.Expect(t, whole.FS, root, old)
}
