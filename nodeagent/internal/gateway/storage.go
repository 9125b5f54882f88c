package gateway

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"connectrpc.com/connect"

	"github.com/bobbin-run/bobbin/internal/rpc"
	"github.com/bobbin-run/bobbin/internal/storage"
	"github.com/bobbin-run/bobbin/internal/storage/endpoint"
	"github.com/bobbin-run/bobbin/internal/storage/relay"
	"github.com/bobbin-run/bobbin/internal/storage/remote"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/proto/bobbin/v1/bobbinv1connect"
)

// loginLifetime is how soon a running container follows a change of credential or endpoint.
const loginLifetime = 15 * time.Second

// logins gets users' storage credentials from the ResourceManager. They stay in
// memory, and go with the container that needed them.
type logins struct {
	tracker bobbinv1connect.TrackerServiceClient
	pools   sync.Map // an endpoint's CA -> *http.Transport
}

func (l *logins) close() {
	for _, pool := range l.pools.Range {
		pool.(*http.Transport).CloseIdleConnections()
	}
}

// handler serves one container's requests for storage.
func (l *logins) handler(caller Caller) http.Handler {
	var grants []relay.Grant
	levels := map[pb.StorageAccess]remote.Access{pb.StorageAccess_STORAGE_ACCESS_UPLOAD: remote.Upload, pb.StorageAccess_STORAGE_ACCESS_WRITE: remote.Write}
	for _, grant := range caller.StorageGrants() {
		if u, err := storage.ParseURL(grant.GetUrl()); err == nil { // as the launch's check has found
			grants = append(grants, relay.Grant{URL: u, Access: levels[grant.GetAccess()]})
		}
	}
	s := &session{logins: l, application: caller.ID().Application.String(), known: map[storage.URL]login{}}
	return relay.Handler{Grants: grants, Connect: s.connect}
}

// A session is one container's logins, by bucket or NameNode.
type session struct {
	*logins
	application string

	mu    sync.Mutex
	known map[storage.URL]login
}

type login struct {
	transport http.RoundTripper
	until     time.Time
}

// connect keeps to the login that it has while the ResourceManager is away.
func (s *session) connect(ctx context.Context, u storage.URL) (http.RoundTripper, error) {
	u.Path = ""
	s.mu.Lock()
	defer s.mu.Unlock()
	known := s.known[u]
	if time.Now().Before(known.until) {
		return known.transport, nil
	}
	transport, err := s.fetch(ctx, u)
	switch {
	case err == nil:
		known.transport = transport
	case remote.Lasting(err):
		delete(s.known, u)
		return nil, err
	case known.transport == nil:
		return nil, err
	}
	s.known[u] = login{known.transport, time.Now().Add(loginLifetime)}
	return known.transport, nil
}

func (s *session) fetch(ctx context.Context, u storage.URL) (http.RoundTripper, error) {
	ctx, cancel := context.WithTimeout(ctx, locateTimeout)
	defer cancel()
	response, err := s.tracker.GetStorageLogin(ctx, &pb.GetStorageLoginRequest{ApplicationId: s.application, Url: u.String()})
	if code := connect.CodeOf(err); code == connect.CodePermissionDenied || code == connect.CodeFailedPrecondition {
		return nil, remote.Refusef("%s", rpc.Message(err))
	} else if err != nil {
		return nil, errors.New("ask the ResourceManager for the endpoint: " + rpc.Message(err))
	}
	l := endpoint.LoginOf(response.GetLogin())
	pool, found := s.pools.Load(l.Endpoint.CA)
	if !found {
		fresh, err := l.Endpoint.Connections()
		if err != nil {
			return nil, err
		}
		pool, _ = s.pools.LoadOrStore(l.Endpoint.CA, fresh)
	}
	return l.Transport(pool.(*http.Transport))
}
