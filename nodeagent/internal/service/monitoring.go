package service

import (
	"context"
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

// An audience is who may use a route, beside the ResourceManager. Administrators
// go through the ResourceManager, since a node knows no users.
type audience struct{ anyone, scraper, master bool }

var monitoringRoutes = map[string]audience{
	observe.Live:            {anyone: true},
	observe.Ready:           {anyone: true},
	observe.Health:          {anyone: true},
	observe.Metrics:         {scraper: true},
	observe.Reflection:      {master: true},
	observe.ReflectionAlpha: {master: true},
	observe.Profiles:        {},
}

// WithMonitoring serves the node's probes, metrics and profiles, and passes other
// calls to next. metricsHash is the hash of the scraper's credential.
func WithMonitoring(next http.Handler, manager *containers.Manager, id *auth.Identity, metricsHash string) http.Handler {
	routes := http.NewServeMux()
	observe.Daemon{
		Services: []string{bobbinv1connect.ContainerServiceName},
		Ready:    manager.Ready,
		Measure: func(ctx context.Context, m *observe.Scrape) error {
			m.Certificates(id)
			return manager.Measure(ctx, m)
		},
	}.Mount(routes)

	check := func(r *http.Request, route string, allowed audience) error {
		peer, _ := auth.PeerOf(r.TLS)
		secret := auth.Bearer(r.Header)
		isScraper := secret != "" && auth.Hash(secret) == metricsHash
		if allowed.anyone || peer.Manager || allowed.scraper && isScraper {
			return nil
		}
		token, err := manager.Authenticate(r.Context(), secret)
		if err != nil || allowed.master && token.Master {
			return err
		}
		return rpc.Errorf(connect.CodePermissionDenied, "%s is not for this container", route)
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for route, allowed := range monitoringRoutes {
			if !strings.HasPrefix(r.URL.Path+"/", route+"/") {
				continue
			}
			if err := check(r, route, allowed); err != nil {
				rpc.WriteError(w, r, err)
				return
			}
			if r.Method != http.MethodGet { // A stalled body must not hold its connection for ever.
				_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(rpc.StallTimeout))
			}
			routes.ServeHTTP(w, r)
			return
		}
		next.ServeHTTP(w, r)
	})
}
