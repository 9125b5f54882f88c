package archive

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/bobbin-run/bobbin/internal/atomicfile"
)

// Objects is where an archive lies. Names are paths with slashes.
type Objects interface {
	// Put stores size bytes of r, whole or not at all, over any object of that name.
	Put(ctx context.Context, name string, r io.Reader, size int64) error
	// Get reads length bytes from an offset, or all the rest if length is negative.
	// For a missing object it fails with [fs.ErrNotExist].
	Get(ctx context.Context, name string, offset, length int64) (io.ReadCloser, error)
	// List visits every object below a folder, or below the top if that is "".
	List(ctx context.Context, folder string, visit func(name string, size int64) error) error
	// Delete removes an object, if it is there.
	Delete(ctx context.Context, name string) error
}

// A Folder is [Objects] in files. Unless Durable is set, writes do not wait for the disk.
type Folder struct {
	Path    string
	Durable bool
}

func (f Folder) path(name string) string { return filepath.Join(f.Path, filepath.FromSlash(name)) }

// Put writes beside the object, so what a crash leaves is listed, and goes with its neighbours.
func (f Folder) Put(_ context.Context, name string, r io.Reader, size int64) error {
	dir := filepath.Dir(f.path(name))
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	draft, err := os.CreateTemp(dir, "upload-")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	if _, err = io.CopyN(draft, r, size); err == nil && f.Durable {
		err = draft.Sync()
	}
	if err := errors.Join(err, draft.Close()); err != nil {
		return err
	}
	if err := os.Rename(draft.Name(), f.path(name)); err != nil || !f.Durable {
		return err
	}
	return atomicfile.SyncDir(dir)
}

func (f Folder) Get(_ context.Context, name string, offset, length int64) (io.ReadCloser, error) {
	file, err := os.Open(f.path(name))
	if err != nil {
		return nil, err
	}
	return struct {
		io.Reader
		io.Closer
	}{io.NewSectionReader(file, offset, length), file}, nil
}

func (f Folder) List(ctx context.Context, folder string, visit func(string, int64) error) error {
	return filepath.WalkDir(f.path(folder), func(path string, entry fs.DirEntry, err error) error {
		var info fs.FileInfo
		if err == nil && !entry.IsDir() {
			info, err = entry.Info()
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		} else if info == nil || ctx.Err() != nil {
			return errors.Join(err, ctx.Err())
		}
		name, err := filepath.Rel(f.Path, path)
		return errors.Join(err, visit(filepath.ToSlash(name), info.Size()))
	})
}

func (f Folder) Delete(_ context.Context, name string) error {
	if err := os.Remove(f.path(name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	_ = os.Remove(filepath.Dir(f.path(name))) // which fails until it is empty
	return nil
}
