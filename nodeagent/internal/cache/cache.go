// Package cache keeps folders that are costly to make, within a bound on their
// size. It knows nothing of what they hold.
//
// Any number of processes may share a cache. All that they agree on is in the
// file system:
//
//	NAME/           an entry; whoever uses it holds a shared lock on this folder
//	NAME/data/      what was built; it never changes
//	NAME/manifest   the size, time and checksum of each file
//	NAME/listing    for a tree, whose manifest is empty: the size and time of each file
//	NAME/size       for a tree, the disk that it takes
//	NAME/user       the user whom it counts against: the one for whom it was built
//	NAME.lock       locked by the one process that builds or discards NAME
//	tmp-*/          an entry that is being built or removed
//
// An entry appears and disappears by a rename, so it is whole or absent. The
// modification time of its folder is that of its last use.
package cache

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/bobbin-run/bobbin/internal/resource"
	"github.com/bobbin-run/bobbin/internal/tempdir"
	"github.com/bobbin-run/bobbin/nodeagent/internal/disk"
)

const (
	// format names the folder that holds the entries, so that versions with different layouts can share a cache.
	format     = "v1"
	dataDir    = "data"
	userFile   = "user"
	lockSuffix = ".lock"
	tempPrefix = "tmp-"
)

// A Cache is one process's view of a cache folder. It is safe for concurrent use.
type Cache struct {
	dir   string
	limit resource.Bytes

	mu       sync.Mutex
	building map[string]chan struct{} // closed when the name is free again
	verified map[string]bool
}

// Open creates the cache in dir if need be.
func Open(dir string, limit resource.Bytes) (*Cache, error) {
	c := &Cache{dir: filepath.Join(dir, format), limit: limit, building: map[string]chan struct{}{}, verified: map[string]bool{}}
	return c, errors.Join(disk.MkdirTraversable(dir), disk.MkdirTraversable(c.dir))
}

// Limit is the size that the cache is trimmed to.
func (c *Cache) Limit() resource.Bytes { return c.limit }

// An Entry is a folder that no process evicts until it is released.
type Entry struct {
	Name string
	// Dir holds what was built. Nothing may write to it.
	Dir  string
	lock *os.File
}

// Release ends the use of the entry.
func (e *Entry) Release() { disk.Unlock(e.lock) }

// Get returns the entry called name. If that is missing or damaged, one of all
// the callers in all processes fills an empty folder with build, and the others wait.
func (c *Cache) Get(ctx context.Context, name, user string, build func(dir string) error) (*Entry, error) {
	return c.get(ctx, name, user, build, writeManifest)
}

// GetTree is [Cache.Get] for an entry that may hold links, and too many files to look
// at on each use. Only [Cache.Verify] finds damage to it.
func (c *Cache) GetTree(ctx context.Context, name, user string, build func(dir string) error) (*Entry, error) {
	return c.get(ctx, name, user, build, writeListing)
}

// Dir is the [Entry.Dir] that the entry called name has, or will have.
func (c *Cache) Dir(name string) string { return filepath.Join(c.path(name), dataDir) }

func (c *Cache) get(ctx context.Context, name, user string, build, describe func(dir string) error) (*Entry, error) {
	if entry, err := c.Pin(name); err == nil {
		return entry, nil
	}
	unlock, err := c.lockName(ctx, name)
	if err != nil {
		return nil, err
	}
	defer unlock()
	if entry, err := c.pinOrDiscard(ctx, name); entry != nil || err != nil {
		return entry, err
	}
	entry, err := c.build(name, user, build, describe)
	if err == nil {
		c.Trim()
	}
	return entry, err
}

// pinOrDiscard returns a whole entry, or leaves its name free for a new one.
func (c *Cache) pinOrDiscard(ctx context.Context, name string) (*Entry, error) {
	// An eviction goes by the name, so one that is under way would remove the new entry.
	if lock, err := awaitLock(ctx, c.path(name), os.O_RDONLY, false); err == nil {
		defer disk.Unlock(lock)
	} else if ctx.Err() != nil {
		return nil, err
	}
	if entry, err := c.Pin(name); err == nil {
		return entry, nil
	}
	// Those who still use a damaged entry keep it, under a name that Trim removes later.
	if err := os.Rename(c.path(name), c.tempPath()); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("discard a damaged cache entry: %w", err)
	}
	return nil, nil
}

// Pin returns an entry that exists and looks whole. It reads none of its data.
func (c *Cache) Pin(name string) (*Entry, error) {
	path := c.path(name)
	lock, err := lockPath(path, os.O_RDONLY, false)
	if err != nil {
		return nil, err
	}
	if err := check(path, false); err != nil {
		disk.Unlock(lock)
		return nil, err
	}
	now := time.Now()
	_ = os.Chtimes(path, now, now) // At worst it is evicted early.
	return &Entry{Name: name, Dir: filepath.Join(path, dataDir), lock: lock}, nil
}

// Verify compares an entry with its checksums, and has the next Get build it anew
// if they differ. Call it when a user of the entry has failed. Each process
// reads an entry in this way only once.
func (c *Cache) Verify(e *Entry) {
	c.mu.Lock()
	done := c.verified[e.Name]
	c.verified[e.Name] = true
	c.mu.Unlock()
	path := c.path(e.Name)
	if !done && (errors.Is(check(path, true), errDamaged) || errors.Is(checkListing(path), errDamaged)) {
		_ = os.Remove(filepath.Join(path, manifestFile)) // A cache that cannot be written cannot be healed.
	}
}

func (c *Cache) build(name, user string, build, describe func(dir string) error) (entry *Entry, err error) {
	temp := c.tempPath()
	defer func() {
		if err != nil {
			_ = tempdir.RemoveAll(temp) // Trim tries again.
		}
	}()
	if err := disk.MkdirTraversable(temp); err != nil {
		return nil, err
	}
	lock, err := lockPath(temp, os.O_RDONLY, false) // The lock stays with the folder when it is renamed.
	if err != nil {
		return nil, err
	}
	data := filepath.Join(temp, dataDir)
	for _, step := range []func() error{
		func() error { return os.Mkdir(data, 0o700) },
		func() error { return build(data) },
		func() error { return os.WriteFile(filepath.Join(temp, userFile), []byte(user), 0o600) },
		func() error { return describe(temp) },
		func() error { return os.Rename(temp, c.path(name)) },
	} {
		if err := step(); err != nil {
			disk.Unlock(lock)
			return nil, err
		}
	}
	return &Entry{Name: name, Dir: c.Dir(name), lock: lock}, nil
}

func (c *Cache) path(name string) string { return filepath.Join(c.dir, name) }

func (c *Cache) tempPath() string { return c.path(tempPrefix + rand.Text()) }
