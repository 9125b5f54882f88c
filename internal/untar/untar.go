// Package untar unpacks tar archives, and the layers of images, that may come from anyone.
// It knows nothing of where they are from, or of who will see the result.
package untar

import (
	"archive/tar"
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/bobbin-run/bobbin/internal/resource"
)

// maxWindow bounds the memory for one zstd stream. It is what the zstd program allows by default.
const maxWindow = 128 << 20

// Options say how to read the archives.
type Options struct {
	// Limit bounds the disk that they fill.
	Limit resource.Bytes
	// Place is the path at which containers will see the folder, for files that name it.
	Place string
	// Layered takes each archive as a layer of an image, which may replace and remove what those before it hold.
	Layered bool
}

// Into fills dir with files that every user can read, and none write. Each archive may be compressed
// with zstd or gzip, and is read to its end.
func Into(dir string, archives iter.Seq[io.Reader], options Options) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	// Headers alone could go on for ever. An honest tar is hardly larger than what it holds.
	bounded := &io.LimitedReader{N: 2 * int64(options.Limit)}
	t := &tree{Options: options, root: root, folders: map[string]bool{}}
	for archive := range archives {
		stream, err := decompress(bufio.NewReaderSize(archive, 256<<10))
		if err != nil {
			return fmt.Errorf("it is damaged: %w", err)
		}
		bounded.R, t.fresh = stream, map[string]bool{}
		err = t.addAll(bounded)
		stream.Close()
		if err == nil {
			_, err = io.Copy(io.Discard, archive)
		}
		if err != nil {
			return err
		}
	}
	return root.Chmod(".", 0o755)
}

func (t *tree) addAll(stream *io.LimitedReader) error {
	for entries := tar.NewReader(stream); ; {
		header, err := entries.Next()
		switch {
		case stream.N == 0:
			return t.tooLarge()
		case errors.Is(err, io.EOF):
			return nil
		case err != nil && !errors.Is(err, tar.ErrInsecurePath): // Names are checked below, with better words.
			return fmt.Errorf("it is not a tar archive, or is damaged: %w", err)
		}
		if err := t.add(header, entries); err != nil {
			return err
		}
	}
}

func decompress(r *bufio.Reader) (io.ReadCloser, error) {
	switch magic, _ := r.Peek(4); { // The next read returns the same error.
	case bytes.HasPrefix(magic, []byte("\x1f\x8b")):
		return gzip.NewReader(r)
	case bytes.Equal(magic, []byte("\x28\xb5\x2f\xfd")):
		decoder, err := zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow))
		if err != nil {
			return nil, err
		}
		return decoder.IOReadCloser(), nil
	}
	return io.NopCloser(r), nil
}
