package service

import (
	"cmp"
	"context"
	"errors"

	"google.golang.org/protobuf/proto"

	"github.com/bobbin-run/bobbin/internal/ids"
	"github.com/bobbin-run/bobbin/internal/rpc"
	"github.com/bobbin-run/bobbin/internal/secret"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/rm/internal/core"
)

// masterService is what masters call. The token names the application, so no
// message can speak of another.
type masterService struct{ *Service }

const maxHolding = 100_000

func (s masterService) RegisterMaster(
	ctx context.Context, request *pb.RegisterMasterRequest,
) (*pb.RegisterMasterResponse, error) {
	own := containerOf(callerOf(ctx).token.Container.Application)
	err := cmp.Or(checkTrackingURL(request.TrackingUrl), checkEach("holding", request.Holding, maxHolding, own))
	if err != nil {
		return nil, invalid(err)
	}
	hide := func(mask *secret.Mask) { request.TrackingUrl = hideInText(mask, request.TrackingUrl) }
	return withSecretsHidden(ctx, s, hide, func(c *core.Core) (*pb.RegisterMasterResponse, error) {
		return c.RegisterMaster(callerOf(ctx).token.Container, request)
	})
}

func (s masterService) Allocate(ctx context.Context, request *pb.AllocateRequest) (*pb.AllocateResponse, error) {
	if err := checkAllocate(request); err != nil {
		return nil, invalid(err)
	}
	hide := func(mask *secret.Mask) {
		hideInProgress(mask, request.Progress, request.Tasks)
		if request.TrackingUrl != nil {
			request.TrackingUrl = new(hideInText(mask, *request.TrackingUrl))
		}
	}
	response, err := withSecretsHidden(ctx, s, hide, func(c *core.Core) (*pb.AllocateResponse, error) {
		return c.Allocate(callerOf(ctx).token.Container, request)
	})
	if err == nil {
		s.keepTasks(ctx, request.Tasks)
	}
	return response, err
}

func (s masterService) AwaitEvents(ctx context.Context, request *pb.AwaitEventsRequest) (*pb.AwaitEventsResponse, error) {
	master := callerOf(ctx).token
	var response *pb.AwaitEventsResponse
	topic := core.Topic{Kind: core.Events, Name: master.Container.Application.String()}
	timeout := min(rpc.LongPoll, s.config.Core.MasterTimeout/3) // each poll is also a sign of life
	err := s.loop.await(ctx, topic, timeout, func(c *core.Core) (_ bool, err error) {
		response, err = c.Events(master.Container, request)
		return response.GetCursor() != request.Cursor, err
	})
	if err != nil {
		return nil, err
	}
	for i, event := range response.Events {
		if event.GetGranted() == nil {
			continue
		}
		grant := proto.CloneOf(event.GetGranted())
		id, _ := ids.ParseContainer(grant.ContainerId)
		grant.Token, err = s.sign(
			core.Container{ID: id, User: master.User, Node: grant.Node, Resource: grant.Resource, Lease: grant.Lease},
		)
		if err != nil {
			return nil, err
		}
		response.Events[i] = &pb.Event{Kind: &pb.Event_Granted{Granted: grant}}
	}
	return response, nil
}

func (s masterService) FinishApplication(
	ctx context.Context, request *pb.FinishApplicationRequest,
) (*pb.FinishApplicationResponse, error) {
	if request.Status == pb.FinalStatus_FINAL_STATUS_UNSPECIFIED || pb.FinalStatus_name[int32(request.Status)] == "" {
		return nil, invalid(errors.New("the final status must be succeeded, failed or killed"))
	}
	if err := cmp.Or(checkProgress(request.Progress), checkTasks(request.Tasks)); err != nil {
		return nil, invalid(err)
	}
	request.Diagnostics = clip(request.Diagnostics, maxDiagnostics)
	hide := func(mask *secret.Mask) {
		hideInProgress(mask, request.Progress, request.Tasks)
		request.Diagnostics = hideInText(mask, request.Diagnostics)
	}
	response, err := withSecretsHidden(ctx, s, hide, func(c *core.Core) (*pb.FinishApplicationResponse, error) {
		return &pb.FinishApplicationResponse{}, c.Finish(callerOf(ctx).token.Container, request)
	})
	if err == nil {
		s.keepTasks(ctx, request.Tasks)
	}
	return response, err
}
