package client

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"connectrpc.com/connect"

	"github.com/bobbin-run/bobbin/internal/auth"
	"github.com/bobbin-run/bobbin/internal/rpc"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/proto/bobbin/v1/bobbinv1connect"
)

// A flakyManager loses its first answer to a submission, and keeps one blob.
type flakyManager struct {
	bobbinv1connect.UnimplementedClientServiceHandler

	mu       sync.Mutex
	requests []string // the ids of submissions, and the methods of calls for blobs
	blob     []byte
}

func (m *flakyManager) note(request string) []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.requests = append(m.requests, request)
	return m.requests
}

func (m *flakyManager) SubmitApplication(_ context.Context, r *pb.SubmitApplicationRequest) (*pb.SubmitApplicationResponse, error) {
	if len(m.note(r.RequestId)) == 1 {
		panic(http.ErrAbortHandler)
	}
	return &pb.SubmitApplicationResponse{Report: &pb.ApplicationReport{Id: "accepted"}}, nil
}

func (*flakyManager) GetApplication(context.Context, *pb.GetApplicationRequest) (*pb.GetApplicationResponse, error) {
	return nil, rpc.Errorf(connect.CodeNotFound, "there is no such application")
}

func (m *flakyManager) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	m.note(r.Method)
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case r.Method == http.MethodPut:
		m.blob, _ = io.ReadAll(r.Body)
	case m.blob == nil:
		w.WriteHeader(http.StatusNotFound)
	default:
		_, _ = w.Write(m.blob)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func start(t *testing.T) (*flakyManager, Config) {
	authority := must(auth.NewAuthority())
	id := must(auth.Trust(authority.PEM()))
	if err := id.Use(must(authority.IssueManager(nil, time.Hour)), auth.ManagerName); err != nil {
		t.Fatal(err)
	}
	m, routes := &flakyManager{}, http.NewServeMux()
	routes.Handle(bobbinv1connect.NewClientServiceHandler(m))
	routes.Handle(blobRoute, m)
	server, listener := rpc.NewServer(id, routes, slog.New(slog.DiscardHandler)), must(net.Listen("tcp", "127.0.0.1:0"))
	go func() { _ = server.ServeTLS(listener, "", "") }()
	t.Cleanup(func() { server.Close() })
	return m, Config{Addresses: []string{"https://" + listener.Addr().String()}, CA: authority.PEM(), Token: "secret"}
}

func TestLostAnswerRepeatsTheSameSubmission(t *testing.T) {
	m, config := start(t)
	report, err := must(New(config)).Submit(t.Context(), &pb.Submission{})
	if ids := m.note(""); err != nil || report.Id != "accepted" || len(ids) != 3 || ids[0] != ids[1] {
		t.Errorf("%v, %v after the requests %q", report, err, ids)
	}
}

func TestBlobIsUploadedOnceAndCheckedOnItsWayBack(t *testing.T) {
	m, config := start(t)
	c := must(New(config))
	digest := must(c.Upload(t.Context(), strings.NewReader("data"), 4))
	must(c.Upload(t.Context(), strings.NewReader("data"), 4))
	if got := m.note(""); !slices.Equal(got, []string{"HEAD", "PUT", "HEAD", ""}) {
		t.Errorf("requests: %q", got)
	}
	if data, err := c.Download(t.Context(), digest, 4); string(data) != "data" {
		t.Errorf("%q, %v", data, err)
	}
	if _, err := c.Download(t.Context(), strings.Repeat("0", 64), 4); err == nil || !strings.Contains(err.Error(), "damaged") {
		t.Errorf("under another digest: %v", err)
	}
}

func TestErrorsArePlainAndKeepTheirCode(t *testing.T) {
	_, config := start(t)
	_, err := must(New(config)).Report(t.Context(), "id")
	if connect.CodeOf(err) != connect.CodeNotFound || err.Error() != "there is no such application" {
		t.Errorf("got %v", err)
	}

	config.CA = must(auth.NewAuthority()).PEM()
	_, err = must(New(config)).Report(t.Context(), "id")
	if err == nil || !strings.Contains(err.Error(), "is not this cluster's ResourceManager") {
		t.Errorf("with another cluster's authority: %v", err)
	}

	ctx, cancel := context.WithCancelCause(t.Context())
	cancel(io.ErrClosedPipe)
	if _, err := must(New(config)).Report(ctx, "id"); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("after a cancellation: %v", err)
	}
}
