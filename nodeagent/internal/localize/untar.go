package localize

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/bobbin-run/bobbin/internal/protocol"
	"github.com/bobbin-run/bobbin/internal/relocate"
	"github.com/bobbin-run/bobbin/internal/resource"
	"github.com/bobbin-run/bobbin/nodeagent/internal/cache"
)

// Bounds on one archive, beside the size of the cache.
const (
	maxTreeEntries = 1_000_000
	maxTreeNames   = 128 * resource.MiB // all together, since they are held in memory
)

// A tree is a folder that a tar is being unpacked into.
//
// Its symbolic links may hold any text, as those of a system image do: they mean something only to a
// container, which they cannot take past its walls. The node follows none, since it writes only new
// files, in folders that it has made itself.
type tree struct {
	root    *os.Root
	place   string
	limit   resource.Bytes
	folders map[string]bool

	entries     int
	size, names resource.Bytes
}

// untar fills dir with files that every user can read, and none write. Containers will see it at place.
func untar(stream io.Reader, dir, place string, limit resource.Bytes) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	t := &tree{root: root, place: place, limit: limit, folders: map[string]bool{".": true}}
	// Headers alone could go on for ever. An honest tar is hardly larger than what it holds.
	bounded := &io.LimitedReader{R: stream, N: 2 * int64(limit)}
	entries := tar.NewReader(bounded)
	for {
		header, err := entries.Next()
		switch {
		case bounded.N == 0:
			return t.tooLarge()
		case errors.Is(err, io.EOF):
			return root.Chmod(".", 0o755)
		case err != nil && !errors.Is(err, tar.ErrInsecurePath): // Names are checked below, with better words.
			return fmt.Errorf("it is not a tar archive, or is damaged: %w", err)
		}
		if err := t.add(header, entries); err != nil {
			return err
		}
	}
}

func (t *tree) tooLarge() error {
	return fmt.Errorf("it is larger than the node's whole cache of %v (retention.cache_size)", t.limit)
}

func (t *tree) reserve(name string, size int64) error {
	if resource.Bytes(size) > t.limit {
		return t.tooLarge()
	}
	t.entries++
	t.size += cache.Footprint(size)
	t.names += resource.Bytes(len(name))
	switch {
	case t.size > t.limit:
		return t.tooLarge()
	case t.entries > maxTreeEntries || t.names > maxTreeNames:
		return fmt.Errorf("it holds more than the limit of %d files and folders, or of %v of their names", maxTreeEntries, maxTreeNames)
	}
	return nil
}

func inTree(name string) bool { return filepath.IsLocal(name) && len(name) <= protocol.MaxPath }

func (t *tree) add(header *tar.Header, content io.Reader) error {
	name := path.Clean(header.Name)
	switch {
	case header.Typeflag == tar.TypeXGlobalHeader: // as git archive writes
		return nil
	case !inTree(header.Name):
		return fmt.Errorf("its entry %.200q is not a place inside its folder", header.Name)
	case header.Typeflag == tar.TypeDir:
		return t.mkdir(name)
	}
	if err := t.mkdir(path.Dir(name)); err != nil {
		return err
	}
	if err := t.reserve(name, header.Size); err != nil {
		return err
	}
	switch header.Typeflag {
	case tar.TypeReg, tar.TypeGNUSparse:
		return explain(name, t.write(name, header, content))
	case tar.TypeSymlink:
		return explain(name, t.root.Symlink(header.Linkname, name))
	case tar.TypeLink:
		return explain(name, t.link(name, path.Clean(header.Linkname)))
	}
	return fmt.Errorf("its entry %.200q is not a file, a folder or a link", name)
}

func (t *tree) mkdir(name string) error {
	switch {
	case t.folders[name]:
		return nil
	case strings.Count(name, "/") >= maxDepth:
		return fmt.Errorf("%.200q is nested deeper than the limit of %d folders", name, maxDepth)
	}
	if err := t.mkdir(path.Dir(name)); err != nil {
		return err
	}
	if err := t.reserve(name, 0); err != nil {
		return err
	}
	if err := t.root.Mkdir(name, 0o755); errors.Is(err, os.ErrExist) {
		return fmt.Errorf("%.200q is a link or a file, and other entries lie below it", name)
	} else if err != nil {
		return explain(name, err)
	}
	t.folders[strings.Clone(name)] = true           // and not all of the longer name that it is part of
	return explain(name, t.root.Chmod(name, 0o755)) // whatever the umask
}

func (t *tree) write(name string, header *tar.Header, content io.Reader) error {
	edits := relocate.Edits(header.PAXRecords[relocate.Record])
	t.size += resource.Bytes(edits.Growth(t.place))
	if t.size > t.limit {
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
	if err := errors.Join(edits.Copy(f, content, t.place), f.Chmod(mode), f.Close()); err != nil {
		return err
	}
	return t.root.Chtimes(name, header.ModTime, header.ModTime) // Python's bytecode counts only if its source has kept its time.
}

// link makes a hard link. It counts as a copy, as it does in the cache.
func (t *tree) link(name, target string) error {
	if t.folders[path.Dir(target)] {
		if info, err := t.root.Lstat(target); err == nil && info.Mode().IsRegular() {
			if err := t.reserve("", info.Size()); err != nil {
				return err
			}
			return t.root.Link(target, name)
		}
	}
	return fmt.Errorf("it is a hard link to %.200q, which is no earlier file of the archive", target)
}
