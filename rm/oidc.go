package rm

import (
	"cmp"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/bobbin-run/bobbin/internal/config"
	"github.com/bobbin-run/bobbin/rm/internal/sso"
)

// OIDC is the OpenID Connect provider at which people log in.
type OIDC struct {
	// Issuer is the provider's URL, exactly as its tokens have it.
	Issuer string `yaml:"issuer"`
	// Name is what the login button calls it. It defaults to the issuer's host.
	Name     string `yaml:"name,omitempty"`
	ClientID string `yaml:"client_id"`
	// ClientSecretFile holds the client's secret. A public client has none.
	ClientSecretFile string `yaml:"client_secret_file,omitempty"`
	// CA is a PEM file with the authority of the provider's certificate, if the system does not trust it.
	CA string `yaml:"ca,omitempty"`
	// Scopes are asked for beside "openid". They default to "profile" and "email".
	Scopes []string `yaml:"scopes,omitempty"`
	// NameClaim and GroupsClaim default to "preferred_username" and "groups".
	NameClaim   string `yaml:"name_claim,omitempty"`
	GroupsClaim string `yaml:"groups_claim,omitempty"`
	// Domain admits only names like NAME@DOMAIN, and makes NAME the user's name.
	Domain string `yaml:"domain,omitempty"`
	// AllowedGroups are those whose members may log in. "*" is everyone whom the provider knows.
	AllowedGroups []string `yaml:"allowed_groups"`
	// TokenLifetime is how long a login lasts. It defaults to a day.
	TokenLifetime time.Duration `yaml:"token_lifetime,omitempty"`
}

const defaultLoginLifetime = 24 * time.Hour

// validate accepts nil, which is no provider.
func (o *OIDC) validate() error {
	if o == nil {
		return nil
	}
	if len(o.AllowedGroups) == 0 {
		return config.At(errors.New(`list the groups that may log in, or ["*"] for everyone whom the provider knows`), "allowed_groups")
	}
	if i := slices.IndexFunc(o.AllowedGroups, func(group string) bool { return strings.HasPrefix(group, "@") }); i >= 0 {
		return config.At(errors.New("write the group as the provider names it, without an @"), "allowed_groups", i)
	}
	if strings.Contains(o.Domain, "@") {
		return config.At(errors.New("want only the part after the @, like example.org"), "domain")
	}
	return cmp.Or(
		config.At(sso.CheckURL(o.Issuer), "issuer"),
		required(o.ClientID, "client_id"),
		atLeast(cmp.Or(o.TokenLifetime, defaultLoginLifetime), time.Minute, "token_lifetime"),
	)
}

// provider reads the files that o names. It does not contact the provider, which may be down.
func (o *OIDC) provider() (*sso.Provider, error) {
	if o == nil {
		return nil, nil
	}
	issuer, err := url.Parse(o.Issuer)
	if err != nil {
		return nil, err
	}
	scopes := o.Scopes
	if scopes == nil {
		scopes = []string{"profile", "email"}
	}
	if !slices.Contains(scopes, "openid") {
		scopes = slices.Concat([]string{"openid"}, scopes)
	}
	p := &sso.Provider{
		Name: cmp.Or(o.Name, issuer.Hostname()), Issuer: o.Issuer, ClientID: o.ClientID, Scopes: scopes,
		NameClaim: cmp.Or(o.NameClaim, "preferred_username"), GroupsClaim: cmp.Or(o.GroupsClaim, "groups"),
		Domain: o.Domain, AllowedGroups: o.AllowedGroups, TokenLifetime: cmp.Or(o.TokenLifetime, defaultLoginLifetime),
	}
	if o.ClientSecretFile != "" {
		secret, err := config.Read(o.ClientSecretFile)
		if err != nil {
			return nil, fmt.Errorf("oidc.client_secret_file: %w", err)
		}
		p.ClientSecret = strings.TrimSpace(strings.TrimPrefix(string(secret), "\ufeff"))
		if p.ClientSecret == "" {
			return nil, fmt.Errorf("oidc.client_secret_file: %s is empty", o.ClientSecretFile)
		}
	}
	if o.CA != "" {
		pem, err := config.Read(o.CA)
		if err != nil {
			return nil, fmt.Errorf("oidc.ca: %w", err)
		}
		p.Roots = x509.NewCertPool()
		if !p.Roots.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("oidc.ca: %s holds no certificate", o.CA)
		}
	}
	return p, nil
}
