package rpc

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"connectrpc.com/connect"

	"github.com/bobbin-run/bobbin/internal/auth"
	"github.com/bobbin-run/bobbin/internal/retry"
)

// NewTransport reaches the daemon called server, and no other, at any address.
// It ignores proxy variables.
func NewTransport(id *auth.Identity, server string) *http.Transport {
	return &http.Transport{
		DialContext:         (&net.Dialer{Timeout: 3 * time.Second}).DialContext,
		TLSClientConfig:     id.ClientTLS(server),
		TLSHandshakeTimeout: 5 * time.Second,
		ForceAttemptHTTP2:   true,
		DisableCompression:  true,
		IdleConnTimeout:     90 * time.Second,
		HTTP2:               pings(),
	}
}

// ManagerURL is the base URL for clients that use a [Manager].
const ManagerURL = "https://" + auth.ManagerName

// A Manager sends requests to the cluster's ResourceManager, whatever host they
// name. When an address fails, or is that of a standby, the request fails and
// the next one goes to the next address; so callers use [Retry].
type Manager struct {
	hosts     []string
	token     string
	transport *http.Transport
	// multiplexer, if set, takes requests in place of transport.
	multiplexer *multiplexer
	current     atomic.Uint32
	standby     atomic.Bool
	latest      atomic.Pointer[string] // the greatest term seen

	identity      *auth.Identity
	announcements announcements
}

// NewManager returns the way to the ResourceManager at addresses. A token that
// is not empty is sent with every request.
func NewManager(addresses []string, id *auth.Identity, token string) (*Manager, error) {
	if len(addresses) == 0 {
		return nil, errors.New("list at least one ResourceManager, like https://rm.example.org:8032")
	}
	m := &Manager{token: token, transport: NewTransport(id, auth.ManagerName), identity: id}
	m.announcements.changed = make(chan struct{}, 1)
	for _, address := range addresses {
		host, err := ParseAddress(address)
		if err != nil {
			return nil, err
		}
		m.hosts = append(m.hosts, host)
	}
	return m, nil
}

// ParseAddress returns the host and port of a daemon's address.
func ParseAddress(address string) (string, error) {
	u, err := url.Parse(address)
	const maxAddress = 300
	if err != nil || u.Hostname() == "" || len(address) > maxAddress || strings.TrimSuffix(address, "/") != "https://"+u.Host {
		return "", fmt.Errorf("address %.80q must be like https://host:port", address)
	}
	return u.Host, nil
}

// StandbyHeader marks the answer of a ResourceManager that is not the active one.
const StandbyHeader = "Bobbin-Standby"

// TermHeader carries the term of the ResourceManager that answers. Each one
// that takes over has a greater term, so an answer with a lesser is a deposed one's.
const TermHeader = "Bobbin-Term"

// FormatTerm spells a term so that later ones sort after earlier ones.
func FormatTerm(cluster, epoch int64) string { return fmt.Sprintf("%016d.%012d", cluster, epoch) }

// deposed notes an answer's term, and reports whether a greater one has been seen.
func (m *Manager) deposed(term string) bool {
	for {
		latest := m.latest.Load()
		if term == "" || latest != nil && term <= *latest {
			return term != "" && term < *latest
		}
		if m.latest.CompareAndSwap(latest, &term) {
			return false
		}
	}
}

