package input

import (
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/bobbin-run/bobbin/internal/storage"
)

// A File is an input file as it was when it was listed.
type File struct {
	Path  string
	Size  int64
	Input string // the name of the input that it is a part of
	// Version is a pointer because a master holds several copies of each of its many files.
	Version *storage.Version
	device  uint64 // on the machine that listed it
}

func newFile(path, input string, entry storage.Entry) File {
	version := entry.Version
	return File{Path: path, Size: entry.Size, Input: input, Version: &version, device: entry.Device}
}

// Open reads the version that was listed or, if f has none, whatever is at its path.
func (f File) Open(fsys storage.FS) (storage.Reader, error) {
	if f.Version == nil {
		return fsys.Open(f.Path)
	}
	return fsys.OpenVersion(f.Path, *f.Version)
}

// Fingerprint completes the versions of files that [Walk] found, so that they can be read even if they grow.
func Fingerprint(fsys storage.FS, files []File) error {
	// On a network file system each file takes round trips, so several batches are under way at once.
	const batchSize, atOnce = 256, 8
	store, ok := fsys.(storage.Fingerprinter)
	if !ok {
		return nil
	}
	var group errgroup.Group
	group.SetLimit(atOnce)
	for len(files) > 0 {
		n, dir := 1, storage.Dir(files[0].Path)
		for n < min(len(files), batchSize) && storage.Dir(files[n].Path) == dir {
			n++
		}
		batch := files[:n]
		files = files[n:]
		group.Go(func() error { return fingerprintIn(store, dir, batch) })
	}
	return group.Wait()
}

func fingerprintIn(store storage.Fingerprinter, dir string, files []File) error {
	names := make([]string, len(files))
	for i, f := range files {
		names[i] = storage.Base(f.Path)
	}
	versions, err := store.Versions(dir, names)
	if err != nil {
		return fmt.Errorf("list the input: %w", err)
	}
	for i, version := range versions {
		if version != (storage.Version{}) { // Otherwise whoever opens the file learns what is wrong with it.
			files[i].Size, *files[i].Version = version.Size, version
		}
	}
	return nil
}

// ByInput groups files by the name of their input. It copies them only where an input's are not together.
func ByInput(files []File) map[string][]File {
	groups := map[string][]File{}
	for len(files) > 0 {
		name, n := files[0].Input, 1
		for n < len(files) && files[n].Input == name {
			n++
		}
		if groups[name] == nil {
			groups[name] = slices.Clip(files[:n])
		} else {
			groups[name] = append(groups[name], files[:n]...)
		}
		files = files[n:]
	}
	return groups
}
