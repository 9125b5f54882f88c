// Package gateway forwards containers' HTTP calls to the rest of the cluster, each
// with its container's token. It reaches the ResourceManager, and the nodes and
// storage endpoints that the ResourceManager knows, and nothing else. Those who
// answer decide what the token, or the user's storage credential, allows.
package gateway

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync/atomic"

	"connectrpc.com/connect"

	"github.com/bobbin-run/bobbin/internal/auth"
	"github.com/bobbin-run/bobbin/internal/door"
	"github.com/bobbin-run/bobbin/internal/ids"
	"github.com/bobbin-run/bobbin/internal/rpc"
	"github.com/bobbin-run/bobbin/internal/storage/remote"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/proto/bobbin/v1/bobbinv1connect"
)

// MasterPrefix is where a node serves the masters that it runs.
const MasterPrefix = "/master"

// A Caller is the container that a call comes from.
type Caller interface {
	ID() ids.Container
	Token() (string, error)
	// HasLocalMaster reports whether its application's master is on the same node.
	HasLocalMaster() bool
	// StorageGrants are those of its launch.
	StorageGrants() []*pb.StorageGrant
}

// A Gateway serves all the containers of a node.
type Gateway struct {
	// Local is the node's own service. Set it before the first call.
	Local http.Handler

	node    string
	manager *rpc.Manager
	nodes   *directory
	logins  *logins
}

// New returns the gateway of the named node. Its calls never show the node's
// certificate, or a container would have the node's rights.
func New(node string, managers []string, id *auth.Identity, tracker bobbinv1connect.TrackerServiceClient) (*Gateway, error) {
	manager, err := rpc.NewManager(managers, id.Anonymous(), "")
	if err != nil {
		return nil, err
	}
	manager.LimitWindow(answerWindow)
	manager.Multiplex()
	nodes := &directory{id: id.Anonymous(), tracker: tracker, peers: map[string]*peer{}}
	return &Gateway{node: node, manager: manager, nodes: nodes, logins: &logins{tracker: tracker}}, nil
}

// Close closes the connections that are idle.
func (g *Gateway) Close() {
	g.manager.Close()
	g.nodes.close()
	g.logins.close()
}

// OpenBlob fetches a blob with the caller's rights.
func (g *Gateway) OpenBlob(ctx context.Context, caller Caller, digest string) (io.ReadCloser, error) {
	token, err := caller.Token()
	if err != nil {
		return nil, err
	}
	r, err := http.NewRequestWithContext(ctx, http.MethodGet, rpc.ManagerURL+"/blobs/"+digest, nil)
	if err != nil {
		return nil, err
	}
	auth.SetBearer(r.Header, token)
	response, err := g.manager.RoundTrip(r)
	if err != nil {
		return nil, err
	}
	if err := rpc.ResponseError(response); err != nil {
		response.Body.Close()
		return nil, err
	}
	return download{response.Body}, nil
}

// PutBlob stores a blob for the caller's application.
func (g *Gateway) PutBlob(ctx context.Context, caller Caller, digest string, content *io.SectionReader) error {
	token, err := caller.Token()
	if err != nil {
		return err
	}
	r, err := http.NewRequestWithContext(ctx, http.MethodPut, rpc.ManagerURL+"/blobs/"+digest, content)
	if err != nil {
		return err
	}
	r.ContentLength = content.Size()
	auth.SetBearer(r.Header, token)
	response, err := g.manager.RoundTrip(r)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if err = rpc.ResponseError(response); err != nil && response.Header.Get(rpc.RetryHeader) != "" {
		return rpc.Errorf(connect.CodeUnavailable, "%s", rpc.Message(err))
	}
	return err
}

// A download marks an error in reading a blob as transient, so that the fetch is repeated.
type download struct{ io.ReadCloser }

func (d download) Read(p []byte) (int, error) {
	n, err := d.ReadCloser.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = rpc.Errorf(connect.CodeUnavailable, "the download broke off: %w", err)
	}
	return n, err
}

// Handler serves one container's gateway connections.
func (g *Gateway) Handler(caller Caller) http.Handler {
	return withinAllowance(&route{Gateway: g, caller: caller, storage: g.logins.handler(caller)})
}

type route struct {
	*Gateway
	caller  Caller
	storage http.Handler
	master  atomic.Pointer[string] // the node on which the master was last found; empty if it is unmanaged
}

func (h *route) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if err := h.forward(w, r); err != nil {
		rpc.WriteError(w, r, err)
	}
}

func (h *route) forward(w http.ResponseWriter, r *http.Request) error {
	if r.Method == http.MethodConnect || r.Header.Get("Upgrade") != "" || !strings.HasPrefix(r.URL.Path, "/") {
		return rpc.Errorf(connect.CodeInvalidArgument, "the gateway forwards plain requests, and opens no tunnels")
	}
	if r.Host == remote.Host {
		h.storage.ServeHTTP(w, r)
		return nil
	}
	token, err := h.caller.Token()
	if err != nil {
		return err
	}
	r = r.Clone(r.Context())
	r.Header.Del(door.CallerHeader)
	auth.SetBearer(r.Header, token)
	identity := http.Header{"Authorization": r.Header["Authorization"]}

	node, isNode := strings.CutSuffix(r.Host, door.NodeSuffix)
	switch {
	case r.Host == door.ManagerHost:
		Relay(w, r, h.manager, identity)
		return nil
	case r.Host == door.MasterHost:
		if node, err = h.findMaster(r.Context()); err != nil {
			return err
		}
		r.URL.Path, r.URL.RawPath = MasterPrefix+r.URL.Path, MasterPrefix+r.URL.EscapedPath()
		if node == "" {
			Relay(w, r, h.manager, identity)
			return nil
		}
	case !isNode || ids.CheckNode(node) != nil:
		return rpc.Errorf(connect.CodeNotFound,
			"a container can reach the hosts rm, master, storage and NAME.node, and %.80q is none of them", r.Host)
	}
	if node == h.node {
		h.Local.ServeHTTP(w, r)
		return nil
	}
	peer, err := h.nodes.find(r.Context(), node)
	reached := false
	if err == nil {
		reached = Relay(w, r, peer, identity)
	}
	if !reached && r.Host == door.MasterHost {
		h.master.Store(nil) // It may have moved.
	}
	return err
}

func (h *route) findMaster(ctx context.Context) (string, error) {
	if h.caller.HasLocalMaster() {
		return h.node, nil
	}
	if node := h.master.Load(); node != nil {
		return *node, nil
	}
	target := &pb.LocateRequest_MasterOf{MasterOf: h.caller.ID().Application.String()}
	node, err := h.nodes.locate(ctx, &pb.LocateRequest{Target: target})
	if err == nil && node != h.node {
		h.master.Store(&node)
	}
	return node, err
}
