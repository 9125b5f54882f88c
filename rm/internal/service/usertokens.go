package service

import (
	"cmp"
	"context"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/bobbin-run/bobbin/internal/rpc"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/rm/internal/registry"
)

// tokenService lets users manage their own tokens, and administrators anyone's.
type tokenService struct{ *Service }

const (
	defaultTokenLifetime = 90 * 24 * time.Hour
	maxTokenLifetime     = 3650 * 24 * time.Hour
)

// authenticate fills in the caller whose token this is.
func (s *Service) authenticate(c *caller, secret string) error {
	user, token := s.registry.Authenticate(secret)
	if user == nil {
		return rpc.Errorf(connect.CodeUnauthenticated,
			"the cluster does not know this credential; it may have expired, or been revoked or rotated")
	}
	if registry.Expired(token, time.Now()) {
		advice := "use another of yours, or ask an administrator for one"
		if user.Subject != "" {
			advice = "get another with: bobbin login"
		}
		return rpc.Errorf(connect.CodeUnauthenticated, "the token %q of %s expired at %s; %s",
			token.Name, user.Name, token.Expires.AsTime().Format(time.RFC3339), advice)
	}
	c.role, c.name, c.user, c.userToken = roleUser, user.Name, user, token
	if user.Admin {
		c.role |= roleAdmin
	}
	return nil
}

// checkLifetime accepts an unset lifetime too.
func checkLifetime(lifetime *durationpb.Duration) error {
	if d := lifetime.AsDuration(); lifetime != nil && (d < time.Second || d > maxTokenLifetime) {
		return rpc.Errorf(connect.CodeInvalidArgument, "a token may last from a second to %d days", maxTokenLifetime/(24*time.Hour))
	}
	return nil
}

// tokenOwner returns the user whose tokens a call is about, if the caller may manage them.
func (s tokenService) tokenOwner(who *caller, named string) (string, error) {
	owner := cmp.Or(named, who.user.Name)
	if owner != who.user.Name && !who.user.Admin {
		return "", errOthersTokens()
	}
	if s.registry.User(owner) == nil {
		return "", rpc.Errorf(connect.CodeNotFound, "there is no user %.80q", owner)
	}
	return owner, nil
}

func errOthersTokens() error {
	return rpc.Errorf(connect.CodePermissionDenied, "only administrators may manage the tokens of other users")
}

func (s tokenService) CreateToken(ctx context.Context, request *pb.CreateTokenRequest) (*pb.CreateTokenResponse, error) {
	who := callerOf(ctx)
	owner, err := s.tokenOwner(who, request.User)
	if err := cmp.Or(err, checkLifetime(request.Lifetime)); err != nil {
		return nil, err
	}
	token := registry.NewToken(owner, request.Name, time.Now(), cmp.Or(request.Lifetime.AsDuration(), defaultTokenLifetime))
	// If a token could make one that outlives it, none would ever have to expire.
	outlives := registry.Expired(who.userToken, token.Expires.AsTime())
	if outlives && !who.user.Admin {
		if request.Lifetime != nil {
			return nil, rpc.Errorf(connect.CodePermissionDenied,
				"a new token cannot outlast yours, which expires at %s; an administrator can make one with: "+
					"bobbin token create --user %s", who.userToken.Expires.AsTime().Format(time.RFC3339), owner)
		}
		token.Expires = who.userToken.Expires
	}
	secret, err := s.registry.CreateToken(token, who.userToken)
	return &pb.CreateTokenResponse{Token: token, Secret: secret}, err
}

func (s tokenService) ListTokens(ctx context.Context, request *pb.ListTokensRequest) (*pb.ListTokensResponse, error) {
	who := callerOf(ctx)
	owner, err := s.tokenOwner(who, request.User)
	if err != nil {
		return nil, err
	}
	if request.AllUsers {
		if !who.user.Admin {
			return nil, errOthersTokens()
		}
		owner = ""
	}
	return &pb.ListTokensResponse{Tokens: s.registry.Tokens(owner, time.Now()), Current: who.userToken}, nil
}

func (s tokenService) RevokeToken(ctx context.Context, request *pb.RevokeTokenRequest) (*pb.RevokeTokenResponse, error) {
	user, now := callerOf(ctx).user, time.Now()
	owner := user.Name
	if user.Admin {
		owner = ""
	}
	for _, token := range s.registry.Tokens(owner, now) {
		if token.Id == request.Id {
			return &pb.RevokeTokenResponse{Token: token}, s.registry.RevokeToken(token.User, token.Id, now)
		}
	}
	// The id is not quoted, since someone may have given the secret in its place.
	return nil, rpc.Errorf(connect.CodeNotFound, "no token that you may revoke has that id; `bobbin token list` shows the ids")
}
