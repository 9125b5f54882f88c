package environment

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/bobbin-run/bobbin/internal/atomicfile"
	"github.com/bobbin-run/bobbin/internal/retry"
	"github.com/bobbin-run/bobbin/internal/usercache"
)

// A store is a folder that any number of commands share:
//
//	records/KEY    what a folder was packed from, and into
//	pieces/DIGEST  the packs
//	venvs/KEY/     built from a job's requirements
//	locks/KEY      held by whoever makes KEY
//
// A modification time is that of the last use.
type store string

const (
	records, pieces, venvs, locks = "records", "pieces", "venvs", "locks"

	keepUnused = 30 * 24 * time.Hour
	// keepReplaced is how long the old pack of a changed folder stays, for commands that still use it.
	keepReplaced = time.Hour
)

func openStore() (store, error) {
	cache := usercache.Dir()
	if cache == "" {
		return "", errors.New("environments are packed into your cache folder, and you have none of your own: set XDG_CACHE_HOME")
	}
	s := store(filepath.Join(cache, "environments-v1"))
	for _, folder := range []string{records, pieces, venvs, locks} {
		if err := os.MkdirAll(s.path(folder, ""), 0o700); err != nil {
			return "", err
		}
	}
	return s, nil
}

func (s store) path(folder, name string) string { return filepath.Join(string(s), folder, name) }

func (s store) piece(digest string) string { return s.path(pieces, digest) }

func key(parts ...string) string {
	return fmt.Sprintf("%.16x", sha256.Sum256([]byte(strings.Join(parts, "\x00"))))
}

func touch(path string) error {
	now := time.Now()
	return os.Chtimes(path, now, now)
}

// lock waits until no other command is making the thing with this key.
func (s store) lock(ctx context.Context, key string) (unlock func(), err error) {
	file, err := os.OpenFile(s.path(locks, key), os.O_RDONLY|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	for range (retry.Backoff{First: time.Millisecond, Longest: 100 * time.Millisecond}).Tries(ctx) {
		// On a disk that has no locks, the work may be done twice.
		if err := unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB); !errors.Is(err, unix.EWOULDBLOCK) {
			_ = touch(file.Name()) // At worst it is swept early.
			return func() { _ = file.Close() }, nil
		}
	}
	return nil, errors.Join(context.Cause(ctx), file.Close())
}

// A record says that Sources gave the pack Digests while they had this Fingerprint.
type record struct {
	Sources     []source
	Fingerprint string
	Digests     []string
	Platform    string
	Warnings    []string
}

func (s store) readRecord(key string) (r record) {
	text, err := os.ReadFile(s.path(records, key))
	if err != nil || json.Unmarshal(text, &r) != nil {
		return record{}
	}
	return r
}

// current reports whether a record's pack is whole and up to date, and marks it as used.
func (s store) current(ctx context.Context, key string, r record) bool {
	for _, digest := range r.Digests {
		if touch(s.piece(digest)) != nil {
			return false
		}
	}
	if touch(s.path(records, key)) != nil || len(r.Digests) == 0 {
		return false
	}
	items, err := list(ctx, r.Sources...)
	return err == nil && fingerprint(items) == r.Fingerprint
}

// pack returns the pack of what is at path, and calls plan only if it must make one.
// Packs of different parts of it have different variants.
func (s store) pack(ctx context.Context, path, variant, what string, notes Notes, plan func() (*layout, error)) (*Environment, error) {
	target, err := filepath.EvalSymlinks(path)
	if err != nil {
		return nil, err
	}
	key := key(path, target+variant)
	unlock, err := s.lock(ctx, key)
	if err != nil {
		return nil, err
	}
	defer unlock()
	r := s.readRecord(key)
	if !s.current(ctx, key, r) {
		notes.Printf("Packing %s", what)
		if r, err = s.make(ctx, key, plan); err != nil {
			return nil, fmt.Errorf("pack %s: %w", what, err)
		}
		s.sweep()
	}
	for _, warning := range r.Warnings {
		notes.Printf("%s", warning)
	}
	return &Environment{Platform: r.Platform, digests: r.Digests, store: s}, nil
}

func (s store) make(ctx context.Context, key string, plan func() (*layout, error)) (record, error) {
	l, err := plan()
	if err != nil {
		return record{}, err
	}
	// The fingerprint is older than the contents, so a change while they are read makes the record stale.
	r := record{Sources: l.sources, Fingerprint: fingerprint(l.found), Platform: l.platform, Warnings: editableInstalls(l.found)}
	if r.Digests, err = l.write(ctx, s.path(pieces, "")); err != nil {
		return r, err
	}
	text, err := json.Marshal(r)
	if err != nil {
		return r, err
	}
	return r, atomicfile.Write(s.path(records, key), text)
}

// sweep removes what has long been unused. What it cannot remove is left for the next time.
func (s store) sweep() {
	each := func(folder string, visit func(name string, idle time.Duration) (remove bool)) {
		listing, _ := os.ReadDir(s.path(folder, ""))
		for _, entry := range listing {
			if info, err := entry.Info(); err == nil && visit(entry.Name(), time.Since(info.ModTime())) {
				_ = os.RemoveAll(s.path(folder, entry.Name()))
			}
		}
	}
	for _, folder := range []string{records, venvs, locks} {
		each(folder, func(_ string, idle time.Duration) bool { return idle > keepUnused })
	}
	needed := map[string]bool{}
	each(records, func(name string, _ time.Duration) bool {
		for _, digest := range s.readRecord(name).Digests {
			needed[digest] = true
		}
		return false
	})
	each(pieces, func(name string, idle time.Duration) bool { return !needed[name] && idle > keepReplaced })
}
