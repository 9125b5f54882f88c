// Package output makes the files of a job's output, compressed or not. Package
// format writes what is in them.
package output

import (
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/bobbin-run/bobbin/internal/storage"
)

// A Compression is a flag's value. The zero value leaves it to the format.
type Compression string

// The compressions.
const (
	None Compression = "none"
	Gzip Compression = "gzip"
	Zstd Compression = "zstd"
)

var extensions = map[Compression]string{Gzip: ".gz", Zstd: ".zst"}

func (c *Compression) String() string { return string(*c) }

// Type is what a flag's help calls its value.
func (*Compression) Type() string { return "codec" }

// Set takes a compression's name or its extension, or "none".
func (c *Compression) Set(name string) error {
	for known, extension := range extensions {
		if name == string(known) || "."+name == extension {
			*c = known
			return nil
		}
	}
	if name != string(None) {
		return errors.New("give gzip, zstd or none")
	}
	*c = None
	return nil
}

// A File is one that an attempt is writing. It ends with Keep or with Abandon.
type File struct {
	io.Writer
	stored     counted
	compressor io.WriteCloser // or nil
	closed     bool
}

// counted counts the bytes that reach the storage.
type counted struct {
	storage.Writer
	size int64
}

func (c *counted) Write(p []byte) (int, error) {
	n, err := c.Writer.Write(p)
	c.size += int64(n)
	return n, err
}

// Create starts a file, whose name gets the compression's extension.
func Create(out storage.Output, attempt, name string, compression Compression) (*File, error) {
	stored, err := out.Create(attempt, name+extensions[compression])
	if err != nil {
		return nil, fmt.Errorf("create the output: %w", err)
	}
	f := &File{stored: counted{Writer: stored}}
	switch compression {
	case Gzip:
		f.compressor = gzip.NewWriter(&f.stored)
	case Zstd:
		// A worker has one core, and little memory beside its sort buffer.
		f.compressor, err = zstd.NewWriter(&f.stored,
			zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<20), zstd.WithZeroFrames(true))
	}
	if err != nil {
		return nil, errors.Join(err, stored.Close())
	}
	f.Writer = &f.stored
	if f.compressor != nil {
		f.Writer = f.compressor
	}
	return f, nil
}

// Size is how many bytes have been stored.
func (f *File) Size() int64 { return f.stored.size }

// Keep makes the file complete and safe.
func (f *File) Keep() (err error) {
	if f.compressor != nil {
		err = f.compressor.Close()
	}
	if err == nil {
		err = f.stored.Sync()
	}
	f.closed = true
	if err := errors.Join(err, f.stored.Close()); err != nil {
		return fmt.Errorf("write the output: %w", err)
	}
	return nil
}

// Abandon closes a file that was not kept, which frees its disk space for the
// next attempt. Errors do not matter, since the staging folder is removed in any case.
func (f *File) Abandon() {
	if !f.closed {
		_ = f.stored.Close()
	}
}
