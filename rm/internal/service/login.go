package service

import (
	"context"
	"errors"
	"fmt"
	"time"

	"connectrpc.com/connect"

	"github.com/bobbin-run/bobbin/internal/ids"
	"github.com/bobbin-run/bobbin/internal/rpc"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/rm/internal/registry"
	"github.com/bobbin-run/bobbin/rm/internal/sso"
)

// loginService trades a login at the provider for a token of the cluster's own. No other call
// needs the provider, so those who have logged in keep working while it is down.
type loginService struct{ *Service }

// maxLoginRequest bounds a request, in bytes, since its caller is not known.
const maxLoginRequest = 32 << 10

// issuer returns the provider's URL, or "" if the cluster has none.
func (s *Service) issuer() string {
	if s.config.Provider == nil {
		return ""
	}
	return s.config.Provider.Issuer
}

func (s loginService) DescribeLogin(context.Context, *pb.DescribeLoginRequest) (*pb.DescribeLoginResponse, error) {
	response := &pb.DescribeLoginResponse{Ca: s.config.Authority.PEM()}
	if s.config.Provider != nil {
		response.Provider = s.config.Provider.Name
	}
	return response, nil
}

// provider returns the provider, if the caller may make the cluster contact it now.
func (s loginService) provider(ctx context.Context) (*sso.Provider, error) {
	if s.config.Provider == nil {
		return nil, rpc.Errorf(connect.CodeFailedPrecondition,
			"this cluster has no single sign-on; ask an administrator for a client file")
	}
	if who := callerOf(ctx); !s.limits.mayLogIn(who.name) {
		return nil, tryLater("%s is trying to log in too often", who.name)
	}
	return s.config.Provider, nil
}

func (s loginService) BeginLogin(ctx context.Context, request *pb.BeginLoginRequest) (*pb.BeginLoginResponse, error) {
	provider, err := s.provider(ctx)
	if err != nil {
		return nil, err
	}
	if request.RedirectUrl == "" {
		return provider.BeginDevice(ctx)
	}
	return provider.BeginBrowser(ctx, request.RedirectUrl)
}

func (s loginService) FinishLogin(ctx context.Context, request *pb.FinishLoginRequest) (*pb.FinishLoginResponse, error) {
	provider, err := s.provider(ctx)
	if err != nil {
		return nil, err
	}
	var person sso.Person
	if request.RedirectUrl == "" {
		person, err = provider.FinishDevice(ctx, request.Ticket)
	} else {
		person, err = provider.FinishBrowser(ctx, request.Ticket, request.RedirectUrl, request.Query)
	}
	if pending, ok := errors.AsType[sso.Pending](err); ok {
		return &pb.FinishLoginResponse{Pending: true, SlowDown: pending.SlowDown}, nil
	} else if err != nil {
		return nil, err
	}
	var places []string
	if ids.CheckName("user", person.Name) == nil { // the registry refuses any other name for a new user
		if places, err = s.configuredRights(ctx, person.Name); err != nil {
			return nil, err
		}
	}
	response, err := s.registry.LogIn(registry.Login{
		Issuer: provider.Issuer, Subject: person.Subject, Name: person.Name, NameIsReserved: len(places) > 0,
		Groups: person.Groups, TokenName: request.TokenName, Lifetime: provider.TokenLifetime,
	}, time.Now())
	if err != nil {
		return nil, err
	}
	who := &caller{name: response.User.Name, remote: callerOf(ctx).remote}
	s.record(who, "Login", fmt.Sprintf("subject %q got token %s", person.Subject, response.Token.Id), nil)
	return response, nil
}
