// Package storagetest gives tests a [storage.FS] that needs no container.
package storagetest

import (
	"errors"
	"io/fs"
	"os"

	"github.com/bobbin-run/bobbin/internal/mapreduce/storage"
)

// Local is the file system of the calling process.
type Local struct{}

func (Local) Open(path string) (storage.Reader, error) { return os.Open(path) }
func (Local) Mkdir(path string) error                  { return os.Mkdir(path, 0o777) }
func (Local) RemoveAll(path string) error              { return os.RemoveAll(path) }

func (Local) Create(path string) (storage.Writer, error) {
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
}

func (Local) Stat(path string) (storage.Entry, error) { return entry(os.Stat(path)) }

func (Local) List(path string) ([]storage.Entry, error) {
	found, err := os.ReadDir(path)
	entries := make([]storage.Entry, len(found))
	for i := 0; i < len(found) && err == nil; i++ {
		entries[i], err = entry(found[i].Info())
	}
	return entries, err
}

func entry(info fs.FileInfo, err error) (storage.Entry, error) {
	if err != nil {
		return storage.Entry{}, err
	}
	return storage.Entry{Name: info.Name(), Size: info.Size(), Mode: info.Mode()}, nil
}

func (Local) Rename(from, to string) error {
	if _, err := os.Lstat(to); err == nil {
		return &fs.PathError{Op: "rename", Path: to, Err: fs.ErrExist}
	}
	return os.Rename(from, to)
}

func (Local) Sync(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
