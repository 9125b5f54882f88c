package link

import (
	"context"
	"net/http"
	"strings"
	"sync"
	"time"

	"connectrpc.com/connect"

	"github.com/bobbin-run/bobbin/internal/auth"
	"github.com/bobbin-run/bobbin/internal/door"
	"github.com/bobbin-run/bobbin/internal/protocol"
	"github.com/bobbin-run/bobbin/internal/rpc"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/proto/bobbin/v1/bobbinv1connect"
)

// Attach returns the transport for the master of an unmanaged application. It does
// what a node does for a master in a container: it adds the token, and finds the host.
func (l *Link) Attach(application string) http.RoundTripper {
	service := bobbinv1connect.NewClientServiceClient(l.Manager, rpc.ManagerURL, rpc.ClientOptions())
	return &attachment{link: l, service: service, application: application}
}

type attachment struct {
	link        *Link
	service     bobbinv1connect.ClientServiceClient
	application string
	nodes       sync.Map // a node's name -> *nodeRoute

	mu      sync.Mutex
	token   string
	renewAt time.Time
}

type nodeRoute struct {
	host      string
	transport *http.Transport
}

func (a *attachment) RoundTrip(r *http.Request) (*http.Response, error) {
	token, err := a.freshToken(r.Context())
	if err != nil {
		return nil, err
	}
	r = r.Clone(r.Context())
	auth.SetBearer(r.Header, token)
	name, isNode := strings.CutSuffix(r.URL.Host, door.NodeSuffix)
	if !isNode {
		return a.link.tokenless.RoundTrip(r)
	}
	route, err := a.findNode(r.Context(), name)
	if err != nil {
		return nil, err
	}
	r.URL.Scheme, r.URL.Host, r.Host = "https", route.host, ""
	response, err := route.transport.RoundTrip(r)
	if err != nil { // It may have moved, or gone.
		a.nodes.Delete(name)
		route.transport.CloseIdleConnections()
	}
	return response, err
}

// freshToken renews on use and not by a timer, so no pause can outlast a token.
func (a *attachment) freshToken(ctx context.Context) (string, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	// Without its monotonic reading, the time also counts a laptop's sleep.
	if now := time.Now().Round(0); !now.Before(a.renewAt) {
		response, err := a.service.AttachMaster(ctx, &pb.AttachMasterRequest{ApplicationId: a.application})
		if err != nil {
			return "", err
		}
		a.token, a.renewAt = response.GetToken(), now.Add(response.GetLifetime().AsDuration()/3)
	}
	return a.token, nil
}

func (a *attachment) findNode(ctx context.Context, name string) (*nodeRoute, error) {
	if route, ok := a.nodes.Load(name); ok {
		return route.(*nodeRoute), nil
	}
	response, err := a.service.GetNode(ctx, &pb.GetNodeRequest{Name: name})
	if err != nil {
		return nil, err
	}
	if !protocol.InCluster(response.GetNode().GetState()) {
		return nil, rpc.Errorf(connect.CodeNotFound, "node %s is not in the cluster now", name)
	}
	host, err := rpc.ParseAddress(response.GetNode().GetAddress())
	if err != nil {
		return nil, err
	}
	// Nodes show the cluster's own certificates, whatever the client file trusts.
	ca, err := a.link.Manager.CA(ctx)
	if err != nil {
		return nil, err
	}
	identity, err := auth.Trust(ca)
	if err != nil {
		return nil, err
	}
	route, _ := a.nodes.LoadOrStore(name, &nodeRoute{host, rpc.NewTransport(identity, auth.NodeName(name))})
	return route.(*nodeRoute), nil
}
