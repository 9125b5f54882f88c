//go:build etcd

package etcd

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/bobbin-run/bobbin/rm/internal/state"
	"github.com/bobbin-run/bobbin/test/etcdtest"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func candidate(t *testing.T, endpoint string) *Election {
	e, err := Dial(Config{
		Endpoints: []string{endpoint}, Prefix: "p", Lease: time.Minute, Log: slog.New(slog.DiscardHandler),
	})
	check(t, err)
	t.Cleanup(func() { e.Close() })
	return e
}

func win(t *testing.T, endpoint string) *Term {
	term, err := candidate(t, endpoint).Win(t.Context())
	check(t, err)
	t.Cleanup(func() { term.Close() })
	return term
}

func record(key, text string) state.Write {
	return state.Write{Key: key, Value: &state.JoinToken{Node: text}}
}

func TestRecordsBeyondEtcdsLimits(t *testing.T) {
	term, large := win(t, etcdtest.Start(t)), strings.Repeat("0123456789", 400_000)
	writes := []state.Write{
		record("r/large", "x"+large), record("r/large", large),
		record("r/shrinks", large), record("r/goes", large),
	}
	for i := range 500 {
		writes = append(writes, record(fmt.Sprint("r/", i), large[:10_000]))
	}
	check(t, term.Commit(append(writes, record("r/shrinks", "small"), state.Write{Key: "r/goes"}, record("s", ""))...))
	records, err := state.Load[state.JoinToken](term, "r/")
	check(t, err)
	if len(records) != 502 || records["large"].Node != large || records["shrinks"].Node != "small" {
		t.Errorf("%d records came back, or one differs", len(records))
	}
	chunks, err := term.get("p/chunks/", clientv3.WithPrefix(), clientv3.WithCountOnly())
	if want := int64(len(large)/maxValue + 1); err != nil || chunks.Count != want {
		t.Errorf("%d chunks are kept, want %d (%v)", chunks.Count, want, err)
	}
}

func TestADeposedLeaderCannotWrite(t *testing.T) {
	endpoint := etcdtest.Start(t)
	old := win(t, endpoint)
	_, err := old.members.clients[0].Delete(t.Context(), "p/leader") // as when its lease runs out unnoticed
	check(t, err)
	current := win(t, endpoint)
	if err := old.Commit(record("key", "stale")); !errors.Is(err, state.ErrDeposed) || old.Valid() {
		t.Errorf("the old leader's write gave %v", err)
	}
	if err := current.Get("key", &state.JoinToken{}); !errors.Is(err, state.ErrNotFound) {
		t.Errorf("the stale write reads back with %v", err)
	}
}

func TestANewerFormatIsRefused(t *testing.T) {
	e := candidate(t, etcdtest.Start(t))
	_, err := e.members.clients[0].Put(t.Context(), "p/format", "99")
	check(t, err)
	if _, err := e.Win(t.Context()); err == nil || !strings.Contains(err.Error(), "format 99") {
		t.Errorf("got %v", err)
	}
}
