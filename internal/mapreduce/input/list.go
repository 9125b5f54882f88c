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

// A File is an input file, with the size that it had when it was listed.
type File struct {
	Path string
	Size int64
}

// List returns the files at or below paths, each folder's by name. Within
// folders it passes over names that start with "_" or ".", so that one job's
// output can be the next one's input.
func List(fsys storage.FS, paths []string) ([]File, error) {
	l := lister{fsys: fsys}
	for _, p := range paths {
		if err := l.follow(p, 0); err != nil {
			return nil, err
		}
	}
	return l.files, nil
}

type lister struct {
	fsys    storage.FS
	files   []File
	entries int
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
		return fmt.Errorf("the input has more than %d files and folders: join small files, or run several jobs", MaxEntries)
	case entry.Mode.IsRegular():
		l.files = append(l.files, File{p, entry.Size})
		return nil
	case !entry.Mode.IsDir():
		return fmt.Errorf("the input %s is not a regular file or a folder: save its data to a file", p)
	case depth > MaxDepth:
		return fmt.Errorf("the input %s is more than %d folders deep: look for a symbolic link that loops", p, MaxDepth)
	}
	children, err := l.fsys.List(p)
	if err != nil {
		return fmt.Errorf("list the input: %w", err)
	}
	slices.SortFunc(children, func(a, b storage.Entry) int { return strings.Compare(a.Name, b.Name) })
	for _, child := range children {
		switch {
		case strings.HasPrefix(child.Name, "_"), strings.HasPrefix(child.Name, "."):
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
