package packfile

import (
	"io"
	"io/fs"
	"slices"
	"strings"

	"github.com/bobbin-run/bobbin/internal/storage"
)

// An FS is the [storage.Tree] of a packfile with absolute paths. It cannot be changed.
type FS struct {
	files   []File // by path
	folders []string
	cursor  *cursor
}

// FS returns p's files. The caller closes it, and uses p's list of them no more.
func (p *Packfile) FS(store Store) *FS {
	slices.SortFunc(p.Files, func(a, b File) int { return strings.Compare(a.Path, b.Path) })
	slices.Sort(p.Folders)
	return &FS{p.Files, p.Folders, newCursor(store, p.Blobs)}
}

// Close ends the download that is under way, if any.
func (f *FS) Close() {
	f.cursor.mu.Lock()
	defer f.cursor.mu.Unlock()
	f.cursor.hangUp()
}

func (f *FS) find(path string) (int, bool) {
	return slices.BinarySearchFunc(f.files, path, func(file File, path string) int { return strings.Compare(file.Path, path) })
}

type reader struct{ *io.SectionReader }

func (reader) Close() error { return nil }

// Open is fastest when files are read in the order that they were packed.
func (f *FS) Open(path string) (storage.Reader, error) {
	i, ok := f.find(path)
	if !ok {
		return nil, &fs.PathError{Op: "open", Path: path, Err: fs.ErrNotExist}
	}
	return reader{io.NewSectionReader(f.cursor, f.files[i].Offset, f.files[i].Size)}, nil
}

// Stat takes every path that has something below it for a folder.
func (f *FS) Stat(path string) (storage.Entry, error) {
	if i, ok := f.find(path); ok {
		return storage.Entry{Name: storage.Base(path), Size: f.files[i].Size}, nil
	}
	_, found := slices.BinarySearch(f.folders, path)
	f.below(path, func(string, int64) bool {
		found = true
		return false
	})
	if !found {
		return storage.Entry{}, &fs.PathError{Op: "stat", Path: path, Err: fs.ErrNotExist}
	}
	return storage.Entry{Name: storage.Base(path), Mode: fs.ModeDir}, nil
}

// below yields the relative path and size of all that is in a folder. A folder's path ends in a slash.
func (f *FS) below(folder string, yield func(rest string, size int64) bool) {
	prefix := storage.Join(folder, "")
	for i, _ := f.find(prefix); i < len(f.files) && strings.HasPrefix(f.files[i].Path, prefix); i++ {
		if !yield(f.files[i].Path[len(prefix):], f.files[i].Size) {
			return
		}
	}
	for i, _ := slices.BinarySearch(f.folders, prefix); i < len(f.folders) && strings.HasPrefix(f.folders[i], prefix); i++ {
		if f.folders[i] != folder && !yield(f.folders[i][len(prefix):]+"/", 0) {
			return
		}
	}
}

// List returns a folder's entries.
func (f *FS) List(path string) (entries []storage.Entry, err error) {
	if _, err := f.Stat(path); err != nil {
		return nil, err
	}
	listed := map[string]bool{}
	f.below(path, func(rest string, size int64) bool {
		if name, _, deeper := strings.Cut(rest, "/"); !deeper {
			entries = append(entries, storage.Entry{Name: name, Size: size})
		} else if !listed[name] {
			entries, listed[name] = append(entries, storage.Entry{Name: name, Mode: fs.ModeDir}), true
		}
		return true
	})
	return entries, nil
}

func readOnly(path string) error {
	return &fs.PathError{Op: "write", Path: path, Err: fs.ErrPermission}
}

func (*FS) Create(path string) (storage.Writer, error) { return nil, readOnly(path) }
func (*FS) RemoveAll(path string) error                { return readOnly(path) }
func (*FS) Mkdir(path string) error                    { return readOnly(path) }
func (*FS) Rename(from, _ string) error                { return readOnly(from) }
func (*FS) Sync(path string) error                     { return readOnly(path) }
