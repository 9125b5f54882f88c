package storage_test

import (
	"context"
	"errors"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bobbin-run/bobbin/internal/storage"
	"github.com/bobbin-run/bobbin/internal/storage/storagetest"
)

var must = storagetest.Must

func disk(t *testing.T) storagetest.Store { return storagetest.Tree(storage.Local{}, t.TempDir()) }

func TestLocal(t *testing.T) { storagetest.Run(t, disk(t)) }

// gated is the disk behind a gate. For speed it never waits for the disk.
type gated struct {
	storage.Local
	gate      storagetest.Gate
	exchanges bool
}

func pass[T any](g gated, request string, do func() (T, error)) (result T, err error) {
	if fault := g.gate(request, func() { result, err = do() }); fault != nil {
		return result, fault
	}
	return result, err
}

func (g gated) change(request string, do func() error) error {
	_, err := pass(g, request, func() (any, error) { return nil, do() })
	return err
}

func (g gated) Open(path string) (storage.Reader, error) {
	return pass(g, "open "+path, func() (storage.Reader, error) { return g.Local.Open(path) })
}

func (g gated) Stat(path string) (storage.Entry, error) {
	return pass(g, "stat "+path, func() (storage.Entry, error) { return g.Local.Stat(path) })
}

func (g gated) List(path string) ([]storage.Entry, error) {
	return pass(g, "list "+path, func() ([]storage.Entry, error) { return g.Local.List(path) })
}

func (g gated) Create(path string) (storage.Writer, error) {
	return pass(g, "create "+path, func() (storage.Writer, error) {
		file, err := g.Local.Create(path)
		return unsynced{file}, err
	})
}

func (g gated) Mkdir(path string) error {
	return g.change("mkdir "+path, func() error { return g.Local.Mkdir(path) })
}

func (g gated) RemoveAll(path string) error {
	return g.change("remove "+path, func() error { return g.Local.RemoveAll(path) })
}

func (g gated) Rename(from, to string) error {
	return g.change("rename "+from, func() error { return g.Local.Rename(from, to) })
}

func (g gated) Sync(path string) error { return g.change("sync "+path, func() error { return nil }) }

func (g gated) Exchange(a, b string) error {
	if !g.exchanges {
		return errors.ErrUnsupported
	}
	return g.change("exchange "+a, func() error { return g.Local.Exchange(a, b) })
}

type unsynced struct{ storage.Writer }

func (unsynced) Sync() error { return nil }

func open(_ string, do func()) error {
	do()
	return nil
}

// A disk that cannot exchange takes the same steps as HDFS, whose tests interrupt those.
func TestACommitThatIsInterruptedAtAnyStep(t *testing.T) {
	dir := t.TempDir()
	if err := (storage.Local{}).Exchange(dir, t.TempDir()); errors.Is(err, errors.ErrUnsupported) {
		t.Skip("the temporary folder's file system cannot exchange two folders")
	}
	storagetest.Interrupt(t, func(t *testing.T) storagetest.Rig {
		return storagetest.Rig{
			Store: storagetest.Tree(gated{gate: open, exchanges: true}, t.TempDir()),
			Gated: func(_ context.Context, gate storagetest.Gate) storage.Publisher {
				return storage.ByRename(gated{gate: gate, exchanges: true})
			},
		}
	})
}

var oldFiles, newFiles = map[string]string{"part-00000": "old"}, map[string]string{"part-00000": "new"}

func TestAnOverwriteIsNoMoreOpenThanTheOldOutput(t *testing.T) {
	for _, old := range []os.FileMode{0o700, 0o750} {
		for _, exchanges := range []bool{true, false} {
			s := disk(t)
			storagetest.Put(t, s.FS, s.Out(), storagetest.Marked(oldFiles))
			must(t, os.Chmod(s.Out(), old))
			check := func(dir string) {
				info, err := os.Stat(dir)
				must(t, err)
				if info.Mode().Perm()&^old != 0 {
					t.Errorf("%s has the mode %v, and the old output %v", dir, info.Mode(), old)
				}
			}
			job := s.Job("job", true).Start(t, newFiles)
			check(job.Target.Staging)
			must(t, job.Through(storage.ByRename(gated{gate: open, exchanges: exchanges})).Commit(job.Parts))
			storagetest.Expect(t, s.FS, s.Out(), storagetest.Marked(newFiles))
			check(s.Out())
		}
	}
}

