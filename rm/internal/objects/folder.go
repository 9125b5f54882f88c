package objects

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"github.com/bobbin-run/bobbin/internal/atomicfile"
)

// A Folder is a [Store] of files, which several processes may share. Unless Durable is set,
// writes do not wait for the disk.
type Folder struct {
	Path    string
	Durable bool
}

// File returns the path of an object's file.
func (f Folder) File(name string) string { return filepath.Join(f.Path, filepath.FromSlash(name)) }

// Put writes a temporary file in the object's own folder and renames it. If a crash leaves that
// file behind, List shows it like any object, so that a sweep can remove it.
func (f Folder) Put(_ context.Context, name string, r io.Reader) error {
	dir := filepath.Dir(f.File(name))
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	draft, err := os.CreateTemp(dir, "upload-")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	if _, err = io.Copy(draft, r); err == nil && f.Durable {
		err = draft.Sync()
	}
	if err := errors.Join(err, draft.Close()); err != nil {
		return err
	}
	if err := os.Rename(draft.Name(), f.File(name)); err != nil || !f.Durable {
		return err
	}
	return atomicfile.SyncDir(dir)
}

func (f Folder) Get(_ context.Context, name string, offset, length int64) (io.ReadCloser, error) {
	file, err := os.Open(f.File(name))
	if err != nil {
		return nil, err
	}
	return readCloser{section(file, offset, length), file}, nil
}

func (f Folder) Exists(_ context.Context, name string) (bool, error) {
	_, err := os.Stat(f.File(name))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

func (f Folder) List(ctx context.Context, folder string, visit func(string, int64) error) error {
	// Unlike filepath.WalkDir, this follows a symbolic link at the top.
	return fs.WalkDir(os.DirFS(f.Path), path.Clean(folder), func(name string, entry fs.DirEntry, err error) error {
		var info fs.FileInfo
		if err == nil && !entry.IsDir() {
			info, err = entry.Info()
		}
		switch {
		case errors.Is(err, fs.ErrNotExist): // never made, or deleted during the walk
			return nil
		case info == nil || ctx.Err() != nil:
			return errors.Join(err, ctx.Err())
		}
		return visit(name, info.Size())
	})
}

// Delete also removes the folders that it leaves empty, but for the top one.
func (f Folder) Delete(_ context.Context, name string) error {
	if err := os.Remove(f.File(name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for folder := path.Dir(name); folder != "." && os.Remove(f.File(folder)) == nil; {
		folder = path.Dir(folder)
	}
	return nil
}
