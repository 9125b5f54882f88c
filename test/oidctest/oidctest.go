// Package oidctest runs zitadel's OpenID Connect provider on loopback. It shares no protocol code
// with the client library that Bobbin uses.
package oidctest

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/zitadel/oidc/v3/example/server/storage"
	"github.com/zitadel/oidc/v3/pkg/oidc"
	"github.com/zitadel/oidc/v3/pkg/op"
)

// The provider's two clients. Both may use the browser flow, with any port on loopback, and the device flow.
const (
	PublicClient       = "bobbin"
	ConfidentialClient = "bobbin-confidential"
	ClientSecret       = "s3cret/with+signs"
)

// A Person is an account at the provider.
type Person struct {
	Subject, Name string
	Groups        []string
}

// A Provider serves until its test ends.
type Provider struct {
	// Issuer is on "localhost", so that a browser takes it for another site than 127.0.0.1.
	Issuer string
	// Down makes it drop every connection.
	Down atomic.Bool

	t        testing.TB
	storage  *storage.Storage
	people   sync.Map // a subject -> Person
	subjects sync.Map // the id of an authorization request -> the subject that answered it
	fault    atomic.Pointer[Fault]
}

// Start starts a provider that knows some people.
func Start(t testing.TB, people ...Person) *Provider {
	server := httptest.NewUnstartedServer(nil)
	p := &Provider{t: t, Issuer: "http://" + strings.Replace(server.Listener.Addr().String(), "127.0.0.1", "localhost", 1)}
	for _, person := range people {
		p.Set(person)
	}
	redirects := []string{"http://127.0.0.1/callback", "https://127.0.0.1/ui/login/callback"}
	p.storage = storage.NewStorageWithClients(storage.NewUserStore(p.Issuer), map[string]*storage.Client{
		PublicClient:       storage.NativeClient(PublicClient, redirects...),
		ConfidentialClient: storage.WebClient(ConfidentialClient, ClientSecret, redirects...),
	})
	config := &op.Config{
		CodeMethodS256: true,
		DeviceAuthorization: op.DeviceAuthorizationConfig{
			Lifetime: 5 * time.Minute, PollInterval: time.Second, UserFormPath: "/device", UserCode: op.UserCodeBase20,
		},
	}
	rand.Read(config.CryptoKey[:])
	provider, err := op.NewProvider(config, directory{p.storage, p}, op.StaticIssuer(p.Issuer), op.WithAllowInsecure())
	if err != nil {
		t.Fatal(err)
	}
	routes := http.NewServeMux()
	routes.Handle("/", provider)
	routes.Handle("POST /oauth/token", p.withFaults(provider))
	routes.HandleFunc("GET /login/username", p.loginPage)
	routes.HandleFunc("GET /login/as", p.logIn)
	server.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if p.Down.Load() {
			panic(http.ErrAbortHandler)
		}
		routes.ServeHTTP(w, r)
	})
	server.Start()
	t.Cleanup(server.Close)
	return p
}

// Set adds a person, or changes the one with that subject.
func (p *Provider) Set(person Person) { p.people.Store(person.Subject, person) }

// Settings returns the block of a ResourceManager's config for the public client, open to everyone.
func (p *Provider) Settings() string {
	return fmt.Sprintf("oidc: {issuer: %q, name: Example, client_id: %s, allowed_groups: ['*']}\n", p.Issuer, PublicClient)
}

// loginPage has a link for each person, with their name as its id.
func (p *Provider) loginPage(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "text/html")
	fmt.Fprint(w, `<!doctype html><link rel="icon" href="data:,"><h1>Who are you?</h1>`)
	for _, value := range p.people.Range {
		person := value.(Person)
		query := url.Values{"id": {r.FormValue("authRequestID")}, "subject": {person.Subject}}
		fmt.Fprintf(w, `<p><a id="%s" href="/login/as?%s">%[1]s</a>`, person.Name, query.Encode())
	}
}

