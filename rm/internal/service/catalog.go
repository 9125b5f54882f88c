package service

import (
	"context"
	"slices"
	"time"

	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/rm/internal/core"
)

// The calls of the client service that say what the cluster has: queues, nodes and bundles.

func (s clientService) Whoami(ctx context.Context, _ *pb.WhoamiRequest) (*pb.WhoamiResponse, error) {
	user := callerOf(ctx).user
	response := &pb.WhoamiResponse{
		User: s.withAccount(user), StoredBytes: s.registry.StoredBytes(user.Name),
		StorageQuotaBytes: int64(s.config.StoragePerUser),
	}
	return response, s.loop.do(ctx, func(c *core.Core) error {
		var leaves []string
		for _, queue := range c.Queues() {
			if queue.Leaf {
				leaves = append(leaves, queue.Name)
			}
		}
		// A placement rule may make the user's queue only when it is needed.
		if placed, err := c.Place(user.Name, user.Groups, ""); err == nil && !slices.Contains(leaves, placed) {
			leaves = append(leaves, placed)
		}
		for _, path := range leaves {
			if queue := s.registry.Queue(c.Chain(path)); queue.Admits(user) {
				policy := queue.Policy(nil)
				response.Queues = append(response.Queues, &pb.QueueAccess{
					Name: path, Data: policy.Data, WasmOnly: policy.WasmOnly, HostNetwork: policy.HostNetwork,
				})
			}
		}
		return nil
	})
}

func (s clientService) ListNodes(ctx context.Context, _ *pb.ListNodesRequest) (*pb.ListNodesResponse, error) {
	return query(ctx, s.loop, func(c *core.Core) (*pb.ListNodesResponse, error) {
		return &pb.ListNodesResponse{Nodes: c.Nodes()}, nil
	})
}

func (s clientService) ListQueues(ctx context.Context, _ *pb.ListQueuesRequest) (*pb.ListQueuesResponse, error) {
	return query(ctx, s.loop, func(c *core.Core) (*pb.ListQueuesResponse, error) {
		return &pb.ListQueuesResponse{Queues: c.Queues()}, nil
	})
}

func (s clientService) PushBundle(ctx context.Context, request *pb.PushBundleRequest) (*pb.PushBundleResponse, error) {
	bundle, err := s.registry.PushBundle(callerOf(ctx).user, request, time.Now())
	return &pb.PushBundleResponse{Bundle: bundle}, err
}

func (s clientService) GetBundle(ctx context.Context, request *pb.GetBundleRequest) (*pb.GetBundleResponse, error) {
	bundle, err := s.registry.Bundle(callerOf(ctx).user, request.Reference)
	return &pb.GetBundleResponse{Bundle: bundle}, err
}

func (s clientService) ListBundles(ctx context.Context, _ *pb.ListBundlesRequest) (*pb.ListBundlesResponse, error) {
	return &pb.ListBundlesResponse{Bundles: s.registry.Bundles(callerOf(ctx).user)}, nil
}

func (s clientService) RemoveBundle(
	ctx context.Context, request *pb.RemoveBundleRequest,
) (*pb.RemoveBundleResponse, error) {
	removed, err := s.registry.RemoveBundle(callerOf(ctx).user, request.Reference)
	return &pb.RemoveBundleResponse{Removed: removed}, err
}
