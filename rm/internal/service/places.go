package service

import (
	"context"
	"net/url"

	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/rm/internal/core"
)

func (s masterService) ListPlaces(ctx context.Context, _ *pb.ListPlacesRequest) (*pb.ListPlacesResponse, error) {
	nodes, err := query(ctx, s.loop, func(c *core.Core) ([]*pb.NodeReport, error) { return c.Nodes(), nil })
	response := &pb.ListPlacesResponse{}
	for _, node := range nodes {
		if address, err := url.Parse(node.Address); err == nil && node.State == pb.NodeState_NODE_STATE_RUNNING {
			response.Places = append(response.Places, &pb.Place{
				Node: node.Name, Rack: node.Rack, Host: address.Hostname(),
			})
		}
	}
	return response, err
}
