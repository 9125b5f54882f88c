package service

import (
	"context"
	"slices"

	"connectrpc.com/connect"

	"github.com/bobbin-run/bobbin/internal/ids"
	"github.com/bobbin-run/bobbin/internal/rpc"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/rm/internal/core"
)

func (s clientService) ReleaseBlobs(
	ctx context.Context, request *pb.ReleaseBlobsRequest,
) (*pb.ReleaseBlobsResponse, error) {
	user := callerOf(ctx).user
	owner, digests := user.Name, request.Digests
	if err := checkEach("digests", digests, maxBlobs, ids.CheckDigest); err != nil {
		return nil, invalid(err)
	}
	if request.ApplicationId != "" {
		err := s.loop.do(ctx, func(c *core.Core) error {
			app, err := s.modifiable(c, user, request.ApplicationId)
			if err != nil {
				return err
			}
			if !app.Ended() {
				return rpc.Errorf(connect.CodeFailedPrecondition, "%s has not ended", app.ID())
			}
			owner, digests = app.User(), slices.Concat(app.Submission().TemporaryBlobs, app.AddedBlobs())
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	released := map[string]bool{}
	for _, digest := range digests {
		released[digest] = true
	}
	return &pb.ReleaseBlobsResponse{}, s.dropBlobs(ctx, false, func(user, digest string) bool {
		return user == owner && released[digest]
	})
}
