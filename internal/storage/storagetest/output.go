package storagetest

import (
	"errors"
	"maps"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/bobbin-run/bobbin/internal/retry"
	"github.com/bobbin-run/bobbin/internal/storage"
)

// Three outputs, each of which shares some names with the others.
var (
	oldFiles   = map[string]string{"part-00000": "old 0", "part-00009": "old 9"}
	newFiles   = map[string]string{"part-00000": "new 0", "sub/part-00001": "new 1"}
	otherFiles = map[string]string{"part-00000": "other 0", "part-00002": "other 2"}
)

func checkCommit(t *testing.T, s Store) {
	job, large := s.Job("master", false).Start(t, nil), string(Noise(6<<20))
	job.Stage(t, "loser", "part-00000", "a speculative copy")
	job.Parts = nil
	job.Stage(t, "first", "part-00000", large)
	job.Stage(t, "first", "bad rows/deep/part@0+%", "aside")
	job.Stage(t, "second", "part-00001", "")
	long := "k=" + strings.Repeat("%2F", 80) + "/j=" + strings.Repeat("é.", 30) + "/part-00001"
	job.Stage(t, "second", long, "far down")
	dropped, err := job.Create("second", "dropped")
	Must(t, err)
	_, err = dropped.Write([]byte(large))
	Must(t, errors.Join(err, dropped.Close()))
	for _, name := range []string{"../escape", "/root", "", storage.SuccessMarker} {
		if _, err := job.Create("second", name); err == nil {
			t.Errorf("an attempt could create %q", name)
		}
	}
	Expect(t, s.FS, s.Out(), nil)

	Must(t, job.Finish(t))
	s.ExpectOnly(t, Marked(map[string]string{"part-00000": large, "part-00001": "", "bad rows/deep/part@0+%": "aside", long: "far down"}))
}

func checkTaken(t *testing.T, s Store) {
	job := s.Job("master", false).Start(t, newFiles)
	theirs := map[string]string{"part-00000": "theirs"}
	Put(t, s.FS, s.Out(), theirs)
	Fails(t, job.Finish(t), "already exists")
	another := s.Job("another", false)
	_, err := another.Begin()
	Fails(t, err, "already exists")
	Must(t, another.Clean())
	s.ExpectOnly(t, theirs)
}

func checkOverwrite(t *testing.T, s Store) {
	old := map[string]string{"part-00000": "old", "part-00001": "old too", "side/notes": "there from the start"}
	Put(t, s.FS, s.Out(), old)
	careless := s.Job("careless", true)
	_, err := careless.Begin()
	Fails(t, err, "has no _SUCCESS")
	Must(t, careless.Clean())
	Put(t, s.FS, s.Out(), Marked(nil))
	Must(t, s.Job("failing", true).Start(t, otherFiles).Clean())

	job := s.Job("master", true).Start(t, newFiles)
	Expect(t, s.FS, s.Out(), Marked(old))
	Put(t, s.FS, s.Out(), map[string]string{".DS_Store": "someone has looked at the folder"})
	Must(t, job.Abort()) // as when its master is preempted
	job.Parts = nil
	Must(t, s.Successor(job, "second").Start(t, newFiles).Finish(t))
	s.ExpectOnly(t, Marked(newFiles))
}

// checkNewcomer has someone put a file into the output while a job that overwrites it runs.
func checkNewcomer(t *testing.T, s Store) {
	for _, c := range []struct {
		before     map[string]string
		name, want string
	}{
		{nil, "thesis.txt", "has no _SUCCESS"},
		{Marked(oldFiles), "thesis.txt", "thesis.txt"},
		{Marked(oldFiles), "part-1.txt", "part-1.txt"},
		{Marked(oldFiles), "drafts/thesis.txt", "drafts/thesis.txt"},
		{Marked(map[string]string{"a=1/b=2/c=3/d=4/part-00000.parquet": "old"}), "a=1/b=2/c=3/d=4/thesis.txt", "d=4/thesis.txt"},
		{Marked(map[string]string{"thesis.txt": "a stub"}), "thesis.txt", "thesis.txt"},
	} {
		Must(t, s.FS.RemoveAll(s.Out()))
		Put(t, s.FS, s.Out(), c.before)
		job := s.Job("master", true).Start(t, newFiles)
		after := map[string]string{}
		maps.Copy(after, c.before)
		after[c.name] = "years of work"
		Must(t, s.FS.RemoveAll(storage.Join(s.Out(), c.name)))
		Put(t, s.FS, s.Out(), map[string]string{c.name: after[c.name]})
		Fails(t, job.Finish(t), c.want)
		s.ExpectOnly(t, after)
	}
}

