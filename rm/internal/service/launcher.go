package service

import (
	"context"
	"net/http"
	"sync"
	"time"

	"connectrpc.com/connect"

	"github.com/bobbin-run/bobbin/internal/auth"
	"github.com/bobbin-run/bobbin/internal/rpc"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/proto/bobbin/v1/bobbinv1connect"
	"github.com/bobbin-run/bobbin/rm/internal/core"
)

// launch starts a master. If its node cannot be reached, it keeps trying until the grant expires;
// that does not count as a failed attempt of the application.
func (s *Service) launch(ctx context.Context, l core.Launch) {
	ctx, cancel := context.WithTimeout(ctx, s.config.Core.GrantTimeout)
	defer cancel()
	id := l.Container.ID.String()
	_, err := rpc.Retry(ctx, func() (*pb.StartContainerResponse, error) {
		token, err := s.sign(l.Container)
		if err != nil {
			return nil, err
		}
		node := s.nodes.containers(l.Container.Node, l.Address)
		return node.StartContainer(ctx, &pb.StartContainerRequest{Token: token, Launch: l.Launch})
	})
	if err == nil || connect.CodeOf(err) == connect.CodeAlreadyExists {
		return
	}
	s.config.Log.Warn("could not start a master", "container", id, "node", l.Container.Node, "error", err)
	if ctx.Err() == nil {
		// If this fails, the grant has expired or the service is stopping.
		_ = s.loop.do(ctx, func(c *core.Core) error {
			c.LaunchFailed(id, rpc.Message(err))
			return nil
		})
	}
}

// nodeIdleTime is short because most nodes are called once, to start a master, and each connection takes memory.
const nodeIdleTime = 10 * time.Second

// nodeClients keeps the connections to nodes.
type nodeClients struct {
	identity   *auth.Identity
	dial       rpc.Dialer // nil for TCP
	transports sync.Map   // node's name -> *http.Transport
}

func (n *nodeClients) transport(node string) *http.Transport {
	transport, ok := n.transports.Load(node)
	if !ok {
		fresh := rpc.NewTransport(n.identity, auth.NodeName(node))
		fresh.IdleConnTimeout = nodeIdleTime
		if n.dial != nil {
			fresh.DialContext = n.dial
		}
		transport, _ = n.transports.LoadOrStore(node, fresh)
	}
	return transport.(*http.Transport)
}

func (n *nodeClients) containers(node, address string) bobbinv1connect.ContainerServiceClient {
	return bobbinv1connect.NewContainerServiceClient(&http.Client{Transport: n.transport(node)},
		address, rpc.ClientOptions())
}

func (n *nodeClients) close() {
	for _, transport := range n.transports.Range {
		transport.(*http.Transport).CloseIdleConnections()
	}
}
