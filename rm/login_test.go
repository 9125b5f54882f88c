package rm

import (
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect"

	"github.com/bobbin-run/bobbin/internal/auth"
	"github.com/bobbin-run/bobbin/internal/rpc"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	v1 "github.com/bobbin-run/bobbin/proto/bobbin/v1/bobbinv1connect"
	"github.com/bobbin-run/bobbin/test/oidctest"
)

const callback = "http://127.0.0.1/callback"

var anaAtProvider = oidctest.Person{Subject: "1", Name: "ana", Groups: []string{"data", "Domain Users"}}

func (c *cluster) logins() v1.LoginServiceClient {
	return v1.NewLoginServiceClient(c.as("").manager, rpc.ManagerURL)
}

// visitProvider takes a person through the browser flow, but for its last call.
func (c *cluster) visitProvider(provider *oidctest.Provider, subject string) *pb.FinishLoginRequest {
	begun := must(c.logins().BeginLogin(c.t.Context(), &pb.BeginLoginRequest{RedirectUrl: callback}))
	back := provider.Visit(begun.Url, subject)
	return &pb.FinishLoginRequest{Ticket: begun.Ticket, RedirectUrl: callback, Query: back.RawQuery, TokenName: "test"}
}

func (c *cluster) finishLogin(request *pb.FinishLoginRequest) (*party, error) {
	response, err := c.logins().FinishLogin(c.t.Context(), request)
	return c.as(response.GetSecret()), err
}

func (c *cluster) logIn(provider *oidctest.Provider, subject string) (*party, error) {
	return c.finishLogin(c.visitProvider(provider, subject))
}

func TestBothFlowsWithBothKindsOfClient(t *testing.T) {
	t.Parallel()
	provider := oidctest.Start(t, anaAtProvider)
	secret := filepath.Join(t.TempDir(), "secret")
	check(t, os.WriteFile(secret, []byte("\ufeff"+oidctest.ClientSecret+"\r\n"), 0o600))
	confidential := fmt.Sprintf("oidc: {issuer: %q, client_id: %s, client_secret_file: %q, allowed_groups: [data]}",
		provider.Issuer, oidctest.ConfidentialClient, secret)
	for _, settings := range []string{provider.Settings(), confidential} {
		c, ctx := newCluster(t, settings), t.Context()
		request := c.visitProvider(provider, "1")
		c.restart() // a login that is under way survives
		byBrowser := must(c.logins().FinishLogin(ctx, request))

		begun := must(c.logins().BeginLogin(ctx, &pb.BeginLoginRequest{}))
		poll := &pb.FinishLoginRequest{Ticket: begun.Ticket, TokenName: "device"}
		if early := must(c.logins().FinishLogin(ctx, poll)); !early.Pending || early.Secret != "" {
			t.Errorf("before the person has answered, got %v", early)
		}
		provider.Confirm(begun.UserCode, "1")
		for _, result := range []*pb.FinishLoginResponse{byBrowser, must(c.logins().FinishLogin(ctx, poll))} {
			user := must(c.as(result.Secret).self())
			lifetime := result.Token.Expires.AsTime().Sub(result.Token.Created.AsTime())
			got := fmt.Sprint(user.Name, user.Groups, user.Admin, result.IgnoredGroups, lifetime)
			if want := "ana[data] false [Domain Users] 24h0m0s"; got != want {
				t.Errorf("got %s, want %s", got, want)
			}
		}

		begun = must(c.logins().BeginLogin(ctx, &pb.BeginLoginRequest{}))
		provider.Confirm(begun.UserCode, "")
		refused(t, errorOf(c.finishLogin(&pb.FinishLoginRequest{Ticket: begun.Ticket})), connect.CodePermissionDenied, "access_denied")
		log := c.auditText()
		leaks := strings.Contains(log, begun.Ticket) || strings.Contains(log, auth.LoginSecret)
		if leaks || !strings.Contains(log, `ana Login subject "1"`) {
			t.Errorf("the audit log is:\n%s", log)
		}
	}
}

