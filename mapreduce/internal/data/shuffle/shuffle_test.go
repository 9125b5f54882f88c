package shuffle

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/bobbin-run/bobbin/mapreduce/internal/data/segment"
)

type transport func(*http.Request) (*http.Response, error)

func (t transport) RoundTrip(r *http.Request) (*http.Response, error) { return t(r) }

// newClient serves a map output named "m", and passes each answer through network.
func newClient(t *testing.T, network func(*http.Response) error) Client {
	store, err := os.OpenRoot(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = store.Close() })
	file, err := store.Create("m")
	if err != nil {
		t.Fatal(err)
	}
	w := segment.NewWriter(file, 0)
	w.EndSegment()
	err = w.Add([]byte("key"), []byte("a value of some length"))
	w.EndSegment()
	_, finishErr := w.Finish()
	if err := errors.Join(err, finishErr, file.Close()); err != nil {
		t.Fatal(err)
	}
	serve := transport(func(r *http.Request) (*http.Response, error) {
		w := httptest.NewRecorder()
		Service(w, r, store)
		response := w.Result()
		if err := network(response); err != nil {
			return nil, err
		}
		return response, nil
	})
	return Client{URL: func(node string) string { return "http://" + node }, HTTP: &http.Client{Transport: serve}}
}

func TestAFetchResumesWhereItBroke(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		requests := 0
		c := newClient(t, func(r *http.Response) error {
			requests++
			if requests%2 == 1 {
				return io.EOF
			}
			r.Body = io.NopCloser(io.MultiReader(io.LimitReader(r.Body, 5), iotest.ErrReader(io.ErrUnexpectedEOF)))
			return nil
		})
		body, err := c.Fetch(t.Context(), "node", "m", 1)
		if err != nil {
			t.Fatal(err)
		}
		defer body.Close()
		r := segment.NewReader(body, 1, 100)
		if ok, err := r.Next(); !ok || string(r.Value) != "a value of some length" {
			t.Errorf("got %q, %v", r.Value, err)
		}
	})
}

func TestOnlyASilentNodeIsWaitedFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newClient(t, func(*http.Response) error { return nil })
		start := time.Now()
		for name, want := range map[string]string{"gone": "no such map output", "m": "no partition 2"} {
			_, err := c.Fetch(t.Context(), "node", name, 2)
			rightKind := errors.Is(err, ErrUnreachable) == (name == "gone")
			if err == nil || !strings.Contains(err.Error(), want) || !rightKind || time.Since(start) > 0 {
				t.Errorf("got %v after %v, want %s at once", err, time.Since(start), want)
			}
		}
		c = newClient(t, func(*http.Response) error { return errors.New("no route") })
		if _, err := c.Fetch(t.Context(), "node", "m", 1); !errors.Is(err, ErrUnreachable) || time.Since(start) < patience {
			t.Errorf("got %v after %v", err, time.Since(start))
		}
	})
}
