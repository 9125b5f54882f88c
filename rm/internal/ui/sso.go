package ui

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"time"

	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

const (
	// callbackPath is where the provider sends the browser back to. Operators register it there.
	callbackPath = "/ui/login/callback"
	// loginPatience is how long a person may take at the provider.
	loginPatience = 10 * time.Minute
	// sessionTokenName is the name of a token that was made for one session, and ends with it.
	sessionTokenName = "web UI"
)

// anonymous returns the context for a call that needs no credential.
func (v *visit) anonymous() context.Context {
	return context.WithValue(v.r.Context(), callerKey{}, caller{gate: v.manager, remote: v.r.RemoteAddr})
}

// providerName returns "" if there is no single sign-on, or the cluster cannot say.
func (v *visit) providerName() string {
	described, _ := v.login.DescribeLogin(v.anonymous(), &pb.DescribeLoginRequest{})
	return described.GetProvider()
}

// flowCookie ties a login at the provider to the browser that began it. It is SameSite=Lax, since
// the browser comes back from another site.
func (v *visit) flowCookie(value string, maxAge time.Duration) *http.Cookie {
	cookie := v.cookie(value)
	cookie.Name += "-login"
	cookie.SameSite, cookie.MaxAge = http.SameSiteLaxMode, int(maxAge.Seconds())
	return cookie
}

func (v *visit) callbackURL() string { return "https://" + valid(v.r.Host) + callbackPath }

// beginLogin sends the browser to the provider. A link leads here, and not a form, since the
// content policy keeps forms from being redirected to other sites.
func (v *visit) beginLogin() error {
	next := destination(v.r.URL.Query().Get("next"))
	begun, err := v.login.BeginLogin(v.anonymous(), &pb.BeginLoginRequest{RedirectUrl: v.callbackURL()})
	if err != nil {
		return v.refuseLogin(statusOf(err), next, err)
	}
	flow := url.Values{"ticket": {begun.Ticket}, "next": {next}}
	http.SetCookie(v.w, v.flowCookie(flow.Encode(), loginPatience))
	return v.redirect(begun.Url)
}

func (v *visit) finishLogin() error {
	cookie, err := v.r.Cookie(v.flowCookie("", 0).Name)
	if err != nil {
		return v.refuseLogin(http.StatusUnauthorized, home,
			errors.New("this login was begun somewhere else, or too long ago; log in again"))
	}
	http.SetCookie(v.w, v.flowCookie("", -time.Second))
	flow, _ := url.ParseQuery(cookie.Value) // without a ticket, the cluster refuses
	next := destination(flow.Get("next"))
	result, err := v.login.FinishLogin(v.anonymous(), &pb.FinishLoginRequest{
		Ticket: valid(flow.Get("ticket")), RedirectUrl: v.callbackURL(), Query: valid(v.r.URL.RawQuery), TokenName: sessionTokenName,
	})
	if err != nil {
		return v.refuseLogin(http.StatusUnauthorized, next, err)
	}
	if err := v.beginSession(result.User.Name, result.Secret); err != nil {
		return err
	}
	return v.arrive(next)
}

// revokeSessionToken revokes the visitor's token, if it was made for their session alone.
func (v *visit) revokeSessionToken() error {
	if v.authenticate(v.manager.Sessions().Token(v.sessionSecret())) != nil {
		return nil //nolint:nilerr // Without a working token, there is nothing to revoke.
	}
	listed, err := v.tokens.ListTokens(v.ctx, &pb.ListTokensRequest{})
	if token := listed.GetCurrent(); token.GetFromLogin() && token.Name == sessionTokenName {
		_, err = v.tokens.RevokeToken(v.ctx, &pb.RevokeTokenRequest{Id: token.Id})
	}
	return err
}
