package service

import (
	"cmp"
	"context"
	"crypto/rand"
	"maps"
	"slices"
	"strings"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	"github.com/bobbin-run/bobbin/internal/ids"
	"github.com/bobbin-run/bobbin/internal/rpc"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/rm/internal/core"
	"github.com/bobbin-run/bobbin/rm/queues"
)

// The calls of the admin service that are about users.

func (s adminService) AddUser(_ context.Context, request *pb.AddUserRequest) (*pb.AddUserResponse, error) {
	if err := checkLifetime(request.Lifetime); err != nil {
		return nil, err
	}
	token, err := s.registry.AddUser(request, s.issuer(), time.Now())
	return &pb.AddUserResponse{Token: token}, err
}

func (s adminService) UpdateUser(_ context.Context, request *pb.UpdateUserRequest) (*pb.UpdateUserResponse, error) {
	err := s.registry.UpdateUser(request, s.issuer())
	return &pb.UpdateUserResponse{User: s.registry.User(request.Name)}, err
}

func (s adminService) ListUsers(context.Context, *pb.ListUsersRequest) (*pb.ListUsersResponse, error) {
	users := s.registry.Users()
	for i, user := range users {
		users[i] = s.withAccount(user)
	}
	return &pb.ListUsersResponse{Users: users}, nil
}

func (s adminService) RotateUser(_ context.Context, request *pb.RotateUserRequest) (*pb.RotateUserResponse, error) {
	if err := checkLifetime(request.Lifetime); err != nil {
		return nil, err
	}
	token, err := s.registry.RotateUser(request.Name, time.Now(), request.Lifetime.AsDuration())
	return &pb.RotateUserResponse{Token: token}, err
}

func (s adminService) RevokeUser(ctx context.Context, request *pb.RevokeUserRequest) (*pb.RevokeUserResponse, error) {
	if err := s.registry.RevokeUser(request.Name); err != nil {
		return nil, err
	}
	return &pb.RevokeUserResponse{}, s.loop.do(context.WithoutCancel(ctx), func(c *core.Core) (err error) {
		for _, id := range unendedApplications(c, request.Name) {
			err = cmp.Or(err, c.Kill(id, "killed because "+callerOf(ctx).name+" revoked its user"))
		}
		return err
	})
}

func (s adminService) RemoveUser(ctx context.Context, request *pb.RemoveUserRequest) (*pb.RemoveUserResponse, error) {
	name := request.Name
	if name == callerOf(ctx).user.Name {
		return nil, rpc.Errorf(connect.CodeFailedPrecondition, "you cannot remove yourself; ask another administrator")
	}
	places, err := s.configuredRights(ctx, name)
	if err != nil {
		return nil, err
	}
	if len(places) > 0 && s.registry.User(name) != nil {
		return nil, rpc.Errorf(connect.CodeFailedPrecondition,
			"the config file gives rights to %s (%s), which would pass to the next user of that name; take them out and "+
				"reload first. To shut the user out at once, run: bobbin admin user revoke %[1]s", name, strings.Join(places, ", "))
	}
	if _, err := s.RevokeUser(ctx, &pb.RevokeUserRequest{Name: name}); err != nil {
		return nil, err
	}
	last, err := s.awaitApplicationsOf(ctx, name)
	if err != nil {
		return nil, err
	}
	if _, err := s.config.Reuse.Clear(name, func(string) bool { return true }); err != nil {
		return nil, err
	}
	return &pb.RemoveUserResponse{}, s.registry.RemoveUser(name, last)
}

// awaitApplicationsOf waits until a user's applications have ended, since containers get grants and
// credentials by their user's name. It returns the number of the cluster's newest application.
func (s *Service) awaitApplicationsOf(ctx context.Context, user string) (last int64, err error) {
	const pause = 100 * time.Millisecond
	for deadline := time.Now().Add(rpc.LongPoll); ; {
		unended, err := query(ctx, s.loop, func(c *core.Core) ([]string, error) {
			last = c.LastApplication()
			return unendedApplications(c, user), nil
		})
		if err != nil || len(unended) == 0 {
			return last, err
		}
		if time.Now().After(deadline) || !sleep(ctx, pause) {
			return 0, rpc.Errorf(connect.CodeFailedPrecondition,
				"%s is revoked, but not removed yet, since %s is still stopping; run this again once it has ended", user, unended[0])
		}
	}
}

func unendedApplications(c *core.Core, user string) (unended []string) {
	for app := range c.Applications(ids.Application{}) {
		if app.User() == user && !app.Ended() {
			unended = append(unended, app.ID())
		}
	}
	return unended
}

// configuredRights returns the places where the config file gives rights to a user's name.
func (s *Service) configuredRights(ctx context.Context, name string) (places []string, err error) {
	if name == s.settings.Load().AdminName {
		places = append(places, "admin.name")
	}
	if s.registry.Configured(name) {
		places = append(places, "users."+name)
	}
	endpoints := *s.endpoints.Load()
	for _, endpoint := range slices.Sorted(maps.Keys(endpoints)) {
		for _, profile := range endpoints[endpoint].AWSProfiles {
			if slices.Contains(profile.Users, name) {
				places = append(places, "an AWS profile of endpoint "+endpoint)
			}
		}
	}
	err = s.loop.do(ctx, func(c *core.Core) error {
		for _, report := range c.Queues() {
			if chain := c.Chain(report.Name); listsUser(&chain[len(chain)-1], name) {
				places = append(places, "an ACL of queue "+report.Name)
			}
		}
		if path, policy := s.placedPolicy(c, name); policy != nil {
			if _, strangers := s.placedPolicy(c, "a-stranger-"+rand.Text()); !proto.Equal(policy, strangers) {
				places = append(places, "a placement rule, with the grants of queue "+path)
			}
		}
		return nil
	})
	return places, err
}

// placedPolicy returns the queue in which placement rules put a user without groups, and what
// containers may do there. The policy is nil if the rules refuse the user.
func (s *Service) placedPolicy(c *core.Core, name string) (path string, policy *pb.Policy) {
	path, err := c.Place(name, nil, "")
	if err != nil {
		return "", nil
	}
	return path, s.registry.Queue(c.Chain(path)).Policy(nil)
}

// listsUser reports whether a queue, or its template, has a user's name in an ACL.
func listsUser(queue *queues.Queue, name string) bool {
	if queue == nil {
		return false
	}
	return slices.Contains(queue.ACL.Submit, name) || slices.Contains(queue.ACL.Administer, name) || listsUser(queue.Template, name)
}
