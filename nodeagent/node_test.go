package nodeagent

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect"

	"github.com/bobbin-run/bobbin/internal/auth"
	"github.com/bobbin-run/bobbin/internal/ids"
	"github.com/bobbin-run/bobbin/internal/resource"
	"github.com/bobbin-run/bobbin/internal/rpc"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/proto/bobbin/v1/bobbinv1connect"
	"github.com/bobbin-run/bobbin/sandbox"
)

const patience = 2 * time.Minute

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !condition(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func wantRefusal(t *testing.T, err error, code connect.Code, text string) {
	t.Helper()
	if err == nil || connect.CodeOf(err) != code || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want %v with %q", err, code, text)
	}
}

// A node is a real agent, with real containers.
type node struct {
	*Agent
	cluster *cluster
	config  Config
	logFile *os.File
}

func (c *cluster) node(name string, adjust ...func(*Config)) *node {
	dir := c.t.TempDir()
	n := &node{cluster: c, config: Config{
		Name: name, Listen: "127.0.0.1:0", DataDir: filepath.Join(dir, "data"), Isolation: sandbox.Monitor,
		Enrolment: rpc.Enrolment{
			Addresses: []string{"https://" + c.address}, CA: c.authority.PEM(), Certificate: filepath.Join(dir, "node.pem"),
		},
		Resources: resource.Resource{Memory: 8 * resource.GiB, CPU: 8 * resource.Core},
	}}
	n.logFile = must(os.Create(filepath.Join(dir, "agent.log")))
	c.t.Cleanup(func() { n.logFile.Close() })
	check(c.t, os.WriteFile(n.config.Certificate, must(c.authority.IssueNode(name, time.Hour)), 0o600))
	for _, f := range adjust {
		f(&n.config)
	}
	check(c.t, n.start())
	c.t.Cleanup(func() { check(c.t, n.Close()) })
	return n
}

func (n *node) start() error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	agent, err := Start(ctx, n.config, Options{
		Builtins: []string{"puppet", "puppet-native"},
		Services: []Service{{Name: "cat", Serve: serveKept}},
		Log:      slog.New(slog.NewTextHandler(n.logFile, nil)),
	})
	if err == nil {
		n.Agent = agent
	}
	return err
}

func serveKept(w http.ResponseWriter, r *http.Request, store *os.Root) {
	f, err := store.Open(strings.TrimPrefix(r.URL.Path, "/"))
	if err != nil {
		http.NotFound(w, r)
		return
	}
	defer f.Close()
	_, _ = io.Copy(w, f)
}

// A caller reaches the node with a token, or else with id's certificate.
type caller struct {
	*http.Transport
	token string
}

func (c caller) Do(r *http.Request) (*http.Response, error) {
	if c.token != "" {
		auth.SetBearer(r.Header, c.token)
	}
	r.Close = true
	return c.RoundTrip(r)
}

func (n *node) as(id *auth.Identity, token string) bobbinv1connect.ContainerServiceClient {
	return bobbinv1connect.NewContainerServiceClient(caller{rpc.NewTransport(id, auth.NodeName(n.config.Name)), token}, n.Address())
}

func (n *node) asManager() bobbinv1connect.ContainerServiceClient {
	return n.as(n.cluster.identity, "")
}

func (n *node) asHolder(g *grant) bobbinv1connect.ContainerServiceClient {
	return n.as(n.cluster.identity.Anonymous(), g.text())
}

// A grant is a container that may be started on a node.
type grant struct {
	auth.Token
	t    *testing.T
	node *node
	id   string
}

func asMaster(t *auth.Token) { t.Master = true }

func inAttempt(attempt int32) func(*auth.Token) {
	return func(t *auth.Token) { t.Container.Attempt = attempt }
}

func (n *node) grant(application int64, adjust ...func(*auth.Token)) *grant {
	c := n.cluster
	defer c.lock()()
	c.numbers++
	token := auth.Token{
		Container: ids.Container{Application: ids.Application{Cluster: 1, Number: application}, Attempt: 1, Number: c.numbers},
		User:      "ana", Node: n.config.Name, Expires: time.Now().Add(c.lifetime),
		Resource: resource.Resource{Memory: 512 * resource.MiB, CPU: resource.Core / 2},
	}
	for _, f := range adjust {
		f(&token)
	}
	c.tokens[token.Container.String()] = token
	return &grant{Token: token, t: c.t, node: n, id: token.Container.String()}
}

func (g *grant) text() string { return must(g.node.cluster.signer.Sign(g.Token)) }

func (g *grant) application() string { return g.Container.Application.String() }

func (g *grant) dir() string {
	return filepath.Join(g.node.config.DataDir, applicationsDir, g.application(), g.id)
}

func (g *grant) start(launch *pb.Launch) error {
	_, err := g.node.asManager().StartContainer(g.t.Context(), &pb.StartContainerRequest{Token: g.text(), Launch: launch})
	return err
}

func (g *grant) run(launch *pb.Launch) *pb.ContainerStatus {
	g.t.Helper()
	check(g.t, g.start(launch))
	return g.end()
}

func (g *grant) reaches(state pb.ContainerState) (status *pb.ContainerStatus) {
	g.t.Helper()
	c := g.node.cluster
	c.await(g.id+" is reported "+state.String(), func() bool {
		status = c.statuses[g.id]
		return status.GetState() == state
	})
	return status
}

func (g *grant) end() *pb.ContainerStatus {
	g.t.Helper()
	return g.reaches(pb.ContainerState_CONTAINER_STATE_ENDED)
}

func (g *grant) wantEnd(reason pb.ExitReason, diagnostics ...string) *pb.ContainerStatus {
	g.t.Helper()
	status := g.end()
	if status.Reason != reason {
		g.t.Errorf("%s ended %v (%s), want %v", g.id, status.Reason, status.Diagnostics, reason)
	}
	for _, want := range diagnostics {
		if !strings.Contains(status.Diagnostics, want) {
			g.t.Errorf("the diagnostics are %q, want %q", status.Diagnostics, want)
		}
	}
	return status
}

func (g *grant) log(r *pb.LogRange) (*pb.LogPage, error) {
	r.ContainerId = g.id
	response, err := g.node.asManager().ReadContainerLog(g.t.Context(), &pb.ReadContainerLogRequest{Range: r})
	return response.GetPage(), err
}

func (g *grant) stdout() string {
	return string(must(g.log(&pb.LogRange{Stream: pb.LogStream_LOG_STREAM_STDOUT})).Data)
}

func shell(script string) *pb.Launch {
	return &pb.Launch{Payload: &pb.Launch_Native{Native: &pb.NativePayload{Argv: []string{"sh", "-c", script}}}}
}

const (
	completed   = pb.ExitReason_EXIT_REASON_COMPLETED
	failed      = pb.ExitReason_EXIT_REASON_FAILED
	killed      = pb.ExitReason_EXIT_REASON_KILLED
	timedOut    = pb.ExitReason_EXIT_REASON_TIMEOUT
	preempted   = pb.ExitReason_EXIT_REASON_PREEMPTED
	nodeLost    = pb.ExitReason_EXIT_REASON_NODE_LOST
	outOfMemory = pb.ExitReason_EXIT_REASON_OUT_OF_MEMORY
)
