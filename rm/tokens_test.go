package rm

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/bobbin-run/bobbin/internal/auth"
	"github.com/bobbin-run/bobbin/internal/rpc"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	v1 "github.com/bobbin-run/bobbin/proto/bobbin/v1/bobbinv1connect"
)

func (p *party) tokens() v1.TokenServiceClient {
	return v1.NewTokenServiceClient(p.manager, rpc.ManagerURL)
}

// newToken leaves the lifetime unset if it is zero.
func (p *party) newToken(user, name string, lifetime time.Duration) (*pb.CreateTokenResponse, error) {
	request := &pb.CreateTokenRequest{User: user, Name: name}
	if lifetime != 0 {
		request.Lifetime = durationpb.New(lifetime)
	}
	return p.tokens().CreateToken(p.t.Context(), request)
}

func (p *party) revokeToken(id string) error {
	return errorOf(p.tokens().RevokeToken(p.t.Context(), &pb.RevokeTokenRequest{Id: id}))
}

func (p *party) currentToken() *pb.UserToken {
	return must(p.tokens().ListTokens(p.t.Context(), &pb.ListTokensRequest{})).Current
}

func (p *party) hasTokens(request *pb.ListTokensRequest, want string) {
	p.t.Helper()
	var got []string
	for _, token := range must(p.tokens().ListTokens(p.t.Context(), request)).Tokens {
		got = append(got, token.User+":"+token.Name)
	}
	if strings.Join(got, ", ") != want {
		p.t.Errorf("the tokens are %q, want %s", got, want)
	}
}

func (p *party) self() (*pb.User, error) {
	response, err := p.Whoami(p.t.Context(), &pb.WhoamiRequest{})
	return response.GetUser(), err
}

func (p *party) isShutOut() {
	p.t.Helper()
	refused(p.t, errorOf(p.self()), connect.CodeUnauthenticated, "does not know this credential")
}

// auditText returns the whole audit log, an entry to a line.
func (c *cluster) auditText() (text string) {
	for _, e := range must(c.admin.ReadAudit(c.t.Context(), &pb.ReadAuditRequest{})).Entries {
		text += fmt.Sprintln(e.Caller, e.Action, e.Detail, e.Refusal)
	}
	return text
}

func TestTokensAreListedAndRevokedSingly(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "")
	ana, ben := c.user("ana"), c.user("ben")
	laptop, nightly := must(ana.newToken("", "laptop", 0)), must(c.admin.newToken("ana", "nightly", time.Hour))
	application := must(c.as(laptop.Secret).submit())
	ana.hasTokens(&pb.ListTokensRequest{}, "ana:client file, ana:laptop, ana:nightly")

	refused(t, errorOf(ben.newToken("ana", "mine", 0)), connect.CodePermissionDenied, "only administrators")
	for _, request := range []*pb.ListTokensRequest{{User: "ana"}, {AllUsers: true}} {
		refused(t, errorOf(ben.tokens().ListTokens(t.Context(), request)), connect.CodePermissionDenied, "only administrators")
	}
	refused(t, ben.revokeToken(laptop.Token.Id), connect.CodeNotFound, "no token")
	refused(t, ana.revokeToken(laptop.Secret), connect.CodeNotFound, "no token")

	check(t, ana.revokeToken(laptop.Token.Id))
	check(t, c.admin.revokeToken(ana.currentToken().Id))
	ana.isShutOut()
	if log := c.auditText(); !strings.Contains(log, "ana RevokeToken "+laptop.Token.Id) || strings.Contains(log, auth.UserSecret) {
		t.Errorf("the audit log is:\n%s", log)
	}

	c.restart()
	c.as(laptop.Secret).isShutOut()
	c.admin.hasTokens(&pb.ListTokensRequest{AllUsers: true}, "admin:client file, ana:nightly, ben:client file")
	if state := c.as(nightly.Secret).report(application).State; state != pb.ApplicationState_APPLICATION_STATE_ACCEPTED {
		t.Errorf("the application of a revoked token is %v", state)
	}
	must(c.admin.RotateUser(t.Context(), &pb.RotateUserRequest{Name: "ana"}))
	c.as(nightly.Secret).isShutOut()
}

func TestTheConfigFilesTokenStaysRevoked(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "")
	first := c.admin.currentToken().Id
	refused(t, c.admin.revokeToken(first), connect.CodeFailedPrecondition, "last administrator")
	second := must(c.admin.newToken("", "second", 0)).Secret
	check(t, c.admin.revokeToken(first))
	c.restart()
	c.admin.isShutOut()
	must(c.as(second).self())

	c.secret = auth.NewSecret(auth.UserSecret) // as when the token is lost
	c.configure("")
	c.restart()
	must(c.admin.self())
	c.as(second).isShutOut()
}

func TestTokensExpire(t *testing.T) {
	withFakeClock(t, "", func(t *testing.T, c *cluster) {
		request := &pb.AddUserRequest{Name: "ana", Lifetime: durationpb.New(time.Minute)}
		ana := c.as(must(c.admin.AddUser(t.Context(), request)).Token)
		refused(t, errorOf(ana.newToken("", "longer", time.Hour)), connect.CodePermissionDenied, "cannot outlast yours")
		child := c.as(must(ana.newToken("", "child", 0)).Secret)
		lasting := c.as(must(c.admin.newToken("ana", "lasting", time.Hour)).Secret)

		time.Sleep(59 * time.Second)
		must(ana.self())
		must(child.self())
		time.Sleep(time.Second)
		refused(t, errorOf(ana.self()), connect.CodeUnauthenticated, `"client file" of ana expired at`)
		refused(t, errorOf(child.self()), connect.CodeUnauthenticated, `"child" of ana expired at`)
		lasting.hasTokens(&pb.ListTokensRequest{}, "ana:lasting")
	})
}

func TestTheLimitsOfTokens(t *testing.T) {
	t.Parallel()
	ana := newCluster(t, "").user("ana")
	for _, name := range []string{"", "two\nlines", strings.Repeat("é", 101)} {
		refused(t, errorOf(ana.newToken("", name, 0)), connect.CodeInvalidArgument, "1 to 100 characters")
	}
	for _, lifetime := range []time.Duration{-time.Hour, 3651 * 24 * time.Hour} {
		refused(t, errorOf(ana.newToken("", "name", lifetime)), connect.CodeInvalidArgument, "3650 days")
	}
	for range 99 {
		must(ana.newToken("", "one of many", 0))
	}
	refused(t, errorOf(ana.newToken("", "too many", 0)), connect.CodeResourceExhausted, "100 tokens")
}
