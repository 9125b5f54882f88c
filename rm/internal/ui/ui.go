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
	"github.com/spf13/pflag"

	"github.com/bobbin-run/bobbin/internal/rpc"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/proto/bobbin/v1/bobbinv1connect"
	"github.com/bobbin-run/bobbin/rm/internal/session"
)

const home = "/ui/"

// contentPolicy allows no inline script or style, which is why charts are SVG with their geometry
// in attributes. A page may turn to the other ResourceManagers.
func contentPolicy(peers []string) string {
	own := strings.Join(append([]string{"'self'"}, peers...), " ")
	return "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src " + own + "; " +
		"form-action " + own + "; base-uri 'none'; frame-ancestors 'none'"
}

// maxForm bounds the body of a POST, in bytes.
const maxForm = 1 << 20

// A Manager is the active ResourceManager.
type Manager interface {
	// Handler is the gate, which serves RPCs and blobs to bearers of a token.
	http.Handler
	Sessions() *session.Store
	// Peers, Ticket and Redeem let a page take its session to the next active one.
	Peers() []string
	Ticket(secret string) []byte
	Redeem(ticket []byte) (secret string)
}

// Config is what a UI is made from.
type Config struct {
	// Active returns nil while this ResourceManager is a standby.
	Active func() Manager
	// Options returns the flags of a job. Without it, no job can be run from the UI.
	Options func() *pflag.FlagSet
	Log     *slog.Logger
}

// A UI serves the paths for which [Serves] is true.
type UI struct {
	config  Config
	cluster bobbinv1connect.ClientServiceClient
	admin   bobbinv1connect.AdminServiceClient
	login   bobbinv1connect.LoginServiceClient
	tokens  bobbinv1connect.TokenServiceClient
	handler http.Handler
}

// Serves reports whether a path belongs to the UI.
func Serves(path string) bool { return path == "/" || strings.HasPrefix(path+"/", home) }

// New returns a UI. It parses no template until a page is asked for.
func New(config Config) *UI {
	u := &UI{config: config}
	var gate inProcessClient
	u.admin = bobbinv1connect.NewAdminServiceClient(gate, rpc.ManagerURL, rpc.ClientOptions())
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
	routes.HandleFunc("GET /ui/active", sayActive)
	routes.Handle(resumePattern, u.public((*visit).resume))
	for path, action := range map[string]func(*visit) error{
		"/ui/apps/{app}/kill":         (*visit).kill,
		"/ui/apps/{app}/move":         (*visit).move,
		"/ui/apps/{app}/keep":         (*visit).keepBundle,
		"/ui/bundles/remove":          (*visit).removeBundle,
		"/ui/nodes/{node}/{action}":   (*visit).changeNode,
		"/ui/queues/{queue}/{action}": (*visit).changeQueue,
	} {
		routes.Handle("GET "+path, u.private(action))
		routes.Handle("POST "+path, u.private(action))
	}
	for pattern, serve := range map[string]func(*visit) error{
		"GET /ui/{$}":                       (*visit).overview,
		"GET /ui/queues":                    (*visit).queues,
		"GET /ui/nodes":                     (*visit).nodes,
		"GET /ui/nodes/{node}":              (*visit).node,
		"GET /ui/apps":                      (*visit).applications,
		"GET /ui/apps/{app}":                (*visit).application,
		"GET /ui/apps/{app}/tasks":          (*visit).tasks,
		"GET /ui/apps/{app}/containers":     (*visit).containers,
		"GET /ui/apps/{app}/result":         (*visit).result,
		"GET /ui/apps/{app}/download":       (*visit).downloadResult,
		"GET /ui/bundles":                   (*visit).bundles,
		"GET /ui/usage":                     (*visit).usage,
		"GET /ui/audit":                     (*visit).audit,
		"GET /ui/logs/{container}":          (*visit).log,
		"GET /ui/logs/{container}/{stream}": (*visit).downloadLog,
		"GET /ui/run":                       (*visit).runForm,
		"POST /ui/run":                      (*visit).run,
		"POST /ui/blobs":                    (*visit).upload,
		home:                                (*visit).noSuchPage,
	} {
		routes.Handle(pattern, u.private(serve))
	}

	protection := http.NewCrossOriginProtection()
	protection.AddInsecureBypassPattern(resumePattern) // It checks the origin itself.
	protection.SetDenyHandler(u.public(func(*visit) error {
		return rpc.Errorf(connect.CodePermissionDenied, "this request came from another site, so nothing was changed")
	}))
	u.handler = protection.Handler(routes)
	return u
}

func (u *UI) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	h := w.Header()
	h.Set("Content-Security-Policy", contentPolicy(nil))
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Referrer-Policy", "same-origin")
	h.Set("Cache-Control", "no-store")
	u.handler.ServeHTTP(w, r)
}

// A visit is one request for a page.
type visit struct {
	*UI
	manager Manager
	w       http.ResponseWriter
	r       *http.Request
	// ctx carries the visitor's credential to the cluster, and me is who they
	// are. Both are set by authenticate.
	ctx context.Context
	me  *pb.WhoamiResponse
}

// public serves anyone.
func (u *UI) public(serve func(*visit) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		v := &visit{UI: u, manager: u.config.Active(), w: w, r: r}
		if v.manager == nil {
			v.fail(rpc.Errorf(connect.CodeUnavailable, "this ResourceManager has become a standby; reload the page"))
		} else if err := serve(v); err != nil {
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
