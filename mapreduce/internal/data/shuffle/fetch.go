package shuffle

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/bobbin-run/bobbin/internal/retry"
)

// ErrUnreachable is matched by the error for a node that kept failing to answer,
// or has lost what it kept. Any other error is about one map output alone.
var ErrUnreachable = errors.New("the node's map outputs are out of reach")

const (
	// patience outlasts the restart of a NodeManager. It costs nothing when a
	// node has died, since the master hears of that and stops the reader.
	patience = 30 * time.Second
	// silence is how long one request or read may go without an answer.
	silence = 30 * time.Second
)

var backoff = retry.Backoff{First: 20 * time.Millisecond, Longest: time.Second}

// A Client fetches map outputs.
type Client struct {
	HTTP *http.Client
	// URL returns where a node serves [Service], without a final slash.
	URL func(node string) string
}

// Fetch opens one partition of a map output. When the connection breaks, the
// reader makes another and goes on from where it was.
func (c Client) Fetch(ctx context.Context, node, name string, partition int) (io.ReadCloser, error) {
	path := (&url.URL{Path: name}).EscapedPath()
	f := &fetch{ctx: ctx, http: c.HTTP, url: fmt.Sprintf("%s/%s?partition=%d", c.URL(node), path, partition)}
	if _, err := f.Read(nil); err != nil {
		return nil, err
	}
	return f, nil
}

type fetch struct {
	ctx      context.Context
	http     *http.Client
	url      string
	received int64

	// These belong to the current request.
	body     io.ReadCloser
	cancel   context.CancelFunc
	watchdog *time.Timer
}

// A refusal is an answer that asking again would not change.
type refusal struct{ error }

func (r refusal) Unwrap() error { return r.error }

func (f *fetch) Read(p []byte) (int, error) {
	start := time.Now()
	for range backoff.Tries(f.ctx) {
		n, err := f.readOnce(p)
		f.received += int64(n)
		if err == nil || errors.Is(err, io.EOF) && f.body != nil {
			return n, err
		}
		_ = f.Close() // the read's error is the one that matters
		switch _, refused := errors.AsType[refusal](err); {
		case refused:
			return 0, err
		case n > 0:
			return n, nil
		case time.Since(start) > patience:
			return 0, fmt.Errorf("%w: %w", ErrUnreachable, err)
		}
	}
	return 0, context.Cause(f.ctx)
}

func (f *fetch) readOnce(p []byte) (int, error) {
	if f.body == nil {
		if err := f.request(); err != nil || len(p) == 0 {
			return 0, err
		}
	}
	f.watchdog.Reset(silence)
	defer f.watchdog.Stop()
	return f.body.Read(p)
}

func (f *fetch) request() error {
	var ctx context.Context
	ctx, f.cancel = context.WithCancel(f.ctx)
	f.watchdog = time.AfterFunc(silence, f.cancel)
	defer f.watchdog.Stop()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, fmt.Sprintf("%s&skip=%d", f.url, f.received), nil)
	if err != nil {
		return refusal{err}
	}
	response, err := f.http.Do(request)
	if err != nil {
		return err
	}
	if response.StatusCode == http.StatusOK {
		f.body = response.Body
		return nil
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(io.LimitReader(response.Body, 512))
	err = fmt.Errorf("%s: %s", response.Status, strings.TrimSpace(string(text)))
	if response.StatusCode == http.StatusNotFound {
		err = fmt.Errorf("%w: %w", ErrUnreachable, err)
	}
	if response.StatusCode < http.StatusInternalServerError && response.StatusCode != http.StatusTooManyRequests {
		return refusal{err}
	}
	return err
}

func (f *fetch) Close() (err error) {
	if f.body != nil {
		err, f.body = f.body.Close(), nil
	}
	f.cancel()
	return err
}
