package localize

import (
	"archive/zip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/bobbin-run/bobbin/internal/protocol"
	"github.com/bobbin-run/bobbin/internal/resource"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// Bounds on what one launch puts in its working directory.
const (
	maxEntries = 200_000 // files and folders
	maxDepth   = 100
)

// Files copies and unpacks a launch's files into dir, at most limit bytes in all.
// They are copies, since a payload could write through a hard link into the cache.
func (l *Localizer) Files(ctx context.Context, source Source, files []*pb.File, dir string, limit resource.Bytes) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	w := &workDir{root: root, limit: limit, folders: map[string]bool{".": true}}
	for _, file := range files {
		err := l.withBlob(ctx, source, file.GetDigest(), func(blob *os.File) error {
			if file.GetArchive() {
				return w.unpack(ctx, blob, path.Clean(file.GetPath()))
			}
			return w.copy(blob, path.Clean(file.GetPath()), file.GetExecutable())
		})
		if err != nil {
			return fmt.Errorf("place %.200q in the working directory: %w", file.GetPath(), err)
		}
	}
	return nil
}

// A workDir is a working directory that is being filled.
type workDir struct {
	root         *os.Root
	limit, bytes resource.Bytes
	files        int
	folders      map[string]bool
}

var errTooMany = fmt.Errorf("a launch may bring at most %d files and folders", maxEntries)

func (w *workDir) reserve(size uint64) error {
	if size > uint64(w.limit-w.bytes) {
		return fmt.Errorf("the launch's files take more than the limit of %v (the container's disk, and the node's limits.files)", w.limit)
	}
	w.bytes += resource.Bytes(size)
	w.files++
	if w.files+len(w.folders) > maxEntries {
		return errTooMany
	}
	return nil
}

func (w *workDir) copy(blob *os.File, name string, executable bool) error {
	info, err := blob.Stat()
	if err != nil {
		return err
	}
	if err := w.reserve(uint64(info.Size())); err != nil {
		return err
	}
	return w.write(name, blob, executable)
}

// unpack judges the whole archive by its index before it writes anything.
func (w *workDir) unpack(ctx context.Context, blob *os.File, into string) error {
	archive, err := openZip(blob)
	if err != nil {
		return err
	}
	for _, f := range archive.File {
		switch {
		case !filepath.IsLocal(f.Name) || len(f.Name) > protocol.MaxPath || strings.ContainsRune(f.Name, 0):
			err = fmt.Errorf("the archive's entry %.200q is not a place inside its folder", f.Name)
		case isFolder(f):
		case !f.Mode().IsRegular():
			err = fmt.Errorf("the archive's entry %.200q is a link or a special file; pack the file itself", f.Name)
		default:
			err = w.reserve(f.UncompressedSize64)
		}
		if err != nil {
			return err
		}
	}
	if err := w.mkdir(into); err != nil {
		return err
	}
	for _, f := range archive.File {
		if err := w.extract(ctx, f, path.Join(into, f.Name)); err != nil {
			return err
		}
	}
	return nil
}

func isFolder(f *zip.File) bool { return f.Mode().Type() == fs.ModeDir }

func (w *workDir) extract(ctx context.Context, f *zip.File, name string) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if isFolder(f) {
		return w.mkdir(name)
	}
	r, err := openEntry(f)
	if err != nil {
		return err
	}
	defer r.Close()
	return w.write(name, cancellable{ctx, r}, f.Mode()&0o111 != 0)
}

func (w *workDir) mkdir(name string) error {
	switch {
	case w.folders[name]:
		return nil
	case strings.Count(name, "/") >= maxDepth:
		return fmt.Errorf("%.200q is nested deeper than the limit of %d folders", name, maxDepth)
	case w.files+len(w.folders) >= maxEntries:
		return errTooMany
	}
	if err := w.mkdir(path.Dir(name)); err != nil {
		return err
	}
	w.folders[name] = true
	return explain(name, w.root.Mkdir(name, 0o755))
}

func (w *workDir) write(name string, content io.Reader, executable bool) error {
	if err := w.mkdir(path.Dir(name)); err != nil {
		return err
	}
	mode := os.FileMode(0o644)
	if executable {
		mode = 0o755
	}
	f, err := w.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return explain(name, err)
	}
	_, err = io.Copy(f, content)
	return explain(name, errors.Join(err, f.Close()))
}

// explain quotes the name, which is a tenant's text, and leaves out the node's paths.
func explain(name string, err error) error {
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		err = failed.Err
	}
	switch {
	case err == nil:
		return nil
	case errors.Is(err, fs.ErrExist):
		return fmt.Errorf("%.200q is given twice", name)
	}
	return fmt.Errorf("%.200q: %w", name, err)
}
