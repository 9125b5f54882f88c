package untar

import (
	"archive/tar"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/bobbin-run/bobbin/internal/relocate"
	"github.com/bobbin-run/bobbin/internal/resource"
)

// Bounds on one archive, beside the size of the cache.
const (
	maxDepth       = 100
	maxName        = 4096
	maxTreeEntries = 1_000_000
	maxTreeNames   = 128 * resource.MiB // all together, since they are held in memory
)

// A tree is a folder that a tar is being unpacked into.
//
// Its symbolic links may hold any text, as those of a system image do: they mean something only to a
// container, which they cannot take past its walls. The node follows none, since it writes only new
// files, in folders that it has made itself.
type tree struct {
	Options
	root *os.Root
	// folders remembers some of those that exist. fresh holds the names that the current layer has given, and their parents.
	folders, fresh map[string]bool

	entries     int
	size, names resource.Bytes
}

func (t *tree) tooLarge() error {
	return fmt.Errorf("it is larger than the node's whole cache of %v (retention.cache_size)", t.Limit)
}

func (t *tree) reserve(name string, size int64) error {
	if resource.Bytes(size) > t.Limit {
		return t.tooLarge()
	}
	t.size += resource.Footprint(size)
	if t.size > t.Limit {
		return t.tooLarge()
	}
	return t.count(name)
}

// count bounds the work and the memory of steps that may take no room on the disk.
func (t *tree) count(name string) error {
	t.entries++
	t.names += resource.Bytes(len(name))
	if t.entries > maxTreeEntries || t.names > maxTreeNames {
		return fmt.Errorf("it holds more than the limit of %d files and folders, or of %v of their names", maxTreeEntries, maxTreeNames)
	}
	return nil
}

func (t *tree) add(header *tar.Header, content io.Reader) error {
	if header.Typeflag == tar.TypeXGlobalHeader { // as git archive writes
		return nil
	}
	name, err := t.locate(header.Name)
	if err != nil {
		return err
	}
	if t.Layered {
		if done, err := t.makeWay(name, header); done || err != nil {
			return err
		}
	}
	if header.Typeflag == tar.TypeDir {
		return t.mkdir(name)
	}
	if err := cmp.Or(t.mkdir(path.Dir(name)), t.reserve(name, header.Size)); err != nil {
		return err
	}
	switch header.Typeflag {
	case tar.TypeReg, tar.TypeGNUSparse:
		return explain(name, t.write(name, header, content))
	case tar.TypeSymlink:
		return explain(name, t.root.Symlink(header.Linkname, name))
	case tar.TypeLink:
		return explain(name, t.link(name, header.Linkname))
	}
	return fmt.Errorf("its entry %.200q is not a file, a folder or a link", name)
}

// locate returns the clean name at which an entry goes.
func (t *tree) locate(given string) (string, error) {
	name := given
	if t.Layered {
		name = cmp.Or(strings.TrimLeft(name, "/"), ".")
	}
	if !filepath.IsLocal(name) || len(name) > maxName {
		return "", fmt.Errorf("its entry %.200q is not a place inside its folder", given)
	}
	name = path.Clean(name)
	if !t.Layered {
		return name, nil
	}
	dir, err := t.followLinks(path.Dir(name))
	return path.Join(dir, path.Base(name)), err
}

// isFolder reports whether name is a folder that no link leads to.
func (t *tree) isFolder(name string) bool {
	if name == "." || t.folders[name] {
		return true
	}
	if !t.isFolder(path.Dir(name)) {
		return false
	}
	info, err := t.root.Lstat(name)
	if err != nil || !info.IsDir() {
		return false
	}
	t.folders[strings.Clone(name)] = true // and not all of the longer name that it is part of
	return true
}

func (t *tree) mkdir(name string) error {
	switch {
	case strings.Count(name, "/") >= maxDepth:
		return fmt.Errorf("%.200q is nested deeper than the limit of %d folders", name, maxDepth)
	case t.isFolder(name):
		return nil
	}
	if err := cmp.Or(t.mkdir(path.Dir(name)), t.reserve(name, 0)); err != nil {
		return err
	}
	if err := t.root.Mkdir(name, 0o755); errors.Is(err, os.ErrExist) {
		return fmt.Errorf("%.200q is a link or a file, and other entries lie below it", name)
	} else if err != nil {
		return explain(name, err)
	}
	return explain(name, t.root.Chmod(name, 0o755)) // whatever the umask
}

func (t *tree) write(name string, header *tar.Header, content io.Reader) error {
	var edits relocate.Edits
	if !t.Layered {
		edits = relocate.Edits(header.PAXRecords[relocate.Record])
	}
	t.size += resource.Bytes(edits.Growth(t.Place))
	if t.size > t.Limit {
		return t.tooLarge()
	}
	mode := os.FileMode(0o444)
	if header.Mode&0o111 != 0 {
		mode = 0o555
	}
	f, err := t.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	if err := errors.Join(edits.Copy(f, content, t.Place), f.Chmod(mode), f.Close()); err != nil {
		return err
	}
	return t.root.Chtimes(name, header.ModTime, header.ModTime) // Python's bytecode counts only if its source has kept its time.
}

// link makes a hard link. It counts as a copy, as it does in the cache.
func (t *tree) link(name, target string) error {
	if source, err := t.locate(target); err == nil && t.isFolder(path.Dir(source)) {
		if info, err := t.root.Lstat(source); err == nil && !info.IsDir() {
			if err := t.reserve("", info.Size()); err != nil {
				return err
			}
			return t.root.Link(source, name)
		}
	}
	return fmt.Errorf("it is a hard link to %.200q, which is no earlier file of the archive", target)
}

// explain leaves out the name of the system call.
func explain(name string, err error) error {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		err = errno
	}
	switch {
	case err == nil:
		return nil
	case errors.Is(err, os.ErrExist):
		return fmt.Errorf("%.200q is given twice", name)
	}
	return fmt.Errorf("%.200q: %w", name, err)
}
