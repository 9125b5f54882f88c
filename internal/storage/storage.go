// Package storage is the one interface through which Bobbin reaches files,
// whether they are on a disk, in an S3 bucket or in HDFS. The packages below it
// implement it for the last two. It knows nothing of jobs or of who may read what.
package storage

import (
	"bytes"
	"io"
)

// An FS holds files under paths that are absolute or URLs; see [Join]. Its
// errors match [fs.ErrNotExist], [fs.ErrExist] and [fs.ErrPermission] where
// those apply.
type FS interface {
	// Open may leave it to the first read to find that the file is missing.
	Open(path string) (Reader, error)
	// OpenVersion reads only the given version of a file, without the data that was
	// added after it. Where it cannot, it or a read fails with [ErrChanged].
	OpenVersion(path string, version Version) (Reader, error)
	// Create makes a file at a path that is free. If it is not, a [Tree] fails
	// and an object store replaces what was there.
	Create(path string) (Writer, error)
	// Stat follows symbolic links.
	Stat(path string) (Entry, error)
	// List returns a folder's entries in any order, and need not follow links.
	List(path string) ([]Entry, error)
	// RemoveAll removes a file or a tree, if it exists.
	RemoveAll(path string) error
}

// A Tree is an FS with real folders, which an object store lacks.
type Tree interface {
	FS
	// Mkdir makes a folder and its missing parents.
	Mkdir(path string) error
	// Rename is atomic, and never replaces anything.
	Rename(from, to string) error
	// Sync makes a folder's entries durable.
	Sync(path string) error
}

// MaxEntries bounds the listing of one remote folder.
const MaxEntries = 1_000_000

// A Reader is a file that is open for reading. It is fastest when each read
// starts where the one before it ended.
type Reader interface {
	io.ReaderAt
	io.Closer
}

// A Writer is a new file. Sync follows the last Write, and the file is safe
// once Sync and Close have both succeeded. Close alone may leave all of it, a
// part or nothing.
type Writer interface {
	io.WriteCloser
	Sync() error
}

// A Block is a range of a file, and the machines that hold a copy of it.
type Block struct {
	Start, End int64
	Replicas   []Replica
}

// A Replica is where one copy of a block is.
type Replica struct {
	Host string // as the machine names itself
	IP   string
	Rack string // such as /default-rack
}

// WriteFile creates a small file, safely.
func WriteFile(fsys FS, path string, data []byte) error {
	return Copy(fsys, path, bytes.NewReader(data))
}

// Copy creates a file from all of r, safely.
func Copy(fsys FS, path string, r io.Reader) error {
	file, err := fsys.Create(path)
	if err != nil {
		return err
	}
	if _, err = io.Copy(file, r); err == nil {
		err = file.Sync()
	}
	if closeErr := file.Close(); err == nil {
		err = closeErr
	}
	return err
}
