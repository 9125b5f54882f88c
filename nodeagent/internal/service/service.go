// Package service is what a node serves: ContainerService, the way to the masters
// that it runs, and its auxiliary services. Every call is authenticated before
// its body is read.
package service

import (
	"context"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"connectrpc.com/connect"

	"github.com/bobbin-run/bobbin/internal/auth"
	"github.com/bobbin-run/bobbin/internal/door"
	"github.com/bobbin-run/bobbin/internal/ids"
	"github.com/bobbin-run/bobbin/internal/rpc"
	"github.com/bobbin-run/bobbin/nodeagent/internal/containers"
	"github.com/bobbin-run/bobbin/nodeagent/internal/gateway"
	"github.com/bobbin-run/bobbin/nodeagent/internal/logs"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/proto/bobbin/v1/bobbinv1connect"
)

const (
	auxPrefix = "/aux/"
	maxStarts = 1000
)

// An Aux serves one application's store.
type Aux func(w http.ResponseWriter, r *http.Request, store *os.Root)

type service struct {
	containers *containers.Manager
	logs       logs.Store
	aux        map[string]Aux
	rpcPrefix  string
	rpc        http.Handler
}

// New returns the handler for the node's listener, and for its own containers' calls.
func New(manager *containers.Manager, store logs.Store, aux map[string]Aux) http.Handler {
	s := &service{containers: manager, logs: store, aux: aux}
	s.rpcPrefix, s.rpc = bobbinv1connect.NewContainerServiceHandler(s, rpc.HandlerOptions())
	return s
}

func (s *service) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if err := s.route(w, r); err != nil {
		rpc.WriteError(w, r, err)
	}
}

// callerKey holds the calling master's *auth.Token, which is nil for the ResourceManager.
type callerKey struct{}

func (s *service) route(w http.ResponseWriter, r *http.Request) error {
	isRPC := strings.HasPrefix(r.URL.Path, s.rpcPrefix)
	if peer, _ := auth.PeerOf(r.TLS); peer.Manager && isRPC {
		s.serveRPC(w, r, nil)
		return nil
	}
	token, err := s.containers.Authenticate(r.Context(), auth.Bearer(r.Header))
	switch {
	case err != nil:
		return err
	case isRPC && !token.Master:
		return rpc.Errorf(connect.CodePermissionDenied, "only an application's master may manage its containers")
	case isRPC:
		s.serveRPC(w, r, &token)
		return nil
	case strings.HasPrefix(r.URL.Path, gateway.MasterPrefix+"/"):
		return s.serveMaster(w, r, token.Container)
	case strings.HasPrefix(r.URL.Path, auxPrefix):
		return s.serveAux(w, r, token.Container.Application)
	}
	return rpc.Errorf(connect.CodeNotFound, "a node serves nothing at %.80q", r.URL.Path)
}

func (s *service) serveRPC(w http.ResponseWriter, r *http.Request, master *auth.Token) {
	// A stalled request must not hold its buffer for ever. The deadline outlasts a
	// long poll, which on HTTP/1 it would cut short.
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(rpc.StallTimeout + rpc.LongPoll))
	s.rpc.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), callerKey{}, master)))
}

func (s *service) serveMaster(w http.ResponseWriter, r *http.Request, caller ids.Container) error {
	master := s.containers.Master(caller.Application)
	if master == nil {
		return rpc.Errorf(connect.CodeUnavailable, "the master of %v is not running on this node", caller.Application)
	}
	http.StripPrefix(gateway.MasterPrefix, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		gateway.Relay(w, r, master, http.Header{door.CallerHeader: {caller.String()}})
	})).ServeHTTP(w, r)
	return nil
}

func (s *service) serveAux(w http.ResponseWriter, r *http.Request, app ids.Application) error {
	name, _, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, auxPrefix), "/")
	serve := s.aux[name]
	if serve == nil {
		return rpc.Errorf(connect.CodeNotFound, "this node has no auxiliary service %.80q", name)
	}
	store, err := s.containers.OpenStore(app)
	if err != nil {
		return err
	}
	defer store.Close()
	http.StripPrefix(auxPrefix+name, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		serve(w, r, store)
	})).ServeHTTP(w, r)
	return nil
}

