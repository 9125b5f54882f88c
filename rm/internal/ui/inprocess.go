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
type caller struct {
	gate          http.Handler
	token, remote string
}

type callerKey struct{}

// An inProcessClient is an HTTP client whose requests reach the gate without a network. It holds
// each response in memory.
type inProcessClient struct{}

func (inProcessClient) Do(r *http.Request) (*http.Response, error) {
	response := &bufferedResponse{header: http.Header{}}
	callGate(r.Context(), response, r)
	status := cmp.Or(response.status, http.StatusOK)
	return &http.Response{
		StatusCode: status, Status: http.StatusText(status), Header: response.header,
		Body: io.NopCloser(&response.body), ContentLength: int64(response.body.Len()), Request: r,
	}, nil
}

// callGate hands the gate r as a request of the caller in ctx.
func callGate(ctx context.Context, w http.ResponseWriter, r *http.Request) {
	who, _ := ctx.Value(callerKey{}).(caller)
	r = r.Clone(ctx)
	r.RemoteAddr = who.remote
	auth.SetBearer(r.Header, who.token)
	if r.Body == nil {
		r.Body = http.NoBody
	}
	who.gate.ServeHTTP(w, r)
}

// A bufferedResponse is a ResponseWriter that keeps what is written to it.
type bufferedResponse struct {
	status int
	header http.Header
	body   bytes.Buffer
}

func (response *bufferedResponse) Header() http.Header         { return response.header }
func (response *bufferedResponse) WriteHeader(status int)      { response.status = status }
func (response *bufferedResponse) Write(p []byte) (int, error) { return response.body.Write(p) }

// SetReadDeadline does nothing. The gate calls it to end a body that stalls, and one in memory
// cannot.
func (*bufferedResponse) SetReadDeadline(time.Time) error { return nil }
