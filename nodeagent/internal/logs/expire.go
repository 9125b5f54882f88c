package logs

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/bobbin-run/bobbin/internal/evict"
	"github.com/bobbin-run/bobbin/internal/ids"
	"github.com/bobbin-run/bobbin/internal/resource"
	"github.com/bobbin-run/bobbin/nodeagent/internal/disk"
)

// userFile, in an application's folder, names its user. Logs without one count as those of one nameless user.
const userFile = "user"

// SetUser notes whose logs an application's are.
func (s Store) SetUser(id ids.Application, user string) error {
	dir := filepath.Join(s.Root, id.String())
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, userFile), []byte(user), 0o600)
}

// A Sweeper keeps a store within its limits. It is safe for concurrent use.
type Sweeper struct {
	Store

	mu sync.Mutex
	// ended has the logs that can no longer grow, and so are measured only once.
	ended map[ids.Container]usage
}

// A share is one user's logs.
type share struct {
	size  resource.Bytes // those of live containers included
	ended []usage        // oldest first
}

func (s *share) removeOldest() error {
	oldest := s.ended[0]
	s.size, s.ended = s.size-oldest.size, s.ended[1:]
	return os.RemoveAll(oldest.dir)
}

// Expire removes the logs of containers that no longer live: those past MaxAge, and then the
// heaviest user's oldest until the store is within MaxSize. An application's folder
// goes once it is empty, unless the node holds the application and may need it.
// It returns how many containers' logs are left.
func (s *Sweeper) Expire(now time.Time, lives func(ids.Container) bool, holds func(ids.Application) bool) (kept int, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	shares, kept := s.survey(lives)
	var items []evict.Item
	for user, share := range shares {
		for len(share.ended) > 0 && now.Sub(share.ended[0].written) > s.MaxAge {
			err, kept = errors.Join(err, share.removeOldest()), kept-1
		}
		live := share.size
		for _, u := range share.ended {
			live -= u.size
			items = append(items, evict.Item{User: user, Size: u.size, Remove: func() bool {
				err, kept = errors.Join(err, os.RemoveAll(u.dir)), kept-1
				return true
			}})
		}
		items = append(items, evict.Item{User: user, Size: live})
	}
	evict.Trim(items, s.MaxSize)
	s.removeEmptyFolders(holds)
	return kept, err
}

func (s *Sweeper) removeEmptyFolders(holds func(ids.Application) bool) {
	names, _ := fs.Glob(os.DirFS(s.Root), "application_*")
	for _, name := range names {
		if id, err := ids.ParseApplication(name); err != nil || holds(id) {
			continue
		}
		dir := filepath.Join(s.Root, name)
		if listing, _ := os.ReadDir(dir); len(listing) == 1 {
			_ = os.Remove(filepath.Join(dir, userFile)) // The one entry may be another.
		}
		_ = os.Remove(dir) // It stays unless it is empty.
	}
}

// Ended returns what each user's ended containers have left in the store.
func (s *Sweeper) Ended(lives func(ids.Container) bool) map[string]disk.Use {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.survey(lives)
	byUser := map[string]disk.Use{}
	for _, u := range s.ended {
		sum := byUser[u.user]
		byUser[u.user] = disk.Use{Size: sum.Size + u.size, Files: sum.Files + u.files}
	}
	return byUser
}

// Halve removes the older half, by size, of the logs of a user's ended containers, and at least one.
func (s *Sweeper) Halve(user string, lives func(ids.Container) bool) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	shares, _ := s.survey(lives)
	share := shares[user]
	if share == nil {
		return nil
	}
	for half := share.size / 2; len(share.ended) > 0 && share.size >= half; {
		err = errors.Join(err, share.removeOldest())
	}
	return err
}

// survey returns each user's logs, and the number of containers that have any.
func (s *Sweeper) survey(lives func(ids.Container) bool) (shares map[string]*share, count int) {
	names, _ := fs.Glob(os.DirFS(s.Root), "application_*/container_*") // The pattern is well formed.
	ended := make(map[ids.Container]usage, len(s.ended))
	shares = map[string]*share{}
	for _, name := range names {
		id, err := ids.ParseContainer(filepath.Base(name))
		if err != nil {
			continue
		}
		u, known := s.ended[id]
		grows := !known && lives(id) // Asked first, or the last bytes could be missed.
		if !known {
			u = measure(s.Dir(id))
		}
		if shares[u.user] == nil {
			shares[u.user] = &share{}
		}
		share := shares[u.user]
		share.size += u.size
		if !grows {
			ended[id], share.ended = u, append(share.ended, u)
		}
	}
	s.ended = ended
	for _, share := range shares {
		slices.SortFunc(share.ended, func(a, b usage) int { return a.written.Compare(b.written) })
	}
	return shares, len(names)
}

type usage struct {
	dir, user string
	files     int64
	size      resource.Bytes
	written   time.Time
}

// measure passes over what it cannot read.
func measure(dir string) usage {
	user, _ := os.ReadFile(filepath.Join(filepath.Dir(dir), userFile))
	u := usage{dir: dir, user: string(user)}
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil {
			return nil
		}
		if info, err := entry.Info(); err == nil {
			u.files++
			u.size += resource.Bytes(info.Size())
			if info.ModTime().After(u.written) {
				u.written = info.ModTime()
			}
		}
		return nil
	})
	return u
}
