package sso

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"net/url"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/bobbin-run/bobbin/internal/auth"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/rm/internal/refusal"
)

// A browserTicket is the secret of whoever began a browser flow. The flow's three random values
// are hashes of it, so nothing is stored, and one that shows in a URL gives away none of the others.
type browserTicket string

func (t browserTicket) state() string    { return auth.Hash("state " + string(t)) }
func (t browserTicket) nonce() string    { return auth.Hash("nonce " + string(t)) }
func (t browserTicket) verifier() string { return auth.Hash("verifier " + string(t)) }

// BeginBrowser begins the authorization code flow, with PKCE. The provider checks redirectURL
// against those that are registered with it.
func (p *Provider) BeginBrowser(ctx context.Context, redirectURL string) (*pb.BeginLoginResponse, error) {
	if err := CheckURL(redirectURL); err != nil {
		return nil, refusal.Invalid.Wrap(err)
	}
	return converse(ctx, p, func(c *conversation) (*pb.BeginLoginResponse, error) {
		if err := CheckURL(c.client.Endpoint.AuthURL); err != nil {
			return nil, c.failed(err)
		}
		ticket := browserTicket(rand.Text())
		c.client.RedirectURL = redirectURL
		page := c.client.AuthCodeURL(ticket.state(), oidc.Nonce(ticket.nonce()), oauth2.S256ChallengeOption(ticket.verifier()))
		return &pb.BeginLoginResponse{Url: page, Ticket: string(ticket), State: ticket.state()}, nil
	})
}

// FinishBrowser takes the query string that the browser came back with, and returns who logged in.
func (p *Provider) FinishBrowser(ctx context.Context, secret, redirectURL, query string) (Person, error) {
	ticket := browserTicket(secret)
	answer, err := url.ParseQuery(query)
	if err != nil || secret == "" || answer.Get("state") != ticket.state() {
		return Person{}, refusal.Forbidden.Errorf("this login was begun somewhere else, or too long ago; log in again")
	}
	if code := answer.Get("error"); code != "" {
		return Person{}, p.refused(code, answer.Get("error_description"))
	}
	return converse(ctx, p, func(c *conversation) (Person, error) {
		c.client.RedirectURL = redirectURL
		tokens, err := c.client.Exchange(c.ctx, answer.Get("code"), oauth2.VerifierOption(ticket.verifier()))
		if err != nil {
			return Person{}, c.failed(err)
		}
		return c.identify(tokens, ticket.nonce())
	})
}

// defaultInterval is the pause between polls if the provider names none, from RFC 8628.
const defaultInterval = 5 * time.Second

// BeginDevice begins the device flow of RFC 8628. Its ticket is the device code.
func (p *Provider) BeginDevice(ctx context.Context) (*pb.BeginLoginResponse, error) {
	return converse(ctx, p, func(c *conversation) (*pb.BeginLoginResponse, error) {
		if c.client.Endpoint.DeviceAuthURL == "" {
			return nil, refusal.WrongState.Errorf("%s does not offer the device flow; log in without --device", p.Name)
		}
		if p.ClientSecret != "" { // the library leaves it out of this one request
			c.transport.authenticate = func(r *http.Request) {
				r.SetBasicAuth(url.QueryEscape(p.ClientID), url.QueryEscape(p.ClientSecret))
			}
		}
		device, err := c.client.DeviceAuth(c.ctx)
		if err != nil {
			return nil, c.failed(err)
		}
		page := cmp.Or(device.VerificationURIComplete, device.VerificationURI)
		if err := CheckURL(page); err != nil {
			return nil, c.failed(err)
		}
		interval := cmp.Or(time.Duration(device.Interval)*time.Second, defaultInterval)
		return &pb.BeginLoginResponse{
			Url: page, Ticket: device.DeviceCode, UserCode: device.UserCode,
			Interval: durationpb.New(interval), Lifetime: durationpb.New(time.Until(device.Expiry)),
		}, nil
	})
}

// Pending is the error of a device flow that the person has not answered yet.
type Pending struct{ SlowDown bool }

func (Pending) Error() string { return "the login has not been confirmed yet" }

// FinishDevice asks once whether the person has answered, and returns who they are. The caller
// does the waiting, so that no request of an unknown caller stays open.
func (p *Provider) FinishDevice(ctx context.Context, deviceCode string) (Person, error) {
	return converse(ctx, p, func(c *conversation) (Person, error) {
		// The library's own call for this polls until the end. OAuth takes the empty code as absent.
		tokens, err := c.client.Exchange(c.ctx, "",
			oauth2.SetAuthURLParam("grant_type", "urn:ietf:params:oauth:grant-type:device_code"),
			oauth2.SetAuthURLParam("device_code", deviceCode))
		answer, answered := errors.AsType[*oauth2.RetrieveError](err)
		switch {
		case answered && answer.ErrorCode == "authorization_pending":
			return Person{}, Pending{}
		case answered && answer.ErrorCode == "slow_down":
			return Person{}, Pending{SlowDown: true}
		case err != nil:
			return Person{}, c.failed(err)
		}
		return c.identify(tokens, "")
	})
}
