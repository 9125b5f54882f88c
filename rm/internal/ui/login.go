package ui

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"strings"
	"time"

	"connectrpc.com/connect"

	"github.com/bobbin-run/bobbin/internal/auth"
	"github.com/bobbin-run/bobbin/internal/resource"
	"github.com/bobbin-run/bobbin/internal/rpc"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// maxLogin bounds, in bytes, the only body that is read from a caller who has not logged in.
const maxLogin = 64 << 10

type loginPage struct {
	Next     string // where to go afterwards
	Problem  string
	Provider string // its name; empty without single sign-on
}

// cookie returns the session cookie. Browsers share cookies among a host's ports,
// so the name has the port in it, and two clusters on one machine stay apart.
func (v *visit) cookie(secret string) *http.Cookie {
	_, port, _ := net.SplitHostPort(v.r.Host)
	return &http.Cookie{
		Name: "__Host-bobbin" + port, Value: secret, Path: "/",
		HttpOnly: true, Secure: true, SameSite: http.SameSiteStrictMode,
	}
}

func (v *visit) sessionSecret() string {
	if cookie, err := v.r.Cookie(v.cookie("").Name); err == nil {
		return cookie.Value
	}
	return ""
}

func (v *visit) token() string {
	return cmp.Or(auth.Bearer(v.r.Header), v.manager.Sessions().Token(v.sessionSecret()))
}

var errNoSession = connect.NewError(connect.CodeUnauthenticated, errors.New("log in first"))

func (v *visit) authenticate(token string) (err error) {
	if token == "" {
		if _, isDaemon := auth.PeerOf(v.r.TLS); isDaemon {
			return rpc.Errorf(connect.CodePermissionDenied, "this is for users only")
		}
		return errNoSession
	}
	v.ctx = context.WithValue(v.r.Context(), callerKey{}, caller{v.manager, token, v.r.RemoteAddr})
	v.me, err = v.cluster.Whoami(v.ctx, &pb.WhoamiRequest{})
	return err
}

// askToLogIn answers a request that lacks a valid credential.
func (v *visit) askToLogIn() {
	page := loginPage{Next: home, Provider: v.providerName()}
	if v.r.Method == http.MethodGet || v.r.URL.Path == runPath { // The browser keeps that form's entries.
		page.Next = v.r.URL.RequestURI()
	}
	switch {
	case v.sessionSecret() != "":
		page.Problem = "Your session has ended."
	case v.r.Header.Get("Sec-Fetch-Site") == "cross-site":
		// A link from another site arrives without the cookie, which is SameSite=Strict. A refresh
		// that starts from this page does bring it.
		v.w.Header().Set("Refresh", "0; url=/ui/login?next="+url.QueryEscape(page.Next))
	}
	v.render(http.StatusUnauthorized, "login", "Log in", page)
}

func (v *visit) loginForm() error {
	next := destination(v.r.URL.Query().Get("next"))
	if v.authenticate(v.token()) == nil {
		return v.redirect(next)
	}
	return v.show("login", "Log in", loginPage{Next: next, Provider: v.providerName()})
}

func (v *visit) logIn() error {
	if err := v.readForm(maxLogin); err != nil {
		return v.refuseLogin(http.StatusBadRequest, home, err)
	}
	next := destination(v.r.PostFormValue("next"))
	token, err := offeredToken(v.r)
	if err == nil {
		err = v.authenticate(token)
	}
	if err != nil {
		return v.refuseLogin(http.StatusUnauthorized, next, err)
	}
	if err := v.beginSession(v.me.User.Name, token); err != nil {
		return err
	}
	return v.redirect(next)
}

// beginSession replaces the browser's session.
func (v *visit) beginSession(user, token string) error {
	sessions := v.manager.Sessions()
	if err := sessions.End(v.sessionSecret()); err != nil {
		return err
	}
	secret, err := sessions.Begin(user, token)
	if err == nil {
		http.SetCookie(v.w, v.cookie(secret))
	}
	return err
}

// arrive leads on a browser that has come from another site. A redirect would still count as coming from
// there, and so arrive without the session's cookie. A refresh that starts from this page brings it.
func (v *visit) arrive(next string) error {
	v.w.Header().Set("Refresh", "0; url="+next)
	return v.show("loggedin", "Logged in", loginPage{Next: next})
}

func (v *visit) refuseLogin(status int, next string, cause error) error {
	v.render(status, "login", "Log in", loginPage{Next: next, Problem: sentence(cause), Provider: v.providerName()})
	return nil
}

func (v *visit) logOut() error {
	if err := v.revokeSessionToken(); err != nil { // only the session knew it, so it is of no use to anyone
		v.config.Log.Warn("could not revoke the token of a session that has ended", "error", err)
	}
	gone := v.cookie("")
	gone.MaxAge = -1
	http.SetCookie(v.w, gone)
	if err := v.manager.Sessions().End(v.sessionSecret()); err != nil {
		return err
	}
	return v.redirect("/ui/login")
}

// offeredToken returns the token that was typed, or else that of the client file that was chosen.
func offeredToken(r *http.Request) (string, error) {
	if token := strings.Trim(r.PostFormValue("token"), " \t\r\n\"'"); token != "" {
		return token, nil
	}
	file, header, err := r.FormFile("file")
	if err != nil {
		return "", errors.New("choose your client file, or paste its token")
	}
	defer file.Close()
	text, err := io.ReadAll(file)
	// The caller is not known yet, so the file is searched rather than parsed, which bounds the work.
	// This finds the key "token" at the start of a line or after { or a comma, in YAML and in JSON.
	tokenEntry := regexp.MustCompile(`(?m)(?:^|[{,\r\x{feff}])\s*["']?token["']?\s*:\s*["']?([^\s"',}]+)`)
	if match := tokenEntry.FindSubmatch(text); match != nil {
		return string(match[1]), err
	}
	return "", errors.New("the file " + header.Filename + " has no token: choose a client file, such as admin.yaml")
}

// destination returns next if it is a page of the UI, so that no link can send a user elsewhere.
func destination(next string) string {
	u, err := url.Parse(next)
	// Browsers take a backslash for a slash, and http.Redirect resolves ".." even in a fragment.
	if err != nil || strings.ContainsAny(next, `\#`) {
		return home
	}
	if !strings.HasPrefix(next, home) || !strings.HasPrefix(path.Clean(u.Path)+"/", home) {
		return home
	}
	return next
}

// readForm reads a POST's fields, and its files too, into memory.
func (v *visit) readForm(limit resource.Bytes) error {
	// fails only without a real connection
	_ = http.NewResponseController(v.w).SetReadDeadline(time.Now().Add(rpc.StallTimeout))
	v.r.Body = http.MaxBytesReader(v.w, v.r.Body, int64(limit))
	err := v.r.ParseForm()
	if err == nil {
		err = v.r.ParseMultipartForm(int64(limit))
	}
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return rpc.Errorf(connect.CodeInvalidArgument, "the form is larger than the limit of %v", limit)
	} else if err != nil && !errors.Is(err, http.ErrNotMultipart) {
		return rpc.Errorf(connect.CodeInvalidArgument, "the form cannot be read: %w", err)
	}
	return nil
}
