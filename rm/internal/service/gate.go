package service

import (
	"context"
	"net/http"
	"path"
	"strings"
	"time"

	"connectrpc.com/connect"

	"github.com/bobbin-run/bobbin/internal/auth"
	"github.com/bobbin-run/bobbin/internal/observe"
	"github.com/bobbin-run/bobbin/internal/reuse"
	"github.com/bobbin-run/bobbin/internal/rpc"
	v1 "github.com/bobbin-run/bobbin/proto/bobbin/v1/bobbinv1connect"
	"github.com/bobbin-run/bobbin/rm/internal/yarnrest"
)

// rules says who may enter each service, procedure or route; the most specific
// entry holds, and what has none is closed. Rights to a particular application,
// queue or blob are checked by the handlers.
var rules = map[string]struct {
	roles role
	who   string
}{
	"/" + v1.ClientServiceName:            {roleUser, "users"},
	"/" + v1.StorageServiceName:           {roleUser, "users"},
	"/" + v1.TokenServiceName:             {roleUser, "users"},
	"/" + v1.LoginServiceName:             {anyone, "anyone"},
	"/" + v1.SecretServiceName:            {roleUser, "users"},
	"/" + v1.AdminServiceName:             {roleAdmin, "administrators"},
	"/" + v1.MasterServiceName:            {roleMaster, "masters"},
	"/" + v1.TrackerServiceName:           {roleNode, "nodes"},
	v1.TrackerServiceJoinClusterProcedure: {roleJoiner, "nodes with a join token"},
	"/admin":                              {roleAdmin, "administrators"},
	"/blobs":                              {roleUser | roleMaster | roleTask, "users and containers"},
	masterRoute:                           {roleTask, "tasks"},
	"/results":                            {roleUser, "users"},
	reuse.Route:                           {roleMaster | roleTask, "containers"},
	"/logs":                               {roleNode, "nodes"},
	yarnrest.FrontPage:                    {roleUser, "users"},
	yarnrest.Root:                         {roleUser, "users"},

	"/" + v1.AuthorityServiceName:               {roleAdmin, "administrators"},
	v1.AuthorityServiceGetAuthorityProcedure:    {roleUser | roleNode | roleJoiner, "users and nodes"},
	v1.AuthorityServiceReportAuthorityProcedure: {roleNode | roleStandby, "nodes and standbys"},

	observe.Live:            {anyone, "anyone"},
	observe.Ready:           {anyone, "anyone"},
	observe.Health:          {anyone, "anyone"},
	observe.Reflection:      {roleUser, "users"},
	observe.ReflectionAlpha: {roleUser, "users"},
	observe.Metrics:         {roleScraper | roleAdmin, "administrators and the credential for metrics"},
	"/debug":                {roleAdmin, "administrators"},
}

// refusalDelay is how long a refusal is held back. It slows down a caller who tries again at once,
// and costs no CPU.
func refusalDelay(err error) time.Duration {
	if rpc.Transient(err) { // they are over their rate already
		return time.Second
	}
	return 50 * time.Millisecond
}

// ServeHTTP is the gate: nothing reads a request's body before its caller is
// known, allowed in and within their limits.
func (s *Service) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set(rpc.TermHeader, s.term)
	w.Header().Set(rpc.AuthorityHeader, s.config.Authority.Announcement())
	if r.Method == http.MethodPost {
		// Leave out the Date header. Nothing caches the answer to a POST, and each new date would
		// take a place in HTTP/2's table of compressed headers.
		w.Header()["Date"] = nil
	}
	who, allowance, err := s.admit(r.Context(), rpc.Peer{Address: r.RemoteAddr, TLS: r.TLS}, r.URL.Path, auth.Bearer(r.Header))
	if err == nil {
		body := meter(w, r, allowance)
		defer func() { s.limits.leave(allowance, body.read) }()
		r.Body, err = body, body.err
	}
	if err != nil {
		s.record(who, action(r), "", err)
		sleep(r.Context(), refusalDelay(err))
		rpc.WriteError(w, r, err)
		return
	}
	s.routes.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), callerKey{}, who)))
}

// admit returns the caller, also when it refuses them. Otherwise it has entered their allowance.
func (s *Service) admit(ctx context.Context, from rpc.Peer, route, secret string) (*caller, *allowance, error) {
	who, err := s.identify(from, route, secret)
	if err == nil {
		err = permitted(who, route)
	}
	if err != nil {
		return who, nil, err
	}
	who.urgent = who.role == roleNode || strings.HasPrefix(route, "/"+v1.AdminServiceName+"/")
	allowance, err := s.limits.enter(ctx, who, s.config.RequestsPerSecond)
	return who, allowance, err
}

// ruleFor returns the key of the most specific rule for a route, or "" if there is none.
func ruleFor(route string) string {
	route = strings.TrimSuffix(route, "/")
	if route != path.Clean(route) {
		return ""
	}
	for route != "" && rules[route].roles == 0 {
		route = route[:max(0, strings.LastIndexByte(route, '/'))]
	}
	return route
}

func permitted(who *caller, route string) error {
	rule, ok := rules[ruleFor(route)]
	if !ok {
		return rpc.Errorf(connect.CodeNotFound, "there is no route %.100q", route)
	}
	if who.role&rule.roles == 0 && rule.roles != anyone {
		return rpc.Errorf(connect.CodePermissionDenied, "this is for %s only, and you are %s", rule.who, who.name)
	}
	return nil
}

// action names a request for the audit log.
func action(r *http.Request) string {
	if strings.HasPrefix(r.URL.Path, "/bobbin.") {
		return path.Base(r.URL.Path)
	}
	return r.Method + " " + r.URL.Path
}

// plainRoute adapts the handler of a route that is not an RPC: it audits and writes the error.
func (s *Service) plainRoute(handle func(http.ResponseWriter, *http.Request) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := withCode(handle(w, r)); err != nil {
			// clients check for a blob before each upload, and a miss is no refusal
			if r.Method != http.MethodHead {
				s.record(callerOf(r.Context()), action(r), "", err)
			}
			rpc.WriteError(w, r, err)
		}
	})
}