// RoundTrip implements [http.RoundTripper].
func (m *Manager) RoundTrip(r *http.Request) (*http.Response, error) {
	turn := m.current.Load()
	r = r.WithContext(r.Context())
	r.URL = new(*r.URL)
	r.URL.Scheme, r.URL.Host, r.Host = "https", m.hosts[int(turn)%len(m.hosts)], ""
	if m.token != "" {
		r.Header = r.Header.Clone()
		auth.SetBearer(r.Header, m.token)
	}
	var transport http.RoundTripper = m.transport
	if m.multiplexer != nil {
		transport = m.multiplexer
	}
	response, err := transport.RoundTrip(r)
	if err == nil && m.deposed(response.Header.Get(TermHeader)) {
		response.Body.Close()
		response, err = nil, errors.New("another has taken its place")
	}
	if err == nil {
		m.announcements.note(response.Header)
	}
	standby := err == nil && response.Header.Get(StandbyHeader) != ""
	if standby {
		m.standby.Store(true)
	}
	if standby || err != nil && !errors.Is(r.Context().Err(), context.Canceled) {
		m.current.CompareAndSwap(turn, turn+1)
	}
	if standby && response.StatusCode == http.StatusTemporaryRedirect { // It took this client for a browser.
		response.Body.Close()
		response, err = nil, errors.New("it is a standby")
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return nil, Errorf(connect.CodeUnauthenticated, "%s is not this cluster's ResourceManager: %w", r.URL.Host, err)
	}
	if err != nil && r.Context().Err() == nil {
		return nil, Errorf(connect.CodeUnavailable, "cannot reach the ResourceManager at %s: %w", r.URL.Host, err)
	}
	return response, err
}

// LimitWindow bounds what is buffered of each answer that is not read. Call it
// before the first request.
func (m *Manager) LimitWindow(bytes int) { m.transport.HTTP2.MaxReceiveBufferPerStream = bytes }

// A Dialer opens connections, as [net.Dialer.DialContext] does.
type Dialer = func(ctx context.Context, network, address string) (net.Conn, error)

// DialWith replaces TCP, for tests whose network is in memory. Call it before the first request.
func (m *Manager) DialWith(dial Dialer) { m.transport.DialContext = dial }

// MetStandby reports whether a standby has ever answered.
func (m *Manager) MetStandby() bool { return m.standby.Load() }

// Do implements [connect.HTTPClient].
func (m *Manager) Do(r *http.Request) (*http.Response, error) { return m.RoundTrip(r) }

// Close closes the connections that are idle or multiplexed. A later request opens others.
func (m *Manager) Close() {
	m.transport.CloseIdleConnections()
	if m.multiplexer != nil {
		m.multiplexer.close()
	}
}

// ResponseError returns what [WriteError] wrote on a plain route, or nil for a success.
func ResponseError(response *http.Response) error {
	if response.StatusCode/100 == 2 {
		return nil
	}
	var wire struct {
		Code    connect.Code
		Message string
	}
	if json.NewDecoder(io.LimitReader(response.Body, 64<<10)).Decode(&wire) == nil && wire.Message != "" {
		return Errorf(wire.Code, "%s", wire.Message)
	}
	code := connect.CodeUnknown
	switch response.StatusCode { // the answer to a HEAD has no body
	case http.StatusNotFound:
		code = connect.CodeNotFound
	case http.StatusUnauthorized:
		code = connect.CodeUnauthenticated
	case http.StatusForbidden:
		code = connect.CodePermissionDenied
	case http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable:
		code = connect.CodeUnavailable
	}
	return Errorf(code, "%s", response.Status)
}

// RetryHeader marks a RESOURCE_EXHAUSTED answer that is about the rate of calls,
// and not about a size or a quota.
const RetryHeader = "Retry-After"

// Transient reports whether the same call may succeed later.
func Transient(err error) bool {
	e, ok := errors.AsType[*connect.Error](err)
	if !ok {
		return false
	}
	switch e.Code() {
	case connect.CodeUnavailable, connect.CodeDeadlineExceeded:
		return true
	case connect.CodeResourceExhausted:
		return e.Meta().Get(RetryHeader) != ""
	}
	// A connection that breaks during the answer gets whichever code fits the moment.
	_, network := errors.AsType[net.Error](err)
	unanswered := strings.HasSuffix(e.Message(), "http2: client connection lost") // a ping; net/http exports no such error
	return !connect.IsWireError(err) && (network || unanswered || errors.Is(err, io.ErrUnexpectedEOF))
}

var backoff = retry.Backoff{First: 10 * time.Millisecond, Longest: time.Second}

// Retry calls f until its error is not [Transient] or ctx ends, and returns f's last result.
func Retry[T any](ctx context.Context, f func() (T, error)) (result T, err error) {
	for range backoff.Tries(ctx) {
		result, err = f()
		if !Transient(err) {
			break
		}
	}
	return result, err
}
