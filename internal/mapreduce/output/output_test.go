package output

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/internal/mapreduce/storage"
	"github.com/bobbin-run/bobbin/internal/mapreduce/storage/storagetest"
)

var errCrash = errors.New("the master died")

// mortal lets a number of changes through. The next one takes effect too, but
// its caller never learns that.
type mortal struct {
	storagetest.Local
	left *int
}

func (m mortal) after(err error) error {
	if *m.left--; *m.left < 0 {
		return errCrash
	}
	return err
}

func (m mortal) Mkdir(path string) error      { return m.after(m.Local.Mkdir(path)) }
func (m mortal) Rename(from, to string) error { return m.after(m.Local.Rename(from, to)) }

func (m mortal) Create(path string) (storage.Writer, error) {
	file, err := m.Local.Create(path)
	return file, m.after(err)
}

func newCommitter(t *testing.T) Committer {
	dir := t.TempDir()
	return Committer{FS: storagetest.Local{}, Staging: filepath.Join(dir, ".staging"), Output: filepath.Join(dir, "out"), Owner: "master-2"}
}

// runJob has two tasks, and an attempt that lost.
func runJob(c Committer) error {
	if done, err := c.Begin(); done || err != nil {
		return err
	}
	for _, attempt := range []string{"first", "second", "loser"} {
		if err := os.WriteFile(c.AttemptPath(attempt), []byte(attempt), 0o644); err != nil {
			return err
		}
	}
	return c.Commit([]string{"first", "second"})
}

func contents(dir string) (files []string) {
	entries, _ := os.ReadDir(dir)
	for _, e := range entries {
		data, _ := os.ReadFile(filepath.Join(dir, e.Name()))
		files = append(files, e.Name()+":"+string(data))
	}
	return files
}

func TestOutputIsAllOrNothingWhereverAMasterDies(t *testing.T) {
	want := []string{"_SUCCESS:", "part-00000:first", "part-00001:second"}
	for steps, crashed := 0, true; crashed; steps++ {
		c, left := newCommitter(t), steps
		crashed = errors.Is(runJob(Committer{mortal{left: &left}, c.Staging, c.Output, "master-1"}), errCrash)
		if got := contents(c.Output); got != nil && !slices.Equal(got, want) {
			t.Errorf("a crash after %d steps left %v", steps, got)
		}
		if err := errors.Join(runJob(c), c.Clean()); err != nil {
			t.Fatalf("after %d steps, the next master: %v", steps, err)
		}
		if got := contents(c.Output); !slices.Equal(got, want) || len(contents(filepath.Dir(c.Output))) != 1 {
			t.Errorf("after %d steps, the next master left %v", steps, got)
		}
	}
}

func TestAnotherJobsOutputIsLeftAlone(t *testing.T) {
	c := newCommitter(t)
	if _, err := c.Begin(); errors.Join(err, os.Mkdir(c.Output, 0o755)) != nil {
		t.Fatal(err)
	}
	for _, err := range []error{c.Commit(nil), runJob(c), errors.Join(c.Clean(), runJob(c))} {
		if err == nil || !strings.Contains(err.Error(), "already exists") || contents(c.Output) != nil {
			t.Errorf("got %v, and the folder holds %v", err, contents(c.Output))
		}
	}
}

func TestAStoppedMasterRemovesOnlyWhatNoOtherNeeds(t *testing.T) {
	current := newCommitter(t)
	deposed := current
	deposed.Owner = "master-1"
	begin := func(c Committer) func() error {
		return func() error { _, err := c.Begin(); return err }
	}
	for i, step := range []struct {
		do    func() error
		stays bool
	}{
		{begin(deposed), true}, {begin(current), true}, {deposed.Abort, true}, {current.Abort, false},
		{func() error { return runJob(current) }, true}, {current.Abort, true},
	} {
		if err := step.do(); err != nil || (contents(current.Staging) != nil) != step.stays {
			t.Fatalf("step %d: error %v, and the staging folder holds %v", i, err, contents(current.Staging))
		}
	}
}

func FuzzTSV(f *testing.F) {
	f.Add(abi.AppendRecord(nil, []byte("a\x00\xffb\x00\x01\x01"), []byte("12345678text")))
	f.Add(abi.AppendRecord(nil, []byte("a\x00"), nil))
	f.Fuzz(func(t *testing.T, batch []byte) {
		var text bytes.Buffer
		w := NewTSV(&text, abi.Schema{{Kind: abi.String}, {Kind: abi.Bool}}, abi.Schema{{Kind: abi.Float32}, {Kind: abi.Bytes}})
		if err := errors.Join(w.Add(batch), w.Flush()); err != nil {
			if _, ok := errors.AsType[RecordError](err); !ok {
				t.Errorf("got %v, which does not blame the record", err)
			}
		} else if lines := strings.Count(text.String(), "\n"); int64(lines) != w.Records {
			t.Errorf("%d records made %d lines", w.Records, lines)
		}
	})
}
