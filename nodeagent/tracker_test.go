package nodeagent

import (
	"context"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"sync"
	"testing"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/bobbin-run/bobbin/internal/auth"
	"github.com/bobbin-run/bobbin/internal/rpc"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/proto/bobbin/v1/bobbinv1connect"
)

// A cluster stands in for the ResourceManager: it notes what nodes report, and
// orders what the test tells it to.
type cluster struct {
	bobbinv1connect.UnimplementedTrackerServiceHandler
	t         *testing.T
	authority *auth.Authority
	identity  *auth.Identity
	signer    *auth.Signer
	verifier  auth.Verifier
	address   string
	server    *http.Server

	mu        sync.Mutex
	orders    *pb.Orders
	reordered chan struct{}
	policy    *pb.Policy
	lifetime  time.Duration // of tokens
	dismissed bool
	sessions  uint64
	nodes     map[string]*registration
	tokens    map[string]auth.Token
	statuses  map[string]*pb.ContainerStatus
	blobs     map[string][]byte
	fetches   int
	numbers   int64
}

type registration struct {
	*pb.RegisterNodeRequest
	session, sequence uint64
}

func newCluster(t *testing.T) *cluster {
	t.Parallel()
	return newLoneCluster(t)
}

func newLoneCluster(t *testing.T) *cluster {
	c := &cluster{
		t: t, authority: must(auth.NewAuthority()), signer: auth.NewSigningKey().Signer(), address: "127.0.0.1:0",
		reordered: make(chan struct{}), policy: &pb.Policy{}, lifetime: time.Hour,
		nodes: map[string]*registration{}, tokens: map[string]auth.Token{},
		statuses: map[string]*pb.ContainerStatus{}, blobs: map[string][]byte{},
	}
	c.identity = must(auth.Trust(c.authority.PEM()))
	check(t, c.identity.Use(must(c.authority.IssueManager(nil, time.Hour)), auth.ManagerName))
	c.orders = &pb.Orders{Keys: map[string][]byte{c.signer.ID: c.signer.Public}}
	c.verifier.SetKeys(c.orders.Keys)
	c.serve()
	t.Cleanup(func() { c.server.Close() })
	return c
}

type nodeKey struct{}

func (c *cluster) serve() {
	mux := http.NewServeMux()
	prefix, tracker := bobbinv1connect.NewTrackerServiceHandler(c)
	mux.HandleFunc(prefix, func(w http.ResponseWriter, r *http.Request) {
		if peer, _ := auth.PeerOf(r.TLS); peer.Node == "" {
			http.Error(w, "nodes only", http.StatusUnauthorized)
		} else {
			tracker.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), nodeKey{}, peer.Node)))
		}
	})
	mux.HandleFunc("/whoami", func(w http.ResponseWriter, r *http.Request) {
		token, err := c.verifier.Verify(auth.Bearer(r.Header), time.Now())
		_, certified := auth.PeerOf(r.TLS)
		fmt.Fprintf(w, "%v, error %v, certificate %v, caller %q", token.Container, err, certified, r.Header.Get("Bobbin-Caller"))
	})
	mux.HandleFunc("/blobs/{digest}", func(w http.ResponseWriter, r *http.Request) {
		defer c.lock()()
		c.fetches++
		blob, found := c.blobs[r.PathValue("digest")]
		if _, err := c.verifier.Verify(auth.Bearer(r.Header), time.Now()); err != nil || !found {
			rpc.WriteError(w, r, rpc.Errorf(connect.CodeUnavailable, "not yet"))
			return
		}
		_, _ = w.Write(blob)
	})
	listener := must(net.Listen("tcp", c.address))
	c.address, c.server = listener.Addr().String(), rpc.NewServer(c.identity, mux, slog.New(slog.DiscardHandler))
	go c.server.ServeTLS(listener, "", "") //nolint:errcheck // It serves until it is closed.
}

func (c *cluster) lock() (unlock func()) {
	c.mu.Lock()
	return c.mu.Unlock
}

func (c *cluster) with(f func()) {
	defer c.lock()()
	f()
}

func (c *cluster) await(what string, condition func() bool) {
	c.t.Helper()
	eventually(c.t, what, func() bool {
		defer c.lock()()
		return condition()
	})
}

func (c *cluster) order(orders *pb.Orders) {
	defer c.lock()()
	orders.Version = c.orders.Version + 1
	orders.Keys, c.orders = c.orders.Keys, orders
	close(c.reordered)
	c.reordered = make(chan struct{})
}

