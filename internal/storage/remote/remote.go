// Package remote is what the S3 and HDFS clients share: requests that are tried
// again, and reads that resume.
//
// A client addresses the host [Host] and knows neither the real server nor a
// credential. Its transport adds those, in the same process or in the node's
// agent. A request's path is /SCHEME/HOST/PATH, for the URL that it is about.
package remote

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/bobbin-run/bobbin/internal/retry"
	"github.com/bobbin-run/bobbin/internal/storage"
)

// Host is the name under which a container's gateway offers storage.
const Host = "storage"

const (
	maxTries = 8
	// Patience is how long a transfer may go without a byte.
	Patience = 2 * time.Minute
	// maxAnswer bounds an answer that is not a file's contents.
	maxAnswer = 16 << 20
)

// NewRequest returns a request about u.
func NewRequest(ctx context.Context, method string, u storage.URL, query url.Values, body []byte) *http.Request {
	r := &http.Request{Method: method, Host: Host, Header: http.Header{}, ContentLength: int64(len(body))}
	r.URL = &url.URL{Scheme: "http", Host: Host, Path: "/" + u.Scheme + "/" + u.Host + u.Path, RawQuery: query.Encode()}
	if len(body) > 0 {
		r.Body = io.NopCloser(bytes.NewReader(body))
	}
	return r.WithContext(ctx)
}

// Subject returns the URL that a request is about.
func Subject(r *http.Request) (storage.URL, error) {
	scheme, rest, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	return storage.ParseURL(scheme + "://" + rest)
}

// Escape encodes all but unreserved characters and slashes. S3's signature requires
// exactly this form, and Hadoop would misread a + or a ; that was left as it is.
func Escape(path string) string {
	return strings.NewReplacer("+", "%20", "%2F", "/").Replace(url.QueryEscape(path))
}

// An Error is a refusal, by a server or by the transport that would have reached it.
type Error struct {
	Status  int    // as in HTTP
	Code    string // the server's name for the fault, if it has one
	Message string
}

// Refusef returns an error that is [Lasting].
func Refusef(format string, args ...any) error {
	return &Error{Status: http.StatusForbidden, Message: fmt.Sprintf(format, args...)}
}

func (e *Error) Error() string {
	switch {
	case e.Code != "" && e.Message != "":
		return e.Code + ": " + e.Message
	case e.Code != "" || e.Message != "":
		return e.Code + e.Message
	}
	return fmt.Sprintf("the server answered %d %s", e.Status, http.StatusText(e.Status))
}

// Is matches the errors of package fs.
func (e *Error) Is(target error) bool {
	switch e.Status {
	case http.StatusNotFound:
		return target == fs.ErrNotExist
	case http.StatusConflict:
		return target == fs.ErrExist
	case http.StatusUnauthorized, http.StatusForbidden:
		return target == fs.ErrPermission
	}
	return false
}

// Status returns the status of an [Error], and zero for any other.
func Status(err error) int {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Status
	}
	return 0
}

// Lasting reports whether err is an answer that another try would get again.
func Lasting(err error) bool {
	switch status := Status(err); status {
	case 0, http.StatusRequestTimeout, http.StatusTooManyRequests:
		return false
	case http.StatusNotImplemented, http.StatusInsufficientStorage:
		return true
	default:
		return status < http.StatusInternalServerError
	}
}

var backoff = retry.Backoff{First: 130 * time.Millisecond, Longest: 5 * time.Second}

// Retry calls try until it succeeds or fails in a lasting way, for about ten seconds of pauses.
func Retry(ctx context.Context, try func() error) error {
	for tries := range backoff.Tries(ctx) {
		err := try()
		switch {
		case err == nil || Lasting(err):
			return err
		case tries == maxTries:
			return Unavailable(fmt.Errorf("%w (tried %d times)", err, tries))
		}
	}
	return context.Cause(ctx)
}

// Unavailable makes err match [storage.ErrUnavailable], unless it is nil or [Lasting].
func Unavailable(err error) error {
	if err == nil || Lasting(err) {
		return err
	}
	return unavailable{err}
}

type unavailable struct{ error }

func (u unavailable) Unwrap() []error { return []error{u.error, storage.ErrUnavailable} }

// ReadAnswer reads a listing, an error or another answer that is not a file's contents.
func ReadAnswer(body io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(body, maxAnswer+1))
	if len(data) > maxAnswer {
		return nil, Refusef("the server's answer is longer than the limit of %d bytes", maxAnswer)
	}
	return data, err
}

// Fail puts an error in the form that package os gives it.
func Fail(op, path string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: path, Err: err}
}
