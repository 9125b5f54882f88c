package storage

import (
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"strings"
)

// SuccessMarker is the empty file that says an output is whole.
const SuccessMarker = "_SUCCESS"

// An Output is a folder as the attempts that write it see it. Nothing of it shows before a commit.
type Output interface {
	// Create starts a file of an attempt, under the slash-separated name that it
	// will have in the output. Closing it without Sync drops it.
	Create(attempt, name string) (Writer, error)
}

// A Part is a file that an attempt has finished.
type Part struct {
	Attempt, Name string
	Size          int64
}

// A Target says where one job's output goes.
type Target struct {
	Path string
	// Staging is the job's own hidden folder beside Path, from [NewStaging].
	Staging string
	// Overwrite replaces what is at Path when the commit comes, and not before.
	Overwrite bool
	// Before is what was at Path when the job started. If it is nil, the job starts with [Transaction.Begin].
	Before Survey
}

// What a staging folder holds, beside its owner's lease.
const (
	filesName    = "files"    // a folder of ATTEMPT@NAME: each a file, or the record of its upload
	lockName     = "lock"     // says that no other job may commit now, in a store without renames
	manifestName = "manifest" // says that the commit has begun, and what it publishes
	partsName    = "parts"    // the folder that becomes the output, in a store with renames
)

const (
	stagingPrefix = ".bobbin-staging-"
	asideSuffix   = "-old"
)

// NewStaging chooses a staging folder for a job that writes the output at path.
func NewStaging(path string) string {
	return Join(Dir(path), stagingPrefixOf(path)+rand.Text()[:12])
}

// stagingPrefixOf starts the names of the staging folders of all jobs that write
// one output, so that each job can find the others'.
func stagingPrefixOf(path string) string {
	digest := sha256.Sum256([]byte(Base(path)))
	return fmt.Sprintf("%s%x-", stagingPrefix, digest[:8])
}

// HasOwnStaging reports whether Staging is one that [NewStaging] may choose for Path.
func (t Target) HasOwnStaging() bool {
	rest, found := strings.CutPrefix(t.Staging, Join(Dir(t.Path), stagingPrefixOf(t.Path)))
	return found && rest != "" && !strings.Contains(rest, "/")
}

// aside is where the old output waits between the two renames of an overwrite.
// It is outside Staging, which a node removes whatever state it is in.
func (t Target) aside() string { return t.Staging + asideSuffix }

func (t Target) inStaging(name string) string { return Join(t.Staging, name) }

// Marker is the path of the output's [SuccessMarker].
func (t Target) Marker() string { return Join(t.Path, SuccessMarker) }

// A staged file's name holds its whole path in the output, and so may be too long for a file system.
// It is then cut into pieces, and all but the last are folders. Each side of a cut gets a cutMark.
const (
	maxStagedName = 255
	cutMark       = "@"
)

// StagedPath is where an attempt's file waits.
func (t Target) StagedPath(attempt, name string) string {
	dir, rest := t.inStaging(filesName), attempt+"@"+url.QueryEscape(name)
	for len(rest) > maxStagedName {
		cut := maxStagedName - len(cutMark)
		dir, rest = Join(dir, rest[:cut]+cutMark), cutMark+rest[cut:]
	}
	return Join(dir, rest)
}

func validName(name string) bool { return fs.ValidPath(name) && name != "." && name != SuccessMarker }

// ListStaged lists what is at the [Target.StagedPath] of every attempt's files.
func (t Target) ListStaged(fsys FS) ([]Part, error) {
	return listStaged(fsys, t.inStaging(filesName), "")
}

// listStaged lists a folder whose path holds the given start of its files' names.
func listStaged(fsys FS, dir, start string) ([]Part, error) {
	entries, err := listIfAny(fsys, dir)
	var staged []Part
	for _, entry := range entries {
		whole := start + strings.Trim(entry.Name, cutMark)
		if entry.Mode.IsDir() && len(entry.Name) == maxStagedName {
			below, err := listStaged(fsys, Join(dir, entry.Name), whole)
			if err != nil {
				return nil, err
			}
			staged = append(staged, below...)
			continue
		}
		attempt, escaped, _ := strings.Cut(whole, "@")
		if name, err := url.QueryUnescape(escaped); err == nil && validName(name) {
			staged = append(staged, Part{attempt, name, entry.Size})
		}
	}
	return staged, err
}

// CheckParts fails unless each chosen part is among those that were found, at its
// size, and has a name of its own.
func CheckParts(chosen, found []Part) error {
	type file struct{ attempt, name string }
	sizes := map[file]int64{}
	for _, part := range found {
		sizes[file{part.Attempt, part.Name}] = part.Size
	}
	writers := map[string]string{}
	for _, part := range chosen {
		size, there := sizes[file{part.Attempt, part.Name}]
		other, taken := writers[part.Name]
		switch {
		case !there:
			return fmt.Errorf("the finished file %q was removed before the commit: run the job again", part.Name)
		case size != part.Size:
			return fmt.Errorf("the finished file %q had %d bytes and now has %d: run the job again", part.Name, part.Size, size)
		case taken:
			return fmt.Errorf("%s and %s both wrote %q", other, part.Attempt, part.Name)
		}
		writers[part.Name] = part.Attempt
	}
	return nil
}

// Exists reports whether there is a file or a folder at path.
func Exists(fsys FS, path string) (bool, error) {
	_, err := fsys.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

// listIfAny takes a missing folder for an empty one.
func listIfAny(fsys FS, dir string) ([]Entry, error) {
	entries, err := fsys.List(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return entries, err
}
