package audit

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/bobbin-run/bobbin/internal/ids"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/rm/internal/state"
)

const limit = 20_000

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A cluster is a store that counts its commits, and a folder for its ResourceManagers' files.
type cluster struct {
	state.Store
	t       *testing.T
	dir     string
	commits atomic.Int64
	down    atomic.Bool
}

func withCluster(t *testing.T, test func(*testing.T, *cluster)) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		store, err := state.OpenFile(filepath.Join(dir, "state.db"), false)
		check(t, err)
		t.Cleanup(func() { store.Close() })
		test(t, &cluster{Store: store, t: t, dir: dir})
	})
}

func (c *cluster) Commit(writes ...state.Write) error {
	if c.down.Load() {
		return errors.New("the store is down")
	}
	c.commits.Add(1)
	return c.Store.Commit(writes...)
}

// lead makes the named ResourceManager the active one, until stop is called.
func (c *cluster) lead(name string) (log *Log, stop func()) {
	time.Sleep(time.Second)
	files, err := OpenFiles(filepath.Join(c.dir, name), 16*limit)
	check(c.t, err)
	log = New(Config{Files: files, Name: name, Limit: limit}, c)
	ctx, cancel := context.WithCancel(c.t.Context())
	var running sync.WaitGroup
	running.Go(func() { log.Run(ctx, slog.New(slog.DiscardHandler)) })
	synctest.Wait()
	stop = sync.OnceFunc(func() {
		cancel()
		running.Wait()
		files.Close()
	})
	c.t.Cleanup(stop)
	return log, stop
}

func expect(t *testing.T, log *Log, filter *pb.ReadAuditRequest, n int, want ...string) {
	t.Helper()
	entries, err := log.Read(t.Context(), filter, n)
	check(t, err)
	var got []string
	for _, e := range entries {
		got = append(got, e.Action)
	}
	if !slices.Equal(got, want) {
		t.Errorf("the filter {%v} gave %q, want %q", filter, got, want)
	}
}

func TestEntriesOutliveFailoversAndCrashes(t *testing.T) {
	withCluster(t, func(t *testing.T, c *cluster) {
		all := &pb.ReadAuditRequest{}
		a, crash := c.lead("a")
		check(t, a.Record(Entry{Caller: "ana", Action: "stored\n\xff"}))
		time.Sleep(2 * flushDelay)
		c.down.Store(true)
		check(t, a.Record(Entry{Caller: "ana", Action: "only in the file"}))
		crash()
		c.down.Store(false)

		b, stop := c.lead("b")
		check(t, b.Record(Entry{Caller: "ana", Action: "on the other"}))
		expect(t, b, all, 10, "stored\n\uFFFD", "on the other")
		stop()
		for _, name := range []string{"a", "b", "a"} {
			log, stop := c.lead(name)
			expect(t, log, all, 10, "stored\n\uFFFD", "only in the file", "on the other")
			stop()
		}
	})
}

func TestAnEntryTakesNoCommitOfItsOwn(t *testing.T) {
	withCluster(t, func(t *testing.T, c *cluster) {
		a, _ := c.lead("a")
		check(t, a.Record(Entry{Caller: "ana", Action: "submit"}))
		other := state.Write{Key: "other", Value: &state.Cluster{}}
		c.down.Store(true)
		if a.Store().Commit(other) == nil {
			t.Error("a commit that failed returned no error")
		}
		c.down.Store(false)
		check(t, a.Store().Commit(other))
		b, _ := c.lead("b")
		expect(t, b, &pb.ReadAuditRequest{}, 10, "submit")
		time.Sleep(time.Minute)
		if n := c.commits.Load(); n != 1 {
			t.Errorf("there were %d commits, want 1", n)
		}
	})
}

func TestAFloodPushesOutOnlyItsOwnEntries(t *testing.T) {
	withCluster(t, func(t *testing.T, c *cluster) {
		a, stop := c.lead("a")
		for _, caller := range []string{"ana", "ana", "eve"} {
			check(t, a.Record(Entry{Caller: caller, Action: "early"}))
		}
		for i := range 1000 {
			container := ids.Container{Number: int64(i + 1)}
			container.Application, container.Attempt = ids.Application{Cluster: 1, Number: 1}, 1
			check(t, a.Record(Entry{Caller: "ben", Action: fmt.Sprint("submit ", i)}))
			for _, caller := range []string{"eve", container.String(), fmt.Sprint("a probe from ", i)} {
				check(t, a.Record(Entry{Caller: caller, Action: "flood", Refusal: "no"}))
			}
			time.Sleep(flushDelay / 100)
		}
		stop()
		stored, err := state.Load[pb.AuditEntry](c, entryPrefix)
		check(t, err)
		var size int64
		for _, e := range stored {
			size += entryOf(e).size()
		}
		if files, _ := filepath.Glob(filepath.Join(c.dir, "a*")); size > limit || len(files) != keptFiles {
			t.Errorf("%d bytes are stored, beside %d files", size, len(files))
		}
		b, _ := c.lead("b")
		expect(t, b, &pb.ReadAuditRequest{Action: "early"}, 10, "early", "early", "early")
		expect(t, b, &pb.ReadAuditRequest{Caller: "ben"}, 2, "submit 998", "submit 999")
	})
}

func TestFilters(t *testing.T) {
	withCluster(t, func(t *testing.T, c *cluster) {
		log, _ := c.lead("a")
		check(t, log.Record(Entry{Caller: "ana", Action: "SubmitApplication"}))
		time.Sleep(time.Hour)
		noon := timestamppb.Now()
		check(t, log.Record(Entry{Caller: "anabel", Action: "KillApplication", Refusal: "not hers"}))
		check(t, log.Record(Entry{Caller: "ana", Action: "PushBundle"}))

		expect(t, log, &pb.ReadAuditRequest{}, 2, "KillApplication", "PushBundle")
		expect(t, log, &pb.ReadAuditRequest{Caller: "ana"}, 2, "SubmitApplication", "PushBundle")
		expect(t, log, &pb.ReadAuditRequest{Action: "kill"}, 9, "KillApplication")
		expect(t, log, &pb.ReadAuditRequest{Refused: new(true)}, 9, "KillApplication")
		expect(t, log, &pb.ReadAuditRequest{Since: noon}, 9, "KillApplication", "PushBundle")
		expect(t, log, &pb.ReadAuditRequest{Since: noon, Refused: new(false)}, 9, "PushBundle")
		expect(t, log, &pb.ReadAuditRequest{Until: noon}, 9, "SubmitApplication")
	})
}
