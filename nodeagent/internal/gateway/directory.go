package gateway

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"connectrpc.com/connect"

	"github.com/bobbin-run/bobbin/internal/auth"
	"github.com/bobbin-run/bobbin/internal/rpc"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/proto/bobbin/v1/bobbinv1connect"
)

const locateTimeout = 5 * time.Second

// A directory remembers where other nodes are.
type directory struct {
	id      *auth.Identity
	tracker bobbinv1connect.TrackerServiceClient

	mu    sync.Mutex
	peers map[string]*peer
}

// A peer is the way to one node, at one address.
type peer struct {
	name, host string
	transport  *http.Transport
	failed     atomic.Bool // the last call failed, so the address may be out of date
}

func (p *peer) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.URL.Scheme, r.URL.Host, r.Host = "https", p.host, ""
	response, err := p.transport.RoundTrip(r)
	p.failed.Store(err != nil)
	if err != nil {
		return nil, fmt.Errorf("cannot reach node %s at %s: %w", p.name, p.host, err)
	}
	return response, nil
}

func (d *directory) known(node string) *peer {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.peers[node]
}

// find returns the way to a node. It uses the last known address while the ResourceManager is away.
func (d *directory) find(ctx context.Context, node string) (*peer, error) {
	p := d.known(node)
	if p != nil && !p.failed.Load() {
		return p, nil
	}
	found, err := d.locate(ctx, &pb.LocateRequest{Target: &pb.LocateRequest_Node{Node: node}})
	switch {
	case err == nil:
		return d.known(found), nil
	case p != nil && rpc.Transient(err):
		return p, nil
	}
	return nil, err
}

// locate asks the ResourceManager, and returns the name of a node that is then known. An unmanaged master is on none.
func (d *directory) locate(ctx context.Context, request *pb.LocateRequest) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, locateTimeout)
	defer cancel()
	found, err := d.tracker.Locate(ctx, request)
	if connect.CodeOf(err) == connect.CodeNotFound {
		return "", rpc.Errorf(connect.CodeNotFound, "%s", rpc.Message(err))
	} else if err != nil {
		// Any other refusal concerns this node's registration, so the container should try again.
		return "", rpc.Errorf(connect.CodeUnavailable, "%s", rpc.Message(err))
	}
	if found.GetUnmanaged() {
		return "", nil
	}
	host, err := rpc.ParseAddress(found.GetAddress())
	if err != nil {
		return "", err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	name := found.GetNode()
	if old := d.peers[name]; old == nil || old.host != host {
		if old != nil {
			old.transport.CloseIdleConnections()
		}
		transport := rpc.NewTransport(d.id, auth.NodeName(name))
		transport.HTTP2.MaxReceiveBufferPerStream = answerWindow
		d.peers[name] = &peer{name: name, host: host, transport: transport}
	}
	return name, nil
}

func (d *directory) close() {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, p := range d.peers {
		p.transport.CloseIdleConnections()
	}
}
