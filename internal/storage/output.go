package storage

import (
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"strings"
)

// SuccessMarker is the empty file that says an output is whole.
const SuccessMarker = "_SUCCESS"

// An Output is a folder that many attempts write and one master publishes.
// Nothing of it shows before the commit.
type Output interface {
	// Create starts a file of an attempt, under the slash-separated name that it
	// will have in the output. Closing it without Sync drops it.
	Create(attempt, name string) (Writer, error)

	// Begin drops what earlier masters left. If one got as far as committing,
	// Begin finishes that instead, and reports that the job is done.
	Begin() (done bool, err error)
	// Commit publishes all the files of the given attempts, and [SuccessMarker].
	Commit(attempts []string) error
	// Abort is for a master that is stopped before its job has a verdict. It
	// cleans up, unless a later master owns the output or will need to finish it.
	Abort() error
	// Clean removes all that is not published, once the job has its verdict.
	Clean() error
}

// A Target says where an [Output] goes, and keeps the books that are the same
// in every store. They are files in the staging folder:
//
//	OWNER               empty, and named for the master that the folder belongs to
//	files/ATTEMPT@NAME  a file of an attempt, or the record of its upload
//	committing          the attempts are chosen, and may have become the output
type Target struct {
	Path    string
	Staging string // a hidden sibling of Path
	// Overwrite replaces what is at Path when the commit comes, and not before.
	Overwrite bool
	Owner     string // this master; workers leave it empty
}

// Aside is where a [Tree] keeps the old output for the moment of an overwrite.
// It is outside Staging, which a node removes whatever state it is in.
func (t Target) Aside() string { return t.Staging + "-old" }

// Claim is the file that shows this master to own the staging folder.
func (t Target) Claim() string { return Join(t.Staging, t.Owner) }

// Marker is the file after which a commit can only go forward.
func (t Target) Marker() string { return Join(t.Staging, "committing") }

// Files is the folder of all attempts' files.
func (t Target) Files() string { return Join(t.Staging, "files") }

// StagedPath is where an attempt's file waits.
func (t Target) StagedPath(attempt, name string) (string, error) {
	if attempt == "" || strings.ContainsAny(attempt, "@/") || !validName(name) {
		return "", fmt.Errorf("attempt %.80q cannot write a file called %.200q", attempt, name)
	}
	return Join(t.Files(), attempt+"@"+url.QueryEscape(name)), nil
}

func validName(name string) bool { return fs.ValidPath(name) && name != "." && name != SuccessMarker }

// A Staged is an entry of [Target.Files].
type Staged struct{ Path, Attempt, Name string }

// Staged lists the files of all attempts.
func (t Target) Staged(fsys FS) ([]Staged, error) {
	entries, err := fsys.List(t.Files())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var all []Staged
	for _, entry := range entries {
		attempt, escaped, _ := strings.Cut(entry.Name, "@")
		if name, err := url.QueryUnescape(escaped); err == nil && validName(name) {
			all = append(all, Staged{Join(t.Files(), entry.Name), attempt, name})
		}
	}
	return all, nil
}

// Chosen lists the files of the given attempts. It fails if the staging folder
// is no longer this master's, whose files would then be missing from the list.
func (t Target) Chosen(fsys FS, attempts []string) ([]Staged, error) {
	all, err := t.Staged(fsys)
	if err != nil {
		return nil, err
	}
	if owned, err := Exists(fsys, t.Claim()); err != nil {
		return nil, err
	} else if !owned {
		return nil, fmt.Errorf("the staging folder %s was removed, or taken by a later master", t.Staging)
	}
	wanted := map[string]bool{}
	for _, attempt := range attempts {
		wanted[attempt] = true
	}
	var chosen []Staged
	writers := map[string]string{}
	for _, file := range all {
		if !wanted[file.Attempt] {
			continue
		}
		if other, taken := writers[file.Name]; taken {
			return nil, fmt.Errorf("%s and %s both wrote %q", other, file.Attempt, file.Name)
		}
		chosen, writers[file.Name] = append(chosen, file), file.Attempt
	}
	return chosen, nil
}

// CheckFree fails if something is at Path that may not be replaced. So that a
// slip costs no other data, even Overwrite takes only an output or an empty folder.
func (t Target) CheckFree(fsys FS) error {
	entry, err := fsys.Stat(t.Path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return fmt.Errorf("look for the job's output: %w", err)
	case !t.Overwrite:
		return t.Taken()
	case !entry.Mode.IsDir():
		return fmt.Errorf("the output %s is a file, and only a folder is overwritten: remove it or name another", t.Path)
	}
	if marked, err := Exists(fsys, Join(t.Path, SuccessMarker)); marked || err != nil {
		return err
	}
	if entries, err := fsys.List(t.Path); len(entries) == 0 {
		return err
	}
	return fmt.Errorf("the output %s has no %s, and only a job's output is overwritten: remove it yourself, or name another", t.Path, SuccessMarker)
}

// Taken is the error for an output that is there already.
func (t Target) Taken() error {
	return fmt.Errorf("the output %s already exists: remove it or name another", t.Path)
}

// Abandonable reports whether the staging folder is this master's, with no commit under way.
func (t Target) Abandonable(fsys FS) (bool, error) {
	if owned, err := Exists(fsys, t.Claim()); err != nil || !owned {
		return false, err
	}
	committing, err := Exists(fsys, t.Marker())
	return err == nil && !committing, err
}

// Exists reports whether there is a file or a folder at path.
func Exists(fsys FS, path string) (bool, error) {
	_, err := fsys.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}
