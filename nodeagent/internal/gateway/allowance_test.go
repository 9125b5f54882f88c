package gateway

import (
	"context"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/bobbin-run/bobbin/internal/door"
)

func TestStalledCallsStayWithinTheAllowance(t *testing.T) {
	for _, call := range []struct {
		url    string
		length int64
		want   int32
	}{
		{"http://rm/blobs/x", 0, 102},
		{"http://master/upload", -1, 102},
		{"http://a.node/start", 4 << 20, 7},
		{"http://a.node/start", -1, 3},
		{"http://a.node/start", 1 << 40, 3},
	} {
		synctest.Test(t, func(t *testing.T) {
			var begun atomic.Int32
			read := make(chan struct{})
			handler := withinAllowance(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
				begun.Add(1)
				<-read
			}))
			for range door.MaxConnections {
				r := httptest.NewRequestWithContext(context.Background(), http.MethodPost, call.url, nil)
				r.ContentLength = call.length
				go handler.ServeHTTP(httptest.NewRecorder(), r)
			}
			synctest.Wait()
			if begun.Load() != call.want {
				t.Errorf("%+v: %d calls are under way", call, begun.Load())
			}
			close(read)
			synctest.Wait()
			if begun.Load() != door.MaxConnections {
				t.Errorf("%+v: only %d calls were served in the end", call, begun.Load())
			}
		})
	}
}