func TestBadIDTokensAreRefused(t *testing.T) {
	t.Parallel()
	provider, foreign := oidctest.Start(t, anaAtProvider), oidctest.Start(t)
	c := newCluster(t, provider.Settings())
	type claims = map[string]any
	for want, fault := range map[string]oidctest.Fault{
		"token is expired":   {Signer: provider, Claims: claims{"exp": time.Now().Add(-time.Minute).Unix()}},
		"different provider": {Signer: provider, Claims: claims{"iss": foreign.Issuer}},
		"expected audience":  {Signer: provider, Claims: claims{"aud": "wiki"}},
		"another client":     {Signer: provider, Claims: claims{"aud": []string{"wiki", oidctest.PublicClient}, "azp": "wiki"}},
		"nonce":              {Signer: provider, Claims: claims{"nonce": "old"}},
		"not a list":         {Signer: provider, Claims: claims{"groups": []int{1}}},
		"failed to verify":   {Signer: foreign},
		"signature":          {Claims: claims{"groups": []string{"admins"}}},
		"malformed":          {Unsigned: true},
	} {
		provider.Spoil(&fault)
		refused(t, errorOf(c.logIn(provider, "1")), connect.CodePermissionDenied, want)
	}
	provider.Spoil(&oidctest.Fault{Signer: provider, Claims: claims{"sub": "2"}})
	refused(t, errorOf(c.logIn(provider, "1")), connect.CodeFailedPrecondition, "someone else")
	if users := must(c.admin.ListUsers(t.Context(), &pb.ListUsersRequest{})).Users; len(users) != 1 {
		t.Errorf("the users are %v", users)
	}
	provider.Spoil(&oidctest.Fault{Signer: provider}) // signing anew is not itself the fault
	must(c.logIn(provider, "1"))
}

func TestACodeIsOfUseOnlyOnceAndToWhoeverBegan(t *testing.T) {
	t.Parallel()
	provider := oidctest.Start(t, anaAtProvider)
	c := newCluster(t, provider.Settings())
	first, second := c.visitProvider(provider, "1"), c.visitProvider(provider, "1")
	query := must(url.ParseQuery(second.Query))
	second.Query = first.Query
	refused(t, errorOf(c.finishLogin(second)), connect.CodePermissionDenied, "begun somewhere else")
	query.Set("code", must(url.ParseQuery(first.Query)).Get("code"))
	second.Query = query.Encode() // the right state, so only PKCE is in the way
	refused(t, errorOf(c.finishLogin(second)), connect.CodePermissionDenied, "invalid_grant")
	must(c.finishLogin(first))
	refused(t, errorOf(c.finishLogin(first)), connect.CodePermissionDenied, "invalid_grant")
	first.Query = strings.Repeat("x", 40<<10)
	refused(t, errorOf(c.finishLogin(first)), connect.CodeResourceExhausted, "")
}

