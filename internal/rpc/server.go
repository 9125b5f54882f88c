// Package rpc is how Bobbin's parts talk: servers and clients with the cluster's
// limits and time-outs, and the way to a ResourceManager.
package rpc

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"connectrpc.com/connect"

	"github.com/bobbin-run/bobbin/internal/auth"
)

const (
	// MaxRequest bounds one request, in bytes.
	MaxRequest = 8 << 20
	// MaxResponse bounds one answer, which may list thousands of containers.
	MaxResponse = 128 << 20
	// LongPoll is the longest that a call waits for something to happen.
	LongPoll = 20 * time.Second
	// StallTimeout is how long a server waits for the next bytes of a request.
	StallTimeout = 10 * time.Second
)

// pings finds peers that vanished without closing their connection.
func pings() *http.HTTP2Config {
	return &http.HTTP2Config{SendPingTimeout: 3 * time.Second, PingTimeout: 5 * time.Second, WriteByteTimeout: 30 * time.Second}
}

// NewServer returns a TLS server; start it with ServeTLS(listener, "", "").
func NewServer(id *auth.Identity, handler http.Handler, log *slog.Logger) *http.Server {
	http2 := pings()
	http2.MaxConcurrentStreams = 2000 // a node relays the long polls of all its containers
	// A client may be stopped by Ctrl-Z for a while, and costs little meanwhile.
	http2.SendPingTimeout, http2.PingTimeout = 30*time.Second, 30*time.Second
	server := &http.Server{
		Handler:           refuseOutdated(id, handler),
		TLSConfig:         id.ServerTLS(),
		ReadHeaderTimeout: StallTimeout,
		IdleTimeout:       5 * time.Minute,
		MaxHeaderBytes:    32 << 10,
		HTTP2:             http2,
		ErrorLog:          slog.NewLogLogger(log.Handler(), slog.LevelDebug),
	}
	offerMux(server, id, handler)
	return server
}

// refuseOutdated ends connections that began with a certificate of an authority that has since
// been dropped. A daemon that has moved connects again, with its new certificate.
func refuseOutdated(id *auth.Identity, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if id.Outdated(r.TLS) {
			w.Header().Set("Connection", "close")
			WriteError(w, r, Errorf(connect.CodeUnavailable, "this connection's certificate is from a retired authority"))
			return
		}
		next.ServeHTTP(w, r)
	})
}

// HandlerOptions bounds requests and turns compression off: inside a cluster it
// costs more time than it saves, and it lets a small request grow large.
func HandlerOptions() connect.HandlerOption {
	return connect.WithHandlerOptions(connect.WithReadMaxBytes(MaxRequest), connect.WithCompression("gzip", nil, nil))
}

// ClientOptions is the counterpart of [HandlerOptions].
func ClientOptions() connect.ClientOption {
	return connect.WithClientOptions(connect.WithReadMaxBytes(MaxResponse), connect.WithAcceptCompression("gzip", nil, nil))
}

// Errorf returns an error that reaches the caller with the given code.
func Errorf(code connect.Code, format string, args ...any) error {
	return connect.NewError(code, fmt.Errorf(format, args...))
}

// WriteError answers a request, an RPC or a plain route, with err.
func WriteError(w http.ResponseWriter, r *http.Request, err error) {
	if Transient(err) {
		w.Header().Set(AwayHeader, "1")
	}
	// The caller has gone if this fails.
	_ = connect.NewErrorWriter(connect.WithRequireConnectProtocolHeader()).Write(w, r, err)
}

// Message returns err's text without the code that Connect puts before it.
func Message(err error) string {
	if e, ok := errors.AsType[*connect.Error](err); ok && e.Message() != "" {
		return e.Message()
	}
	return err.Error()
}

// Poll bounds a long poll.
func Poll(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, LongPoll)
}

// AwayHeader marks a daemon's own answer that a call should be repeated. A task tells it by this from its master's answers.
const AwayHeader = "Bobbin-Away"
