package service

import (
	"cmp"
	"context"
	"crypto/sha256"
	"slices"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	"github.com/bobbin-run/bobbin/internal/protocol"
	"github.com/bobbin-run/bobbin/internal/rpc"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/rm/internal/core"
	"github.com/bobbin-run/bobbin/rm/internal/registry"
)

// clientService is what users call. This file has the calls that change
// applications; reports.go has those that look at them.
type clientService struct{ *Service }

const defaultAttempts = 2

func (s clientService) SubmitApplication(
	ctx context.Context, request *pb.SubmitApplicationRequest,
) (*pb.SubmitApplicationResponse, error) {
	report, err := s.submit(ctx, request, request.Submission)
	return &pb.SubmitApplicationResponse{Report: report}, err
}

// submit takes a second request with the same id for a repeat, if it has the same identity.
func (s *Service) submit(
	ctx context.Context,
	request *pb.SubmitApplicationRequest,
	identity proto.Message,
) (*pb.ApplicationReport, error) {
	user := callerOf(ctx).user
	if err := checkSubmission(request, s.config.MaxAttempts); err != nil {
		return nil, invalid(err)
	}
	submission := request.Submission
	encoded, err := proto.MarshalOptions{Deterministic: true}.Marshal(identity)
	if err != nil {
		return nil, invalid(err)
	}
	fingerprint := sha256.Sum256(encoded)
	if err := s.admitSecrets(user.Name, submission); err != nil {
		return nil, err
	}
	submission.MaxAttempts = cmp.Or(submission.MaxAttempts, int32(min(defaultAttempts, s.config.MaxAttempts)))
	for _, program := range submission.Programs {
		submission.Blobs = append(submission.Blobs, protocol.Blobs(program)...)
	}
	submission.Blobs = append(submission.Blobs, protocol.Blobs(submission.Master)...)
	submission.Blobs = slices.Compact(slices.Sorted(slices.Values(submission.Blobs)))

	s.uploads.collecting.RLock()
	defer s.uploads.collecting.RUnlock()
	for _, digest := range submission.Blobs {
		if !s.registry.MayRead(user, digest) {
			return nil, errNoSuchBlob(digest)
		}
		if err := s.touchBlob(digest); err != nil {
			return nil, err
		}
	}
	id, err := query(ctx, s.loop, func(c *core.Core) (string, error) {
		return c.Submit(core.Submission{
			Submission: submission, RequestID: request.RequestId,
			Fingerprint: fingerprint[:], User: user.Name, Groups: user.Groups,
		}, func(queue string) error {
			// Look the user up again. If they were revoked since the gate let this call in, their
			// applications have been killed, and this one must not slip in afterwards.
			permitted := permit(s.registry.Queue(c.Chain(queue)), s.registry.Current(user), submission)
			return cmp.Or(permitted, s.checkEndpoints(submission.Master))
		})
	})
	if err != nil {
		return nil, err
	}
	return s.report(ctx, id, nil)
}

// permit says why a user may not run a submission in a queue, if they may not.
func permit(queue registry.Queue, user *pb.User, submission *pb.Submission) error {
	if user.Revoked || !queue.Admits(user) {
		return rpc.Errorf(connect.CodePermissionDenied,
			"%s may not submit to queue %s (acl.submit); `bobbin whoami` lists the queues that are open",
			user.Name, queue.Path())
	}
	policy := queue.Policy(user)
	policy.Blobs = submission.Blobs
	tasks := &pb.Launch{HostNetwork: submission.HostNetwork}
	if submission.NativeTasks {
		tasks.Payload = &pb.Launch_Native{Native: &pb.NativePayload{}}
	}
	if err := cmp.Or(protocol.Permit(policy, submission.Master), protocol.Permit(policy, tasks)); err != nil {
		return rpc.Errorf(connect.CodePermissionDenied, "user %s in queue %s: %w", user.Name, queue.Path(), err)
	}
	return nil
}

func (s clientService) KillApplication(
	ctx context.Context, request *pb.KillApplicationRequest,
) (*pb.KillApplicationResponse, error) {
	user := callerOf(ctx).user
	diagnostics := "killed by " + user.Name
	if request.Reason != "" {
		diagnostics += ": " + clip(request.Reason, maxText)
	}
	return &pb.KillApplicationResponse{}, s.loop.do(ctx, func(c *core.Core) error {
		if _, err := s.modifiable(c, user, request.ApplicationId); err != nil {
			return err
		}
		return c.Kill(request.ApplicationId, diagnostics)
	})
}

func (s clientService) UpdateApplication(
	ctx context.Context, request *pb.UpdateApplicationRequest,
) (*pb.UpdateApplicationResponse, error) {
	user := callerOf(ctx).user
	err := s.loop.do(ctx, func(c *core.Core) error {
		app, err := s.modifiable(c, user, request.ApplicationId)
		if err != nil {
			return err
		}
		if request.Queue == nil || app.Ended() {
			return c.Update(app.ID(), nil, request.Priority)
		}
		path, err := s.destination(c, app, user, *request.Queue)
		if err != nil {
			return err
		}
		return c.Update(app.ID(), &path, request.Priority)
	})
	if err != nil {
		return nil, err
	}
	report, err := s.report(ctx, request.ApplicationId, nil)
	return &pb.UpdateApplicationResponse{Report: report}, err
}

// destination checks that mover may put an application in a queue, and returns its path.
func (s *Service) destination(c *core.Core, app core.Application, mover *pb.User, name string) (string, error) {
	queue, err := s.queue(c, name)
	if err != nil {
		return "", err
	}
	owner := s.registry.User(app.User())
	if queue.Administers(mover) {
		// A queue's administrator may bring in anyone's application. Its other rules still apply.
		owner = proto.CloneOf(owner)
		owner.Admin = true
	} else if placed, err := c.Place(owner.Name, owner.Groups, queue.Path()); err != nil {
		return "", err
	} else if placed != queue.Path() {
		return "", rpc.Errorf(connect.CodePermissionDenied, "a placement rule keeps the applications of %s in %s",
			owner.Name, placed)
	}
	return queue.Path(), permit(queue, owner, app.Submission())
}
