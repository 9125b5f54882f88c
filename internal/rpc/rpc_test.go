package rpc

import (
	"log/slog"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect"

	"github.com/bobbin-run/bobbin/internal/auth"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func serve(t *testing.T, authority *auth.Authority, handler http.HandlerFunc) (address string, stop func() error) {
	id := must(auth.Trust(authority.PEM()))
	if err := id.Use(must(authority.IssueManager(nil, time.Hour)), auth.ManagerName); err != nil {
		t.Fatal(err)
	}
	listener, server := must(net.Listen("tcp", "127.0.0.1:0")), NewServer(id, handler, slog.New(slog.DiscardHandler))
	done := make(chan struct{})
	go func() {
		defer close(done)
		_ = server.ServeTLS(listener, "", "") // it ends with an error when it is closed
	}()
	t.Cleanup(func() {
		server.Close()
		<-done
	})
	return "https://" + listener.Addr().String(), server.Close
}

func termOf(t *testing.T, m *Manager) (string, error) {
	response, err := m.Do(must(http.NewRequestWithContext(t.Context(), http.MethodGet, ManagerURL, nil)))
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	return response.Header.Get(TermHeader), ResponseError(response)
}

func TestManagerFindsTheLeaderAndRefusesADeposedOne(t *testing.T) {
	authority := must(auth.NewAuthority())
	inTerm := func(epoch int64) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { w.Header().Set(TermHeader, FormatTerm(1, epoch)) }
	}
	standby, _ := serve(t, authority, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set(StandbyHeader, "true")
		WriteError(w, r, Errorf(connect.CodeUnavailable, "standby"))
	})
	leader, stopLeader := serve(t, authority, inTerm(10))
	deposed, _ := serve(t, authority, inTerm(9))
	m := must(NewManager([]string{standby, leader, deposed}, must(auth.Trust(authority.PEM())), ""))
	defer m.Close()
	if term, err := Retry(t.Context(), func() (string, error) { return termOf(t, m) }); term != FormatTerm(1, 10) {
		t.Fatalf("got %q, %v", term, err)
	}
	if err := stopLeader(); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"cannot reach", "another has taken its place", "standby"} {
		if _, err := termOf(t, m); !Transient(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want a transient %q", err, want)
		}
	}
}

func TestAnotherClustersManagerIsNotRetried(t *testing.T) {
	address, _ := serve(t, must(auth.NewAuthority()), func(http.ResponseWriter, *http.Request) { t.Error("the credential was sent") })
	m := must(NewManager([]string{address}, must(auth.Trust(must(auth.NewAuthority()).PEM())), "secret"))
	if _, err := termOf(t, m); Transient(err) || !strings.Contains(Message(err), "not this cluster's") {
		t.Errorf("got %v", err)
	}
}
