package storagetest

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing/iotest"
)

// A Wire is a transport that a test makes of a function.
type Wire func(*http.Request) (*http.Response, error)

func (w Wire) RoundTrip(r *http.Request) (*http.Response, error) { return w(r) }

// Direct hands requests to a handler without a network, so that it works on a fake clock.
func Direct(handler http.Handler) Wire {
	return func(r *http.Request) (*http.Response, error) {
		r = r.Clone(r.Context())
		if r.Body == nil {
			r.Body = http.NoBody
		}
		recorder := httptest.NewRecorder()
		handler.ServeHTTP(recorder, r)
		return recorder.Result(), nil
	}
}

// BreakAfter makes a response's body fail after n bytes.
func BreakAfter(response *http.Response, n int64) {
	response.Body = io.NopCloser(io.MultiReader(io.LimitReader(response.Body, n), iotest.ErrReader(io.ErrUnexpectedEOF)))
}