func callerOf(ctx context.Context) *auth.Token { return ctx.Value(callerKey{}).(*auth.Token) }

// authorize parses a container's id, and checks that the caller may act on it.
func authorize(ctx context.Context, name string) (ids.Container, error) {
	id, err := ids.ParseContainer(name)
	if err != nil {
		return id, connect.NewError(connect.CodeInvalidArgument, err)
	}
	if master := callerOf(ctx); master != nil && master.Container.Application != id.Application {
		return id, rpc.Errorf(connect.CodePermissionDenied, "%v is another application's", id)
	}
	return id, nil
}

func (s *service) find(ctx context.Context, name string) (*containers.Container, error) {
	id, err := authorize(ctx, name)
	if err != nil {
		return nil, err
	}
	return s.containers.Find(id)
}

func (s *service) StartContainer(ctx context.Context, r *pb.StartContainerRequest) (*pb.StartContainerResponse, error) {
	return &pb.StartContainerResponse{}, s.containers.Start(ctx, callerOf(ctx), r)[0]
}

func (s *service) StartContainers(ctx context.Context, r *pb.StartContainersRequest) (*pb.StartContainersResponse, error) {
	if len(r.GetStarts()) > maxStarts {
		return nil, rpc.Errorf(connect.CodeInvalidArgument, "one call may start up to %d containers", maxStarts)
	}
	response := &pb.StartContainersResponse{}
	for _, err := range s.containers.Start(ctx, callerOf(ctx), r.GetStarts()...) {
		outcome := &pb.StartOutcome{}
		if err != nil {
			outcome.Code, outcome.Message = uint32(connect.CodeOf(err)), strings.ToValidUTF8(rpc.Message(err), "")
		}
		response.Outcomes = append(response.Outcomes, outcome)
	}
	return response, nil
}

func (s *service) StopContainer(ctx context.Context, r *pb.StopContainerRequest) (*pb.StopContainerResponse, error) {
	switch r.GetReason() {
	case pb.ExitReason_EXIT_REASON_UNSPECIFIED, pb.ExitReason_EXIT_REASON_KILLED, pb.ExitReason_EXIT_REASON_TIMEOUT:
	default:
		return nil, rpc.Errorf(connect.CodeInvalidArgument, "the reason for a stop is killed or timeout")
	}
	c, err := s.find(ctx, r.GetContainerId())
	if err != nil {
		return nil, err
	}
	c.Stop(r.GetReason(), r.GetDiagnostics())
	return &pb.StopContainerResponse{}, nil
}

func (s *service) GetContainer(ctx context.Context, r *pb.GetContainerRequest) (*pb.GetContainerResponse, error) {
	c, err := s.find(ctx, r.GetContainerId())
	if err != nil {
		return nil, err
	}
	return &pb.GetContainerResponse{Status: c.Status()}, nil
}

func (s *service) ReadContainerLog(ctx context.Context, r *pb.ReadContainerLogRequest) (*pb.ReadContainerLogResponse, error) {
	id, err := authorize(ctx, r.GetRange().GetContainerId())
	if err != nil {
		return nil, err
	}
	// The node may have forgotten the container and still have its logs, or the reverse.
	// Missing logs are no error only for a container that is live, never started, or wrote nothing.
	var ended <-chan struct{}
	if c, err := s.containers.Find(id); err == nil {
		status := c.Status()
		if status.GetEnded() == nil || status.GetStarted() == nil || slices.Contains(status.GetEmptyLogs(), r.GetRange().GetStream()) {
			ended = c.Ended()
		}
	}
	page, err := s.logs.Read(ctx, id, r.GetRange(), ended)
	return &pb.ReadContainerLogResponse{Page: page}, err
}
