// Package objects stores named files in a folder or in an S3 bucket, behind one interface. The
// ResourceManager keeps both its blobs and its history this way. The package does not know what the
// objects hold, or who may read them.
package objects

import (
	"context"
	"io"
	"math"
)

// A Store is a [Folder] or a [Bucket]. Names are paths with slashes. It is safe for concurrent use.
type Store interface {
	// Put stores all of r, replacing any object of that name. If r fails, nothing is stored.
	Put(ctx context.Context, name string, r io.Reader) error
	// Get reads length bytes from an offset, or all the rest if length is [ToEnd].
	// For a missing object it fails with fs.ErrNotExist.
	Get(ctx context.Context, name string, offset, length int64) (io.ReadCloser, error)
	// Exists reports whether there is an object of that name.
	Exists(ctx context.Context, name string) (bool, error)
	// List visits every object below a folder, or all of them if folder is "".
	List(ctx context.Context, folder string, visit func(name string, size int64) error) error
	// Delete removes an object, if it is there.
	Delete(ctx context.Context, name string) error
}

// ToEnd is the length that makes Get read to the end of an object.
const ToEnd = -1

type readCloser struct {
	io.Reader
	io.Closer
}

// section returns the part of an object that Get was asked for.
func section(object io.ReaderAt, offset, length int64) io.Reader {
	if length == ToEnd {
		length = math.MaxInt64 - offset
	}
	return io.NewSectionReader(object, offset, length)
}
