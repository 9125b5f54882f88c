// Package sso asks an OpenID Connect provider who a person is. It knows nothing of the cluster's users.
//
// The ResourceManager is the provider's only client. It redeems every code itself, so the client
// secret stays with it, and it takes no ID token from a caller. It keeps nothing between two calls:
// a provider that was down, or has new keys, works at the next one, and a login survives a failover.
package sso

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"github.com/bobbin-run/bobbin/rm/internal/refusal"
)

// A Provider is an OpenID Connect provider, and the cluster's registration with it.
type Provider struct {
	// Name is what people call it.
	Name                           string
	Issuer, ClientID, ClientSecret string
	// Roots are the authorities that its certificate is checked against. Nil is the system's.
	Roots  *x509.CertPool
	Scopes []string

	NameClaim, GroupsClaim string
	// Domain, if set, must end every name after an @, and is taken off it.
	Domain string
	// AllowedGroups are those whose members may log in. "*" is everyone.
	AllowedGroups []string
	// TokenLifetime is how long a login lasts.
	TokenLifetime time.Duration
}

const (
	// patience bounds all the requests of one step of a login.
	patience = 15 * time.Second
	// maxAnswer bounds one answer of the provider, in bytes.
	maxAnswer = 1 << 20
)

// A conversation is the requests to the provider for one step of a login.
type conversation struct {
	*Provider
	ctx        context.Context // carries the HTTP client, as both libraries expect
	transport  *transport
	discovered *oidc.Provider
	client     oauth2.Config
}

// converse finds the provider's endpoints, and runs step.
func converse[T any](ctx context.Context, p *Provider, step func(*conversation) (T, error)) (result T, err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	base := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: &tls.Config{RootCAs: p.Roots}}
	defer base.CloseIdleConnections()
	c := &conversation{Provider: p, transport: &transport{base: base}}
	c.ctx = oidc.ClientContext(ctx, &http.Client{Transport: c.transport, Timeout: patience})

	if c.discovered, err = oidc.NewProvider(c.ctx, p.Issuer); err != nil {
		return result, c.failed(fmt.Errorf("read its configuration: %w", err))
	}
	c.client = oauth2.Config{ClientID: p.ClientID, ClientSecret: p.ClientSecret, Scopes: p.Scopes, Endpoint: c.discovered.Endpoint()}
	// Left to guess, the library would send every refused request twice.
	c.client.Endpoint.AuthStyle = oauth2.AuthStyleInParams
	if p.ClientSecret != "" {
		c.client.Endpoint.AuthStyle = oauth2.AuthStyleInHeader
	}
	return step(c)
}

// failed explains an error of a request to the provider. An outage is not [refusal.Unavailable],
// which clients take for the ResourceManager's own, and wait out in silence.
func (c *conversation) failed(err error) error {
	answer, answered := errors.AsType[*oauth2.RetrieveError](err)
	if answered && answer.ErrorCode != "" && answer.Response.StatusCode < http.StatusInternalServerError {
		return c.refused(answer.ErrorCode, answer.ErrorDescription)
	}
	return refusal.WrongState.Errorf("the login provider at %s is down or set up wrongly, so try again later; "+
		"tokens that you already have still work. The cause: %.300s", c.Issuer, strings.ToValidUTF8(err.Error(), "?"))
}

// refused explains an error code of OAuth.
func (p *Provider) refused(code, description string) error {
	return refusal.Forbidden.Errorf("%s refused the login: %.300q", p.Name, strings.TrimSpace(code+" "+description))
}

// A transport refuses to send anything in the clear, and bounds each answer.
type transport struct {
	base http.RoundTripper
	// authenticate, if set, adds the client's credential to a request.
	authenticate func(*http.Request)
}

func (t *transport) RoundTrip(r *http.Request) (*http.Response, error) {
	if err := CheckURL(r.URL.String()); err != nil {
		return nil, err
	}
	if isRedirect := r.Response != nil; t.authenticate != nil && !isRedirect {
		r = r.Clone(r.Context())
		t.authenticate(r)
	}
	response, err := t.base.RoundTrip(r)
	if err == nil {
		response.Body = http.MaxBytesReader(nil, response.Body, maxAnswer)
	}
	return response, err
}

// CheckURL accepts an address that is safe to send a credential or a browser to.
func CheckURL(address string) error {
	if u, err := url.Parse(address); err == nil && u.Host != "" {
		ip, _ := netip.ParseAddr(u.Hostname())
		onLoopback := u.Hostname() == "localhost" || ip.IsLoopback()
		if u.Scheme == "https" || (u.Scheme == "http" && onLoopback) {
			return nil
		}
	}
	return fmt.Errorf("%.200q must be an https URL; plain http is accepted only on loopback", address)
}
