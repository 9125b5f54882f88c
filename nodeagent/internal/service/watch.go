package service

import (
	"net/http"
	"strings"
	"time"

	"connectrpc.com/connect"

	"github.com/bobbin-run/bobbin/internal/auth"
	"github.com/bobbin-run/bobbin/internal/observe"
	"github.com/bobbin-run/bobbin/internal/rpc"
	"github.com/bobbin-run/bobbin/nodeagent/internal/containers"
	"github.com/bobbin-run/bobbin/proto/bobbin/v1/bobbinv1connect"
)

// watchers says who, beside the ResourceManager, may use each route by which a
// node is watched. Administrators go through the ResourceManager, since a node knows no users.
var watchers = map[string]struct{ anyone, scraper, master bool }{
	observe.Live:            {anyone: true},
	observe.Ready:           {anyone: true},
	observe.Health:          {anyone: true},
	observe.Metrics:         {scraper: true},
	observe.Reflection:      {master: true},
	observe.ReflectionAlpha: {master: true},
	observe.Profiles:        {},
}

// Watched puts those routes before next. metricsHash is that of the scraper's credential.
func Watched(next http.Handler, manager *containers.Manager, metricsHash string) http.Handler {
	routes := http.NewServeMux()
	observe.Daemon{Services: []string{bobbinv1connect.ContainerServiceName}, Ready: manager.Ready, Measure: manager.Measure}.Mount(routes)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for route, may := range watchers {
			if !strings.HasPrefix(r.URL.Path+"/", route+"/") {
				continue
			}
			peer, _ := auth.PeerOf(r.TLS)
			if secret := auth.Bearer(r.Header); !may.anyone && !peer.Manager && (!may.scraper || secret == "" || auth.Hash(secret) != metricsHash) {
				token, err := manager.Authenticate(r.Context(), secret)
				if err == nil && (!may.master || !token.Master) {
					err = rpc.Errorf(connect.CodePermissionDenied, "%s is not for this container", route)
				}
				if err != nil {
					rpc.WriteError(w, r, err)
					return
				}
			}
			if r.Method != http.MethodGet { // lest a stalled body hold its connection
				_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(rpc.StallTimeout))
			}
			routes.ServeHTTP(w, r)
			return
		}
		next.ServeHTTP(w, r)
	})
}
