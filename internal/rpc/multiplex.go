package rpc

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"connectrpc.com/connect"
	"golang.org/x/time/rate"

	"github.com/bobbin-run/bobbin/internal/auth"
	"github.com/bobbin-run/bobbin/internal/mux"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/proto/bobbin/v1/bobbinv1connect"
)

const (
	protoContent = "application/proto"
	// handshakesPerCore is how many a server takes in a second.
	handshakesPerCore = 250
	longestHandshake  = 2 * time.Minute
)

// A Peer is the other end of a multiplexed connection.
type Peer struct {
	Address string
	TLS     *tls.ConnectionState
}

// A CallServer is an HTTP handler that can also answer calls that come through package mux.
type CallServer interface {
	// ServeCall returns nil to have the call repeated over HTTP.
	ServeCall(ctx context.Context, from Peer, call *pb.Frame) *pb.Frame
}

// offerMux lets a server take multiplexed connections. Unless the handler is a [CallServer], it declines every call.
func offerMux(server *http.Server, id *auth.Identity, handler http.Handler) {
	// After a failover all nodes connect at once. Taken together, their handshakes would all time out, and starve other calls.
	handshakes := rate.NewLimiter(rate.Limit(handshakesPerCore*runtime.GOMAXPROCS(0)), handshakesPerCore)
	server.TLSConfig.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		config := id.ServerTLS()
		if !slices.Contains(hello.SupportedProtos, mux.Protocol) {
			return config, nil
		}
		ctx, cancel := context.WithTimeout(hello.Context(), longestHandshake/2)
		defer cancel()
		if err := handshakes.Wait(ctx); err != nil {
			return nil, err
		}
		config.NextProtos = []string{mux.Protocol}
		return config, hello.Conn.SetDeadline(time.Now().Add(StallTimeout))
	}
	server.Protocols = new(http.Protocols)
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetHTTP2(true)
	calls, _ := handler.(CallServer)
	serve := func(_ *http.Server, conn *tls.Conn, _ http.Handler) {
		from := Peer{conn.RemoteAddr().String(), new(conn.ConnectionState())}
		mux.Serve(conn, func(ctx context.Context, call *pb.Frame) *pb.Frame {
			if id.Outdated(from.TLS) { // The caller connects again, with its new certificate.
				conn.Close()
			} else if calls != nil {
				return calls.ServeCall(ctx, from, call)
			}
			return nil
		})
	}
	server.TLSNextProto = map[string]func(*http.Server, *tls.Conn, http.Handler){mux.Protocol: serve}
}

// Multiplex sends the small calls of nodes and masters through package mux. Call it before the first request.
func (m *Manager) Multiplex() {
	m.multiplexer = &multiplexer{transport: m.transport, clients: map[string]*dialed{}}
}

// A multiplexer is a transport that tries a multiplexed connection before HTTP.
type multiplexer struct {
	transport *http.Transport

	mu      sync.Mutex
	clients map[string]*dialed // by host
}

// A dialed is the result of one try to connect, which all who needed the connection share.
type dialed struct {
	// patience is how long its handshake may take. It grows after one that took too long, since the server may be busy.
	patience time.Duration
	done     chan struct{}
	abandon  context.CancelFunc
	client   *mux.Client
	err      error
}

func (d *dialed) failed() bool {
	select {
	case <-d.done:
		return d.err != nil || d.client.Err() != nil
	default:
		return false
	}
}

func suitsMux(r *http.Request) bool {
	service, _, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	return (service == bobbinv1connect.TrackerServiceName || service == bobbinv1connect.MasterServiceName) &&
		r.Method == http.MethodPost && r.Header.Get("Content-Type") == protoContent && r.Header.Get("Content-Encoding") == "" &&
		r.ContentLength >= 0 && r.ContentLength <= mux.MaxBody && len(r.URL.Path) < 100 && r.URL.Path == r.URL.EscapedPath()
}

