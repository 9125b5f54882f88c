// Package input finds a job's files, divides them among map tasks and reads
// their records.
package input

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/bobbin-run/bobbin/internal/storage"
)

// Limits of a listing.
const (
	MaxEntries = 500_000 // files and folders
	MaxDepth   = 32      // folders below an input
)

// A Selection is a path that was given as input.
type Selection struct {
	Name, Path string
	Pattern    string // if set, only what this glob matches below Path is read
}

// List returns the files of [Find], ready to be opened. That takes a short read of each.
func List(fsys storage.FS, selections []Selection) ([]File, error) {
	files, err := Find(fsys, selections)
	if err != nil {
		return nil, err
	}
	return files, Fingerprint(fsys, files)
}

// Find returns the files that a job reads, and opens none. A file that one named
// input has under several paths is listed under the first.
func Find(fsys storage.FS, selections []Selection) ([]File, error) {
	files, err := Walk(fsys, selections)
	if err != nil {
		return nil, err
	}
	return dropRepeats(fsys, files), nil
}

// Walk returns every path to a file at or below the selected paths, each folder's
// by name. Within folders it passes over hidden names, so that one job's output
// can be the next one's input.
func Walk(fsys storage.FS, selections []Selection) ([]File, error) {
	w := walker{fsys: fsys}
	for _, s := range selections {
		if err := w.addSelection(s); err != nil {
			return nil, err
		}
	}
	return w.files, nil
}

type walker struct {
	fsys    storage.FS
	files   []File
	entries int

	// The rest is about the selection that is being walked.
	input      string
	matched    bool
	passedOver passedOver
}

var errTooMany = fmt.Errorf("the input has more than %d files and folders: join small files, or run several jobs", MaxEntries)

func (w *walker) addSelection(s Selection) (err error) {
	w.input, w.matched, w.passedOver = s.Name, false, passedOver{}
	before, named := len(w.files), s.Path
	if s.Pattern == "" {
		err = w.addPath(s.Path)
	} else {
		named = storage.Join(s.Path, s.Pattern)
		err = w.addGlob(s.Path, s.Pattern)
	}
	switch {
	case err != nil || len(w.files) > before:
		return err
	case w.passedOver.count > 0:
		return w.passedOver.explain(named)
	case !w.matched:
		return fmt.Errorf("the input %s matches nothing", named)
	}
	return nil
}

func (w *walker) addPath(path string) error {
	entry, err := w.fsys.Stat(path)
	if err != nil {
		return statError(path, err)
	}
	return w.add(path, entry, match{whole: true}, 0)
}

func statError(path string, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("the input %s does not exist", path)
	}
	return fmt.Errorf("list the input: %w", err)
}

func (w *walker) addGlob(dir, pattern string) error {
	patterns, err := parseGlob(pattern)
	if err != nil {
		return fmt.Errorf("the input %.200s: %w", storage.Join(dir, pattern), err)
	}
	return w.addFolder(dir, match{below: patterns}, 0)
}

// add takes a file if it matches, and of a folder what is matched below it.
func (w *walker) add(path string, entry storage.Entry, m match, depth int) error {
	w.matched = w.matched || m.whole
	switch {
	case entry.Mode.IsDir():
		return w.addFolder(path, m, depth)
	case !m.whole:
		return nil
	case !entry.Mode.IsRegular():
		return fmt.Errorf("the input %s is not a regular file or a folder: save its data to a file", path)
	}
	w.files = append(w.files, newFile(path, w.input, entry))
	return nil
}

func (w *walker) addFolder(dir string, m match, depth int) error {
	if depth > MaxDepth {
		return fmt.Errorf("the input %s is more than %d folders deep: look for a symbolic link that loops", dir, MaxDepth)
	}
	children, err := w.fsys.List(dir)
	if errors.Is(err, fs.ErrNotExist) && !m.whole {
		return nil
	} else if err != nil {
		return fmt.Errorf("list the input: %w", err)
	}
	slices.SortFunc(children, func(a, b storage.Entry) int { return strings.Compare(a.Name, b.Name) })
	// The hidden files of a finished job are known not to be its data, even if it has none.
	isOutput := slices.ContainsFunc(children, func(e storage.Entry) bool { return e.Name == storage.SuccessMarker })
	patterns := m.inFolder()
	if m.whole {
		w.files = slices.Grow(w.files, len(children))
	}
	for i, child := range children {
		children[i] = storage.Entry{} // frees the name, which counts in a folder of many files
		path, found := storage.Join(dir, child.Name), patterns.match(child.Name)
		if found.hidden && !isOutput {
			w.passedOver.add(path)
		}
		if found.any() || !isHidden(child.Name) {
			w.entries++
		}
		if w.entries > MaxEntries {
			return errTooMany
		}
		if found.any() {
			if err := w.addChild(path, child, found, depth+1); err != nil {
				return err
			}
		}
	}
	return nil
}

// addChild follows a symbolic link. One that leads nowhere matters only if it was to be read.
func (w *walker) addChild(path string, entry storage.Entry, m match, depth int) (err error) {
	if entry.Mode&fs.ModeSymlink != 0 {
		entry, err = w.fsys.Stat(path)
	}
	switch {
	case errors.Is(err, fs.ErrNotExist) && !m.whole:
		return nil
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("the input %s is a symbolic link that leads nowhere: mend it or remove it", path)
	case err != nil:
		return statError(path, err)
	}
	return w.add(path, entry, m, depth)
}
