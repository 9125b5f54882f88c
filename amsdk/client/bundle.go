package client

import (
	"context"
	"io"

	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// PushBundle uploads a bundle and keeps it as the next version of name, for the
// caller and the given groups.
func (c *Client) PushBundle(ctx context.Context, name string, groups []string, r io.ReaderAt, size int64) (*pb.Bundle, error) {
	digest, err := c.Upload(ctx, r, size)
	if err != nil {
		return nil, err
	}
	response, err := c.Service.PushBundle(ctx, &pb.PushBundleRequest{Name: name, Digest: digest, Groups: groups})
	return response.GetBundle(), err
}

// FindBundle looks up a pushed bundle by [OWNER/]NAME[@VERSION].
func (c *Client) FindBundle(ctx context.Context, reference string) (*pb.Bundle, error) {
	response, err := c.Service.GetBundle(ctx, &pb.GetBundleRequest{Reference: reference})
	return response.GetBundle(), err
}
