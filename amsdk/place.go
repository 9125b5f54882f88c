package amsdk

import (
	"context"
	"fmt"

	"github.com/bobbin-run/bobbin/internal/rpc"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// A Place is where a node is. Node and Rack are what a [Placement] names.
type Place struct {
	Node, Rack string
	// Host is the name or the address at which other nodes reach it.
	Host string
}

// Places lists the cluster's nodes, for a master that wants to run near its data.
func (m *Master) Places(ctx context.Context) ([]Place, error) {
	response, err := rpc.Retry(ctx, func() (*pb.ListPlacesResponse, error) { return m.rm.ListPlaces(ctx, &pb.ListPlacesRequest{}) })
	if err != nil {
		return nil, fmt.Errorf("list the cluster's nodes: %w", err)
	}
	places := make([]Place, len(response.Places))
	for i, p := range response.Places {
		places[i] = Place{Node: p.Node, Rack: p.Rack, Host: p.Host}
	}
	return places, nil
}
