package output

import (
	"errors"
	"fmt"
	"io/fs"
	"path"

	"github.com/bobbin-run/bobbin/internal/mapreduce/storage"
)

// A Committer makes a job's output appear all at once, or not at all. Only the
// master has one. Workers write files that it names, in a staging folder:
//
//	OWNER               empty, and named for the master that the folder belongs to
//	ATTEMPT             what one attempt of a task wrote
//	parts/part-00000    the attempt that the master chose for a task
//	committing          parts is complete, and may have become the output
type Committer struct {
	FS      storage.FS
	Staging string
	Output  string
	Owner   string // this master
}

func (c Committer) parts() string  { return path.Join(c.Staging, "parts") }
func (c Committer) claim() string  { return path.Join(c.Staging, c.Owner) }
func (c Committer) marker() string { return path.Join(c.Staging, "committing") }

// Begin prepares an empty staging folder. If an earlier master got as far as
// committing, Begin finishes that instead, and reports that the job is done.
func (c Committer) Begin() (done bool, err error) {
	if done, err = c.exists(c.marker()); err != nil {
		return false, err
	} else if done {
		return true, c.resume()
	}
	if taken, err := c.exists(c.Output); err != nil {
		return false, err
	} else if taken {
		return false, c.taken()
	}
	err = c.FS.RemoveAll(c.Staging)
	if err == nil {
		err = c.FS.Mkdir(c.Staging)
	}
	if err == nil {
		err = c.FS.Mkdir(c.parts())
	}
	if err == nil {
		err = c.touch(c.claim())
	}
	if err != nil {
		return false, fmt.Errorf("prepare to write %s: %w", c.Output, err)
	}
	return false, nil
}

func (c Committer) exists(p string) (bool, error) {
	_, err := c.FS.Stat(p)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return false, fmt.Errorf("look for the job's output: %w", err)
	}
	return err == nil, nil
}

func (c Committer) taken() error {
	return fmt.Errorf("the output %s already exists: remove it or name another", c.Output)
}

func (c Committer) resume() error {
	if waiting, err := c.exists(c.parts()); err != nil || !waiting {
		return err
	}
	return c.publish()
}

// AttemptPath is where the attempt with the given name writes its file.
func (c Committer) AttemptPath(attempt string) string { return path.Join(c.Staging, attempt) }

// Commit publishes the files of the given attempts as the parts, in that order.
func (c Committer) Commit(attempts []string) error {
	if err := c.assemble(attempts); err != nil {
		return fmt.Errorf("commit %s: %w", c.Output, err)
	}
	return c.publish()
}

func (c Committer) assemble(attempts []string) error {
	for i, attempt := range attempts {
		if err := c.FS.Rename(c.AttemptPath(attempt), path.Join(c.parts(), fmt.Sprintf("part-%05d", i))); err != nil {
			return err
		}
	}
	if err := c.touch(path.Join(c.parts(), "_SUCCESS")); err != nil {
		return err
	}
	if err := c.FS.Sync(c.parts()); err != nil {
		return err
	}
	return c.touch(c.marker())
}

func (c Committer) touch(p string) error {
	file, err := c.FS.Create(p)
	if err != nil {
		return err
	}
	return file.Close()
}

func (c Committer) publish() error {
	err := c.FS.Rename(c.parts(), c.Output)
	if errors.Is(err, fs.ErrExist) {
		return c.taken()
	} else if err != nil {
		return fmt.Errorf("commit %s: %w", c.Output, err)
	}
	return nil
}

// Abort is for a master that is stopped before its job has a verdict. It removes
// the staging folder, unless a later master owns that or will need it.
func (c Committer) Abort() error {
	if owned, err := c.exists(c.claim()); err != nil || !owned {
		return err
	}
	if committing, err := c.exists(c.marker()); err != nil || committing {
		return err
	}
	return c.Clean()
}

// Clean removes the staging folder, once the job has its verdict.
func (c Committer) Clean() error { return c.FS.RemoveAll(c.Staging) }
