package service

import (
	"context"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/rm/internal/state"
)

func (s adminService) setCordon(ctx context.Context, node string, cordon *state.Cordon) (*pb.NodeReport, error) {
	return s.changeNodes(ctx, &node, func() error { return s.registry.SetCordon(node, cordon) })
}

func (s adminService) CordonNode(ctx context.Context, request *pb.CordonNodeRequest) (*pb.CordonNodeResponse, error) {
	report, err := s.setCordon(ctx, request.Node, &state.Cordon{Reason: request.Reason})
	return &pb.CordonNodeResponse{Node: report}, err
}

func (s adminService) DrainNode(ctx context.Context, request *pb.DrainNodeRequest) (*pb.DrainNodeResponse, error) {
	deadline := timestamppb.New(time.Now().Add(request.Grace.AsDuration()))
	report, err := s.setCordon(ctx, request.Node, &state.Cordon{Reason: request.Reason, DrainUntil: deadline})
	return &pb.DrainNodeResponse{Node: report}, err
}

func (s adminService) UncordonNode(ctx context.Context, request *pb.UncordonNodeRequest) (*pb.UncordonNodeResponse, error) {
	report, err := s.setCordon(ctx, request.Node, nil)
	return &pb.UncordonNodeResponse{Node: report}, err
}
