package environment

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// maxItems is a node's bound on the files and folders of an archive, less room for bytecode.
const maxItems = 500_000

// A source is a file or a folder of this machine that goes into a pack.
type source struct {
	From, To string
	// Skip holds patterns for paths below From.
	Skip []string `json:",omitempty"`
	// Watched means that it is not packed, though the pack depends on it.
	Watched bool `json:",omitempty"`
}

// An item is a file, folder or link of a pack.
type item struct {
	name string
	// from and info are unset for an item that is made up. That is a link, or else a program or a file that holds text.
	from    string
	info    fs.FileInfo
	link    string
	text    string
	program bool
	watched bool
}

func (i item) isFile() bool { return i.info != nil && i.info.Mode().IsRegular() && !i.watched }

// A layout is all that goes into a pack.
type layout struct {
	platform string
	sources  []source
	found    []item // in the sources
	madeUp   []item
	// homes are the names under which the files may know their folder. movable picks those files that are searched for them.
	homes   []string
	movable func(name string) bool
	// python compiles the bytecode, unless it is nil.
	python *interpreter
}

func (l *layout) add(ctx context.Context, sources ...source) error {
	items, err := list(ctx, sources...)
	l.sources, l.found = append(l.sources, sources...), append(l.found, items...)
	return err
}

func homesOf(dir string) []string {
	if target, err := filepath.EvalSymlinks(dir); err == nil && target != dir {
		return []string{dir, target}
	}
	return []string{dir}
}

// A lister finds the items of sources. It leaves out bytecode, which comes and goes as programs run.
type lister struct {
	ctx   context.Context
	items []item
	source
	root string // From, without links
}

func list(ctx context.Context, sources ...source) ([]item, error) {
	l := lister{ctx: ctx}
	for _, s := range sources {
		root, err := filepath.EvalSymlinks(s.From)
		if err != nil {
			return nil, err
		}
		info, err := os.Stat(root)
		if err != nil {
			return nil, err
		}
		l.source, l.root = s, root
		if err := l.visit(root, ".", info, nil); err != nil {
			return nil, err
		}
	}
	return l.items, nil
}

// visit adds what is at from, which has the path below in its source.
func (l *lister) visit(from, below string, info fs.FileInfo, above []fs.FileInfo) error {
	found := item{name: path.Join(l.To, below), from: from, info: info, watched: l.Watched}
	switch {
	case len(l.items) >= maxItems:
		return fmt.Errorf("it holds more than the limit of %d files and folders", maxItems)
	case info.Mode().Type() == fs.ModeSymlink:
		return l.visitLink(found, below, above)
	case info.Mode().IsRegular():
		l.items = append(l.items, found)
		return nil
	case !info.IsDir(): // a socket or a pipe, which means nothing elsewhere
		return nil
	case slices.ContainsFunc(above, func(folder fs.FileInfo) bool { return os.SameFile(folder, info) }):
		return fmt.Errorf("%s is reached again through a link below it", from)
	case l.ctx.Err() != nil:
		return context.Cause(l.ctx)
	}
	l.items = append(l.items, found)
	entries, err := os.ReadDir(from)
	if err != nil {
		return err
	}
	above = append(above, info)
	for _, entry := range entries {
		next := path.Join(below, entry.Name())
		if entry.Name() == bytecodeFolder || l.skips(next) {
			continue
		}
		info, err := entry.Info()
		if err == nil {
			err = l.visit(filepath.Join(from, entry.Name()), next, info, above)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (l *lister) skips(below string) bool {
	return slices.ContainsFunc(l.Skip, func(pattern string) bool {
		matched, _ := path.Match(pattern, below) // The patterns are well formed.
		return matched
	})
}

// visitLink keeps a link that stays in the source, and follows one that leaves it.
func (l *lister) visitLink(found item, below string, above []fs.FileInfo) (err error) {
	if found.link, err = os.Readlink(found.from); err != nil {
		return err
	}
	if !path.IsAbs(found.link) && filepath.IsLocal(path.Join(path.Dir(below), found.link)) {
		l.items = append(l.items, found)
		return nil
	}
	target, err := filepath.EvalSymlinks(found.from)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	if inside, ok := strings.CutPrefix(target, l.root+"/"); ok {
		found.link, err = filepath.Rel(path.Dir(below), inside)
		l.items = append(l.items, found)
		return err
	}
	info, err := os.Stat(target)
	if err != nil {
		return err
	}
	return l.visit(target, below, info, above)
}

// fingerprint changes when a file is added, removed, replaced or written.
func fingerprint(items []item) string {
	hash := sha256.New()
	for _, i := range items {
		fmt.Fprint(hash, i.name, "\x00", i.link, "\x00", uint32(i.info.Mode()), "\n")
		if i.info.Mode().IsRegular() {
			fmt.Fprintln(hash, i.info.Size(), i.info.ModTime().UnixNano(), i.info.Sys().(*syscall.Stat_t).Ino)
		}
	}
	return fmt.Sprintf("%x", hash.Sum(nil))
}