// store makes a blob that the policy allows.
func (c *cluster) store(blob []byte) (digest string) {
	defer c.lock()()
	digest = fmt.Sprintf("%x", sha256.Sum256(blob))
	c.blobs[digest], c.policy.Blobs = blob, append(c.policy.Blobs, digest)
	return digest
}

func (c *cluster) inSession(ctx context.Context, session uint64) (*registration, error) {
	switch node := c.nodes[ctx.Value(nodeKey{}).(string)]; {
	case c.dismissed:
		return nil, rpc.Errorf(connect.CodePermissionDenied, "it is on the exclude list")
	case node == nil || node.session != session:
		return nil, rpc.Errorf(connect.CodeAborted, "register again")
	default:
		return node, nil
	}
}

func (c *cluster) take(node *registration, status *pb.NodeStatus) {
	node.Status = status
	for _, container := range status.Containers {
		c.statuses[container.Id] = container
	}
}

func (c *cluster) RegisterNode(ctx context.Context, r *pb.RegisterNodeRequest) (*pb.RegisterNodeResponse, error) {
	defer c.lock()()
	c.sessions++
	c.nodes[ctx.Value(nodeKey{}).(string)] = &registration{RegisterNodeRequest: r, session: c.sessions}
	node, err := c.inSession(ctx, c.sessions)
	if err != nil {
		return nil, err
	}
	c.take(node, r.Status)
	// With this interval, whatever a test sees was pushed.
	return &pb.RegisterNodeResponse{Session: node.session, Orders: c.orders, HeartbeatInterval: durationpb.New(time.Hour)}, nil
}

func (c *cluster) Heartbeat(ctx context.Context, r *pb.HeartbeatRequest) (*pb.HeartbeatResponse, error) {
	defer c.lock()()
	node, err := c.inSession(ctx, r.Session)
	if err != nil {
		return nil, err
	}
	if r.Sequence == node.sequence+1 {
		node.sequence++
		c.take(node, r.Status)
	} else if r.Sequence != node.sequence {
		c.t.Errorf("heartbeat %d came after %d", r.Sequence, node.sequence)
	}
	return &pb.HeartbeatResponse{}, nil
}

func (c *cluster) AwaitOrders(ctx context.Context, r *pb.AwaitOrdersRequest) (*pb.AwaitOrdersResponse, error) {
	c.mu.Lock()
	same, reordered := c.orders.Version == r.Version, c.reordered
	_, err := c.inSession(ctx, r.Session)
	c.mu.Unlock()
	if same && err == nil {
		select {
		case <-reordered:
		case <-ctx.Done():
		}
	}
	defer c.lock()()
	_, err = c.inSession(ctx, r.Session)
	return &pb.AwaitOrdersResponse{Orders: c.orders}, err
}

func (c *cluster) UnregisterNode(ctx context.Context, r *pb.UnregisterNodeRequest) (*pb.UnregisterNodeResponse, error) {
	defer c.lock()()
	node, err := c.inSession(ctx, r.Session)
	if err == nil {
		c.take(node, r.Status)
		maps.DeleteFunc(c.nodes, func(_ string, n *registration) bool { return n == node })
	}
	return &pb.UnregisterNodeResponse{}, err
}

func (c *cluster) GetPolicy(context.Context, *pb.GetPolicyRequest) (*pb.GetPolicyResponse, error) {
	defer c.lock()()
	return &pb.GetPolicyResponse{Policy: proto.CloneOf(c.policy)}, nil
}

func (c *cluster) Locate(_ context.Context, r *pb.LocateRequest) (*pb.LocateResponse, error) {
	defer c.lock()()
	name := r.GetNode()
	for id, token := range c.tokens {
		ended := c.statuses[id].GetState() == pb.ContainerState_CONTAINER_STATE_ENDED
		if token.Master && token.Container.Application.String() == r.GetMasterOf() && !ended {
			name = token.Node
		}
	}
	if node := c.nodes[name]; node != nil {
		return &pb.LocateResponse{Node: name, Address: node.Address}, nil
	}
	return nil, rpc.Errorf(connect.CodeNotFound, "not in the cluster")
}

func (c *cluster) RenewTokens(_ context.Context, r *pb.RenewTokensRequest) (*pb.RenewTokensResponse, error) {
	defer c.lock()()
	response := &pb.RenewTokensResponse{Tokens: map[string]string{}}
	for _, id := range r.ContainerIds {
		token := c.tokens[id]
		token.Expires = time.Now().Add(c.lifetime)
		response.Tokens[id] = must(c.signer.Sign(token))
	}
	return response, nil
}
