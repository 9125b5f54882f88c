package rm

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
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
	"github.com/bobbin-run/bobbin/internal/protocol"
	"github.com/bobbin-run/bobbin/internal/rpc"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	v1 "github.com/bobbin-run/bobbin/proto/bobbin/v1/bobbinv1connect"
)

// These tests run a real ResourceManager and play every other part by hand, over TLS.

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

// refused fails the test unless err has the code and mentions the text.
func refused(t testing.TB, err error, code connect.Code, text string) {
	t.Helper()
	if connect.CodeOf(err) != code || !strings.Contains(fmt.Sprint(err), text) {
		t.Errorf("got %v, want %v with %q", err, code, text)
	}
}

func errorOf[T any](_ T, err error) error { return err }

// eventually polls until a condition holds. One that takes time to pass belongs in [withFakeClock].
func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

type cluster struct {
	t         testing.TB
	network   network
	dir       string
	authority *auth.Authority
	secret    string
	addresses []string
	server    *Server
	admin     *party

	certificateLifetime time.Duration
	durable             bool // from the next start on
}

// newCluster starts a ResourceManager whose config ends with the given YAML.
func newCluster(t testing.TB, settings string) *cluster { return newClusterOn(t, loopback{}, settings) }

func newClusterOn(t testing.TB, network network, settings string) *cluster {
	c := &cluster{t: t, network: network, dir: t.TempDir()}
	c.authority, c.secret = must(auth.NewAuthority()), auth.NewSecret(auth.UserSecret)
	check(t, os.WriteFile(filepath.Join(c.dir, "authority.pem"), must(c.authority.Secret()), 0o600))
	c.configure(settings)
	c.start()
	return c
}

func (c *cluster) file() string { return filepath.Join(c.dir, "rm.yaml") }

func (c *cluster) configure(settings string) {
	text := fmt.Sprintf("listen: 127.0.0.1:0\ndata_dir: data\nauthority: authority.pem\nadmin: {token_hash: %q}\n%s",
		auth.Hash(c.secret), settings)
	check(c.t, os.WriteFile(c.file(), []byte(text), 0o600))
}

func (c *cluster) start() {
	options := Options{
		Log: slog.New(slog.DiscardHandler), Ephemeral: !c.durable, listen: c.network.listen, dial: c.network.dial,
	}
	config := must(Load(c.file()))
	// Nodes and masters call only when a test makes them, so on a slow machine the defaults would run out.
	for _, timeout := range []*time.Duration{&config.Timeouts.Node, &config.Timeouts.Master, &config.Timeouts.Grant} {
		*timeout = cmp.Or(*timeout, time.Hour)
	}
	c.certificateLifetime = config.withDefaults().Timeouts.Certificate
	server, err := Start(c.t.Context(), config, options)
	check(c.t, err)
	c.t.Cleanup(func() { check(c.t, server.Close()) })
	c.server, c.addresses = server, []string{server.Address()}
	c.admin = c.as(c.secret)
}

func (c *cluster) restart() {
	check(c.t, c.server.Close())
	c.start()
}

// A party is the bearer of one credential.
type party struct {
	v1.ClientServiceClient
	v1.AdminServiceClient
	v1.MasterServiceClient
	v1.TrackerServiceClient
	t       testing.TB
	manager *rpc.Manager
	token   string
}

func (c *cluster) as(token string) *party {
	return c.through(must(rpc.NewManager(c.addresses, must(auth.Trust(c.authority.PEM())), token)), token)
}

func (c *cluster) through(m *rpc.Manager, token string) *party {
	m.DialWith(c.network.dial)
	c.t.Cleanup(m.Close)
	return &party{
		v1.NewClientServiceClient(m, rpc.ManagerURL), v1.NewAdminServiceClient(m, rpc.ManagerURL),
		v1.NewMasterServiceClient(m, rpc.ManagerURL), v1.NewTrackerServiceClient(m, rpc.ManagerURL), c.t, m, token,
	}
}

func (c *cluster) user(name string, groups ...string) *party {
	return c.as(must(c.admin.AddUser(c.t.Context(), &pb.AddUserRequest{Name: name, Groups: groups})).Token)
}

var small = &pb.Resource{MemoryBytes: 64 << 20, Millicores: 100}

func submission() *pb.Submission {
	return &pb.Submission{
		Name: "job", MasterResource: small,
		Master: &pb.Launch{Payload: &pb.Launch_Builtin{Builtin: &pb.BuiltinPayload{Name: "master"}}},
	}
}

func (p *party) submit(changes ...func(*pb.Submission)) (string, error) {
	s := submission()
	for _, change := range changes {
		change(s)
	}
	response, err := p.SubmitApplication(p.t.Context(),
		&pb.SubmitApplicationRequest{RequestId: rand.Text(), Submission: s})
	return response.GetReport().GetId(), err
}

func inQueue(name string) func(*pb.Submission) { return func(s *pb.Submission) { s.Queue = name } }

func (p *party) report(id string) *pb.ApplicationReport {
	return must(p.GetApplication(p.t.Context(), &pb.GetApplicationRequest{ApplicationId: id})).Report
}

func (p *party) kill(id string) error {
	return errorOf(p.KillApplication(p.t.Context(), &pb.KillApplicationRequest{ApplicationId: id}))
}

