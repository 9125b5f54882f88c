package reusestore

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/bobbin-run/bobbin/internal/resource"
)

func keyOf(n int) string { return fmt.Sprintf("%064x", n) }

func TestTheLeastRecentlyUsedMakeWayButNotForTheirOwnRun(t *testing.T) {
	s := &Store{Dir: t.TempDir(), Quota: 4 * resource.MiB, MaxIdle: 100 * time.Hour}
	put := func(user string, n int, since time.Time) error {
		const size = 1<<20 - headerSize
		return s.Put(
			Result{
				User:     user,
				Key:      keyOf(n),
				Content:  strings.NewReader(strings.Repeat("x", size)),
				NoteSize: 1,
				Size:     size,
				Since:    since,
			},
		)
	}
	age := func(n int, d time.Duration) error {
		return os.Chtimes(filepath.Join(s.folder("ana"), keyOf(n)), time.Time{}, time.Now().Add(-d))
	}
	kept := func(user string) (all []int) {
		for n := range 8 {
			if s.Note(user, keyOf(n)) != nil {
				all = append(all, n)
			}
		}
		return all
	}
	began := time.Now().Add(-time.Minute)
	for n := range 4 {
		if err := errors.Join(put("ana", n, began), put("bo", n, began), age(n, time.Duration(10-n)*time.Hour)); err != nil {
			t.Fatal(err)
		}
	}
	s.Note("ana", keyOf(0))
	if err := put("ana", 4, began); err != nil || !slices.Equal(kept("ana"), []int{0, 3, 4}) || len(kept("bo")) != 4 {
		t.Errorf("after one more, ana keeps %v and bo %v (%v)", kept("ana"), kept("bo"), err)
	}
	if err := put("bo", 4, began); !errors.Is(err, ErrFull) || len(kept("bo")) != 4 {
		t.Errorf("a run that fills the quota by itself got %v, and keeps %v", err, kept("bo"))
	}
	if err := age(3, 101*time.Hour); err != nil || !slices.Equal(kept("ana"), []int{0, 4}) {
		t.Errorf("with one result too old, ana keeps %v (%v)", kept("ana"), err)
	}
}
