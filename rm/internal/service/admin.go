package service

import (
	"cmp"
	"context"
	"errors"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/bobbin-run/bobbin/internal/rpc"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/rm/internal/core"
	"github.com/bobbin-run/bobbin/rm/internal/registry"
)

// adminService is what administrators call. A change goes to the registry
// first, and then to the core even if the caller has hung up, so that the two agree.
type adminService struct{ *Service }

// configured returns a queue as the config file has it.
func (s adminService) configured(ctx context.Context, name string) (registry.Queue, error) {
	return query(ctx, s.loop, func(c *core.Core) (registry.Queue, error) { return chain(c, name) })
}

func (s adminService) SetQueueState(
	ctx context.Context, request *pb.SetQueueStateRequest,
) (*pb.SetQueueStateResponse, error) {
	s.administering.Lock()
	defer s.administering.Unlock()
	queue, err := s.configured(ctx, request.Queue)
	if err != nil {
		return nil, err
	}
	// Here the core goes before the registry, since the scheduler may refuse the change.
	response := &pb.SetQueueStateResponse{}
	err = s.loop.do(ctx, func(c *core.Core) error {
		err := c.SetQueueState(queue.Path(), request.Stopped)
		for _, report := range c.Queues() {
			if report.Name == queue.Path() {
				response.State = report.State
			}
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	if err := s.registry.SetQueueState(queue.Path(), request.Stopped); err != nil {
		return nil, rpc.Errorf(connect.CodeInternal, "%s; it holds only until the next reload or restart",
			rpc.Message(err))
	}
	return response, nil
}

func (s adminService) EditQueueACL(
	ctx context.Context, request *pb.EditQueueACLRequest,
) (*pb.EditQueueACLResponse, error) {
	queue, err := s.configured(ctx, request.Queue)
	if err != nil {
		return nil, err
	}
	err = s.registry.EditQueueACL(queue, request)
	queue = s.registry.Queue(queue)
	acl := queue.Own().ACL
	return &pb.EditQueueACLResponse{Submit: acl.Submit, Administer: acl.Administer, Open: queue.Admits(&pb.User{})}, err
}

func (s adminService) EditDataAccess(
	ctx context.Context, request *pb.EditDataAccessRequest,
) (*pb.EditDataAccessResponse, error) {
	if user := request.GetUser(); user != "" {
		err := s.registry.EditUserData(user, request.Read, request.Write)
		return &pb.EditDataAccessResponse{Data: s.registry.User(user).GetData()}, err
	}
	if request.GetQueue() == "" {
		return nil, invalid(errors.New("name a user or a queue"))
	}
	queue, err := s.configured(ctx, request.GetQueue())
	if err != nil {
		return nil, err
	}
	err = s.registry.EditQueueData(queue.Path(), request.Read, request.Write)
	data := s.registry.Queue(queue).Own().Data
	return &pb.EditDataAccessResponse{Data: &pb.DataAccess{Read: data.Read, Write: data.Write}}, err
}

const maxJoinLifetime = 30 * 24 * time.Hour

func (s adminService) CreateJoinToken(
	_ context.Context, request *pb.CreateJoinTokenRequest,
) (*pb.CreateJoinTokenResponse, error) {
	lifetime, now := cmp.Or(request.Lifetime.AsDuration(), 24*time.Hour), time.Now()
	if lifetime < 0 || lifetime > maxJoinLifetime {
		return nil, rpc.Errorf(connect.CodeInvalidArgument, "a join token may last up to %v", maxJoinLifetime)
	}
	token, err := s.registry.CreateJoinToken(request.Node, now, now.Add(lifetime))
	return &pb.CreateJoinTokenResponse{Token: token, Expires: timestamppb.New(now.Add(lifetime))}, err
}

// changeNodes makes a change to the rules for nodes and applies it. If it is
// about one node, that node must be known, and its report is returned.
func (s adminService) changeNodes(
	ctx context.Context, node *string, change func() error,
) (report *pb.NodeReport, err error) {
	s.administering.Lock()
	defer s.administering.Unlock()
	look := func(c *core.Core) error {
		if node == nil {
			return nil
		}
		report = c.Node(*node)
		if report == nil {
			return rpc.Errorf(connect.CodeNotFound, "there is no node %.200q; `bobbin node list` shows them", *node)
		}
		return nil
	}
	if err := s.loop.do(ctx, look); err != nil {
		return nil, err
	}
	if err := change(); err != nil {
		return nil, err
	}
	err = s.loop.do(context.WithoutCancel(ctx), func(c *core.Core) error {
		c.SetNodeRules(s.registry.NodeRules())
		return look(c)
	})
	return report, err
}

func (s adminService) EditNodeLists(
	ctx context.Context, request *pb.EditNodeListsRequest,
) (*pb.EditNodeListsResponse, error) {
	_, err := s.changeNodes(ctx, nil, func() error { return s.registry.EditNodeLists(request.Include, request.Exclude) })
	rules := s.registry.NodeRules()
	return &pb.EditNodeListsResponse{Include: rules.GetInclude(), Exclude: rules.GetExclude()}, err
}

func (s adminService) SetNodeLabel(
	ctx context.Context, request *pb.SetNodeLabelRequest,
) (*pb.SetNodeLabelResponse, error) {
	_, err := s.changeNodes(ctx, &request.Node, func() error {
		return s.registry.SetNodeLabel(request.Node, request.Label)
	})
	return &pb.SetNodeLabelResponse{}, err
}

func (s adminService) DecommissionNode(
	ctx context.Context, request *pb.DecommissionNodeRequest,
) (*pb.DecommissionNodeResponse, error) {
	report, err := s.changeNodes(ctx, &request.Node, func() error {
		return s.registry.Decommission(request.Node, time.Now().Add(request.Grace.AsDuration()))
	})
	return &pb.DecommissionNodeResponse{Node: report}, err
}

func (s adminService) ReadAudit(ctx context.Context, request *pb.ReadAuditRequest) (*pb.ReadAuditResponse, error) {
	entries, err := s.audit.Read(ctx, request, pageSize(request.Limit))
	return &pb.ReadAuditResponse{Entries: entries}, err
}
