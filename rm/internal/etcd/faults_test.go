//go:build etcd

package etcd

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/bobbin-run/bobbin/rm/internal/state"
	"github.com/bobbin-run/bobbin/test/etcdtest"
)

const lease = 5 * time.Second

func dialCluster(t *testing.T, cluster *etcdtest.Cluster) *Election {
	e, err := Dial(Config{
		Endpoints: cluster.Endpoints, TLS: cluster.ClientTLS(), Prefix: "p", Lease: lease, Log: slog.New(slog.DiscardHandler),
	})
	check(t, err)
	t.Cleanup(func() { e.Close() })
	return e
}

func read(t *testing.T, term *Term) string {
	t.Helper()
	var stored state.JoinToken
	if err := term.Get("key", &stored); !errors.Is(err, state.ErrNotFound) {
		check(t, err)
	}
	return stored.Node
}

func TestAFrozenFollowerHasNoEffect(t *testing.T) {
	t.Parallel()
	cluster := etcdtest.StartCluster(t, etcdtest.Options{Members: 3, TLS: true})
	active, standby, follower := dialCluster(t, cluster), dialCluster(t, cluster), cluster.Followers()[0]
	term, err := active.Win(t.Context())
	check(t, err)
	defer term.Close()
	prefer := func(e *Election) { e.members.preferred.Store(int64(follower)) }
	prefer(active)
	check(t, term.Commit(record("key", "before")))

	// For longer than a lease, every kind of call goes to the frozen member first.
	thaw := cluster.Freeze(follower)
	for i, start := 0, time.Now(); time.Since(start) < lease+time.Second; i++ {
		prefer(active)
		check(t, term.Commit(record("key", fmt.Sprint(i))))
		prefer(active)
		if got := read(t, term); got != fmt.Sprint(i) {
			t.Fatalf("wrote %d and read %q", i, got)
		}
	}

	// The copies that the member held back must not overwrite what came after them.
	check(t, term.Commit(record("key", "last")))
	thaw()
	cluster.Etcdctl("endpoint", "health")
	if got := read(t, term); got != "last" || !term.Valid() {
		t.Fatalf("after the thaw the record is %q, and the term's error is %v", got, term.Err())
	}

	follower = cluster.Followers()[0]
	defer cluster.Freeze(follower)()
	prefer(active)
	prefer(standby)
	check(t, term.Close())
	next, err := standby.Win(t.Context())
	check(t, err)
	defer next.Close()
	check(t, next.Commit(record("key", "the successor's")))
}

func TestCopiesOfATransactionTakeEffectOnce(t *testing.T) {
	t.Parallel()
	term := win(t, etcdtest.Start(t))
	check(t, term.Commit(record("key", "first")))
	term.transactions--
	check(t, term.Commit(record("key", "a copy of the first")))
	if got := read(t, term); got != "first" {
		t.Errorf("the record is %q", got)
	}
}

func TestAFullEtcdSaysWhatToRun(t *testing.T) {
	t.Parallel()
	cluster := etcdtest.StartCluster(t, etcdtest.Options{
		Members: 1, TLS: true, Flags: []string{"--quota-backend-bytes", "4000000"},
	})
	e := dialCluster(t, cluster)
	e.members.patience = lease // on a slow machine, a second copy of the last write would end the term
	term, err := e.Win(t.Context())
	check(t, err)
	acknowledged := ""
	for i := 0; err == nil; i++ {
		value := fmt.Sprint(i, strings.Repeat(" ", 100_000))
		if err = term.Commit(record("key", value)); err == nil {
			acknowledged = value
		}
	}
	if !errors.Is(err, state.ErrFull) || !term.Valid() {
		t.Fatalf("the write gave %v, and the term's error is %v", err, term.Err())
	}
	if got := read(t, term); got != acknowledged {
		t.Errorf("write %.5s was the last to be acknowledged, but write %.5s is stored", acknowledged, got)
	}

	check(t, term.Close())
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
	defer cancel()
	if _, err := e.Win(ctx); err == nil || !errors.Is(e.Trouble(), state.ErrFull) {
		t.Fatalf("an election gave %v, with the trouble %v", err, e.Trouble())
	}
	for _, advice := range regexp.MustCompile("`etcdctl (.*?)`").FindAllStringSubmatch(e.Trouble().Error(), -1) {
		cluster.Etcdctl(strings.Fields(advice[1])...)
	}
	ctx, cancel = context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	term, err = e.Win(ctx)
	check(t, err)
	defer term.Close()
	check(t, term.Commit(record("key", "there is room again")))
}
