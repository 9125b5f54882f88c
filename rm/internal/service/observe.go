package service

import (
	"context"
	"errors"
	"net/http"
	"net/http/httputil"
	"net/url"
	"path"
	"strings"
	"time"

	"connectrpc.com/connect"

	"github.com/bobbin-run/bobbin/internal/auth"
	"github.com/bobbin-run/bobbin/internal/observe"
	"github.com/bobbin-run/bobbin/internal/rpc"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	v1 "github.com/bobbin-run/bobbin/proto/bobbin/v1/bobbinv1connect"
	"github.com/bobbin-run/bobbin/rm/internal/core"
	"github.com/bobbin-run/bobbin/rm/internal/yarnrest"
)

var serviceNames = []string{v1.ClientServiceName, v1.AdminServiceName, v1.MasterServiceName, v1.TrackerServiceName}

// routeObservers adds what operators watch the daemons by.
func (s *Service) routeObservers() {
	timers := []*observe.Timer{s.calls, s.loop.turns, s.loop.commits, s.loop.queueWaits}
	observe.Daemon{Services: serviceNames, Ready: s.ready, Measure: s.measure, Timers: timers}.Mount(s.routes)
	s.routes.Handle("GET "+observe.NodeMetrics, s.plainRoute(s.serveNodeMetrics))
	s.routes.Handle("GET /metrics/nodes/{node}", s.plainRoute(func(w http.ResponseWriter, r *http.Request) error {
		return s.relayToNode(w, r, observe.Metrics)
	}))
	relayProfile := func(w http.ResponseWriter, r *http.Request) error {
		// Clean keeps ".." from leaving the folder
		return s.relayToNode(w, r, observe.Profiles+path.Clean("/"+r.PathValue("profile")))
	}
	s.routes.Handle("GET /debug/nodes/{node}/pprof/{profile...}", s.plainRoute(relayProfile))
}

func (s *Service) ready(ctx context.Context) error {
	return s.loop.do(ctx, func(c *core.Core) error {
		if !c.Storing() {
			return errors.New("it cannot write its state")
		}
		return nil
	})
}

