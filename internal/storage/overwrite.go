package storage

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"sync"
)

// A Survey holds the files of an old output that no job wrote, by their quoted names.
type Survey map[string]Version

// Survey fails if something is at Path that may not be replaced. So that a slip
// costs no other data, even Overwrite takes only an output or an empty folder.
func (t Target) Survey(fsys FS) (Survey, error) { return t.survey(fsys, nil) }

// CheckSince also fails if someone has put a file of their own into the old output, or changed one, since a survey.
func (t Target) CheckSince(fsys FS, before Survey) error {
	now, err := t.Survey(fsys)
	if err != nil {
		return err
	}
	return t.compare(before, now)
}

func (t Target) compare(before, now Survey) error {
	for _, name := range slices.Sorted(maps.Keys(now)) {
		if version, known := before[name]; !known || version != now[name] {
			return fmt.Errorf("the output %s holds %s, which no job wrote and which may be newer than this job: "+
				"move it away, and run the job again", t.Path, name)
		}
	}
	return nil
}

// checkAgain is CheckSince for the survey that the job's first owner left in the staging folder.
func (t Target) checkAgain(fsys FS, unfinished *Manifest) error {
	now, err := t.survey(fsys, unfinished)
	if err != nil || len(now) == 0 {
		return err
	}
	var before Survey
	if _, err := ReadJSON(fsys, t.inStaging(foundName), &before); err != nil {
		return err
	}
	return t.compare(before, now)
}

// survey also takes an output that the commit with the manifest unfinished, if any, has left unmarked.
func (t Target) survey(fsys FS, unfinished *Manifest) (foreign Survey, err error) {
	entry, err := fsys.Stat(t.Path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("look for the job's output: %w", err)
	case !t.Overwrite:
		return nil, t.Taken()
	case !entry.Mode.IsDir():
		return nil, fmt.Errorf("the output %s is a file, and only a folder is overwritten: remove it or name another", t.Path)
	}
	entries, err := listIfAny(fsys, t.Path)
	if err != nil || len(entries) == 0 {
		return nil, err
	}
	unmarked := fmt.Errorf("the output %s has no %s, and only a job's output is overwritten: remove it yourself, or name another",
		t.Path, SuccessMarker)
	marked := slices.ContainsFunc(entries, func(e Entry) bool { return e.Name == SuccessMarker })
	if !marked && unfinished == nil {
		return nil, unmarked
	}
	foreign = Survey{}
	if err := t.findForeign(fsys, "", entries, 1, foreign); err != nil {
		return nil, err
	}
	if !marked && !unfinished.removesAll(foreign) {
		return nil, unmarked
	}
	return foreign, nil
}

// removesAll reports whether the commit was about to remove each of the files.
func (m *Manifest) removesAll(foreign Survey) bool {
	rest := maps.Clone(foreign)
	for _, name := range m.Old {
		for ; name != "." && name != "/"; name = path.Dir(name) { // A folder that is too deep to enter is listed as a file.
			delete(rest, quote(name))
		}
	}
	return len(rest) == 0
}

// maxDepth is how many levels of an old output are looked through. It also ends a loop of links.
const maxDepth = 3

// expendable matches the names of a job's files, and of those that Hadoop and macOS put beside them.
var expendable = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^((stage-\d+-)?part-\d+(\.\w+)*|_SUCCESS|\.DS_Store|\..+\.crc)$`)
})

// findForeign adds to foreign what no job wrote, among the entries of the output's folder dir.
func (t Target) findForeign(fsys FS, dir string, entries []Entry, depth int, foreign Survey) error {
	for _, entry := range entries {
		name := dir + entry.Name
		switch {
		case entry.Mode.IsDir() && depth < maxDepth:
			below, err := listIfAny(fsys, Join(t.Path, name))
			if errors.Is(err, fs.ErrPermission) {
				foreign[quote(name)] = Version{}
			} else if err != nil {
				return err
			} else if err := t.findForeign(fsys, name+"/", below, depth+1, foreign); err != nil {
				return err
			}
		case entry.Mode.IsDir() || !expendable().MatchString(entry.Name):
			// Only what all machines agree on, since the job's next master may run on another.
			foreign[quote(name)] = Version{Size: entry.Size, Modified: entry.Version.Modified, Tag: entry.Version.Tag}
		}
	}
	return nil
}

// quote makes a name fit for JSON and for messages, also if it is not UTF-8.
func quote(name string) string { return fmt.Sprintf("%q", name) }

// Taken is the error for an output that is there already.
func (t Target) Taken() error {
	return fmt.Errorf("the output %s already exists: remove it or name another", t.Path)
}
