package amsdk

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"time"

	"github.com/bobbin-run/bobbin/internal/door"
	"github.com/bobbin-run/bobbin/internal/retry"
	"github.com/bobbin-run/bobbin/internal/rpc"
)

// maxRepeated bounds the body of a call that is held in memory so that it can be sent again.
const maxRepeated = 16 << 20

// A patientTransport repeats a call to the master while that, or the way to it, is away.
type patientTransport struct{ *http.Transport }

func (t patientTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.URL.Host != door.MasterHost {
		return t.Transport.RoundTrip(r)
	}
	r = r.Clone(r.Context())
	repeatable, err := holdBody(r)
	if err != nil {
		return nil, err
	}
	for range (retry.Backoff{First: 10 * time.Millisecond, Longest: time.Second}).Tries(r.Context()) {
		response, err := t.Transport.RoundTrip(r)
		if !repeatable || err == nil && response.Header.Get(rpc.AwayHeader) == "" {
			return response, err
		}
		if err == nil {
			response.Body.Close()
		}
		if r.GetBody != nil {
			r = r.Clone(r.Context())
			if r.Body, err = r.GetBody(); err != nil {
				return nil, err
			}
		}
	}
	return nil, context.Cause(r.Context())
}

// holdBody gives r a GetBody if it needs one, and reports whether r can then be sent again.
func holdBody(r *http.Request) (repeatable bool, _ error) {
	if r.Body == nil || r.Body == http.NoBody || r.GetBody != nil {
		return true, nil
	}
	body := r.Body
	start, err := io.ReadAll(io.LimitReader(body, maxRepeated+1))
	if err == nil && len(start) > maxRepeated {
		r.Body = struct {
			io.Reader
			io.Closer
		}{io.MultiReader(bytes.NewReader(start), body), body}
		return false, nil
	}
	body.Close()
	r.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(start)), nil }
	r.Body = io.NopCloser(bytes.NewReader(start))
	return true, err
}