func TestANameAtTheProviderTakesNothingOver(t *testing.T) {
	t.Parallel()
	provider, ctx := oidctest.Start(t, anaAtProvider), t.Context()
	c := newCluster(t, provider.Settings()+`
users: {etl: {account: root}}
scheduler: {queues: [{name: default, acl: {administer: [lead]}}]}`)
	ben := c.user("ben")
	must(c.logIn(provider, "1"))
	must(c.admin.EditQueueACL(ctx, &pb.EditQueueACLRequest{Queue: "default", Submit: &pb.ListEdit{Add: []string{"invited"}}}))
	for name, want := range map[string]string{
		"admin": "already has a user", "Admin": "already has a user", "ben": "already has a user", "ana": "already has a user",
		"etl": "given rights", "lead": "given rights", "invited": "given rights", "@data": "must be", "*": "must be", "ana/x": "must be",
	} {
		provider.Set(oidctest.Person{Subject: "2", Name: name})
		err := errorOf(c.logIn(provider, "2"))
		refused(t, err, connect.CodePermissionDenied, want)
		refused(t, err, connect.CodePermissionDenied, `--subject "2"`)
	}
	provider.Set(oidctest.Person{Subject: "1", Name: "admin"})
	if user := must(must(c.logIn(provider, "1")).self()); user.Name != "ana" || user.Admin {
		t.Errorf("after a change of name at the provider, ana is %v", user)
	}

	link := func(subject string) error {
		return errorOf(c.admin.UpdateUser(ctx, &pb.UpdateUserRequest{Name: "ben", Subject: &subject}))
	}
	refused(t, link("1"), connect.CodeAlreadyExists, "logs in as ana")
	check(t, link("2"))
	linked := must(c.logIn(provider, "2"))
	if name := must(linked.self()).Name; name != "ben" {
		t.Errorf("the person who is linked to ben is %s", name)
	}
	check(t, link(""))
	linked.isShutOut()
	must(ben.self())

	other := oidctest.Start(t, anaAtProvider) // the same subject means someone else there
	c.configure(other.Settings())
	c.restart()
	refused(t, errorOf(c.logIn(other, "1")), connect.CodePermissionDenied, "already has a user")
}

func TestAChosenNameGetsNoQueueOrApplicationThatWaitedForIt(t *testing.T) {
	t.Parallel()
	provider := oidctest.Start(t, anaAtProvider, oidctest.Person{Subject: "2", Name: "cy"})
	c := newCluster(t, provider.Settings()+`scheduler:
  placement: [{queue: "home.{user}", create: true, override: true}]
  queues: [{name: home, parent: true, template: {data: {read: [/public]}}, queues: [{name: cy, data: {read: [/home/cy]}}]}]`)
	refused(t, errorOf(c.logIn(provider, "2")), connect.CodePermissionDenied, "given rights")

	ben, forAna := c.user("ben"), func(s *pb.Submission) { s.ModifyAcl = []string{"ana"} }
	before := must(ben.submit(forAna))
	ana := must(c.logIn(provider, "1"))
	refused(t, ana.kill(before), connect.CodeNotFound, "")
	check(t, ana.kill(must(ben.submit(forAna))))
}

func TestGroupsFromTheProviderOpenQueuesAndTheirData(t *testing.T) {
	t.Parallel()
	provider, ctx := oidctest.Start(t, anaAtProvider), t.Context()
	c := newCluster(t, strings.Replace(provider.Settings(), "'*'", "data, web", 1)+
		"scheduler: {queues: [{name: default, acl: {submit: ['@data']}, data: {read: [/data/books]}}]}")
	n, ana := c.node("node"), must(c.logIn(provider, "1"))
	application := must(ana.submit())
	c.nextMaster(n)
	policy := must(n.GetPolicy(ctx, &pb.GetPolicyRequest{ApplicationId: application})).Policy
	if !slices.Equal(policy.Data.Read, []string{"/data/books"}) {
		t.Errorf("her containers get %v", policy)
	}
	edit := func(groups *pb.ListEdit) error {
		return errorOf(c.admin.UpdateUser(ctx, &pb.UpdateUserRequest{Name: "ana", Groups: groups}))
	}
	check(t, edit(&pb.ListEdit{Add: []string{"local"}}))
	refused(t, edit(&pb.ListEdit{Remove: []string{"data"}}), connect.CodeFailedPrecondition, "change it there")

	provider.Set(oidctest.Person{Subject: "1", Name: "ana", Groups: []string{"web"}})
	must(c.logIn(provider, "1"))
	refused(t, errorOf(ana.submit()), connect.CodePermissionDenied, "may not submit") // also with her earlier token
	if groups := must(ana.self()).Groups; !slices.Equal(groups, []string{"local", "web"}) {
		t.Errorf("her groups are %v", groups)
	}
	provider.Set(oidctest.Person{Subject: "1", Name: "ana"})
	refused(t, errorOf(c.logIn(provider, "1")), connect.CodePermissionDenied, "oidc.allowed_groups")

	provider.Set(anaAtProvider)
	must(c.admin.RevokeUser(ctx, &pb.RevokeUserRequest{Name: "ana"}))
	refused(t, errorOf(c.logIn(provider, "1")), connect.CodePermissionDenied, "revoked your user")
}

