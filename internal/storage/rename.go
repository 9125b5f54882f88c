package storage

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync"
)

// An Exchanger is a [Tree] that may be able to swap two paths in one step.
type Exchanger interface {
	// Exchange fails with [errors.ErrUnsupported] on a file system that cannot.
	Exchange(a, b string) error
}

// A Restricter is a [Tree] whose folders have rights that can be taken away.
type Restricter interface {
	// Restrict takes from dir the rights that the folder like denies to its group and to others.
	Restrict(dir, like string) error
}

// ByRename returns a publisher whose outputs appear all at once, when a folder is renamed.
func ByRename(tree Tree) Publisher { return renamer{tree} }

type renamer struct{ Tree }

func (r renamer) ListPrefix(dir, prefix string) ([]Entry, error) {
	entries, err := r.List(dir)
	return slices.DeleteFunc(entries, func(e Entry) bool { return !strings.HasPrefix(e.Name, prefix) }), err
}

func (r renamer) Stage(t Target, attempt, name string) (Writer, error) {
	path := t.StagedPath(attempt, name)
	if Dir(path) != t.inStaging(filesName) {
		if err := r.Mkdir(Dir(path)); err != nil {
			return nil, err
		}
	}
	file, err := r.Create(path)
	if err != nil {
		return nil, err
	}
	return &stagedFile{Writer: file, tree: r.Tree, path: path}, nil
}

// A stagedFile is removed if it is closed before it is whole.
type stagedFile struct {
	Writer
	tree   Tree
	path   string
	synced bool
	closed bool
}

func (f *stagedFile) Sync() error {
	err := f.Writer.Sync()
	f.synced = err == nil
	return err
}

func (f *stagedFile) Close() error {
	if f.closed {
		return nil
	}
	f.closed = true
	err := f.Writer.Close()
	if !f.synced || err != nil {
		return errors.Join(err, f.tree.RemoveAll(f.path))
	}
	return nil
}

func (r renamer) Staged(t Target) ([]Part, error) { return t.ListStaged(r) }

// Prepare makes the folder that will be the output, with only its marker in it.
func (r renamer) Prepare(t Target, m *Manifest) error {
	parts := t.inStaging(partsName)
	if err := r.RemoveAll(parts); err != nil {
		return err
	}
	if err := r.Mkdir(parts); err != nil {
		return err
	}
	if err := touch(r, Join(parts, SuccessMarker)); err != nil {
		return err
	}
	marker, err := r.Stat(Join(parts, SuccessMarker))
	m.MarkerID = marker.Version.ID
	return err
}

func (r renamer) Publish(t Target, m Manifest) error {
	waiting, err := r.isNew(t.inStaging(partsName), m)
	if err != nil {
		return err
	}
	if waiting {
		if err := r.assemble(t, m.Parts); err != nil {
			return err
		}
		if err := r.moveIntoPlace(t, m); err != nil {
			return err
		}
	} else if published, err := r.isNew(t.Path, m); err != nil {
		return err
	} else if !published {
		return errors.New("the new output was removed or replaced during the commit: run the job again")
	}
	_ = r.Sync(Dir(t.Path)) // The output shows already, so no failure here can be the job's.
	return nil
}

// isNew reports whether dir is the folder that Prepare made.
func (r renamer) isNew(dir string, m Manifest) (bool, error) {
	marker, err := r.Stat(Join(dir, SuccessMarker))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil && (m.MarkerID == 0 || m.MarkerID == marker.Version.ID), err
}

