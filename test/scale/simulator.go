// Package scale measures Bobbin at sizes that no other test reaches: one
// ResourceManager with thousands of nodes, and one cluster over thousands of
// jobs. docs/scale.md has the commands and the results.
//
// The daemons are real. A [Simulator] plays nodes and masters, in so far as a
// ResourceManager can tell: it uses their own code for the calls that they make,
// and runs nothing.
package scale

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/bobbin-run/bobbin/amsdk"
	"github.com/bobbin-run/bobbin/internal/auth"
	"github.com/bobbin-run/bobbin/internal/protocol"
	"github.com/bobbin-run/bobbin/internal/rpc"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	v1 "github.com/bobbin-run/bobbin/proto/bobbin/v1/bobbinv1connect"
)

// A Simulator is the simulated nodes of one cluster, and the masters that they run.
// It expects nothing to go wrong: a lost node
// or an order to stop a container, ends the whole simulator with that cause.
type Simulator struct {
	managers  []string
	authority *auth.Authority
	nodes     map[string]*node // by the name in their certificates
	server    *http.Server
	arrived   chan *master // those that have registered
	masters   []*master

	routineBeats atomic.Int64 // heartbeats that were sent because the interval had passed
	registered   atomic.Int64 // counts each node once for each of its sessions
	unsettled    atomic.Int64 // logs that the history has not stored

	ctx     context.Context
	end     context.CancelCauseFunc
	workers sync.WaitGroup
}

// atOnce is how many nodes register, or applications are submitted, at a time.
const atOnce = 32

// NewSimulator registers nodes with the ResourceManager at one of the addresses in managers.
func NewSimulator(ctx context.Context, managers []string, authority *auth.Authority, nodes int) (*Simulator, error) {
	s := &Simulator{managers: managers, authority: authority, nodes: map[string]*node{}, arrived: make(chan *master)}
	for number := range nodes {
		n, err := newNode(s, number)
		if err != nil {
			return nil, err
		}
		s.nodes[auth.NodeName(n.name)] = n
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	s.ctx, s.end = context.WithCancelCause(ctx)
	s.serve(listener)
	var registrations errgroup.Group
	registrations.SetLimit(atOnce)
	for _, n := range s.nodes {
		registrations.Go(func() error { return n.register("https://" + listener.Addr().String()) })
	}
	if err := s.wait(&registrations); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// serve answers for every node on one port. The name that the ResourceManager
// asks for in its handshake says which it means.
func (s *Simulator) serve(listener net.Listener) {
	s.server = &http.Server{
		ErrorLog: slog.NewLogLogger(slog.DiscardHandler, slog.LevelDebug),
		TLSConfig: &tls.Config{GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			if n := s.nodes[hello.ServerName]; n != nil {
				return n.identity.ServerTLS().GetCertificate(hello)
			}
			return nil, fmt.Errorf("there is no node %q", hello.ServerName)
		}},
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_, handler := v1.NewContainerServiceHandler(s.nodes[r.TLS.ServerName], rpc.HandlerOptions())
			handler.ServeHTTP(w, r)
		}),
	}
	s.spawn("the nodes' server", func() error { return s.server.ServeTLS(listener, "", "") })
}

// spawn runs f beside the caller. Its error ends the simulator.
func (s *Simulator) spawn(who string, f func() error) {
	s.workers.Go(func() {
		if err := f(); err != nil {
			s.end(fmt.Errorf("%s: %w", who, err))
		}
	})
}

// wait returns a group's error. If the simulator has ended, every call fails, so it returns that cause instead.
func (s *Simulator) wait(group *errgroup.Group) error {
	err := group.Wait()
	return cmp.Or(context.Cause(s.ctx), err)
}

// Submit spreads applications over queues, and returns once their masters have registered.
func (s *Simulator) Submit(user v1.ClientServiceClient, applications int, queues []string) error {
	var submissions errgroup.Group
	submissions.SetLimit(atOnce)
	for number := range applications {
		submissions.Go(func() error {
			_, err := call(s.ctx, user.SubmitApplication, &pb.SubmitApplicationRequest{RequestId: rand.Text(), Submission: &pb.Submission{
				Name: "simulated", Queue: queues[number%len(queues)], MasterResource: protocol.ToProto(containerSize),
				Master: &pb.Launch{Payload: &pb.Launch_Builtin{Builtin: &pb.BuiltinPayload{Name: "simulated"}}},
			}})
			return err
		})
	}
	if err := s.wait(&submissions); err != nil {
		return err
	}
	for range applications {
		m, err := receive(s.ctx, s.arrived)
		if err != nil {
			return err
		}
		s.masters = append(s.masters, m)
	}
	return nil
}

// Close stops every node and master.
func (s *Simulator) Close() {
	s.end(nil)
	s.server.Close()
	s.workers.Wait()
	for _, n := range s.nodes {
		n.manager.Close()
		n.gateway.Close()
	}
}

// containerSize is that of every master and task.
var containerSize = amsdk.Resource{Memory: 2 * amsdk.GiB, CPU: amsdk.Core}

// call repeats a request as nodes and masters do, until it is answered or refused.
func call[Request, Response any](
	ctx context.Context, method func(context.Context, Request) (Response, error), request Request,
) (Response, error) {
	return rpc.Retry(ctx, func() (Response, error) {
		return method(ctx, request)
	})
}

func receive[T any](ctx context.Context, from <-chan T) (value T, err error) {
	select {
	case value = <-from:
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	return value, err
}

func signal(changed chan struct{}) {
	select {
	case changed <- struct{}{}:
	default:
	}
}