// RoundTrip may change the request.
func (x *multiplexer) RoundTrip(r *http.Request) (*http.Response, error) {
	if !suitsMux(r) {
		return x.transport.RoundTrip(r)
	}
	call := &pb.Frame{Procedure: r.URL.Path, Token: auth.Bearer(r.Header), Body: make([]byte, r.ContentLength)}
	if r.Body != nil {
		_, err := io.ReadFull(r.Body, call.Body)
		r.Body.Close()
		if err != nil {
			return nil, err
		}
	}
	client, err := x.connect(r.Context(), r.URL.Host)
	if err != nil {
		return nil, err
	}
	answer, err := client.Call(r.Context(), call)
	if err != nil {
		return nil, err
	}
	if !answer.Declined {
		return responseOf(r, answer), nil
	}
	r.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(call.Body)), nil }
	r.Body, _ = r.GetBody()
	return x.transport.RoundTrip(r)
}

func (x *multiplexer) connect(ctx context.Context, host string) (*mux.Client, error) {
	x.mu.Lock()
	d := x.clients[host]
	if d == nil || d.failed() {
		patience := x.transport.TLSHandshakeTimeout
		if d != nil && errors.Is(d.err, context.DeadlineExceeded) {
			patience = min(8*d.patience, longestHandshake)
		}
		dialing, abandon := context.WithTimeout(context.Background(), patience)
		d = &dialed{done: make(chan struct{}), patience: patience, abandon: abandon}
		x.clients[host] = d
		go func() {
			defer abandon()
			defer close(d.done)
			d.client, d.err = x.dial(dialing, host)
		}()
	}
	x.mu.Unlock()
	select {
	case <-d.done:
		return d.client, d.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (x *multiplexer) dial(ctx context.Context, host string) (*mux.Client, error) {
	if _, _, err := net.SplitHostPort(host); err != nil {
		host += ":443"
	}
	raw, err := x.transport.DialContext(ctx, "tcp", host)
	if err != nil {
		return nil, err
	}
	config := x.transport.TLSClientConfig.Clone()
	config.NextProtos = []string{mux.Protocol, "http/1.1"}
	conn := tls.Client(raw, config)
	if err = conn.HandshakeContext(ctx); err == nil && conn.ConnectionState().NegotiatedProtocol != mux.Protocol {
		err = errors.New("it is older than this node; upgrade the ResourceManagers first")
	}
	if err != nil {
		raw.Close()
		return nil, err
	}
	return mux.NewClient(conn), nil
}

func (x *multiplexer) close() {
	x.mu.Lock()
	defer x.mu.Unlock()
	for host, d := range x.clients {
		d.abandon()
		<-d.done
		if d.client != nil {
			d.client.Close()
		}
		delete(x.clients, host)
	}
}

// responseOf spells an answer as the ResourceManager would have over HTTP.
func responseOf(r *http.Request, answer *pb.Frame) *http.Response {
	w := &bufferedResponse{status: http.StatusOK, header: make(http.Header, 4)}
	if answer.Standby {
		w.header.Set(StandbyHeader, "true")
	} else {
		w.header[TermHeader], w.header[AuthorityHeader] = []string{answer.Term}, []string{answer.Authority}
	}
	if answer.Code == 0 {
		w.header["Content-Type"], w.body = []string{protoContent}, answer.Body
	} else {
		WriteError(w, r, connect.NewError(connect.Code(answer.Code), errors.New(answer.Error)))
	}
	return &http.Response{
		StatusCode: w.status, Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1, Header: w.header, Request: r,
		Body: io.NopCloser(bytes.NewReader(w.body)), ContentLength: int64(len(w.body)),
	}
}

type bufferedResponse struct {
	status int
	header http.Header
	body   []byte
}

func (w *bufferedResponse) Header() http.Header    { return w.header }
func (w *bufferedResponse) WriteHeader(status int) { w.status = status }

func (w *bufferedResponse) Write(p []byte) (int, error) {
	w.body = append(w.body, p...)
	return len(p), nil
}
