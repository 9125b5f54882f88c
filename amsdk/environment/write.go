package environment

import (
	"archive/tar"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/bobbin-run/bobbin/internal/protocol"
	"github.com/bobbin-run/bobbin/internal/relocate"
	"github.com/bobbin-run/bobbin/internal/resource"
	"github.com/bobbin-run/bobbin/internal/tempdir"
)

const (
	// pieceSize keeps each blob well below what a cluster takes.
	pieceSize = int64(512 * resource.MiB)
	// maxMovable bounds the files that are read into memory and searched for their folder's name.
	maxMovable = int64(256 * resource.MiB)
	// place stands, in text that is made up, for the folder that a container finds the environment in.
	place = "/@place@"
)

// write makes the pack in dir, and returns the digests that name its pieces there.
func (l *layout) write(ctx context.Context, dir string) ([]string, error) {
	scratch, err := tempdir.New("bobbin-bytecode-")
	if err != nil {
		return nil, err
	}
	defer scratch.Remove() //nolint:errcheck // The pack is good all the same.
	bytecode, err := l.python.bytecode(ctx, l.found, scratch.Path)
	if err != nil {
		return nil, err
	}
	out := &pieceWriter{dir: dir, size: pieceSize}
	defer out.abandon()
	compressor, err := zstd.NewWriter(out, zstd.WithEncoderLevel(zstd.SpeedFastest))
	if err != nil {
		return nil, err
	}
	defer compressor.Close()
	archive := tar.NewWriter(compressor)
	for _, i := range slices.Concat(l.found, l.madeUp) {
		moved, err := l.writeItem(archive, i)
		if compiled, ok := bytecode[i.name]; ok && err == nil && !moved { // or else it would hold the old folder's name
			_, err = l.writeItem(archive, compiled)
		}
		if err := cmp.Or(context.Cause(ctx), err); err != nil {
			return nil, err
		}
	}
	err = errors.Join(archive.Close(), compressor.Close(), out.finishPiece())
	return out.digests, err
}

// writeItem reports whether the item names its folder.
func (l *layout) writeItem(archive *tar.Writer, i item) (moved bool, err error) {
	header := &tar.Header{Name: i.name, Mode: 0o644, ModTime: time.Unix(0, 0)}
	if i.program || i.info != nil && i.info.Mode()&0o111 != 0 {
		header.Mode = 0o755
	}
	if i.isFile() && !i.isBytecode() {
		header.ModTime = i.info.ModTime().Truncate(time.Second) // as bytecode records it
	}
	var content []byte
	var edits relocate.Edits
	switch {
	case i.watched:
		return false, nil
	case i.link != "":
		header.Typeflag, header.Linkname = tar.TypeSymlink, i.link
	case i.info == nil:
		content, edits = relocate.Cut([]byte(i.text), place)
	case i.info.IsDir():
		header.Typeflag = tar.TypeDir
	case i.isBytecode() || i.info.Size() > maxMovable || !l.movable(i.name):
		return false, copyFile(archive, header, i)
	default:
		if content, err = os.ReadFile(i.from); err != nil {
			return false, err
		}
		content, edits = relocate.Cut(content, l.homes...)
	}
	if edits != "" {
		header.PAXRecords = map[string]string{relocate.Record: string(edits)}
	}
	header.Size = int64(len(content))
	if err := archive.WriteHeader(header); err != nil {
		return false, fmt.Errorf("%s: %w", i.name, err)
	}
	_, err = archive.Write(content)
	return edits != "", err
}

func copyFile(archive *tar.Writer, header *tar.Header, i item) error {
	file, err := os.Open(i.from)
	if err != nil {
		return err
	}
	defer file.Close()
	header.Size = i.info.Size()
	if err := archive.WriteHeader(header); err != nil {
		return fmt.Errorf("%s: %w", i.name, err)
	}
	if _, err = io.CopyN(archive, file, header.Size); errors.Is(err, io.EOF) {
		return fmt.Errorf("%s changed while it was read; try again", i.from)
	}
	return err
}

// A pieceWriter cuts a stream into files of a size, each named by its digest.
type pieceWriter struct {
	dir     string
	size    int64
	digests []string

	file    *os.File // nil between pieces
	hash    hash.Hash
	written int64
}

func (w *pieceWriter) Write(p []byte) (total int, err error) {
	for len(p) > 0 && err == nil {
		if w.file == nil {
			if len(w.digests) == protocol.MaxPieces {
				return total, fmt.Errorf("compressed, it is larger than the limit of %v", resource.Bytes(protocol.MaxPieces*w.size))
			}
			if w.file, err = os.CreateTemp(w.dir, "draft-"); err != nil {
				return total, err
			}
			w.hash, w.written = sha256.New(), 0
		}
		var n int
		n, err = io.MultiWriter(w.file, w.hash).Write(p[:min(int64(len(p)), w.size-w.written)])
		p, total, w.written = p[n:], total+n, w.written+int64(n)
		if err == nil && w.written == w.size {
			err = w.finishPiece()
		}
	}
	return total, err
}

func (w *pieceWriter) finishPiece() error {
	if w.file == nil {
		return nil
	}
	if err := errors.Join(w.file.Sync(), w.file.Close()); err != nil {
		return err
	}
	digest := fmt.Sprintf("%x", w.hash.Sum(nil))
	if err := os.Rename(w.file.Name(), filepath.Join(w.dir, digest)); err != nil {
		return err
	}
	w.file, w.digests = nil, append(w.digests, digest)
	return nil
}

func (w *pieceWriter) abandon() {
	if w.file != nil {
		_ = w.file.Close()
		_ = os.Remove(w.file.Name()) // A sweep tries again.
	}
}
