// Package upload turns a user's files and folders into the blobs of a launch.
package upload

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
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/bobbin-run/bobbin/internal/resource"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// Bounds on one folder. A cluster's own limits may be lower.
const (
	maxFolderEntries = 200_000
	maxFolderBytes   = 16 * resource.GiB
)

var errTooManyEntries = fmt.Errorf("it holds more than the limit of %d files and folders", maxFolderEntries)

// A File is a file or folder of the client's that is copied into a task's working directory.
type File struct {
	Source string
	// Dest defaults to the last element of Source. A folder's contents go into it,
	// so "." puts them in the working directory itself. A Dest with a final slash,
	// or "." for a file, is the folder that Source goes into under its own name.
	Dest string
}

// Validate reads no file.
func (f File) Validate() error {
	switch {
	case f.Source == "":
		return errors.New("a file to bring has no name")
	case f.Dest != "" && !filepath.IsLocal(f.Dest):
		return fmt.Errorf("the destination %.200q must be a relative path that stays inside the working directory", f.Dest)
	}
	return nil
}

// place returns where f goes in the working directory.
func (f File) place(isFolder bool) string {
	dest := path.Clean(f.Dest)
	if f.Dest != "" && !strings.HasSuffix(f.Dest, "/") && (isFolder || dest != ".") {
		return dest
	}
	source, err := filepath.Abs(f.Source) // so that "." and ".." have a name
	if err != nil {
		source = f.Source
	}
	return path.Join(dest, filepath.Base(source))
}

// An Uploader stores a blob on the cluster, and returns its digest.
type Uploader interface {
	Upload(ctx context.Context, r io.ReaderAt, size int64) (string, error)
}

// Upload stores f, and returns how a launch brings it.
func (f File) Upload(ctx context.Context, to Uploader) (*pb.File, error) {
	info, err := os.Stat(f.Source)
	if err != nil {
		return nil, err
	}
	file := &pb.File{Path: f.place(info.IsDir()), Archive: info.IsDir(), Executable: !info.IsDir() && info.Mode()&0o111 != 0}
	switch err = checkName(file.GetPath()); {
	case err != nil:
	case info.IsDir():
		file.Digest, err = uploadPacked(ctx, to, func(p *packer) error { return p.folder(ctx, f.Source, "", []fs.FileInfo{info}) })
	default:
		file.Digest, err = Regular(ctx, to, f.Source)
	}
	return file, err
}

func checkName(name string) error {
	if !utf8.ValidString(name) {
		return errors.New("its name is not UTF-8; give it another as SRC:DEST")
	}
	return nil
}

// Regular stores one regular file, and returns its digest.
func Regular(ctx context.Context, to Uploader, name string) (string, error) {
	info, err := os.Stat(name) // before the open, which would block on a pipe
	if err != nil {
		return "", err
	}
	if !info.Mode().IsRegular() {
		return "", errors.New("it is not a regular file")
	}
	file, err := os.Open(name)
	if err != nil {
		return "", err
	}
	defer file.Close()
	return to.Upload(ctx, file, info.Size())
}

// A fileUploader need not read a file that the cluster has already.
type fileUploader interface {
	UploadFile(ctx context.Context, path, digest string) error
}

// Known stores a file whose digest is known.
func Known(ctx context.Context, to Uploader, path, digest string) error {
	if to, ok := to.(fileUploader); ok {
		return to.UploadFile(ctx, path, digest)
	}
	_, err := Regular(ctx, to, path)
	return err
}

func uploadPacked(ctx context.Context, to Uploader, fill func(*packer) error) (string, error) {
	temp, err := os.CreateTemp("", "bobbin-folder-")
	if err != nil {
		return "", err
	}
	defer temp.Close()
	// Without a name it cannot be left behind, nor packed into itself.
	if err := os.Remove(temp.Name()); err != nil {
		return "", err
	}
	p := packer{archive: zip.NewWriter(temp)}
	if err := fill(&p); err != nil {
		return "", err
	}
	if err := p.archive.Close(); err != nil {
		return "", err
	}
	size, err := temp.Seek(0, io.SeekCurrent)
	if err != nil {
		return "", err
	}
	return to.Upload(ctx, temp, size)
}

// A packer writes a zip that depends only on names, contents and executable bits,
// so that an unchanged folder is uploaded once. It follows links.
type packer struct {
	archive *zip.Writer
	method  uint16 // of compression
	entries int
	bytes   resource.Bytes
}

// folder packs what dir holds under prefix. Ancestors ends with dir itself.
func (p *packer) folder(ctx context.Context, dir, prefix string, ancestors []fs.FileInfo) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		source, name := dir+"/"+entry.Name(), prefix+entry.Name()
		info, err := os.Stat(source)
		p.entries++
		switch {
		case ctx.Err() != nil:
			err = context.Cause(ctx)
		case p.entries > maxFolderEntries:
			err = errTooManyEntries
		case errors.Is(err, fs.ErrNotExist) && entry.Type() == fs.ModeSymlink:
			err = fmt.Errorf("%q is a link that leads nowhere", source)
		case err != nil:
		case info.Mode().IsRegular():
			err = p.file(source, name, info)
		case !info.IsDir():
			err = fmt.Errorf("%q is neither a regular file nor a folder", source)
		case slices.ContainsFunc(ancestors, func(above fs.FileInfo) bool { return os.SameFile(above, info) }):
			err = fmt.Errorf("%q is a link to a folder that holds it", source)
		default:
			if _, err = p.add(name+"/", fs.ModeDir|0o755); err == nil {
				err = p.folder(ctx, source, name+"/", append(ancestors, info))
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *packer) add(name string, mode fs.FileMode) (io.Writer, error) {
	header := &zip.FileHeader{Name: name, Method: p.method}
	header.SetMode(mode)
	return p.archive.CreateHeader(header)
}

func (p *packer) file(source, name string, info fs.FileInfo) error {
	file, err := os.Open(source)
	if err != nil {
		return err
	}
	defer file.Close()
	return p.content(name, info, file)
}

func (p *packer) content(name string, info fs.FileInfo, from io.Reader) error {
	if resource.Bytes(info.Size()) > maxFolderBytes-p.bytes {
		return fmt.Errorf("it holds more than the limit of %v", maxFolderBytes)
	}
	p.bytes += resource.Bytes(info.Size())
	mode := fs.FileMode(0o644)
	if info.Mode()&0o111 != 0 {
		mode = 0o755
	}
	w, err := p.add(name, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(w, io.LimitReader(from, info.Size()))
	return err
}

// FindModule returns the client's file that is meant by program: one that files
// put at that place in the working directory, or else the local one of that name.
func FindModule(program string, files []File) string {
	want := path.Clean(program)
	for _, f := range files {
		info, err := os.Stat(f.Source)
		if err != nil {
			continue
		}
		below, err := filepath.Rel(f.place(info.IsDir()), want)
		if err != nil || !filepath.IsLocal(below) {
			continue
		}
		source := filepath.Join(f.Source, below)
		if _, err := os.Stat(source); err == nil {
			return source
		}
	}
	return program
}

// Error says what could not be done with a file. It does not repeat a name that err has too.
func Error(doing, name string, err error) error {
	if failed, ok := errors.AsType[*fs.PathError](err); ok && failed.Path == name {
		err = failed.Err
	}
	return fmt.Errorf("%s %.300q: %w", doing, name, err)
}
