package logs

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/bobbin-run/bobbin/internal/ids"
	"github.com/bobbin-run/bobbin/internal/resource"
)

// A Sweeper keeps a store within its limits.
type Sweeper struct {
	Store
	// ended has the logs that can no longer grow, and so are measured only once.
	ended map[ids.Container]usage
}

// Expire removes the logs of containers that no longer live: those past MaxAge,
// and then the oldest until the store is within MaxSize. An application's folder
// goes once it is empty, unless the node holds the application and may need it.
// It returns how many containers' logs are left.
func (s *Sweeper) Expire(now time.Time, lives func(ids.Container) bool, holds func(ids.Application) bool) (kept int, err error) {
	names, err := fs.Glob(os.DirFS(s.Root), "application_*/container_*")
	kept = len(names)
	ended := make(map[ids.Container]usage, len(s.ended))
	var total resource.Bytes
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
		total += u.size
		if !grows {
			ended[id] = u
		}
	}
	s.ended = ended
	for _, u := range slices.SortedFunc(maps.Values(ended), func(a, b usage) int { return a.written.Compare(b.written) }) {
		if total > s.MaxSize || now.Sub(u.written) > s.MaxAge {
			err = errors.Join(err, os.RemoveAll(u.dir))
			total, kept = total-u.size, kept-1
		}
	}
	names, _ = fs.Glob(os.DirFS(s.Root), "application_*")
	for _, name := range names {
		if id, err := ids.ParseApplication(name); err == nil && !holds(id) {
			_ = os.Remove(filepath.Join(s.Root, name)) // It stays unless it is empty.
		}
	}
	return kept, err
}

type usage struct {
	dir     string
	size    resource.Bytes
	written time.Time
}

// measure passes over what it cannot read.
func measure(dir string) usage {
	u := usage{dir: dir}
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil {
			return nil
		}
		if info, err := entry.Info(); err == nil {
			u.size += resource.Bytes(info.Size())
			if info.ModTime().After(u.written) {
				u.written = info.ModTime()
			}
		}
		return nil
	})
	return u
}
