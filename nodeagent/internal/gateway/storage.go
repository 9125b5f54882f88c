package gateway

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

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

// accessLevels leaves out reading, which is the zero value of both types.
var accessLevels = map[pb.StorageAccess]remote.Access{
	pb.StorageAccess_STORAGE_ACCESS_UPLOAD: remote.Upload,
	pb.StorageAccess_STORAGE_ACCESS_WRITE:  remote.Write,
}

// handler serves one container's requests for storage.
func (l *logins) handler(caller Caller) http.Handler {
	var grants []relay.Grant
	for _, grant := range caller.StorageGrants() {
		if u, err := storage.ParseURL(grant.GetUrl()); err == nil { // A launch with a bad URL was refused earlier.
			grants = append(grants, relay.Grant{URL: u, Access: accessLevels[grant.GetAccess()]})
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
	settings  *pb.StorageLogin
	transport http.RoundTripper
	until     time.Time // when the ResourceManager is asked again
}

// connect goes on with the login that it has while the ResourceManager is away.
func (s *session) connect(ctx context.Context, u storage.URL) (http.RoundTripper, error) {
	u.Path = ""
	s.mu.Lock()
	defer s.mu.Unlock()
	known := s.known[u]
	if time.Now().Before(known.until) {
		return known.transport, nil
	}
	settings, err := s.fetch(ctx, u)
	switch {
	case remote.Lasting(err) || err != nil && known.transport == nil:
		delete(s.known, u)
		return nil, err
	case err == nil && !proto.Equal(settings, known.settings): // An old transport knows which NameNode is active.
		known.settings = settings
		if known.transport, err = s.transport(endpoint.LoginOf(settings)); err != nil {
			return nil, err
		}
	}
	known.until = time.Now().Add(loginLifetime)
	s.known[u] = known
	return known.transport, nil
}

func (s *session) fetch(ctx context.Context, u storage.URL) (*pb.StorageLogin, error) {
	ctx, cancel := context.WithTimeout(ctx, locateTimeout)
	defer cancel()
	response, err := s.tracker.GetStorageLogin(ctx, &pb.GetStorageLoginRequest{ApplicationId: s.application, Url: u.String()})
	switch code := connect.CodeOf(err); {
	case err == nil:
		return response.GetLogin(), nil
	case code == connect.CodePermissionDenied || code == connect.CodeFailedPrecondition:
		return nil, remote.Refusef("%s", rpc.Message(err))
	}
	return nil, errors.New("ask the ResourceManager for the endpoint: " + rpc.Message(err))
}

// transport shares connections among all logins that trust the same certificates.
func (l *logins) transport(login endpoint.Login) (http.RoundTripper, error) {
	pool, found := l.pools.Load(login.Endpoint.CA)
	if !found {
		fresh, err := login.Endpoint.Connections()
		if err != nil {
			return nil, err
		}
		pool, _ = l.pools.LoadOrStore(login.Endpoint.CA, fresh)
	}
	return login.Transport(pool.(*http.Transport))
}
