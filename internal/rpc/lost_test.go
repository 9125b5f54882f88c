package rpc

import (
	"context"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"connectrpc.com/connect"

	"github.com/bobbin-run/bobbin/internal/auth"
)

// A deafConn loses what it receives once deaf is set, as if its peer had vanished.
type deafConn struct {
	net.Conn
	deaf *atomic.Bool
}

func (c deafConn) Read(p []byte) (int, error) {
	for {
		if n, err := c.Conn.Read(p); err != nil || !c.deaf.Load() {
			return n, err
		}
	}
}

// net/http exports no error for a ping that goes unanswered, so Transient knows it by its text.
func TestAnUnansweredPingIsTransient(t *testing.T) {
	authority := must(auth.NewAuthority())
	address, _ := serve(t, authority, func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).Flush() // If it fails, so does the request.
		<-r.Context().Done()
	})
	var deaf atomic.Bool
	transport := NewTransport(must(auth.Trust(authority.PEM())), auth.ManagerName)
	transport.HTTP2.SendPingTimeout, transport.HTTP2.PingTimeout = 300*time.Millisecond, 700*time.Millisecond
	transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		return deafConn{conn, &deaf}, err
	}
	response, err := transport.RoundTrip(must(http.NewRequestWithContext(t.Context(), http.MethodGet, address, nil)))
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()

	deaf.Store(true)
	_, err = io.ReadAll(response.Body)
	if err == nil || !Transient(connect.NewError(connect.CodeUnknown, err)) {
		t.Errorf("%v does not count as transient", err)
	}
}
