package packfile

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"io"
	"io/fs"
	"slices"
	"strings"

	"github.com/bobbin-run/bobbin/internal/storage"
)

// An FS is the [storage.Tree] of a packfile with absolute paths. It cannot be changed.
type FS struct {
	files   []member // by path
	folders []string
	cursor  *cursor
	tag     string // stands for all the packfile's bytes
}

// FS returns p's files. The caller closes it.
func (p *Packfile) FS(store Store) *FS {
	tag := sha256.Sum256([]byte(strings.Join(p.Digests(), " ")))
	f := &FS{folders: p.Folders, cursor: newCursor(store, p.Blobs), tag: hex.EncodeToString(tag[:16])}
	slices.Sort(f.folders)
	for i, file := range p.Files {
		f.files = append(f.files, member{file, uint64(i) + 1})
	}
	slices.SortFunc(f.files, byPath)
	var aliases []member
	for name, path := range p.Aliases {
		if i, ok := f.find(path); ok {
			alias := f.files[i]
			alias.Path = name
			aliases = append(aliases, alias)
		}
	}
	f.files = append(f.files, aliases...)
	slices.SortFunc(f.files, byPath)
	return f
}

// A member is one path to a file. All the paths to one file have the same id.
type member struct {
	File
	id uint64
}

func byPath(a, b member) int { return strings.Compare(a.Path, b.Path) }

// Close ends the download that is under way, if any.
func (f *FS) Close() {
	f.cursor.mu.Lock()
	defer f.cursor.mu.Unlock()
	f.cursor.closeBlob()
}

func (f *FS) find(path string) (int, bool) {
	return slices.BinarySearchFunc(f.files, member{File: File{Path: path}}, byPath)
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

// OpenVersion has nothing to check, since a packfile never changes.
func (f *FS) OpenVersion(path string, _ storage.Version) (storage.Reader, error) { return f.Open(path) }

func (f *FS) entry(file member) storage.Entry {
	version := storage.Version{ID: file.id, Size: file.Size, Tag: cmp.Or(file.Sum, f.tag)}
	return storage.Entry{Name: storage.Base(file.Path), Size: file.Size, Version: version}
}

// Stat takes every path that has something below it for a folder.
func (f *FS) Stat(path string) (storage.Entry, error) {
	if i, ok := f.find(path); ok {
		return f.entry(f.files[i]), nil
	}
	_, found := slices.BinarySearch(f.folders, path)
	f.below(path, func(string, member) bool {
		found = true
		return false
	})
	if !found {
		return storage.Entry{}, &fs.PathError{Op: "stat", Path: path, Err: fs.ErrNotExist}
	}
	return storage.Entry{Name: storage.Base(path), Mode: fs.ModeDir}, nil
}

// below yields the relative path of all that is in a folder. A folder's path ends in a slash, and it is no member.
func (f *FS) below(folder string, yield func(rest string, file member) bool) {
	prefix := storage.Join(folder, "")
	for i, _ := f.find(prefix); i < len(f.files) && strings.HasPrefix(f.files[i].Path, prefix); i++ {
		if !yield(f.files[i].Path[len(prefix):], f.files[i]) {
			return
		}
	}
	for i, _ := slices.BinarySearch(f.folders, prefix); i < len(f.folders) && strings.HasPrefix(f.folders[i], prefix); i++ {
		if f.folders[i] != folder && !yield(f.folders[i][len(prefix):]+"/", member{}) {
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
	f.below(path, func(rest string, file member) bool {
		if name, _, deeper := strings.Cut(rest, "/"); !deeper {
			entries = append(entries, f.entry(file))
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
