package cache

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/bobbin-run/bobbin/internal/resource"
)

const entrySize = 100 * resource.KiB

// A user is one process's view of a cache: file locks are per descriptor, so two
// of them in one test meet just as two processes do.
type user struct {
	*Cache
	t      *testing.T
	builds *atomic.Int64
}

// users share a cache with room for two entries.
func users(t *testing.T, n int) (all []user) {
	dir, builds := t.TempDir(), new(atomic.Int64)
	for range n {
		c, err := Open(dir, 5*entrySize/2)
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, user{c, t, builds})
	}
	return all
}

func content(name string) []byte { return bytes.Repeat([]byte(name), int(entrySize)/len(name)) }

func (u user) get(name string) *Entry { return u.getFor("ana", name) }

func (u user) getFor(owner, name string) *Entry {
	entry, err := u.Get(u.t.Context(), name, owner, func(dir string) error {
		u.builds.Add(1)
		return os.WriteFile(filepath.Join(dir, "f"), content(name), 0o600)
	})
	if err != nil {
		panic(err)
	}
	return entry
}

func (u user) verify(e *Entry) {
	if data, err := os.ReadFile(filepath.Join(e.Dir, "f")); !bytes.Equal(data, content(e.Name)) {
		u.t.Errorf("%s holds %.20q: %v", e.Name, data, err)
	}
}

func (u user) wantListing(want ...string) {
	u.t.Helper()
	listing, _ := os.ReadDir(u.dir)
	var got []string
	for _, item := range listing {
		got = append(got, item.Name())
	}
	if !slices.Equal(got, want) {
		u.t.Errorf("the cache holds %q, want %q", got, want)
	}
}

func (u user) age(name string, by time.Duration) {
	if err := os.Chtimes(u.path(name), time.Time{}, time.Now().Add(-by)); err != nil {
		u.t.Fatal(err)
	}
}

func TestOneBuildsAndTheOthersWait(t *testing.T) {
	all := users(t, 3)
	var callers sync.WaitGroup
	for i := range 12 {
		callers.Go(func() {
			entry := all[i%3].get("a")
			defer entry.Release()
			all[0].verify(entry)
		})
	}
	callers.Wait()
	if n := all[0].builds.Load(); n != 1 {
		t.Errorf("built %d times", n)
	}
	all[0].wantListing("a")
}

func TestWaitCanBeCancelledAndFailureLeavesNothing(t *testing.T) {
	all, broken := users(t, 2), errors.New("broken")
	_, err := all[0].Get(t.Context(), "a", "ana", func(string) error {
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		for _, u := range all {
			if _, err := u.Get(ctx, "a", "ana", nil); !errors.Is(err, context.Canceled) {
				t.Errorf("a cancelled wait returned %v", err)
			}
		}
		return broken
	})
	if !errors.Is(err, broken) {
		t.Errorf("got %v", err)
	}
	all[0].wantListing()
}

func TestEvictsTheLeastRecentThatNobodyUses(t *testing.T) {
	all := users(t, 2)
	u, other := all[0], all[1]
	held := other.get("held")
	u.get("old").Release()
	u.age("held", 2*time.Hour)
	u.get("new").Release()
	u.wantListing("held", "new")
	other.verify(held)
	held.Release()

	u.age("new", time.Hour)
	u.get("held").Release() // Using it makes it recent.
	u.get("next").Release()
	u.wantListing("held", "next")
}

func TestTheHeaviestUserLosesEntriesFirst(t *testing.T) {
	u := users(t, 1)[0]
	u.getFor("bo", "oldest").Release()
	u.age("oldest", time.Hour)
	u.getFor("ana", "first").Release()
	u.getFor("ana", "second").Release()
	u.wantListing("oldest", "second")
}

func TestEntriesInUseSurviveChurn(t *testing.T) {
	var callers sync.WaitGroup
	for i, u := range users(t, 4) {
		callers.Go(func() {
			random := rand.New(rand.NewPCG(1, uint64(i)))
			for range 40 {
				entry := u.get(fmt.Sprint("e", random.IntN(5)))
				u.Trim()
				u.verify(entry)
				entry.Release()
			}
		})
	}
	callers.Wait()
}

func TestGetWaitsForAnEviction(t *testing.T) {
	u := users(t, 1)[0]
	u.get("a").Release()
	evicting, err := lockPath(u.path("a"), os.O_RDONLY, true)
	if err != nil {
		t.Fatal(err)
	}
	defer evicting.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if _, err := u.Get(ctx, "a", "ana", func(string) error { return nil }); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("Get put a new entry where the eviction is about to remove one: %v", err)
	}
	if err := os.RemoveAll(u.path("a")); err != nil {
		t.Fatal(err)
	}
	entry := u.get("a")
	defer entry.Release()
	u.verify(entry)
}

func TestDamageHeals(t *testing.T) {
	for name, damage := range map[string]func(u user, e *Entry, file string) error{
		"cut short": func(_ user, _ *Entry, file string) error { return os.Truncate(file, 10) },
		"missing":   func(_ user, _ *Entry, file string) error { return os.Remove(file) },
		"blank manifest": func(_ user, e *Entry, _ string) error {
			return os.Truncate(filepath.Join(e.Dir, "..", manifestFile), 0)
		},
		"silently changed": func(u user, e *Entry, file string) error {
			info, err := os.Stat(file)
			if err != nil {
				return err
			}
			defer u.Verify(e)
			return errors.Join(os.WriteFile(file, content("b"), 0o600), os.Chtimes(file, time.Time{}, info.ModTime()))
		},
	} {
		t.Run(name, func(t *testing.T) {
			u := users(t, 1)[0]
			damaged := u.get("a")
			defer damaged.Release()
			if err := damage(u, damaged, filepath.Join(damaged.Dir, "f")); err != nil {
				t.Fatal(err)
			}
			healed := u.get("a")
			defer healed.Release()
			u.verify(healed)
		})
	}
}

func TestTrimRemovesWhatTheDeadLeft(t *testing.T) {
	u := users(t, 1)[0]
	if err := errors.Join(
		os.Mkdir(u.path("tmp-old"), 0o700), os.Mkdir(u.path("tmp-young"), 0o700), os.WriteFile(u.path("a.lock"), nil, 0o600),
	); err != nil {
		t.Fatal(err)
	}
	u.age("tmp-old", time.Hour)
	u.age("a.lock", time.Hour)
	u.Trim()
	u.wantListing("tmp-young")
}
