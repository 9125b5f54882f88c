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
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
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

func TestLaunchChecks(t *testing.T) {
	digest := strings.Repeat("a", 64)
	policy := &pb.Policy{Blobs: []string{digest}, Data: &pb.DataAccess{Read: []string{"/data"}, Write: []string{"/out"}}}
	for want, change := range map[string]func(*pb.Launch){
		"": func(l *pb.Launch) {
			l.Paths = []*pb.PathGrant{{Path: "/data/a"}, {Path: "/out"}, {Path: "/out/.x", Temporary: true}}
		},
		"no payload":          func(l *pb.Launch) { l.Payload = nil },
		"NUL byte":            func(l *pb.Launch) { l.Env = map[string]string{"A": "\x00"} },
		"name of a variable":  func(l *pb.Launch) { l.Env = map[string]string{"A=B": ""} },
		"limited to 128KiB":   func(l *pb.Launch) { l.Env = map[string]string{"A": strings.Repeat("x", 1<<17)} },
		"limit of 4MiB":       func(l *pb.Launch) { l.Input = make([]byte, MaxLaunch) },
		"inside the working":  func(l *pb.Launch) { l.Files = []*pb.File{{Digest: digest, Path: "a/../../b"}} },
		"must be unique":      func(l *pb.Launch) { l.Modules = []*pb.Module{{Name: "a", Digest: digest}, {Name: "A", Digest: digest}} },
		"must be absolute":    func(l *pb.Launch) { l.Paths = []*pb.PathGrant{{Path: "/data/../etc"}} },
		`may read "/data2"`:   func(l *pb.Launch) { l.Paths = []*pb.PathGrant{{Path: "/data2"}} },
		`may write "/data/a"`: func(l *pb.Launch) { l.Paths = []*pb.PathGrant{{Path: "/data/a", Temporary: true}} },
		"host's network":      func(l *pb.Launch) { l.HostNetwork = true },
		"is not among":        func(l *pb.Launch) { l.Files = []*pb.File{{Digest: strings.Repeat("b", 64), Path: "a"}} },
	} {
		l := &pb.Launch{Payload: &pb.Launch_Native{Native: &pb.NativePayload{Argv: []string{"true"}}}}
		change(l)
		err := CheckLaunch(l)
		if err == nil {
			err = Permit(policy, l)
		}
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
