package storage

import (
	"errors"
	"fmt"
	"io/fs"
)

// TreeOutput returns an output that appears all at once, by one rename.
func TreeOutput(tree Tree, target Target) Output { return treeOutput{tree, target} }

type treeOutput struct {
	tree Tree
	Target
}

// parts is the folder that becomes the output.
func (o treeOutput) parts() string { return Join(o.Staging, "parts") }

func (o treeOutput) Create(attempt, name string) (Writer, error) {
	path, err := o.StagedPath(attempt, name)
	if err != nil {
		return nil, err
	}
	file, err := o.tree.Create(path)
	if err != nil {
		return nil, err
	}
	return &stagedFile{Writer: file, tree: o.tree, path: path}, nil
}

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

func (o treeOutput) Begin() (done bool, err error) {
	if done, err = Exists(o.tree, o.Marker()); err != nil {
		return false, fmt.Errorf("look for the job's output: %w", err)
	} else if done {
		return true, o.resume()
	}
	if err := o.CheckFree(o.tree); err != nil {
		return false, err
	}
	if err = o.tree.RemoveAll(o.Staging); err == nil {
		err = o.tree.Mkdir(o.Staging)
	}
	if err == nil {
		err = o.tree.Mkdir(o.Files())
	}
	if err == nil {
		err = o.touch(o.Claim())
	}
	if err != nil {
		return false, fmt.Errorf("prepare to write %s: %w", o.Path, err)
	}
	return false, nil
}

func (o treeOutput) resume() error {
	if waiting, err := Exists(o.tree, o.parts()); err != nil || !waiting {
		return err
	}
	return o.publish()
}

func (o treeOutput) Commit(attempts []string) error {
	if err := o.assemble(attempts); err != nil {
		return fmt.Errorf("commit %s: %w", o.Path, err)
	}
	return o.publish()
}

func (o treeOutput) assemble(attempts []string) error {
	files, err := o.Chosen(o.tree, attempts)
	if err != nil {
		return err
	}
	if err := o.tree.Mkdir(o.parts()); err != nil {
		return err
	}
	folders := map[string]bool{o.parts(): true}
	for _, file := range files {
		to := Join(o.parts(), file.Name)
		if !folders[Dir(to)] {
			err = o.tree.Mkdir(Dir(to))
		}
		for dir := Dir(to); !folders[dir]; dir = Dir(dir) {
			folders[dir] = true
		}
		if err == nil {
			err = o.tree.Rename(file.Path, to)
		}
		if err != nil {
			return err
		}
	}
	if err := o.touch(Join(o.parts(), SuccessMarker)); err != nil {
		return err
	}
	for dir := range folders {
		if err := o.tree.Sync(dir); err != nil {
			return err
		}
	}
	return o.touch(o.Marker())
}

// touch needs no Sync: an empty file is only an entry of its folder.
func (o treeOutput) touch(path string) error {
	file, err := o.tree.Create(path)
	if err != nil {
		return err
	}
	return file.Close()
}

func (o treeOutput) publish() error {
	if o.Overwrite {
		if err := o.tree.Rename(o.Path, o.Aside()); err != nil && !errors.Is(err, fs.ErrNotExist) {
			// An earlier master may have set it aside already.
			if there, statErr := Exists(o.tree, o.Path); there || statErr != nil {
				return fmt.Errorf("set the old %s aside: %w", o.Path, err)
			}
		}
	}
	err := o.tree.Rename(o.parts(), o.Path)
	if errors.Is(err, fs.ErrExist) {
		return o.Taken()
	} else if err != nil {
		return fmt.Errorf("commit %s: %w", o.Path, err)
	}
	return nil
}

func (o treeOutput) Abort() error {
	if ok, err := o.Abandonable(o.tree); !ok {
		return err
	}
	return o.Clean()
}

func (o treeOutput) Clean() error {
	if o.Overwrite {
		if err := o.settleOld(); err != nil {
			return fmt.Errorf("the old output is left at %s: %w", o.Aside(), err)
		}
	}
	return o.tree.RemoveAll(o.Staging)
}

// settleOld removes the old output if another has its place, and else puts it back.
func (o treeOutput) settleOld() error {
	if aside, err := Exists(o.tree, o.Aside()); !aside {
		return err
	}
	if err := o.tree.Rename(o.Aside(), o.Path); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return o.tree.RemoveAll(o.Aside())
}
