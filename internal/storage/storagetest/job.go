package storagetest

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/bobbin-run/bobbin/internal/storage"
)

// A Job writes the output "out" in a store's root.
type Job struct {
	*storage.Transaction // as the job's current master has it
	Target               storage.Target
	Owner                storage.Owner
	// Parts are those that Stage has written.
	Parts []storage.Part
}

// Out is the path of the output that a [Job] writes.
func (s Store) Out() string { return storage.Join(s.Root, "out") }

// Job returns a job with its first master. To it, the jobs of the owners in ended
// have ended, and those of all others are of another cluster.
func (s Store) Job(owner string, overwrite bool, ended ...string) *Job {
	hasEnded := func(other string) (bool, bool) { return true, slices.Contains(ended, other) }
	j := &Job{
		Target: storage.Target{Path: s.Out(), Staging: storage.NewStaging(s.Out()), Overwrite: overwrite},
		Owner:  storage.Owner{Name: owner, HasEnded: hasEnded},
	}
	return j.Through(s.Publisher)
}

// Through returns the same master of the job, with another way to the store.
func (j Job) Through(publisher storage.Publisher) *Job {
	j.Transaction = storage.NewTransaction(publisher, j.Target, j.Owner)
	return &j
}

// Successor returns a job's next master.
func (s Store) Successor(j *Job, owner string) *Job {
	next := *j
	next.Owner.Name, next.Owner.Successor = owner, true
	return next.Through(s.Publisher)
}

// Start begins a job that must have work left to do, and stages files.
func (j *Job) Start(t testing.TB, files map[string]string) *Job {
	t.Helper()
	if committing, err := j.Begin(); committing || err != nil {
		t.Fatalf("Begin = %v, %v", committing, err)
	}
	j.Target.Before = j.Before()
	for _, name := range slices.Sorted(maps.Keys(files)) {
		j.Stage(t, "attempt-of-"+j.Owner.Name, name, files[name])
	}
	return j
}

// Stage writes a file of an attempt.
func (j *Job) Stage(t testing.TB, attempt, name, text string) {
	t.Helper()
	file, err := j.Create(attempt, name)
	Must(t, err)
	_, err = file.Write([]byte(text))
	Must(t, errors.Join(err, file.Sync(), file.Close()))
	j.Parts = append(j.Parts, storage.Part{Attempt: attempt, Name: name, Size: int64(len(text))})
}

// Finish commits and cleans up, and returns the commit's error.
func (j *Job) Finish(t testing.TB) error {
	t.Helper()
	err := j.Commit(j.Parts)
	Must(t, j.Clean())
	return err
}

// Marked returns files as a finished output has them.
func Marked(files map[string]string) map[string]string {
	marked := map[string]string{storage.SuccessMarker: ""}
	maps.Copy(marked, files)
	return marked
}

// ExpectOnly checks the output's files, and that no job has left anything beside it.
func (s Store) ExpectOnly(t testing.TB, files map[string]string) {
	t.Helper()
	Expect(t, s.FS, s.Out(), files)
	entries, _ := s.FS.List(s.Root)  // In a bucket, an empty folder is missing.
	_, isTree := s.FS.(storage.Tree) // Some object stores go on listing an empty folder for a while.
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name, ".") {
			continue
		}
		if left := Contents(t, s.FS, storage.Join(s.Root, entry.Name)); isTree || len(left) > 0 {
			t.Errorf("%s is left, with %q", entry.Name, left)
		}
	}
}

// Fails checks that err says text.
func Fails(t testing.TB, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want an error with %q", err, text)
	}
}
