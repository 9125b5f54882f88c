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

// A File is an input file as it was when it was listed.
type File struct {
	Path    string
	Size    int64
	Input   string // the name of the input that it is a part of
	Version storage.Version
}

// Open reads the version that was listed or, if f has none, whatever is at its path.
func (f File) Open(fsys storage.FS) (storage.Reader, error) {
	if f.Version == (storage.Version{}) {
		return fsys.Open(f.Path)
	}
	return fsys.OpenVersion(f.Path, f.Version)
}

// A Selection is a path that was given as input.
type Selection struct {
	Name, Path string
	Pattern    string // if set, only what this glob matches below Path is read
}

// List returns the files at or below the selected paths, each folder's by name. Within
// folders it passes over names that start with "_" or ".", so that one job's
// output can be the next one's input.
func List(fsys storage.FS, selections []Selection) ([]File, error) {
	l := lister{fsys: fsys}
	for _, s := range selections {
		var err error
		l.input = s.Name
		if s.Pattern == "" {
			err = l.follow(s.Path, 0)
		} else {
			err = l.glob(s.Path, s.Pattern)
		}
		if err != nil {
			return nil, err
		}
	}
	return l.files, nil
}

type lister struct {
	fsys    storage.FS
	input   string
	files   []File
	entries int
}

var errTooMany = fmt.Errorf("the input has more than %d files and folders: join small files, or run several jobs", MaxEntries)

func hidden(name string) bool { return strings.HasPrefix(name, "_") || strings.HasPrefix(name, ".") }

func (l *lister) children(p string, depth int) ([]storage.Entry, error) {
	if depth > MaxDepth {
		return nil, fmt.Errorf("the input %s is more than %d folders deep: look for a symbolic link that loops", p, MaxDepth)
	}
	children, err := l.fsys.List(p)
	if err != nil {
		return nil, fmt.Errorf("list the input: %w", err)
	}
	slices.SortFunc(children, func(a, b storage.Entry) int { return strings.Compare(a.Name, b.Name) })
	return children, nil
}

func (l *lister) follow(p string, depth int) error {
	entry, err := l.fsys.Stat(p)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("the input %s does not exist", p)
	} else if err != nil {
		return fmt.Errorf("list the input: %w", err)
	}
	return l.add(p, entry, depth)
}

func (l *lister) add(p string, entry storage.Entry, depth int) error {
	l.entries++
	switch {
	case l.entries > MaxEntries:
		return errTooMany
	case entry.Mode.IsRegular():
		l.files = append(l.files, File{Path: p, Size: entry.Size, Input: l.input})
		return nil
	case !entry.Mode.IsDir():
		return fmt.Errorf("the input %s is not a regular file or a folder: save its data to a file", p)
	}
	children, err := l.children(p, depth)
	if err != nil {
		return err
	}
	for _, child := range children {
		switch {
		case hidden(child.Name):
		case child.Mode&fs.ModeSymlink != 0:
			err = l.follow(storage.Join(p, child.Name), depth+1)
		default:
			err = l.add(storage.Join(p, child.Name), child, depth+1)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
