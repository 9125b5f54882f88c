package storage

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// A Survey notes the files of an old output that no job wrote. Whoever asks for an
// overwrite agrees to lose those, but none that appears or changes later. It holds a
// digest of each, so that it is small enough to hand from one master to the next.
type Survey []byte

const digestSize = 8

// Survey fails if something is at Path that may not be replaced. So that a slip
// costs no other data, even Overwrite takes only an output or an empty folder.
func (t Target) Survey(fsys FS) (Survey, error) { return t.survey(fsys, nil) }

func (t Target) survey(fsys FS, unfinished *Manifest) (Survey, error) {
	foreign, err := t.listForeign(fsys, unfinished)
	if err != nil {
		return nil, err
	}
	survey := Survey{}
	for _, file := range foreign {
		survey = append(survey, digestOf(file)...)
	}
	return survey, nil
}

// digestOf takes only what all machines agree on, since the job's next master may run on another.
func digestOf(file Entry) string {
	digest := sha256.Sum256(fmt.Appendf(nil, "%q %d %d %q", file.Name, file.Size, file.Version.Modified, file.Version.Tag))
	return string(digest[:digestSize])
}

// checkAgain fails as Survey does, and for a file that is not in the Target's own survey.
func (t Target) checkAgain(fsys FS, unfinished *Manifest) error {
	foreign, err := t.listForeign(fsys, unfinished)
	known := map[string]bool{}
	for digest := range slices.Chunk(t.Before, digestSize) {
		known[string(digest)] = true
	}
	for _, file := range foreign {
		if !known[digestOf(file)] {
			return fmt.Errorf("%q was added to the output %s, or changed, while the job ran, and overwriting would delete it: "+
				"move it away, and run the job again", file.Name, t.Path)
		}
	}
	return err
}

// listForeign returns the files of the old output that no job wrote, named by their paths in it. It
// takes a folder without a marker for an output only if an unfinished commit accounts for all of them.
func (t Target) listForeign(fsys FS, unfinished *Manifest) ([]Entry, error) {
	entry, err := fsys.Stat(t.Path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("look for the job's output: %w", err)
	case entry.Mode.IsDir() && isHollow(fsys, t.Path, 1):
		return nil, nil
	case !t.Overwrite:
		return nil, t.Taken()
	case !entry.Mode.IsDir():
		return nil, fmt.Errorf("the output %s is a file, and only a folder is overwritten: remove it or name another", t.Path)
	}
	entries, err := listIfAny(fsys, t.Path)
	if err != nil || len(entries) == 0 {
		return nil, err
	}
	marked := slices.ContainsFunc(entries, func(e Entry) bool { return e.Name == SuccessMarker })
	if marked || unfinished != nil {
		foreign, err := t.findForeign(fsys, "", entries, 1)
		if err != nil || marked || unfinished.removesAll(foreign) {
			return foreign, err
		}
	}
	return nil, fmt.Errorf("the output %s has no %s, and only a job's output is overwritten: remove it yourself, or name another",
		t.Path, SuccessMarker)
}

// isHollow reports whether a folder in an object store has no object below it. Some
// servers go on listing a folder for a while after an undone commit has emptied it.
func isHollow(fsys FS, dir string, depth int) bool {
	if _, isTree := fsys.(Tree); isTree || isTooDeep(dir, depth-1) {
		return false
	}
	entries, err := listIfAny(fsys, dir)
	if err != nil || slices.ContainsFunc(entries, func(e Entry) bool { return !e.Mode.IsDir() }) {
		return false
	}
	return !slices.ContainsFunc(entries, func(e Entry) bool { return !isHollow(fsys, Join(dir, e.Name), depth+1) })
}

// removesAll reports whether the commit was about to remove each of the files.
func (m *Manifest) removesAll(files []Entry) bool {
	removed := map[string]bool{}
	for _, name := range m.Old {
		for ; name != "." && name != "/"; name = path.Dir(name) { // A folder that is too deep counts as one file.
			removed[name] = true
		}
	}
	return !slices.ContainsFunc(files, func(file Entry) bool { return !removed[file.Name] })
}

// How many levels of an old output are looked through. The limits also end a loop of links.
const (
	maxDepth          = 3
	maxPartitionDepth = 10 // where the folders are partitions, such as day=1
)

// isTooDeep reports whether a folder at the given level, counted from 1, is not looked into.
func isTooDeep(folder string, depth int) bool {
	return depth >= maxPartitionDepth || depth >= maxDepth && !strings.Contains(path.Base(folder), "=")
}

// expendable matches the names of a job's files, and of those that Hadoop and macOS put beside them.
var expendable = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^((stage-\d+-)?part-\d{5,}(\.gz|\.zst|\.jsonl|\.parquet)?|_SUCCESS|\.DS_Store|\..+\.crc)$`)
})

// findForeign looks through entries, whose paths in the output start with prefix.
func (t Target) findForeign(fsys FS, prefix string, entries []Entry, depth int) (foreign []Entry, err error) {
	for _, entry := range entries {
		if !entry.Mode.IsDir() && expendable().MatchString(entry.Name) {
			continue
		}
		entry.Name = prefix + entry.Name
		if !entry.Mode.IsDir() || isTooDeep(entry.Name, depth) {
			foreign = append(foreign, entry)
			continue
		}
		below, err := listIfAny(fsys, Join(t.Path, entry.Name))
		if err == nil {
			below, err = t.findForeign(fsys, entry.Name+"/", below, depth+1)
		}
		if errors.Is(err, fs.ErrPermission) {
			below = []Entry{entry}
		} else if err != nil {
			return nil, err
		}
		foreign = append(foreign, below...)
	}
	return foreign, nil
}

// Taken is the error for an output that is there already.
func (t Target) Taken() error {
	return fmt.Errorf("the output %s already exists: remove it or name another", t.Path)
}
