package storage

import (
	"errors"
	"io/fs"
	"os"
)

// Local is the [Tree] of the calling process. Its Rename looks before it
// moves, so two processes must not race for one name.
type Local struct{}

func (Local) Open(path string) (Reader, error) { return os.Open(path) }
func (Local) Mkdir(path string) error          { return os.MkdirAll(path, 0o777) }
func (Local) RemoveAll(path string) error      { return os.RemoveAll(path) }

func (Local) OpenVersion(path string, version Version) (Reader, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	return ReadVersion(file, version)
}

func (Local) Create(path string) (Writer, error) {
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
}

func (Local) Stat(path string) (Entry, error) {
	info, err := os.Stat(path)
	if err != nil {
		return Entry{}, err
	}
	return EntryOf(info), nil
}

func (Local) List(path string) ([]Entry, error) {
	found, err := os.ReadDir(path)
	if err != nil {
		return nil, err
	}
	var entries []Entry
	for _, entry := range found {
		if info, err := entry.Info(); err == nil {
			entries = append(entries, EntryOf(info))
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return entries, nil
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
