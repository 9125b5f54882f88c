package service

import (
	"context"

	"connectrpc.com/connect"

	"github.com/bobbin-run/bobbin/internal/protocol"
	"github.com/bobbin-run/bobbin/internal/rpc"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/rm/internal/core"
)

// trackerService is what nodes call. The certificate names the node, so no
// message can speak for another.
type trackerService struct{ *Service }

// asNode runs f on the core, unless the calling node has been excluded.
func asNode[T any](ctx context.Context, s trackerService, f func(c *core.Core, node string) (T, error)) (T, error) {
	node := callerOf(ctx).node
	return query(ctx, s.loop, func(c *core.Core) (result T, err error) {
		if err := c.CheckNode(node); err != nil {
			return result, err
		}
		return f(c, node)
	})
}

// certify answers the calling node's certificate request.
func (s trackerService) certify(ctx context.Context, request []byte) ([]byte, error) {
	node := callerOf(ctx).node
	if err := s.loop.do(ctx, func(c *core.Core) error { return c.CheckNode(node) }); err != nil {
		return nil, err
	}
	certificate, err := s.config.Authority.Signer().SignNode(node, request, s.config.CertificateLifetime)
	return certificate, invalid(err)
}

func (s trackerService) JoinCluster(
	ctx context.Context, request *pb.JoinClusterRequest,
) (*pb.JoinClusterResponse, error) {
	who := callerOf(ctx)
	if request.Node != who.node {
		return nil, rpc.Errorf(connect.CodePermissionDenied, "the join token is for node %s", who.node)
	}
	certificate, err := s.certify(ctx, request.CertificateRequest)
	if err != nil {
		return nil, err
	}
	return &pb.JoinClusterResponse{Certificate: certificate}, s.registry.SpendJoinToken(who.secret,
		request.CertificateRequest)
}

func (s trackerService) RenewCertificate(
	ctx context.Context, request *pb.RenewCertificateRequest,
) (*pb.RenewCertificateResponse, error) {
	certificate, err := s.certify(ctx, request.CertificateRequest)
	return &pb.RenewCertificateResponse{Certificate: certificate}, err
}

const maxContainerDiagnostics = 4 << 10

// clipStatus cuts the texts in a status that the core would keep.
func clipStatus(status *pb.NodeStatus) {
	if status == nil {
		return
	}
	status.Problem = clip(status.Problem, maxText)
	for _, container := range status.Containers {
		container.Diagnostics = clip(container.Diagnostics, maxContainerDiagnostics)
	}
}

func (s trackerService) RegisterNode(
	ctx context.Context, request *pb.RegisterNodeRequest,
) (*pb.RegisterNodeResponse, error) {
	if err := checkRegistration(request); err != nil {
		return nil, invalid(err)
	}
	clipStatus(request.Status)
	response, err := asNode(ctx, s, func(c *core.Core, node string) (*pb.RegisterNodeResponse, error) {
		return c.RegisterNode(node, request)
	})
	if err == nil {
		s.config.Log.Info("node registered", "node", callerOf(ctx).node, "address", request.Address, "capacity",
			protocol.FromProto(request.Capacity).String())
	}
	return response, err
}

func (s trackerService) Heartbeat(ctx context.Context, request *pb.HeartbeatRequest) (*pb.HeartbeatResponse, error) {
	clipStatus(request.Status)
	return asNode(ctx, s, func(c *core.Core, node string) (*pb.HeartbeatResponse, error) {
		response, err := c.Heartbeat(node, request)
		if err == nil {
			s.gatherLogs(c, node, request.Logs)
			response.SettledLogs = s.settled.take(node)
		}
		return response, err
	})
}

func (s trackerService) UnregisterNode(
	ctx context.Context, request *pb.UnregisterNodeRequest,
) (*pb.UnregisterNodeResponse, error) {
	clipStatus(request.Status)
	return asNode(ctx, s, func(c *core.Core, node string) (*pb.UnregisterNodeResponse, error) {
		return &pb.UnregisterNodeResponse{}, c.UnregisterNode(node, request)
	})
}

func (s trackerService) AwaitOrders(
	ctx context.Context, request *pb.AwaitOrdersRequest,
) (*pb.AwaitOrdersResponse, error) {
	node, response := callerOf(ctx).node, &pb.AwaitOrdersResponse{}
	topic := core.Topic{Kind: core.Orders, Name: node}
	return response, s.loop.await(ctx, topic, rpc.LongPoll, func(c *core.Core) (_ bool, err error) {
		response.Orders, err = c.Orders(node, request.Session)
		return response.Orders.GetVersion() != request.Version, err
	})
}

func (s trackerService) GetPolicy(ctx context.Context, request *pb.GetPolicyRequest) (*pb.GetPolicyResponse, error) {
	return asNode(ctx, s, func(c *core.Core, node string) (*pb.GetPolicyResponse, error) {
		app, err := c.Application(request.ApplicationId)
		if err != nil || !app.RunsOn(node) {
			return nil, rpc.Errorf(connect.CodeNotFound, "%.80q has no container on node %s", request.ApplicationId, node)
		}
		queue, err := s.queue(c, app.Queue())
		if err != nil {
			return nil, err
		}
		policy := queue.Policy(s.registry.User(app.User()))
		policy.Account, policy.Blobs = s.accountOf(app.User()), app.Submission().Blobs
		policy.Secrets = app.Submission().Secrets
		return &pb.GetPolicyResponse{Policy: policy}, nil
	})
}

func (s trackerService) Locate(ctx context.Context, request *pb.LocateRequest) (*pb.LocateResponse, error) {
	return asNode(ctx, s, func(c *core.Core, _ string) (_ *pb.LocateResponse, err error) {
		response := &pb.LocateResponse{Node: request.GetNode()}
		if request.GetMasterOf() != "" {
			if response.Node, err = c.MasterNode(request.GetMasterOf()); err != nil {
				return nil, err
			} else if response.Node == "" {
				return &pb.LocateResponse{Unmanaged: true}, nil
			}
		}
		response.Address, err = c.Address(response.Node)
		return response, err
	})
}

func (s trackerService) RenewTokens(
	ctx context.Context, request *pb.RenewTokensRequest,
) (*pb.RenewTokensResponse, error) {
	containers, err := asNode(ctx, s, func(c *core.Core, node string) (wanted []core.Container, _ error) {
		for _, id := range request.ContainerIds {
			if k, ok := c.Wanted(id); ok && k.Node == node {
				wanted = append(wanted, k)
			}
		}
		return wanted, nil
	})
	response := &pb.RenewTokensResponse{Tokens: map[string]string{}}
	for _, k := range containers {
		if response.Tokens[k.ID.String()], err = s.sign(k); err != nil {
			break
		}
	}
	return response, err
}