func TestAChosenNameIsNotTakenToHDFS(t *testing.T) {
	t.Parallel()
	provider := oidctest.Start(t, oidctest.Person{Subject: "1", Name: "hdfs"})
	c := newCluster(t, provider.Settings()+"endpoints: {hadoop: {kind: hdfs, url: 'https://namenode.invalid:9871'}}")
	n := c.node("node")
	request := &pb.GetStorageLoginRequest{ApplicationId: must(must(c.logIn(provider, "1")).submit()), Url: "hdfs://hadoop/data"}
	c.nextMaster(n)
	if user := must(n.GetStorageLogin(t.Context(), request)).Login.User; user != "sso-hdfs" {
		t.Errorf("the job acts as %s", user)
	}
}

func TestAProviderThatIsDownStopsOnlyLogins(t *testing.T) {
	t.Parallel()
	provider := oidctest.Start(t, anaAtProvider)
	c := newCluster(t, provider.Settings())
	ana, halfway := must(c.logIn(provider, "1")), c.visitProvider(provider, "1")
	provider.Down.Store(true)
	c.restart()
	must(c.as(ana.token).submit())
	message := "provider at " + provider.Issuer + " is down"
	for _, request := range []*pb.BeginLoginRequest{{}, {RedirectUrl: callback}} {
		refused(t, errorOf(c.logins().BeginLogin(t.Context(), request)), connect.CodeFailedPrecondition, message)
	}
	refused(t, errorOf(c.finishLogin(halfway)), connect.CodeFailedPrecondition, message)
	c.browser().get("/ui/login/begin").is(http.StatusBadRequest, message, "Or a client file")
	provider.Down.Store(false)
	must(c.finishLogin(halfway))
}

func TestTheWebUIsButton(t *testing.T) {
	t.Parallel()
	provider := oidctest.Start(t, anaAtProvider)
	c := newCluster(t, provider.Settings())
	b := c.browser()
	button := b.get("/ui/nodes?q=x").is(http.StatusUnauthorized).link("Log in with Example")
	b.client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	back := provider.Visit(b.get(button).is(http.StatusSeeOther).header.Get("Location"), "1").RequestURI()

	c.browser().get(back).is(http.StatusUnauthorized, "begun somewhere else")
	if next := b.get(back).is(http.StatusOK, "!"+auth.LoginSecret).link("Continue"); next != "/ui/nodes?q=x" {
		t.Errorf("the login leads to %q", next)
	}
	b.get("/ui/").is(http.StatusOK, ">ana<")
	c.admin.hasTokens(&pb.ListTokensRequest{User: "ana"}, "ana:web UI")
	b.post("/ui/logout").is(http.StatusSeeOther)
	c.admin.hasTokens(&pb.ListTokensRequest{User: "ana"}, "")

	fromCommand := must(c.logIn(provider, "1"))
	c.browserOf(fromCommand).post("/ui/logout")
	must(fromCommand.self())
}

func TestBadOIDCSettings(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "")
	for settings, want := range map[string]string{
		"{issuer: 'https://id.invalid', client_id: a}":                            "groups that may log in",
		"{issuer: 'http://id.invalid', client_id: a, allowed_groups: [a]}":        "https",
		"{issuer: 'https://id.invalid', allowed_groups: [a]}":                     "client_id",
		"{issuer: 'https://id.invalid', client_id: a, allowed_groups: ['@data']}": "without an @",
	} {
		c.configure("oidc: " + settings)
		if _, err := Load(c.file()); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %q", settings, err, want)
		}
	}
	refused(t, errorOf(c.logins().BeginLogin(t.Context(), &pb.BeginLoginRequest{})), connect.CodeFailedPrecondition, "no single sign-on")
}
