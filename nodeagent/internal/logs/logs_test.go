package logs

import (
	"errors"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bobbin-run/bobbin/internal/ids"
	"github.com/bobbin-run/bobbin/internal/resource"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

func container(application int64) ids.Container {
	return ids.Container{Application: ids.Application{Number: application}}
}

func write(t *testing.T, s Store, id ids.Container, text string) string {
	path := filepath.Join(s.Dir(id), "stdout")
	if err := errors.Join(os.MkdirAll(s.Dir(id), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestPages(t *testing.T) {
	s := Store{Root: t.TempDir()}
	write(t, s, container(1), "0123456789")
	for _, test := range []struct {
		offset, limit int64
		data          string
		next          int64
		complete      bool
	}{
		{0, 0, "0123456789", 10, true},
		{2, 3, "234", 5, false},
		{-3, 0, "789", 10, true},
		{math.MinInt64, 1, "0", 1, false},
		{50, math.MaxInt64, "", 50, true},
	} {
		wanted := &pb.LogRange{Stream: pb.LogStream_LOG_STREAM_STDOUT, Offset: test.offset, Limit: test.limit, Wait: true}
		page, err := s.Read(t.Context(), container(1), wanted, nil)
		if err != nil || string(page.Data) != test.data || page.NextOffset != test.next || page.Complete != test.complete {
			t.Errorf("%+v: got %v, %v", test, page, err)
		}
	}
}

func TestFollow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, ended := Store{Root: t.TempDir()}, make(chan struct{})
		follow := func(offset int64, meanwhile func(), data string, complete bool) {
			t.Helper()
			time.AfterFunc(time.Second, meanwhile)
			wanted := &pb.LogRange{Stream: pb.LogStream_LOG_STREAM_STDOUT, Offset: offset, Wait: true}
			page, err := s.Read(t.Context(), container(1), wanted, ended)
			if err != nil || string(page.Data) != data || page.Complete != complete {
				t.Errorf("got %v, %v", page, err)
			}
		}
		follow(0, func() {}, "", false)
		follow(0, func() { write(t, s, container(1), "first") }, "first", false)
		follow(5, func() { close(ended) }, "", true)
	})
}

func TestExpire(t *testing.T) {
	s, now := Sweeper{Store: Store{Root: t.TempDir(), MaxAge: 10 * time.Hour, MaxSize: resource.GiB}}, time.Now()
	for application, age := range map[int64]time.Duration{1: 20, 2: 20, 3: 5, 4: 1} {
		for path := write(t, s.Store, container(application), strings.Repeat("x", 1<<20)); path != s.Root; path = filepath.Dir(path) {
			if err := os.Chtimes(path, now, now.Add(-age*time.Hour)); err != nil {
				t.Fatal(err)
			}
		}
	}
	expire := func(want string) {
		t.Helper()
		isLive := func(id ids.Container) bool { return id == container(1) }
		holds := func(id ids.Application) bool { return id.Number <= 2 }
		kept, err := s.Expire(now, isLive, holds)
		listing, _ := filepath.Glob(filepath.Join(s.Root, "*", "*"))
		got := ""
		for _, dir := range listing {
			got += strings.TrimPrefix(filepath.Base(filepath.Dir(dir)), "application_0_000")
		}
		if err != nil || got != want || kept != len(want) {
			t.Errorf("applications %s are left, counted as %d, want %s: %v", got, kept, want, err)
		}
	}
	expire("134")
	s.MaxSize = 5 * resource.MiB / 2
	expire("14")
	if listing, _ := os.ReadDir(s.Root); len(listing) != 3 {
		t.Errorf("want the folders with logs, and the empty one that is held: %v", listing)
	}
}

func TestTheHeaviestUsersLogsExpireFirst(t *testing.T) {
	s := Sweeper{Store: Store{Root: t.TempDir(), MaxAge: time.Hour, MaxSize: 7 * resource.MiB / 2}}
	for i, user := range []string{"ana", "bo", "bo", "bo"} {
		id := container(int64(i + 1))
		write(t, s.Store, id, strings.Repeat("x", 1<<20))
		if err := s.SetUser(id.Application, user); err != nil {
			t.Fatal(err)
		}
	}
	var live ids.Container
	expire := func(want int) {
		t.Helper()
		_, err := s.Expire(time.Now(), func(id ids.Container) bool { return id == live }, func(ids.Application) bool { return false })
		left, _ := os.ReadDir(s.Root)
		_, anasErr := os.Stat(s.Dir(container(1)))
		if err != nil || anasErr != nil || len(left) != want {
			t.Errorf("%v are left, want ana's among %d: %v", left, want, err)
		}
	}
	expire(3)

	live = container(5)
	write(t, s.Store, live, strings.Repeat("x", 8<<20))
	if err := s.SetUser(live.Application, "bo"); err != nil {
		t.Fatal(err)
	}
	expire(2)
}
