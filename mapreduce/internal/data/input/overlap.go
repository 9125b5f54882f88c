package input

import (
	"errors"
	"fmt"
	"hash/maphash"
	"io/fs"
	"strings"

	"github.com/bobbin-run/bobbin/internal/storage"
)

// An identity is the same for all the paths that lead to one file, on one machine.
// Two files seldom share one, and [File.sameAs] tells those apart.
type identity struct {
	device, id uint64
	name       string // in HDFS the last name of the path, and where there are no ids the whole of it
}

func (f File) identity() identity {
	switch {
	case f.Version.ID == 0:
		return identity{name: canonical(f.Path)}
	case storage.IsURL(f.Path): // without the host, since a NameNode has several names
		return identity{id: f.Version.ID, name: storage.Base(f.Path)}
	}
	return identity{device: f.device, id: f.Version.ID}
}

// canonical spells s3://b/k and s3a://b/k alike.
func canonical(path string) string {
	if !storage.IsURL(path) {
		return path
	}
	u, err := storage.ParseURL(path)
	if err != nil {
		return path
	}
	return storage.URL{Scheme: u.Kind(), Host: strings.ToLower(u.Host), Path: u.Path}.String()
}

// sameAs reports whether a file of the same identity, which was listed later, really is f. Two
// HDFS clusters use the same ids, and so do the subvolumes of one btrfs over NFS.
func (f File) sameAs(fsys storage.FS, later File) bool {
	listed := *f.Version
	listed.Fingerprint = 0
	if f.Path == later.Path || listed == *later.Version {
		return true
	}
	// One file may have grown between the two listings. Then a look under the later
	// path agrees with the looks before and after it under the first.
	before, err1 := fsys.Stat(f.Path)
	between, err2 := fsys.Stat(later.Path)
	after, err3 := fsys.Stat(f.Path)
	growing := before.Version != after.Version && before.Size <= between.Size && between.Size <= after.Size
	return errors.Join(err1, err2, err3) == nil && (before.Version == between.Version || growing)
}

// An Index holds files that [Walk] found, and knows them under whatever path.
type Index struct {
	fsys storage.FS
	seed maphash.Seed
	// A file's key is the hash of its identity or, if that is taken, the next free number.
	// With identities as keys, an index of the largest input would not fit in a master.
	files map[uint64]*File
}

// NewIndex returns an empty index.
func NewIndex(fsys storage.FS) Index { return Index{fsys, maphash.MakeSeed(), map[uint64]*File{}} }

// Add adds f, unless the index holds the same file already. It returns the one that it holds.
func (x Index) Add(f *File) *File {
	held, free := x.find(*f)
	if held != nil {
		return held
	}
	x.files[free] = f
	return f
}

// find returns the same file as f, or else the key for f.
func (x Index) find(f File) (held *File, key uint64) {
	id := f.identity()
	for key = maphash.Comparable(x.seed, id); ; key++ {
		held = x.files[key]
		if held == nil || held.identity() == id && held.sameAs(x.fsys, f) {
			return held, key
		}
	}
}

// dropRepeats keeps the first path to each file of each named input. It reuses the slice.
func dropRepeats(fsys storage.FS, files []File) []File {
	indexes, kept := map[string]Index{}, 0
	for _, f := range files {
		index, ok := indexes[f.Input]
		if !ok {
			index = NewIndex(fsys)
			indexes[f.Input] = index
		}
		files[kept] = f
		if next := &files[kept]; index.Add(next) == next {
			kept++
		}
	}
	return files[:kept]
}

// CheckOverwrite fails if one of the files is in the output, which may be missing. A message
// calls the files by their role, such as "input".
func CheckOverwrite(fsys storage.FS, output, role string, files []File) error {
	search := outputSearch{Index: NewIndex(fsys), output: output, role: role, seen: map[identity]bool{}}
	prefix := storage.Join(canonical(output), "")
	for i, f := range files {
		if strings.HasPrefix(canonical(f.Path), prefix) {
			return search.refuse(f, f.Path)
		}
		if f.Version.ID != 0 && storage.IsURL(f.Path) == storage.IsURL(output) {
			search.Add(&files[i])
		}
	}
	if len(search.files) == 0 { // as in S3, where an object has only one name
		return nil
	}
	entry, err := fsys.Stat(output)
	if err != nil {
		return lookError(err)
	}
	return search.in(output, entry)
}

// An outputSearch looks through an output for the files of its index.
type outputSearch struct {
	Index
	output, role string
	seen         map[identity]bool // folders, since a node follows links in a listing, and those may loop
}

func (s outputSearch) in(path string, entry storage.Entry) error {
	here := newFile(path, "", entry)
	if !entry.Mode.IsDir() {
		if f, _ := s.find(here); f != nil {
			return s.refuse(*f, path)
		}
		return nil
	}
	id := here.identity()
	if s.seen[id] {
		return nil
	}
	s.seen[id] = true
	children, err := s.fsys.List(path)
	if errors.Is(err, fs.ErrPermission) && path != s.output {
		return nil // What cannot be listed cannot be removed.
	} else if err != nil {
		return lookError(err)
	}
	for _, child := range children {
		if err := s.in(storage.Join(path, child.Name), child); err != nil {
			return err
		}
	}
	return nil
}

func lookError(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return fmt.Errorf("look at what --overwrite would remove: %w", err)
}

func (s outputSearch) refuse(f File, inOutput string) error {
	what := f.Path
	if inOutput != f.Path {
		what += ", which is the same file as " + inOutput
	}
	return fmt.Errorf("--overwrite would remove the %s %s: name an output that does not hold it", s.role, what)
}
