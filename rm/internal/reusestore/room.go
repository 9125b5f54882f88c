package reusestore

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/bobbin-run/bobbin/internal/resource"
)

const (
	unfinishedPrefix = "tmp-"
	// abandonedAfter is the age at which an unfinished file must be that of a process that died.
	abandonedAfter = time.Hour
	// recountAfter is how long a count of a user's results is trusted, since other processes may add some.
	recountAfter = time.Minute
)

// ErrFull refuses a result for which nothing can make way.
var ErrFull = errors.New("there is no room to keep the result (limits.cache_per_user)")

// An account is about how much one user keeps.
type account struct {
	sync.Mutex
	stored, arriving resource.Bytes
	counted          time.Time
	// fullSince is the latest time before which nothing was left to evict.
	fullSince time.Time
}

func (s *Store) account(dir string) *account {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.users == nil {
		s.users = map[string]*account{}
	}
	if s.users[dir] == nil {
		s.users[dir] = &account{}
	}
	return s.users[dir]
}

type entry struct {
	path string
	size resource.Bytes
	used time.Time
}

// scan removes what has expired, and lists the other results, least recently used first.
func (s *Store) scan(dir string) (entries []entry, total resource.Bytes) {
	listing, _ := os.ReadDir(dir) // What cannot be listed cannot be read either.
	for _, file := range listing {
		info, err := file.Info()
		if err != nil {
			continue
		}
		e := entry{filepath.Join(dir, file.Name()), resource.Footprint(info.Size()), info.ModTime()}
		unfinished := strings.HasPrefix(file.Name(), unfinishedPrefix)
		if idle := time.Since(e.used); idle > s.MaxIdle && !unfinished || idle > abandonedAfter && unfinished {
			_ = os.Remove(e.path) // The next scan tries again.
		} else if !unfinished {
			entries, total = append(entries, e), total+e.size
		}
	}
	slices.SortFunc(entries, func(a, b entry) int { return a.used.Compare(b.used) })
	return entries, total
}

// spareDisk is how much more the disk can take. It leaves a tenth, up to 10 GiB, to what cannot be computed again.
func (s *Store) spareDisk() resource.Bytes {
	var disk unix.Statfs_t
	if unix.Statfs(s.Dir, &disk) != nil {
		return 0
	}
	block := resource.Bytes(disk.Bsize)
	return resource.Bytes(disk.Bavail)*block - min(resource.Bytes(disk.Blocks)*block/10, 10*resource.GiB)
}

// makeRoom evicts a user's results that were last used before since, until size fits. Call done once it is stored, or is not.
func (s *Store) makeRoom(dir string, size resource.Bytes, since time.Time) (done func(stored bool), _ error) {
	a := s.account(dir)
	a.Lock()
	defer a.Unlock()
	lacking := func() resource.Bytes { return a.arriving + size - min(s.Quota-a.stored, s.spareDisk()) }
	if size > s.Quota {
		return nil, ErrFull
	}
	if time.Since(a.counted) > recountAfter || lacking() > 0 && since.After(a.fullSince) {
		var entries []entry
		entries, a.stored = s.scan(dir)
		a.counted = time.Now()
		if excess := lacking(); excess > 0 {
			// It frees more than is needed, so that the next result does not take another scan.
			for goal := a.stored - excess - s.Quota/10; len(entries) > 0 && a.stored > goal; entries = entries[1:] {
				if !entries[0].used.Before(since) {
					a.fullSince = since
					break
				}
				_ = os.Remove(entries[0].path) // The next scan counts it again if that fails.
				a.stored -= entries[0].size
			}
		}
	}
	if lacking() > 0 {
		return nil, ErrFull
	}
	a.arriving += size
	return func(stored bool) {
		a.Lock()
		defer a.Unlock()
		a.arriving -= size
		if stored {
			a.stored += size
		}
	}, nil
}

// Sweep removes every user's results that have expired.
func (s *Store) Sweep() {
	folders, _ := os.ReadDir(s.Dir) // There is none until a result is kept.
	for _, folder := range folders {
		s.scan(filepath.Join(s.Dir, folder.Name()))
	}
}

// A Job is the results that applications of one name have computed.
type Job struct {
	Name     string
	Results  int64
	Size     resource.Bytes
	LastUsed time.Time
}

// List returns a user's results, the most recently used first.
func (s *Store) List(user string) []Job {
	return s.visit(user, func(string, string) bool { return true })
}

// Clear removes a user's results of the jobs that are chosen, and returns them.
func (s *Store) Clear(user string, chosen func(job string) bool) (removed []Job, err error) {
	a := s.account(s.folder(user))
	a.Lock()
	defer a.Unlock()
	a.counted = time.Time{}
	removed = s.visit(user, func(job, path string) bool {
		if !chosen(job) {
			return false
		}
		if failure := os.Remove(path); failure != nil && !errors.Is(failure, os.ErrNotExist) {
			err = failure
		}
		return true
	})
	return removed, err
}

// visit adds up the results for which count reports true. A damaged one has no job's name.
func (s *Store) visit(user string, count func(job, path string) bool) []Job {
	jobs := map[string]Job{}
	entries, _ := s.scan(s.folder(user))
	for _, e := range entries {
		name := ""
		if file, h, err := open(e.path); err == nil {
			file.Close()
			name = strings.ToValidUTF8(text(h.Job[:]), "")
		}
		if count(name, e.path) {
			jobs[name] = Job{name, jobs[name].Results + 1, jobs[name].Size + e.size, e.used}
		}
	}
	return slices.SortedFunc(maps.Values(jobs), func(a, b Job) int { return b.LastUsed.Compare(a.LastUsed) })
}
