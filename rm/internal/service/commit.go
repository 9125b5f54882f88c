package service

import (
	"context"

	"github.com/bobbin-run/bobbin/internal/ids"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/rm/internal/core"
)

func (s masterService) BeginCommit(ctx context.Context, _ *pb.BeginCommitRequest) (*pb.BeginCommitResponse, error) {
	return &pb.BeginCommitResponse{}, s.loop.do(ctx, func(c *core.Core) error {
		return c.BeginCommit(callerOf(ctx).token.Container)
	})
}

func (s masterService) GetLiveness(ctx context.Context, request *pb.GetLivenessRequest) (*pb.GetLivenessResponse, error) {
	id, err := ids.ParseApplication(request.ApplicationId)
	if err != nil {
		return nil, invalid(err)
	}
	response, err := query(ctx, s.loop, func(c *core.Core) (*pb.GetLivenessResponse, error) {
		return livenessOf(c.Liveness(id)), nil
	})
	if err == nil && response.Ended == nil && s.config.Foreign != nil {
		return livenessOf(s.config.Foreign(request.ApplicationId)), nil
	}
	return response, err
}

func livenessOf(ended, known bool) *pb.GetLivenessResponse {
	if !known {
		return &pb.GetLivenessResponse{}
	}
	return &pb.GetLivenessResponse{Ended: &ended}
}
