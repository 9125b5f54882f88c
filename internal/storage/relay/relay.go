// Package relay lets a container use remote storage with no network and no
// secret. The container's [Client] sends plain requests through its gateway, and
// the node's [Handler] checks each against the container's grants, adds the
// tenant's credential and passes it on.
package relay

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"

	"github.com/bobbin-run/bobbin/internal/storage"
	"github.com/bobbin-run/bobbin/internal/storage/hdfs"
	"github.com/bobbin-run/bobbin/internal/storage/remote"
	"github.com/bobbin-run/bobbin/internal/storage/s3"
)

const (
	// errorHeader carries a [remote.Error], since the answer to a HEAD has no body.
	errorHeader = "Bobbin-Storage-Error"
	maxMessage  = 1000
)

// A Grant opens a URL, and all below it, to a container.
type Grant struct {
	URL    storage.URL
	Access remote.Access
}

// A Handler serves one container.
type Handler struct {
	Grants []Grant
	// Connect returns a transport to the endpoint that serves u, as the container's user.
	Connect func(ctx context.Context, u storage.URL) (http.RoundTripper, error)
}

func (h Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	response, err := h.forward(r)
	if err != nil {
		e, ok := errors.AsType[*remote.Error](err)
		if !ok {
			e = &remote.Error{Status: http.StatusBadGateway, Message: err.Error()}
		}
		fields := url.Values{"status": {strconv.Itoa(e.Status)}, "code": {clip(e.Code)}, "message": {clip(e.Message)}}
		w.Header().Set(errorHeader, fields.Encode())
		w.WriteHeader(http.StatusBadGateway)
		return
	}
	defer response.Body.Close()
	for _, name := range []string{"Content-Length", "Content-Range", "Etag", s3.MarkHeader} {
		if value := response.Header.Get(name); value != "" {
			w.Header().Set(name, value)
		}
	}
	w.WriteHeader(response.StatusCode)
	if _, err := io.Copy(w, response.Body); err != nil {
		panic(http.ErrAbortHandler) // which tells the container that the body is not whole
	}
}

func clip(text string) string { return text[:min(len(text), maxMessage)] }

func (h Handler) forward(r *http.Request) (*http.Response, error) {
	u, err := remote.Subject(r)
	if err != nil {
		return nil, remote.Refusef("%v", err)
	}
	if err := h.authorize(r, u); err != nil {
		return nil, err
	}
	transport, err := h.Connect(r.Context(), u)
	if err != nil {
		return nil, err
	}
	return transport.RoundTrip(r)
}

func (h Handler) authorize(r *http.Request, u storage.URL) error {
	needsOf := s3.Needs
	if u.Kind() == storage.HDFS {
		needsOf = hdfs.Needs
	}
	needs, err := needsOf(r, u.Path)
	if err != nil {
		return err
	}
	for _, need := range needs {
		u.Path = need.Path
		covers := func(g Grant) bool { return g.Access >= need.Access && u.Within(g.URL) }
		if !slices.ContainsFunc(h.Grants, covers) {
			return remote.Refusef("the container's launch grants no such access to %s", u)
		}
	}
	return nil
}
