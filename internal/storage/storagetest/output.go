package storagetest

import (
	"errors"
	"strings"
	"testing"

	"github.com/bobbin-run/bobbin/internal/storage"
)

// Job returns the output "out" in the store's root, as one master sees it.
func (s Store) Job(owner string, overwrite bool) storage.Output {
	return s.Output(storage.Target{Path: storage.Join(s.Root, "out"), Staging: storage.Join(s.Root, ".staging"), Owner: owner, Overwrite: overwrite})
}

// Begin starts a job that must have work left to do.
func Begin(t testing.TB, out storage.Output) {
	t.Helper()
	if done, err := out.Begin(); done || err != nil {
		t.Fatalf("Begin = %v, %v", done, err)
	}
}

// Stage writes a file of an attempt.
func Stage(t testing.TB, out storage.Output, attempt, name, text string) {
	t.Helper()
	file, err := out.Create(attempt, name)
	Must(t, err)
	_, err = file.Write([]byte(text))
	Must(t, errors.Join(err, file.Sync(), file.Close()))
}

func checkCommit(t *testing.T, s Store) {
	out, large := s.Job("master", false), string(Noise(6<<20))
	Begin(t, out)
	Stage(t, out, "loser", "part-0", "a speculative copy")
	Stage(t, out, "first", "part-0", large)
	Stage(t, out, "first", "bad rows/deep/part@0+%", "aside")
	Stage(t, out, "second", "part-1", "")
	dropped, err := out.Create("second", "dropped")
	Must(t, err)
	_, err = dropped.Write([]byte(large))
	Must(t, errors.Join(err, dropped.Close()))
	for _, name := range []string{"../escape", "/root", "", storage.SuccessMarker} {
		if _, err := out.Create("second", name); err == nil {
			t.Errorf("an attempt could create %q", name)
		}
	}
	Expect(t, s.FS, storage.Join(s.Root, "out"), map[string]string{})

	Must(t, out.Commit([]string{"first", "second", "one that wrote nothing"}))
	Must(t, out.Clean())
	Expect(t, s.FS, s.Root, map[string]string{"_": "", "out/part-0": large, "out/part-1": "", "out/bad rows/deep/part@0+%": "aside", "out/_SUCCESS": ""})
}

func checkTaken(t *testing.T, s Store) {
	out := s.Job("master", false)
	Begin(t, out)
	Stage(t, out, "a", "part-0", "mine")
	Put(t, s.FS, s.Root, map[string]string{"out/part-0": "theirs"})
	commitErr := out.Commit([]string{"a"})
	Must(t, out.Clean())
	_, beginErr := s.Job("another", false).Begin()
	for _, err := range []error{commitErr, beginErr} {
		if err == nil || !strings.Contains(err.Error(), "already exists") {
			t.Errorf("got %v, want that the output exists", err)
		}
	}
	Expect(t, s.FS, s.Root, map[string]string{"_": "", "out/part-0": "theirs"})
}

func checkOverwrite(t *testing.T, s Store) {
	old := map[string]string{"part-0": "old", "part-1": "old too", "side/x": "old"}
	Put(t, s.FS, storage.Join(s.Root, "out"), old)
	if _, err := s.Job("careless", true).Begin(); err == nil || !strings.Contains(err.Error(), "has no _SUCCESS") {
		t.Errorf("overwriting a folder that no job made: got %v", err)
	}
	old["_SUCCESS"] = ""
	Put(t, s.FS, s.Root, map[string]string{"out/_SUCCESS": ""})
	failing := s.Job("failing", true)
	Begin(t, failing)
	Stage(t, failing, "a", "part-0", "never committed")
	Must(t, failing.Clean())

	out := s.Job("master", true)
	Begin(t, out)
	Stage(t, out, "a", "part-0", "new")
	Expect(t, s.FS, storage.Join(s.Root, "out"), old)
	Must(t, out.Commit([]string{"a"}))
	Must(t, out.Clean())
	Expect(t, s.FS, s.Root, map[string]string{"_": "", "out/part-0": "new", "out/_SUCCESS": ""})
}

func checkAbort(t *testing.T, s Store) {
	out := s.Job("master", false)
	Begin(t, out)
	Stage(t, out, "a", "part-0", "x")
	Must(t, out.Abort())
	Expect(t, s.FS, s.Root, map[string]string{"_": ""})
	Begin(t, s.Job("the next job", false))
}

// checkSuccession has a master replaced while it works, and its successor after the commit.
func checkSuccession(t *testing.T, s Store) {
	first, second, third := s.Job("first", false), s.Job("second", false), s.Job("third", false)
	Begin(t, first)
	Stage(t, first, "1-1", "part-0", "stale")
	Begin(t, second)
	Stage(t, second, "2-1", "part-0", "fresh")
	if err := first.Commit([]string{"1-1"}); err == nil {
		t.Error("a master that was replaced could commit")
	}
	Must(t, first.Abort())
	Must(t, second.Commit([]string{"2-1"}))
	Must(t, second.Abort())
	if done, err := third.Begin(); !done || err != nil {
		t.Errorf("after a commit, Begin = %v, %v", done, err)
	}
	Must(t, third.Clean())
	Expect(t, s.FS, s.Root, map[string]string{"_": "", "out/part-0": "fresh", "out/_SUCCESS": ""})
}

// Interrupt stops a master's commit at every step in turn, and checks that the
// next master ends with the right output. limited returns a store that fails
// from its nth change on, and reports whether it came to that.
func Interrupt(t *testing.T, overwrite bool, fresh func() (whole Store, limited func(n int) (Store, func() bool))) {
	for n := 1; ; n++ {
		whole, limited := fresh()
		if overwrite {
			Put(t, whole.FS, whole.Root, map[string]string{"out/part-0": "old", "out/part-9": "old", "out/_SUCCESS": ""})
		}
		work := func(out storage.Output) {
			Stage(t, out, "a", "part-0", "new 0")
			Stage(t, out, "b", "sub/part-1", "new 1")
		}
		Begin(t, whole.Job("first", overwrite))
		work(whole.Job("first", overwrite))
		dying, died := limited(n)
		if err := dying.Job("first", overwrite).Commit([]string{"a", "b"}); (err != nil) != died() {
			t.Fatalf("stopped at step %d: Commit = %v", n, err)
		}
		left := Contents(t, whole.FS, storage.Join(whole.Root, "out"))
		if _, marked := left["_SUCCESS"]; marked && (len(left) != 3 || (left["part-0"] == "old") != (left["part-9"] == "old")) {
			t.Errorf("stopped at step %d: the output is marked as whole, and is %q", n, left)
		}

		next := whole.Job("second", overwrite)
		done, err := next.Begin()
		Must(t, err)
		if !done {
			work(next)
			Must(t, next.Commit([]string{"a", "b"}))
		}
		Must(t, next.Clean())
		Expect(t, whole.FS, whole.Root, map[string]string{"out/part-0": "new 0", "out/sub/part-1": "new 1", "out/_SUCCESS": ""})
		if !died() {
			return
		}
	}
}
