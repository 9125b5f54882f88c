// Package observe has the routes by which both daemons are watched: probes,
// gRPC health and reflection, Prometheus metrics and profiles. It checks no
// credential; each daemon decides who reaches what.
package observe

import (
	"context"
	"fmt"
	"net/http"
	"net/http/pprof"
	"slices"

	"connectrpc.com/connect"
	"connectrpc.com/grpchealth"
	"connectrpc.com/grpcreflect"

	"github.com/bobbin-run/bobbin/internal/rpc"
)

// The routes, or the folders that hold them.
const (
	Live            = "/livez"
	Ready           = "/readyz"
	Health          = "/" + grpchealth.HealthV1ServiceName
	Reflection      = "/" + grpcreflect.ReflectV1ServiceName
	ReflectionAlpha = "/" + grpcreflect.ReflectV1AlphaServiceName
	Metrics         = "/metrics"
	Profiles        = "/debug/pprof"
)

// A Daemon is what the routes speak for.
type Daemon struct {
	// Services are the full names of its RPC services.
	Services []string
	// Ready says why it cannot do its work now. Anyone may read the error.
	Ready func(context.Context) error
	// Measure takes its own metrics.
	Measure func(context.Context, *Scrape) error
	Timers  []*Timer
}

// maxQuestion bounds a request for health, which needs no credential, or for reflection.
const maxQuestion = 4 << 10

// Mount adds the routes to mux.
func (d Daemon) Mount(mux *http.ServeMux) {
	mux.HandleFunc("GET "+Live, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "live") })
	mux.HandleFunc("GET "+Ready, func(w http.ResponseWriter, r *http.Request) {
		if err := d.Ready(r.Context()); err != nil {
			http.Error(w, "not ready: "+rpc.Message(err), http.StatusServiceUnavailable)
		} else {
			fmt.Fprintln(w, "ready")
		}
	})
	mux.HandleFunc("GET "+Metrics, d.serveMetrics)

	options := connect.WithHandlerOptions(rpc.HandlerOptions(), connect.WithReadMaxBytes(maxQuestion))
	reflector := grpcreflect.NewStaticReflector(append(slices.Clone(d.Services), grpchealth.HealthV1ServiceName)...)
	mux.Handle(grpchealth.NewHandler(checker(d), options))
	mux.Handle(grpcreflect.NewHandlerV1(reflector, options))
	mux.Handle(grpcreflect.NewHandlerV1Alpha(reflector, options))

	mux.HandleFunc("GET "+Profiles+"/", pprof.Index)
	mux.HandleFunc("GET "+Profiles+"/profile", pprof.Profile)
	mux.HandleFunc("GET "+Profiles+"/trace", pprof.Trace)
}

type checker Daemon

func (c checker) Check(ctx context.Context, request *grpchealth.CheckRequest) (*grpchealth.CheckResponse, error) {
	if request.Service != "" && !slices.Contains(c.Services, request.Service) {
		return nil, rpc.Errorf(connect.CodeNotFound, "there is no service %.80q", request.Service)
	}
	status := grpchealth.StatusServing
	if c.Ready(ctx) != nil {
		status = grpchealth.StatusNotServing
	}
	return &grpchealth.CheckResponse{Status: status}, nil
}
