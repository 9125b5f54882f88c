package cache

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/bobbin-run/bobbin/internal/evict"
	"github.com/bobbin-run/bobbin/internal/resource"
	"github.com/bobbin-run/bobbin/internal/tempdir"
	"github.com/bobbin-run/bobbin/nodeagent/internal/disk"
)

// lockDelay is how old an unlocked temporary folder must be to count as abandoned.
// A younger one may have just been made, by a process that is about to lock it.
const lockDelay = time.Minute

// Trim evicts entries that nobody uses until the cache is within its limit: the least recently used
// of the user who has the most. It also removes what dead processes have left. Whatever it cannot
// remove is left for the next time.
func (c *Cache) Trim() {
	type candidate struct {
		name string
		used time.Time
		size resource.Bytes
	}
	var entries []candidate
	listing, _ := os.ReadDir(c.dir)
	for _, item := range listing {
		info, err := item.Info()
		switch name := item.Name(); {
		case err != nil:
		case strings.HasPrefix(name, tempPrefix), strings.HasSuffix(name, lockSuffix):
			if time.Since(info.ModTime()) > lockDelay {
				c.evict(name)
			}
		default:
			m, err := readManifest(c.path(name), manifestFile)
			if err == nil || !c.evict(name) {
				entries = append(entries, candidate{name, info.ModTime(), m.size() + treeSize(c.path(name))})
			}
		}
	}
	slices.SortFunc(entries, func(a, b candidate) int { return a.used.Compare(b.used) })
	items := make([]evict.Item, len(entries))
	for i, entry := range entries {
		user, _ := os.ReadFile(filepath.Join(c.path(entry.name), userFile)) // Entries with no user count as one user's.
		items[i] = evict.Item{User: string(user), Size: entry.size, Remove: func() bool { return c.evict(entry.name) }}
	}
	evict.Trim(items, c.limit)
}

func (c *Cache) evict(name string) bool {
	lock, err := lockPath(c.path(name), os.O_RDONLY, true)
	if err != nil {
		return false
	}
	defer disk.Unlock(lock)
	doomed := c.tempPath()
	return os.Rename(c.path(name), doomed) == nil && tempdir.RemoveAll(doomed) == nil
}