func TestTheOldOutputComesBackAfterANodeHasRemovedTheStagingFolder(t *testing.T) {
	s := disk(t)
	storagetest.Put(t, s.FS, s.Out(), storagetest.Marked(oldFiles))
	job := s.Job("killed", true).Start(t, newFiles)
	dead := false
	betweenTheRenames := func(request string, do func()) error {
		if dead {
			return context.Canceled
		}
		do()
		dead = request == "rename "+s.Out()
		return nil
	}
	if job.Through(storage.ByRename(gated{gate: betweenTheRenames})).Commit(job.Parts) == nil {
		t.Fatal("the commit succeeded without its last rename")
	}
	storagetest.Expect(t, s.FS, s.Out(), nil)
	must(t, os.RemoveAll(job.Target.Staging))

	next := s.Job("next", false)
	_, err := next.Begin()
	storagetest.Fails(t, err, "already exists")
	must(t, next.Clean())
	s.ExpectOnly(t, storagetest.Marked(oldFiles))
}

func TestTheNextMasterChecksPartsAndTargetAgain(t *testing.T) {
	for want, meanwhile := range map[string]func(storage.Target, storage.Part) error{
		"now has 1": func(target storage.Target, part storage.Part) error {
			return os.Truncate(target.StagedPath(part.Attempt, part.Name), 1)
		},
		"was removed": func(target storage.Target, part storage.Part) error {
			return os.Remove(target.StagedPath(part.Attempt, part.Name))
		},
		"thesis.txt": func(target storage.Target, _ storage.Part) error {
			return os.WriteFile(target.Path+"/thesis.txt", nil, 0o666)
		},
	} {
		s := disk(t)
		storagetest.Put(t, s.FS, s.Out(), storagetest.Marked(oldFiles))
		job := s.Job("first", true).Start(t, newFiles)
		untilTheManifest := func(request string, do func()) error {
			if _, err := os.Stat(job.Target.Staging + "/manifest"); err == nil {
				return context.Canceled
			}
			return open(request, do)
		}
		storagetest.Fails(t, job.Through(storage.ByRename(gated{gate: untilTheManifest})).Commit(job.Parts), "canceled")
		must(t, meanwhile(job.Target, job.Parts[0]))
		before := storagetest.Contents(t, s.FS, s.Out())
		storagetest.Fails(t, s.Successor(job, "second").Finish(t), want)
		s.ExpectOnly(t, before)
	}
}

func TestAJobOfAnotherClusterIsJudgedByItsLease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := disk(t)
		s.Job("dead", true).Start(t, oldFiles)
		running := s.Job("running", true).Start(t, newFiles)
		stop := running.KeepAlive()
		time.Sleep(2 * time.Hour)
		must(t, s.Job("next", true).Start(t, nil).Clean())
		stop()
		must(t, running.Finish(t))
		s.ExpectOnly(t, storagetest.Marked(newFiles))
	})
}

func TestAJobThatIsKnownToRunNeedsNoLease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := disk(t)
		waiting := s.Job("waiting", true).Start(t, newFiles)
		time.Sleep(48 * time.Hour)
		next := s.Job("next", true)
		next.Owner.HasEnded = func(string) (bool, bool) { return false, true }
		must(t, next.Through(s.Publisher).Start(t, nil).Clean())
		must(t, waiting.Finish(t))
	})
}

// The folders are as a master of format 1 left them, at each step of an overwrite.
func TestAStagingFolderOfFormat1IsTakenOver(t *testing.T) {
	const part, marker = "part-00000", storage.SuccessMarker
	for name, c := range map[string]struct {
		paths      []string
		committing bool
	}{
		"staged":              {[]string{".s/files/a@" + part, "out/" + marker}, false},
		"half assembled":      {[]string{".s/files/a@" + part, ".s/parts/part-00007", "out/" + marker}, false},
		"assembled":           {[]string{".s/committing", ".s/parts/" + part, ".s/parts/" + marker, "out/" + marker}, true},
		"between the renames": {[]string{".s/committing", ".s/parts/" + part, ".s/parts/" + marker, ".s-old/" + marker}, true},
		"published":           {[]string{".s/committing", "out/" + part, "out/" + marker, ".s-old/" + marker}, true},
	} {
		t.Run(name, func(t *testing.T) {
			s := disk(t)
			files := map[string]string{".s/container_1798185600000_0001_01_000001": ""}
			for _, path := range c.paths {
				files[path] = ""
				if strings.HasSuffix(path, part) {
					files[path] = newFiles[part]
				}
			}
			storagetest.Put(t, s.FS, s.Root, files)
			job := s.Job("first", true)
			job.Target.Staging = s.Root + "/.s"
			job = s.Successor(job, "second")
			if committing, err := job.Begin(); committing != c.committing || err != nil {
				t.Fatalf("Begin = %v, %v", committing, err)
			}
			job.Parts = []storage.Part{{Attempt: "a", Name: "part-00000", Size: 3}}
			must(t, job.Finish(t))
			s.ExpectOnly(t, storagetest.Marked(newFiles))
		})
	}
}
