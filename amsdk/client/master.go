package client

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"connectrpc.com/connect"

	"github.com/bobbin-run/bobbin/internal/auth"
	"github.com/bobbin-run/bobbin/internal/door"
	"github.com/bobbin-run/bobbin/internal/rpc"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// Master returns an HTTP client whose requests, whatever host they name, reach the
// handler that an application's master gave to ServeClients. A request may arrive
// twice if the ResourceManager restarts during it.
func (c *Client) Master(application string) *http.Client {
	return &http.Client{Transport: masterCalls{c, application}}
}

type masterCalls struct {
	client      *Client
	application string
}

func (m masterCalls) RoundTrip(r *http.Request) (*http.Response, error) {
	call := &pb.Call{Method: r.Method, Path: r.URL.RequestURI(), ContentType: r.Header.Get("Content-Type")}
	if r.Body != nil {
		defer r.Body.Close()
		var err error
		if call.Body, err = io.ReadAll(io.LimitReader(r.Body, rpc.MaxRequest)); err != nil { // The cluster's limit is lower.
			return nil, err
		}
	}
	response, err := m.client.Service.CallMaster(r.Context(), &pb.CallMasterRequest{ApplicationId: m.application, Call: call})
	if err != nil {
		return nil, err
	}
	reply := response.GetReply()
	status := int(reply.GetStatus())
	return &http.Response{
		StatusCode: status, Status: fmt.Sprint(status, " ", http.StatusText(status)), Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
		Header: http.Header{"Content-Type": {reply.GetContentType()}}, Request: r,
		Body: io.NopCloser(bytes.NewReader(reply.GetBody())), ContentLength: int64(len(reply.GetBody())),
	}, nil
}

// Attach returns the transport for the master of an unmanaged application of the
// caller's, as amsdk.Options takes it. It gets and renews the master's token, and
// must be able to reach the nodes as well as the ResourceManager.
func (c *Client) Attach(application string) http.RoundTripper {
	return &attachment{client: c, application: application}
}

type attachment struct {
	client      *Client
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
		return a.client.tokenless.RoundTrip(r)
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
		response, err := a.client.Service.AttachMaster(ctx, &pb.AttachMasterRequest{ApplicationId: a.application})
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
	response, err := a.client.Service.GetNode(ctx, &pb.GetNodeRequest{Name: name})
	if err != nil {
		return nil, err
	}
	if response.GetNode().GetState() > pb.NodeState_NODE_STATE_DECOMMISSIONING {
		return nil, rpc.Errorf(connect.CodeNotFound, "node %s is not in the cluster now", name)
	}
	host, err := rpc.ParseAddress(response.GetNode().GetAddress())
	if err != nil {
		return nil, err
	}
	route, _ := a.nodes.LoadOrStore(name, &nodeRoute{host, rpc.NewTransport(a.client.identity, auth.NodeName(name))})
	return route.(*nodeRoute), nil
}