func checkDamage(t *testing.T, s Store) {
	Put(t, s.FS, s.Out(), Marked(oldFiles))
	job := s.Job("master", true).Start(t, newFiles)
	job.Parts[0].Size++ // as if the file had been cut short
	Fails(t, job.Commit(job.Parts), `"part-00000" had 6 bytes and now has 5`)
	job.Parts[0] = storage.Part{Attempt: "one whose file is gone", Name: "part-00000", Size: 5}
	Fails(t, job.Finish(t), `"part-00000" was removed`)
	s.ExpectOnly(t, Marked(oldFiles))
}

func checkAbort(t *testing.T, s Store) {
	Must(t, s.Job("master", false).Start(t, newFiles).Abort())
	s.ExpectOnly(t, nil)
}

// checkSuccession has a master replaced while it works, and its successor after the commit.
func checkSuccession(t *testing.T, s Store) {
	first := s.Job("first", false).Start(t, map[string]string{"part-00000": "new 0"})
	second := s.Successor(first, "second").Start(t, map[string]string{"sub/part-00001": "new 1"})
	Fails(t, first.Commit(first.Parts), "taken by a later master")
	Must(t, first.Abort())
	Must(t, second.Commit(second.Parts))
	Must(t, second.Abort())

	third := s.Successor(second, "third")
	if committing, err := third.Begin(); !committing || err != nil {
		t.Errorf("after a commit, Begin = %v, %v", committing, err)
	}
	third.Parts = nil
	Must(t, third.Finish(t))
	s.ExpectOnly(t, Marked(newFiles))
}

// checkSweep has a job find the staging folders of one that has ended and of one that runs.
func checkSweep(t *testing.T, s Store) {
	s.Job("dead", true).Start(t, oldFiles)
	running := s.Job("running", true).Start(t, otherFiles)
	Must(t, s.Job("next", true, "dead").Start(t, newFiles).Finish(t))
	Expect(t, s.FS, s.Out(), Marked(newFiles))
	Must(t, running.Finish(t))
	s.ExpectOnly(t, Marked(otherFiles))
}

// checkRace has two jobs commit at once.
func checkRace(t *testing.T, s Store) {
	for round := range 10 {
		overwrite := round%2 == 1 // and so over the output of the round before
		if !overwrite {
			Must(t, s.FS.RemoveAll(s.Out()))
		}
		files := []map[string]string{newFiles, otherFiles}
		jobs := []*Job{s.Job("a", overwrite).Start(t, files[0]), s.Job("b", overwrite).Start(t, files[1])}
		errs := make([]error, len(jobs))
		var commits sync.WaitGroup
		for i, job := range jobs {
			commits.Go(func() {
				for range (retry.Backoff{First: time.Millisecond, Longest: 100 * time.Millisecond}).Tries(t.Context()) {
					errs[i] = job.Commit(job.Parts)
					if !errors.Is(errs[i], storage.ErrBusy) {
						break
					}
				}
				if err := job.Clean(); err != nil {
					t.Error(err)
				}
			})
		}
		commits.Wait()
		winner := 0
		if Contents(t, s.FS, s.Out())["part-00000"] == otherFiles["part-00000"] {
			winner = 1
		}
		s.ExpectOnly(t, Marked(files[winner]))
		if errs[winner] != nil || !overwrite && errs[1-winner] == nil {
			t.Errorf("the output is that of job %d, and the commits gave %v", winner, errs)
		}
	}
}
