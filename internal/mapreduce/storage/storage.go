// Package storage is the one interface through which MapReduce reaches a job's
// input and output, wherever they are kept.
package storage

import (
	"io"
	"io/fs"
)

// An FS holds files under absolute, slash-separated paths. Its errors match
// [fs.ErrNotExist] and [fs.ErrExist] where those apply.
type FS interface {
	Open(path string) (Reader, error)
	// Create makes a file that does not exist yet.
	Create(path string) (Writer, error)
	// Stat follows symbolic links.
	Stat(path string) (Entry, error)
	// List returns a folder's entries in any order, and need not follow links.
	List(path string) ([]Entry, error)
	Mkdir(path string) error
	// Rename is atomic, and never replaces anything.
	Rename(from, to string) error
	// RemoveAll removes a file or a tree, if it exists.
	RemoveAll(path string) error
	// Sync makes a folder's entries durable.
	Sync(path string) error
}

// An Entry describes a file or a folder.
type Entry struct {
	Name string
	Size int64
	Mode fs.FileMode
}

// A Reader is a file that is open for reading.
type Reader interface {
	io.ReaderAt
	io.Closer
}

// A Writer is a new file. It is safe once Sync and Close have both succeeded.
type Writer interface {
	io.WriteCloser
	Sync() error
}