func (p *party) fetch(method, path string, body io.Reader) (string, error) {
	response, err := p.manager.Do(must(http.NewRequestWithContext(p.t.Context(), method, rpc.ManagerURL+path, body)))
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	if err := rpc.ResponseError(response); err != nil {
		return "", err
	}
	data, err := io.ReadAll(response.Body)
	return string(data), err
}

func digestOf(data string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(data))) }

func (p *party) upload(data string) (string, error) {
	return digestOf(data), errorOf(p.fetch(http.MethodPut, "/blobs/"+digestOf(data), strings.NewReader(data)))
}

func (p *party) download(digest string) (string, error) {
	return p.fetch(http.MethodGet, "/blobs/"+digest, nil)
}

// A node registers, and passes on the tokens of the masters that it is asked to start.
type node struct {
	*party
	v1.UnimplementedContainerServiceHandler
	member            *rpc.Member
	address           string
	session, sequence uint64
	masters           chan string
	featureLevel      int32
	traits            []string
}

func (c *cluster) node(name string, holding ...*pb.ContainerStatus) *node {
	return c.nodeOfLevel(name, protocol.FeatureLevel, holding...)
}

func (c *cluster) nodeOfLevel(name string, level int32, holding ...*pb.ContainerStatus) *node {
	ctx := c.t.Context()
	enrolment := c.enrolment("")
	check(c.t, os.WriteFile(enrolment.Certificate, must(c.authority.IssueNode(name, c.certificateLifetime)), 0o600))
	n := &node{member: must(enrolment.Enrol(ctx, name)), masters: make(chan string, 100), featureLevel: level}
	n.party = c.through(n.member.Manager, "")
	_, handler := v1.NewContainerServiceHandler(n)
	listener := must(c.network.listen(ctx, "tcp", "127.0.0.1:0"))
	server := rpc.NewServer(n.member.Identity, handler, slog.New(slog.DiscardHandler))
	done := make(chan struct{})
	go func() {
		defer close(done)
		_ = server.ServeTLS(listener, "", "") // it ends with an error when it is closed
	}()
	c.t.Cleanup(func() {
		server.Close()
		<-done
	})
	n.address = "https://" + listener.Addr().String()
	check(c.t, n.register(&pb.NodeStatus{Containers: holding}))
	return n
}

func (c *cluster) enrolment(token string) *rpc.Enrolment {
	return &rpc.Enrolment{
		Addresses: c.addresses, CA: c.authority.PEM(),
		Certificate: filepath.Join(c.t.TempDir(), "node.pem"), JoinToken: token,
	}
}

func (n *node) StartContainer(_ context.Context, request *pb.StartContainerRequest) (*pb.StartContainerResponse, error) {
	n.masters <- request.Token
	return &pb.StartContainerResponse{}, nil
}

func (n *node) register(status *pb.NodeStatus) error {
	response, err := n.RegisterNode(n.t.Context(), &pb.RegisterNodeRequest{
		Address: n.address, Capacity: &pb.Resource{MemoryBytes: 4 << 30, Millicores: 4000}, Status: status,
		FeatureLevel: n.featureLevel, Traits: n.traits,
	})
	n.session, n.sequence = response.GetSession(), 0
	return err
}

func (n *node) heartbeat(status *pb.NodeStatus) error {
	n.sequence++
	return errorOf(n.Heartbeat(n.t.Context(), &pb.HeartbeatRequest{
		Session: n.session, Sequence: n.sequence, Status: status,
	}))
}

func (n *node) orders() *pb.Orders {
	return must(n.AwaitOrders(n.t.Context(), &pb.AwaitOrdersRequest{Session: n.session})).Orders
}

// says reports one container in a state.
func (n *node) says(id string, state pb.ContainerState, reason pb.ExitReason) {
	check(n.t, n.heartbeat(&pb.NodeStatus{Containers: []*pb.ContainerStatus{{Id: id, State: state, Reason: reason}}}))
}

func (n *node) verify(token string) auth.Token {
	var verifier auth.Verifier
	verifier.SetKeys(n.orders().Keys)
	return must(verifier.Verify(token, time.Now()))
}

// A master is one that has registered.
type master struct {
	*party
	container                 string
	session, sequence, cursor uint64
}

func (c *cluster) nextMaster(n *node) *master {
	m := &master{party: c.as(<-n.masters)}
	m.container = n.verify(m.token).Container.String()
	n.says(m.container, pb.ContainerState_CONTAINER_STATE_RUNNING, 0)
	m.session = must(m.RegisterMaster(c.t.Context(), &pb.RegisterMasterRequest{})).Session
	return m
}

func (m *master) allocate(request *pb.AllocateRequest) (*pb.AllocateResponse, error) {
	m.sequence++
	request.Session, request.Sequence = m.session, m.sequence
	return m.Allocate(m.t.Context(), request)
}

func (m *master) events() []*pb.Event {
	for {
		response := must(m.AwaitEvents(m.t.Context(), &pb.AwaitEventsRequest{Session: m.session, Cursor: m.cursor}))
		m.cursor = response.Cursor
		if len(response.Events) > 0 {
			return response.Events
		}
	}
}

func (m *master) obtain() *pb.Grant {
	must(m.allocate(&pb.AllocateRequest{Asks: []*pb.Ask{{Id: m.sequence + 1, Count: 1, Resource: small}}}))
	return m.events()[0].GetGranted()
}