// assemble moves the parts into the folder that will be the output, and checks them there.
func (r renamer) assemble(t Target, parts []Part) error {
	root := t.inStaging(partsName)
	folders := map[string]bool{root: true}
	attempts := map[string]string{} // by the part's new path
	for _, part := range parts {
		to := Join(root, part.Name)
		attempts[to] = part.Attempt
		if !folders[Dir(to)] {
			if err := r.Mkdir(Dir(to)); err != nil {
				return err
			}
		}
		for dir := Dir(to); !folders[dir]; dir = Dir(dir) {
			folders[dir] = true
		}
	}
	err := Each(parts, func(part Part) error {
		err := r.Rename(t.StagedPath(part.Attempt, part.Name), Join(root, part.Name))
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrExist) {
			return nil // It may have moved in an earlier pass.
		}
		return err
	})
	if err != nil {
		return err
	}
	sizes, err := r.syncAndList(slices.Sorted(maps.Keys(folders)))
	if err != nil {
		return err
	}
	var found []Part
	for path, size := range sizes {
		found = append(found, Part{attempts[path], strings.TrimPrefix(path, root+"/"), size})
	}
	for dir := range folders {
		if _, listed := sizes[dir]; !listed && dir != root {
			return fmt.Errorf("the file system takes the folder %q for another, as some do with names that differ only in case: "+
				"write the output elsewhere", strings.TrimPrefix(dir, root+"/"))
		}
	}
	return CheckParts(parts, found)
}

// syncAndList returns the sizes of the folders' entries, by their paths.
func (r renamer) syncAndList(folders []string) (map[string]int64, error) {
	var mu sync.Mutex
	sizes := map[string]int64{}
	return sizes, Each(folders, func(dir string) error {
		entries, err := r.List(dir)
		if err != nil {
			return err
		}
		mu.Lock()
		for _, entry := range entries {
			sizes[Join(dir, entry.Name)] = entry.Size
		}
		mu.Unlock()
		return r.Sync(dir)
	})
}

// moveIntoPlace takes one step, unless it must replace an old output and the tree cannot exchange.
func (r renamer) moveIntoPlace(t Target, m Manifest) error {
	parts := t.inStaging(partsName)
	if err := r.Rename(parts, t.Path); !errors.Is(err, fs.ErrExist) {
		return err
	}
	if !t.Overwrite {
		return t.Taken()
	}
	// The commit's own check may be long ago, if a master has died since.
	if err := t.checkAgain(r, nil); err != nil {
		return err
	}
	if err := r.restrict(t, parts); err != nil {
		return err
	}
	if tree, can := r.Tree.(Exchanger); can && m.MarkerID != 0 {
		if err := tree.Exchange(parts, t.Path); !errors.Is(err, errors.ErrUnsupported) {
			return err
		}
	}
	if err := r.Discard(t); err != nil { // What an earlier pass set aside has been replaced by another job.
		return err
	}
	if err := r.Rename(t.Path, t.aside()); err != nil {
		return fmt.Errorf("set the old output aside: %w", err)
	}
	if err := r.Rename(parts, t.Path); err != nil {
		return err
	}
	_ = r.retire(t) // At once, so that nothing can put it back. Discard tries again.
	return nil
}

// restrict makes dir no more open than the output that is to be overwritten, if there is one.
func (r renamer) restrict(t Target, dir string) error {
	tree, can := r.Tree.(Restricter)
	if !can || !t.Overwrite {
		return nil
	}
	if err := tree.Restrict(dir, t.Path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("make the new output as private as the old: %w", err)
	}
	return nil
}

// Undo has nothing to take back but an old output that was set aside.
func (r renamer) Undo(t Target, _ Manifest) error { return r.Discard(t) }

// Discard puts back an old output that was set aside, or gives it up if another output has its place.
func (r renamer) Discard(t Target) error {
	if !t.Overwrite {
		return nil
	}
	if aside, err := Exists(r, t.aside()); !aside {
		return err
	}
	err := r.Rename(t.aside(), t.Path)
	if errors.Is(err, fs.ErrExist) {
		err = r.retireIfReplaced(t)
	}
	if err != nil {
		return fmt.Errorf("the old output is left at %s: %w", t.aside(), err)
	}
	return nil
}

func (r renamer) retireIfReplaced(t Target) error {
	if marked, err := Exists(r, t.Marker()); err != nil {
		return err
	} else if !marked {
		return fmt.Errorf("%s is in its place, and is no job's output", t.Path)
	}
	return r.retire(t)
}

// retire moves an old output that was set aside into the staging folder, to be removed
// with that. Were it removed where it is, half of it could be put back after a crash.
func (r renamer) retire(t Target) error {
	retired := t.inStaging("old")
	if err := r.Mkdir(t.Staging); err != nil {
		return err
	}
	if err := r.RemoveAll(retired); err != nil {
		return err
	}
	return r.Rename(t.aside(), retired)
}
