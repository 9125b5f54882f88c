package service

import (
	"context"
	"maps"
	"slices"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	"github.com/bobbin-run/bobbin/internal/ids"
	"github.com/bobbin-run/bobbin/internal/rpc"
	"github.com/bobbin-run/bobbin/internal/storage"
	"github.com/bobbin-run/bobbin/internal/storage/awsprofile"
	"github.com/bobbin-run/bobbin/internal/storage/endpoint"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/rm/internal/core"
	"github.com/bobbin-run/bobbin/rm/internal/registry"
)

// storageService keeps users' credentials for the operator's endpoints. Only the
// nodes that run a user's containers get them back, or a key of a profile that the user is lent.
type storageService struct{ *Service }

func (s storageService) ListEndpoints(ctx context.Context, _ *pb.ListEndpointsRequest) (*pb.ListEndpointsResponse, error) {
	user, endpoints := callerOf(ctx).user, *s.endpoints.Load()
	response := &pb.ListEndpointsResponse{}
	for _, name := range slices.Sorted(maps.Keys(endpoints)) {
		e := endpoints[name]
		response.Endpoints = append(response.Endpoints, &pb.EndpointStatus{
			Name: name, Kind: e.Kind, Url: e.URL, Hosts: e.Hosts(name),
			HasCredential: s.registry.Credential(user.Name, name) != nil, AwsProfile: lentProfile(e, user),
		})
	}
	return response, nil
}

func (s storageService) SetCredential(
	ctx context.Context, request *pb.SetCredentialRequest,
) (*pb.SetCredentialResponse, error) {
	user, name := callerOf(ctx).user.Name, request.Endpoint
	e, listed := (*s.endpoints.Load())[name]
	stored := s.registry.Credential(user, name) != nil // also for an endpoint that the operator has dropped
	switch {
	case request.Credential == nil && (listed || stored):
		return &pb.SetCredentialResponse{}, s.registry.SetCredential(user, name, nil)
	case !listed:
		return nil, rpc.Errorf(connect.CodeNotFound, "there is no endpoint %.80q; `bobbin storage list` shows them", name)
	}
	credential := endpoint.CredentialOf(request.Credential)
	if err := credential.Check(e.Kind); err != nil {
		return nil, invalid(err)
	}
	plain, err := proto.Marshal(credential.Proto())
	if err != nil {
		return nil, err
	}
	sealed := s.config.Sealer().Seal(plain, owner(user, name))
	return &pb.SetCredentialResponse{}, s.registry.SetCredential(user, name, sealed)
}

// owner is the associated data of a sealed credential. With it, one that is copied to another user
// or endpoint does not open.
func owner(user, endpoint string) []byte { return []byte(user + "/" + endpoint) }

func (s trackerService) GetStorageLogin(
	ctx context.Context, request *pb.GetStorageLoginRequest,
) (*pb.GetStorageLoginResponse, error) {
	user, err := asNode(ctx, s, func(c *core.Core, node string) (*pb.User, error) {
		app, err := c.Application(request.ApplicationId)
		if err != nil || !app.RunsOn(node) {
			return nil, rpc.Errorf(connect.CodeNotFound, "%.80q has no container on node %s", request.ApplicationId, node)
		}
		return s.registry.User(app.User()), nil
	})
	if err != nil {
		return nil, err
	}
	login := endpoint.Login{User: s.hdfsName(user)}
	if login.Name, login.Endpoint, err = s.endpointOf(request.Url); err != nil {
		return nil, err
	}
	if sealed := s.registry.Credential(user.GetName(), login.Name); sealed != nil {
		login.Credential, err = s.unseal(sealed, user.GetName(), login)
	} else if profile := lentProfile(login.Endpoint, user); profile != "" {
		login.Credential, err = s.profileCredential(ctx, profile)
	}
	if err != nil {
		return nil, err
	}
	return &pb.GetStorageLoginResponse{Login: login.Proto()}, nil
}

// hdfsName is the name under which a user's jobs act on HDFS, which believes what it is told.
func (s *Service) hdfsName(user *pb.User) string {
	_, _, numeric := ids.NumericAccount(user.GetAccount())
	switch {
	case user.GetAccount() != "" && !numeric: // HDFS knows only names
		return user.GetAccount()
	case user.GetSelfRegistered(): // they may have called themselves "hdfs" at the provider
		return "sso-" + s.registry.UniqueName(user.GetName())
	}
	return user.GetName()
}

func (s *Service) unseal(sealed []byte, user string, login endpoint.Login) (endpoint.Credential, error) {
	var stored pb.StorageCredential
	plain, err := s.config.Sealer().Open(sealed, owner(user, login.Name))
	if err == nil {
		err = proto.Unmarshal(plain, &stored)
	}
	credential := endpoint.CredentialOf(&stored)
	if err != nil || credential.Check(login.Endpoint.Kind) != nil {
		const message = "the cluster's authority or the endpoint's kind has changed since the credential was stored: " +
			"run `bobbin storage login %s` again"
		return endpoint.Credential{}, rpc.Errorf(connect.CodeFailedPrecondition, message, login.Name)
	}
	return credential, nil
}

// lentProfile returns the AWS profile that the operator lends to a user for e, if any.
func lentProfile(e endpoint.Endpoint, user *pb.User) string {
	for _, profile := range e.AWSProfiles {
		if user != nil && registry.Lists(profile.Users, user) { // A removed user's containers may still run.
			return profile.Name
		}
	}
	return ""
}

// profileTimeout is shorter than a node's patience, so that the node hears what is slow.
// The search for a key goes on, and the node's next call gets its result.
const profileTimeout = 4 * time.Second

func (s *Service) profileCredential(ctx context.Context, profile string) (endpoint.Credential, error) {
	ctx, cancel := context.WithTimeout(ctx, profileTimeout)
	defer cancel()
	key, err := s.awsProfiles.Key(ctx, profile, s.config.Log)
	switch {
	case err == nil:
		return endpoint.CredentialFor(key), nil
	case awsprofile.Temporary(err):
		return endpoint.Credential{}, connect.NewError(connect.CodeUnavailable, err)
	}
	return endpoint.Credential{}, connect.NewError(connect.CodeFailedPrecondition, err)
}

func (s *Service) endpointOf(url string) (string, endpoint.Endpoint, error) {
	u, err := storage.ParseURL(url)
	if err != nil {
		return "", endpoint.Endpoint{}, invalid(err)
	}
	endpoints := *s.endpoints.Load()
	name, err := endpoints.Find(u)
	if err != nil {
		return "", endpoint.Endpoint{}, connect.NewError(connect.CodePermissionDenied, err)
	}
	return name, endpoints[name], nil
}

// checkEndpoints refuses at submission what the nodes would be refused later.
func (s *Service) checkEndpoints(launch *pb.Launch) error {
	for _, grant := range launch.GetStorage() {
		if _, _, err := s.endpointOf(grant.GetUrl()); err != nil {
			return err
		}
	}
	return nil
}