func (p *Provider) logIn(w http.ResponseWriter, r *http.Request) {
	id := r.FormValue("id")
	if err := p.storage.AuthRequestDone(id); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	p.subjects.Store(id, r.FormValue("subject"))
	http.Redirect(w, r, "/authorize/callback?id="+url.QueryEscape(id), http.StatusFound)
}

// Visit plays a person who opens the provider's page and logs in. It returns the address that the
// provider sends them back to, without going there.
func (p *Provider) Visit(page, subject string) *url.URL {
	p.t.Helper()
	form := p.redirectOf(page)
	query := url.Values{"id": {form.Query().Get("authRequestID")}, "subject": {subject}}
	return p.redirectOf(p.redirectOf(p.Issuer + "/login/as?" + query.Encode()).String())
}

func (p *Provider) redirectOf(address string) *url.URL {
	p.t.Helper()
	request, err := http.NewRequestWithContext(p.t.Context(), http.MethodGet, address, nil)
	if err != nil {
		p.t.Fatal(err)
	}
	response, err := http.DefaultTransport.RoundTrip(request)
	if err != nil {
		p.t.Fatal(err)
	}
	defer response.Body.Close()
	location, err := response.Location()
	if err != nil {
		p.t.Fatalf("%s: %s: %v", address, response.Status, err)
	}
	return location
}

// Confirm plays a person who enters the code of a device flow. An empty subject denies it.
func (p *Provider) Confirm(userCode, subject string) {
	p.t.Helper()
	var err error
	if subject == "" {
		err = p.storage.DenyDeviceAuthorization(p.t.Context(), userCode)
	} else {
		err = p.storage.CompleteDeviceAuthorization(p.t.Context(), userCode, subject)
	}
	if err != nil {
		p.t.Fatal(err)
	}
}

// A directory puts this package's people and clients into zitadel's storage in memory.
type directory struct {
	*storage.Storage
	provider *Provider
}

func (d directory) AuthRequestByID(ctx context.Context, id string) (op.AuthRequest, error) {
	return d.withSubject(d.Storage.AuthRequestByID(ctx, id))
}

func (d directory) AuthRequestByCode(ctx context.Context, code string) (op.AuthRequest, error) {
	return d.withSubject(d.Storage.AuthRequestByCode(ctx, code))
}

func (d directory) withSubject(request op.AuthRequest, err error) (op.AuthRequest, error) {
	if err != nil {
		return nil, err
	}
	if subject, ok := d.provider.subjects.Load(request.GetID()); ok {
		request.(*storage.AuthRequest).UserID = subject.(string) // the storage returns a copy
	}
	return request, nil
}

// SetUserinfoFromRequest fills an ID token. Unless the client asks otherwise, scopes lacks
// "profile", which leaves the name to the UserInfo endpoint.
func (d directory) SetUserinfoFromRequest(_ context.Context, info *oidc.UserInfo, request op.IDTokenRequest, scopes []string) error {
	info.Subject = request.GetSubject()
	if slices.Contains(scopes, oidc.ScopeProfile) {
		return d.describe(info, request.GetSubject())
	}
	return nil
}

func (d directory) SetUserinfoFromToken(_ context.Context, info *oidc.UserInfo, _, subject, _ string) error {
	return d.describe(info, subject)
}

func (d directory) describe(info *oidc.UserInfo, subject string) error {
	value, known := d.provider.people.Load(subject)
	if !known {
		return fmt.Errorf("nobody has the subject %q", subject)
	}
	person := value.(Person)
	info.Subject, info.PreferredUsername = subject, person.Name
	info.AppendClaims("groups", person.Groups)
	return nil
}

func (d directory) GetClientByClientID(ctx context.Context, id string) (op.Client, error) {
	registered, err := d.Storage.GetClientByClientID(ctx, id)
	return client{registered}, err
}

type client struct{ op.Client }

func (client) GrantTypes() []oidc.GrantType {
	return []oidc.GrantType{oidc.GrantTypeCode, oidc.GrantTypeDeviceCode}
}

// IDTokenUserinfoClaimsAssertion gives one client its claims in the ID token, and the other only from UserInfo.
func (c client) IDTokenUserinfoClaimsAssertion() bool { return c.GetID() == ConfidentialClient }
