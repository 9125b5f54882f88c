package ui

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"net/http"
	"time"

	"github.com/bobbin-run/bobbin/internal/auth"
)

// A caller is the person on whose behalf the UI calls the gate.
type caller struct{ token, remote string }

type callerKey struct{}

// A shortcut is an HTTP client whose requests reach the gate without a network.
// It holds each answer in memory.
type shortcut struct{ gate http.Handler }

func (s shortcut) Do(r *http.Request) (*http.Response, error) {
	a := &answer{header: http.Header{}}
	s.serve(r.Context(), a, r)
	status := cmp.Or(a.status, http.StatusOK)
	return &http.Response{
		StatusCode: status, Status: http.StatusText(status), Header: a.header,
		Body: io.NopCloser(&a.body), ContentLength: int64(a.body.Len()), Request: r,
	}, nil
}

// serve hands the gate r as a request of the caller in ctx.
func (s shortcut) serve(ctx context.Context, w http.ResponseWriter, r *http.Request) {
	who, _ := ctx.Value(callerKey{}).(caller)
	r = r.Clone(ctx)
	r.RemoteAddr = who.remote
	auth.SetBearer(r.Header, who.token)
	if r.Body == nil {
		r.Body = http.NoBody
	}
	s.gate.ServeHTTP(w, r)
}

// An answer is a ResponseWriter that keeps what is written to it.
type answer struct {
	status int
	header http.Header
	body   bytes.Buffer
}

func (a *answer) Header() http.Header         { return a.header }
func (a *answer) WriteHeader(status int)      { a.status = status }
func (a *answer) Write(p []byte) (int, error) { return a.body.Write(p) }

// SetReadDeadline is how the gate guards against a body that stalls. One in memory cannot.
func (*answer) SetReadDeadline(time.Time) error { return nil }