func (s *Service) serveNodeMetrics(w http.ResponseWriter, r *http.Request) error {
	addresses := map[string]string{}
	err := s.loop.do(r.Context(), func(c *core.Core) error {
		for _, node := range c.Nodes() {
			if address, err := c.Address(node.Name); err == nil { // it is in the cluster now
				addresses[node.Name] = address
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	var nodes []observe.Node
	for name, address := range addresses {
		host, _ := rpc.ParseAddress(address) // It was checked when the node registered.
		nodes = append(nodes, observe.Node{Name: name, Host: host, Transport: s.nodes.transport(name)})
	}
	observe.ServeNodes(w, r, nodes)
	return nil
}

// relayToNode fetches one of a node's own routes, since a node knows no users.
func (s *Service) relayToNode(w http.ResponseWriter, r *http.Request, route string) error {
	node := r.PathValue("node")
	address, err := query(r.Context(), s.loop, func(c *core.Core) (string, error) { return c.Address(node) })
	if err != nil {
		return err
	}
	host, err := rpc.ParseAddress(address)
	if err != nil {
		return err
	}
	(&httputil.ReverseProxy{
		Transport: s.nodes.transport(node),
		Rewrite: func(p *httputil.ProxyRequest) {
			p.Out.URL, p.Out.Host = &url.URL{Scheme: "https", Host: host, Path: route, RawQuery: r.URL.RawQuery}, ""
			p.Out.Header = http.Header{"Accept": r.Header["Accept"]} // the caller's credential stays here
		},
		ModifyResponse: func(response *http.Response) error {
			// The answer comes from the web UI's origin, so a node must not be able to set cookies
			// or run scripts in it.
			response.Header = http.Header{
				"Content-Type": response.Header["Content-Type"], "Content-Security-Policy": {"sandbox"},
			}
			return nil
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			rpc.WriteError(w, r, rpc.Errorf(connect.CodeUnavailable, "node %s: %w", node, err))
		},
	}).ServeHTTP(w, r)
	return nil
}

func (s *Service) timed(next connect.UnaryFunc) connect.UnaryFunc {
	return func(ctx context.Context, request connect.AnyRequest) (connect.AnyResponse, error) {
		start := time.Now()
		response, err := next(ctx, request)
		s.calls.Since(start, path.Base(request.Spec().Procedure), codeLabel(err))
		return response, err
	}
}

func codeLabel(err error) string {
	if err == nil {
		return "ok"
	}
	return connect.CodeOf(err).String()
}

// Health is what every ResourceManager reports, be it active or a standby.
type Health struct{ StateWritable, ConfigDiffers bool }

func (h Health) measure(m *observe.Scrape, active bool) {
	m.Flag("rm_active", "1 on the active ResourceManager, and 0 on a standby.", active)
	m.Flag("rm_state_writable", "0 while the disk or etcd is known to be full or away.", h.StateWritable)
	m.Flag("rm_config_differs", "1 if this ResourceManager's config file is not the one in force.", h.ConfigDiffers)
}

func (s *Service) measure(ctx context.Context, m *observe.Scrape) error {
	var (
		load   *pb.ClusterSample
		nodes  []*pb.NodeReport
		queues []*pb.QueueReport
		counts core.Counts
		health = Health{ConfigDiffers: CheckFile(s.config.File, s.inForce.Load()) != nil}
		waits  map[string]time.Duration
	)
	err := s.loop.do(ctx, func(c *core.Core) error {
		load, nodes, queues, counts = c.Sample(), c.Nodes(), c.Queues(), c.Counts()
		health.StateWritable = c.Storing()
		waits = c.LongestWaits()
		return nil
	})
	if err != nil {
		return err
	}
	health.measure(m, true)
	m.Certificates(s.config.Identity)
	m.Gauge("history_bytes", "Tasks and logs in the history.", float64(s.archive.Size()))
	m.Amount("cluster_capacity", "of the nodes that are in the cluster.", load.Capacity)
	m.Amount("cluster_allocated", "allocated to containers.", load.Allocated)
	m.Amount("cluster_used", "that containers really use.", load.Used)
	m.Gauge("containers", "Containers that are granted or run.", float64(load.Containers))
	m.Counter("containers_granted", "Containers that were granted.", float64(counts.Granted))
	m.Exits("containers_ended", counts.Exited)
	m.Counter("applications_submitted", "Applications that were admitted.", float64(counts.Submitted))
	for _, state := range []pb.ApplicationState{
		pb.ApplicationState_APPLICATION_STATE_FINISHED,
		pb.ApplicationState_APPLICATION_STATE_FAILED,
		pb.ApplicationState_APPLICATION_STATE_KILLED,
	} {
		m.Counter("applications_ended", "Applications that have ended.", float64(counts.Ended[state]),
			"state", label(state.String(), "APPLICATION_STATE_"))
	}
	byState := map[pb.NodeState]float64{}
	for _, node := range nodes {
		byState[node.State]++
	}
	for state := pb.NodeState_NODE_STATE_RUNNING; state <= pb.NodeState_NODE_STATE_DRAINED; state++ {
		m.Gauge("nodes", "Nodes that have registered at some time.", byState[state], "state",
			label(state.String(), "NODE_STATE_"))
	}
	for _, q := range queues {
		m.Amount("queue_guarantee", "guaranteed to a queue.", q.Guarantee, "queue", q.Name)
		m.Amount("queue_share", "that a queue should hold now.", q.Share, "queue", q.Name)
		m.Amount("queue_allocated", "allocated in a queue.", q.Allocated, "queue", q.Name)
		m.Amount("queue_demand", "allocated or asked for in a queue.", q.Demand, "queue", q.Name)
		m.Amount("queue_used", "that a queue's containers really use.", q.Used, "queue", q.Name)
		m.Gauge("queue_oldest_wait_seconds", "The longest wait for a master or a first task that is still going on.",
			waits[q.Name].Seconds(), "queue", q.Name)
		const help = "Applications in a queue. Those that wait hold no container."
		m.Gauge("queue_applications", help, float64(q.RunningApplications), "queue", q.Name, "state", "running")
		m.Gauge("queue_applications", help, float64(q.WaitingApplications), "queue", q.Name, "state", "waiting")
	}
	return nil
}

func label(enum, prefix string) string { return strings.ToLower(strings.TrimPrefix(enum, prefix)) }

// Standby returns the handler of a ResourceManager that is not the active one. It answers probes,
// and scrapes that bear the config file's credential for metrics. It tells YARN's clients that it is
// a standby. It knows no users, so it passes every other request to elsewhere.
func Standby(
	metricsHash string, id *auth.Identity, health func(context.Context) Health, elsewhere http.Handler,
) http.Handler {
	routes, elsewhere := http.NewServeMux(), yarnrest.Standby(elsewhere)
	observe.Daemon{
		Services: serviceNames,
		Ready:    func(context.Context) error { return errors.New("it is a standby") },
		Measure: func(ctx context.Context, m *observe.Scrape) error {
			health(ctx).measure(m, false)
			m.Certificates(id)
			return nil
		},
	}.Mount(routes)
	// Prometheus asks every ResourceManager for the nodes' metrics, and must get them only once.
	routes.HandleFunc("GET "+observe.NodeMetrics, func(w http.ResponseWriter, r *http.Request) {
		observe.ServeNodes(w, r, nil)
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		who := &caller{}
		if auth.Hash(auth.Bearer(r.Header)) == metricsHash {
			who.role = roleScraper
		}
		if _, known := routes.Handler(r); known == "" || permitted(who, r.URL.Path) != nil {
			elsewhere.ServeHTTP(w, r)
			return
		}
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(rpc.StallTimeout))
		routes.ServeHTTP(w, r)
	})
}
