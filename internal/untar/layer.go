package untar

import (
	"archive/tar"
	"fmt"
	"io/fs"
	"path"
	"strings"
)

// Names by which a layer removes what lower ones hold: one entry, or all in a folder.
const (
	whiteout       = ".wh."
	opaqueWhiteout = whiteout + whiteout + ".opq"
)

const maxLinks = 40 // on one path, as in Linux

// followLinks returns the folder that a container would reach by the name dir, with the tree as its root.
// So a layer can write to /bin where a lower one has made that a link to /usr/bin.
func (t *tree) followLinks(dir string) (string, error) {
	if t.folders[dir] {
		return dir, nil
	}
	at, rest := "/", strings.Split(dir, "/")
	for links := 0; len(rest) > 0; {
		parent := at
		at, rest = path.Join(at, rest[0]), rest[1:] // which stops at the root
		name := path.Join(".", at)
		if strings.Count(name, "/") >= maxDepth {
			return "", fmt.Errorf("%.200q is nested deeper than the limit of %d folders", dir, maxDepth)
		}
		if t.isFolder(name) {
			continue
		}
		target, err := t.root.Readlink(name)
		if err != nil {
			continue // It is missing or a file, which making the folder deals with.
		}
		links++
		if links > maxLinks {
			return "", fmt.Errorf("%.200q leads through more than %d links", dir, maxLinks)
		}
		if path.IsAbs(target) {
			parent = "/"
		}
		at, rest = parent, append(strings.Split(target, "/"), rest...)
	}
	return path.Join(".", at), nil
}

// makeWay removes what a layer's entry replaces or whites out. It reports whether that is all there is to do.
func (t *tree) makeWay(name string, header *tar.Header) (done bool, _ error) {
	dir, base := path.Dir(name), path.Base(name)
	for kept := dir; !t.fresh[kept]; kept = path.Dir(kept) {
		t.fresh[kept] = true
	}
	hidden, isWhiteout := strings.CutPrefix(base, whiteout)
	if !isWhiteout {
		t.fresh[name] = true
	}
	special := header.Typeflag == tar.TypeChar || header.Typeflag == tar.TypeBlock || header.Typeflag == tar.TypeFifo
	if special || isWhiteout || header.Typeflag == tar.TypeDir {
		if err := t.count(name); err != nil {
			return true, err
		}
	}
	switch {
	case base == opaqueWhiteout:
		return true, t.removeLower(dir)
	case isWhiteout && (hidden == "" || hidden == "." || hidden == ".."):
		return true, fmt.Errorf("its whiteout %.200q names nothing in its folder", name)
	case isWhiteout:
		return true, t.removeLower(path.Join(dir, hidden))
	case header.Typeflag == tar.TypeDir && t.isFolder(name):
		return true, nil
	}
	return special, t.remove(name) // A container has devices of its own, and a pipe on a read-only disk would join tenants.
}

// removeLower removes name and all below it, except what the current layer has given.
func (t *tree) removeLower(name string) error {
	if !t.fresh[name] {
		return t.remove(name)
	}
	if !t.isFolder(name) {
		return nil
	}
	entries, err := fs.ReadDir(t.root.FS(), name)
	for i := 0; err == nil && i < len(entries); i++ {
		if err = t.count(""); err == nil {
			err = t.removeLower(path.Join(name, entries[i].Name()))
		}
	}
	return err
}

func (t *tree) remove(name string) error {
	if !t.isFolder(path.Dir(name)) {
		return nil
	}
	if t.isFolder(name) {
		clear(t.folders)
	}
	return explain(name, t.root.RemoveAll(name))
}
