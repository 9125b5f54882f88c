// Package ui is the web interface. It is a client of the ResourceManager that lives in the same
// process. Everything that a page shows or changes goes through the service's gate, which checks
// every request, with the user's own credential. So the UI has no rights, limits or audit of its own
// to get wrong. Pages are rendered here; the browser only refreshes them.
package ui

import (
	"context"
	"log/slog"
	"net/http"
	"strings"

	"connectrpc.com/connect"

	"github.com/bobbin-run/bobbin/internal/rpc"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/proto/bobbin/v1/bobbinv1connect"
)

const home = "/ui/"

// contentPolicy allows no inline script or style, which is why charts are SVG
// with their geometry in attributes.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

// maxForm bounds the body of a POST, in bytes.
const maxForm = 1 << 20

// Config is what a UI is made from.
type Config struct {
	// Gate serves the ResourceManager's RPCs and blobs to bearers of a token.
	Gate http.Handler
	// Prepare turns a job into a submission. Without it, no job can be run from the UI.
	Prepare func(Job) (*pb.Submission, error)
	Log     *slog.Logger
}

// A UI serves the paths for which [Serves] is true.
type UI struct {
	config   Config
	cluster  bobbinv1connect.ClientServiceClient
	login    bobbinv1connect.LoginServiceClient
	tokens   bobbinv1connect.TokenServiceClient
	sessions sessions
	handler  http.Handler
}

// Serves reports whether a path belongs to the UI.
func Serves(path string) bool { return path == "/" || strings.HasPrefix(path+"/", home) }

// New returns a UI. It parses no template until a page is asked for.
func New(config Config) *UI {
	u := &UI{config: config}
	gate := inProcessClient{config.Gate}
	u.cluster = bobbinv1connect.NewClientServiceClient(gate, rpc.ManagerURL, rpc.ClientOptions())
	u.login = bobbinv1connect.NewLoginServiceClient(gate, rpc.ManagerURL, rpc.ClientOptions())
	u.tokens = bobbinv1connect.NewTokenServiceClient(gate, rpc.ManagerURL, rpc.ClientOptions())

	routes := http.NewServeMux()
	routes.Handle("GET /{$}", http.RedirectHandler(home, http.StatusFound))
	routes.HandleFunc("GET /ui/static/{name}", serveAsset)
	routes.Handle("GET /ui/login", u.public((*visit).loginForm))
	routes.Handle("POST /ui/login", u.public((*visit).logIn))
	routes.Handle("GET /ui/login/begin", u.public((*visit).beginLogin))
	routes.Handle("GET "+callbackPath, u.public((*visit).finishLogin))
	routes.Handle("POST /ui/logout", u.public((*visit).logOut))
	for pattern, serve := range map[string]func(*visit) error{
		"GET /ui/{$}":                       (*visit).overview,
		"GET /ui/queues":                    (*visit).queues,
		"GET /ui/nodes":                     (*visit).nodes,
		"GET /ui/nodes/{node}":              (*visit).node,
		"GET /ui/apps":                      (*visit).applications,
		"GET /ui/apps/{app}":                (*visit).application,
		"GET /ui/apps/{app}/tasks":          (*visit).tasks,
		"GET /ui/apps/{app}/containers":     (*visit).containers,
		"GET /ui/apps/{app}/kill":           (*visit).killForm,
		"POST /ui/apps/{app}/kill":          (*visit).kill,
		"GET /ui/logs/{container}":          (*visit).log,
		"GET /ui/logs/{container}/{stream}": (*visit).downloadLog,
		"GET /ui/run":                       (*visit).runForm,
		"POST /ui/run":                      (*visit).run,
		"PUT /ui/blobs/{digest}":            (*visit).upload,
		home:                                (*visit).noSuchPage,
	} {
		routes.Handle(pattern, u.private(serve))
	}

	protection := http.NewCrossOriginProtection()
	protection.SetDenyHandler(u.public(func(*visit) error {
		return rpc.Errorf(connect.CodePermissionDenied, "this request came from another site, so nothing was changed")
	}))
	u.handler = protection.Handler(routes)
	return u
}

func (u *UI) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	h := w.Header()
	h.Set("Content-Security-Policy", contentPolicy)
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Referrer-Policy", "same-origin")
	h.Set("Cache-Control", "no-store")
	u.handler.ServeHTTP(w, r)
}

// A visit is one request for a page.
type visit struct {
	*UI
	w http.ResponseWriter
	r *http.Request
	// ctx carries the visitor's credential to the cluster, and me is who they
	// are. Both are set by authenticate.
	ctx context.Context
	me  *pb.WhoamiResponse
}

// public serves anyone.
func (u *UI) public(serve func(*visit) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		v := &visit{UI: u, w: w, r: r}
		if err := serve(v); err != nil {
			v.fail(err)
		}
	})
}

// private serves only users whom the cluster knows at this moment, so a session ends when its
// credential is revoked.
func (u *UI) private(serve func(*visit) error) http.Handler {
	return u.public(func(v *visit) error {
		if err := v.authenticate(v.token()); err != nil {
			return err
		}
		return serve(v)
	})
}

func (v *visit) noSuchPage() error {
	return rpc.Errorf(connect.CodeNotFound, "there is no page %.100s", v.r.URL.Path)
}

func (v *visit) redirect(path string) error {
	http.Redirect(v.w, v.r, path, http.StatusSeeOther)
	return nil
}

// path and param return parts of the page's address, as the valid UTF-8 that an RPC needs.
func (v *visit) path(name string) string  { return valid(v.r.PathValue(name)) }
func (v *visit) param(name string) string { return valid(v.r.URL.Query().Get(name)) }

func valid(text string) string { return strings.ToValidUTF8(strings.TrimSpace(text), "?") }
