package service

import (
	"context"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/bobbin-run/bobbin/internal/rpc"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/rm/internal/core"
)

// These calls serve those who debug and test a master.

// AttachMaster is for the owner alone, since a master acts with the owner's data grants.
func (s clientService) AttachMaster(
	ctx context.Context, request *pb.AttachMasterRequest,
) (*pb.AttachMasterResponse, error) {
	user := callerOf(ctx).user
	master, err := query(ctx, s.loop, func(c *core.Core) (core.Container, error) {
		app, err := s.viewable(c, user, request.ApplicationId)
		if err != nil {
			return core.Container{}, err
		}
		if app.User() != user.Name {
			return core.Container{}, rpc.Errorf(connect.CodePermissionDenied, "only %s may run the master of %s",
				app.User(), app.ID())
		}
		return app.Attach()
	})
	if err != nil {
		return nil, err
	}
	token, err := s.sign(master)
	return &pb.AttachMasterResponse{Token: token, Lifetime: durationpb.New(s.config.TokenLifetime)}, err
}

func (s adminService) PreemptContainer(
	ctx context.Context, request *pb.PreemptContainerRequest,
) (*pb.PreemptContainerResponse, error) {
	return &pb.PreemptContainerResponse{}, s.loop.do(ctx, func(c *core.Core) error {
		return c.Preempt(request.ContainerId, "preempted by "+callerOf(ctx).name)
	})
}
