package e2e

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/bobbin-run/bobbin/amsdk/client"
	"github.com/bobbin-run/bobbin/internal/auth"
	"github.com/bobbin-run/bobbin/internal/rpc"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	v1 "github.com/bobbin-run/bobbin/proto/bobbin/v1/bobbinv1connect"
)

// private is in the names, logs and blobs of the owner.
const private = "private"

// A stage is a real ResourceManager and node, with one caller of every kind.
// Containers never see their own tokens, so the test joins as a second node, on
// which the masters are started, and plays them itself.
type stage struct {
	v1.UnimplementedContainerServiceHandler
	t            *testing.T
	config       client.Config
	nodeAddress  string
	actors       []*actor
	fixtures     map[string]string
	masterTokens chan string
}

type actor struct {
	name, token   string
	container     bool
	manager, node *http.Client
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newStage(t *testing.T) *stage {
	sh, ctx := NewShell(t), t.Context()
	cluster := sh.InitCluster(1)
	cluster.Manager.Append("timeouts: {node: 10m, master: 10m, grant: 10m}")
	cluster.Manager.Replace("      payloads: any", "      labels: [stage, real]\n      payloads: any")
	cluster.Start()
	s := &stage{t: t, config: must(client.Load(sh.Path("cluster/admin.yaml"))), masterTokens: make(chan string, 10)}
	anonymous := must(auth.Trust(s.config.CA))
	s.cast("nobody", "", anonymous)
	admin := v1.NewAdminServiceClient(s.cast("admin", s.config.Token, anonymous).manager, s.config.Addresses[0])
	joinToken := func(node string) string {
		return must(admin.CreateJoinToken(ctx, &pb.CreateJoinTokenRequest{Node: node})).Token
	}
	user := func(name string) (*actor, v1.ClientServiceClient) {
		who := s.cast(name, must(admin.AddUser(ctx, &pb.AddUserRequest{Name: name})).Token, anonymous)
		return who, v1.NewClientServiceClient(who.manager, s.config.Addresses[0])
	}
	must(admin.SetNodeLabel(ctx, &pb.SetNodeLabelRequest{Node: "node-1", Label: "real"}))
	s.cast("joiner", joinToken("joiner"), anonymous)
	owner, asOwner := user("owner")
	_, asTenant := user("tenant")
	s.nodeAddress = must(asOwner.ListNodes(ctx, &pb.ListNodesRequest{})).Nodes[0].Address

	blob := fmt.Sprintf("%x", sha256.Sum256([]byte(private)))
	must(s.request(owner, false, http.MethodPut, "/blobs/"+blob, private))
	for _, name := range []string{private, "kept", "spare-owner", "spare-admin", "spare-tenant"} {
		must(asOwner.PushBundle(ctx, &pb.PushBundleRequest{Name: name, Digest: blob}))
	}
	s.fixtures = map[string]string{"BLOB": blob}
	s.join(sh, joinToken("stage"))
	s.fixtures["APP"] = s.submit(asOwner, private, blob)
	s.startTasks(s.cast("master", <-s.masterTokens, anonymous), anonymous)
	report := must(asOwner.GetApplication(ctx, &pb.GetApplicationRequest{ApplicationId: s.fixtures["APP"]})).Report
	s.fixtures["MASTER"] = report.Attempts[0].ContainerId
	s.submit(asTenant, "theirs")
	s.cast("foreign-master", <-s.masterTokens, anonymous)
	s.fixtures["SPARE"] = s.submit(asOwner, private)
	return s
}

type bearing struct {
	token string
	*http.Transport
}

func (b bearing) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	if b.token != "" {
		auth.SetBearer(r.Header, b.token)
	}
	return b.Transport.RoundTrip(r)
}

func (s *stage) cast(name, token string, id *auth.Identity) *actor {
	to := func(server string) *http.Client {
		c := &http.Client{Transport: bearing{token, rpc.NewTransport(id, server)}, Timeout: Patience}
		s.t.Cleanup(c.CloseIdleConnections)
		return c
	}
	who := &actor{name, token, strings.Count(token, ".") == 2, to(auth.ManagerName), to(auth.NodeName("node-1"))}
	s.actors = append(s.actors, who)
	return who
}

var stageSize = &pb.Resource{MemoryBytes: 64 << 20, Millicores: 100}

// join adds the test's own node, with a label that draws the masters to it.
func (s *stage) join(sh *Shell, token string) {
	enrolment := rpc.Enrolment{Addresses: s.config.Addresses, CA: s.config.CA, Certificate: sh.Path("stage.pem"), JoinToken: token}
	id := must(enrolment.Enrol(s.t.Context(), "stage")).Identity
	_, handler := v1.NewContainerServiceHandler(s)
	listener, server := must(net.Listen("tcp", "127.0.0.1:0")), rpc.NewServer(id, handler, slog.New(slog.DiscardHandler))
	done := make(chan struct{})
	go func() {
		defer close(done)
		_ = server.ServeTLS(listener, "", "") // it ends with an error when it is closed
	}()
	s.t.Cleanup(func() {
		server.Close()
		<-done
	})
	tracker := v1.NewTrackerServiceClient(s.cast("node", "", id).manager, s.config.Addresses[0])
	must(tracker.RegisterNode(s.t.Context(), &pb.RegisterNodeRequest{
		Address: "https://" + listener.Addr().String(), Label: "stage", Capacity: &pb.Resource{MemoryBytes: 8 << 30, Millicores: 8000},
	}))
}

func (s *stage) StartContainer(_ context.Context, request *pb.StartContainerRequest) (*pb.StartContainerResponse, error) {
	s.masterTokens <- request.Token
	return &pb.StartContainerResponse{}, nil
}

func (s *stage) submit(as v1.ClientServiceClient, name string, blobs ...string) string {
	return must(as.SubmitApplication(s.t.Context(), &pb.SubmitApplicationRequest{RequestId: rand.Text(), Submission: &pb.Submission{
		Name: name, Label: "stage", Blobs: blobs, MasterResource: stageSize, Master: shellLaunch("true"),
	}})).Report.Id
}

func shellLaunch(script string) *pb.Launch {
	return &pb.Launch{Payload: &pb.Launch_Native{Native: &pb.NativePayload{Argv: []string{"sh", "-c", script}}}}
}

// startTasks has the owner's master start two tasks on the real node: one that stays, and one that ends.
func (s *stage) startTasks(master *actor, anonymous *auth.Identity) {
	ctx := s.t.Context()
	manager := v1.NewMasterServiceClient(master.manager, s.config.Addresses[0])
	node := v1.NewContainerServiceClient(master.node, s.nodeAddress)
	session := must(manager.RegisterMaster(ctx, &pb.RegisterMasterRequest{})).Session
	asks := []*pb.Ask{{Id: 1, Count: 2, Resource: stageSize, Label: "real"}}
	must(manager.Allocate(ctx, &pb.AllocateRequest{Session: session, Sequence: 1, Asks: asks}))
	events := must(manager.AwaitEvents(ctx, &pb.AwaitEventsRequest{Session: session})).Events
	stays, ends := events[0].GetGranted(), events[1].GetGranted()
	must(node.StartContainer(ctx, &pb.StartContainerRequest{Token: stays.Token, Launch: shellLaunch("echo " + private + "; sleep 600")}))
	must(node.StartContainer(ctx, &pb.StartContainerRequest{Token: ends.Token, Launch: shellLaunch("true")}))
	firstOutput := &pb.LogRange{ContainerId: stays.ContainerId, Stream: pb.LogStream_LOG_STREAM_STDOUT, Wait: true}
	must(node.ReadContainerLog(ctx, &pb.ReadContainerLogRequest{Range: firstOutput}))
	s.fixtures["TASK"], s.fixtures["ENDED"], s.fixtures["USED"] = stays.ContainerId, ends.ContainerId, ends.Token
	s.cast("task", stays.Token, anonymous)
	s.t.Cleanup(func() {
		// The daemon leaves containers running when it stops.
		ctx := context.WithoutCancel(ctx)
		must(node.StopContainer(ctx, &pb.StopContainerRequest{ContainerId: stays.ContainerId}))
		Eventually(s.t, "the task has ended", func() bool {
			return must(node.GetContainer(ctx, &pb.GetContainerRequest{ContainerId: stays.ContainerId})).Status.Ended != nil
		})
	})
}

// each runs f for all callers at once, since refusals are slow on purpose.
func (s *stage) each(f func(*actor)) {
	var calls sync.WaitGroup
	for _, who := range s.actors {
		calls.Go(func() { f(who) })
	}
	calls.Wait()
}

func (s *stage) request(who *actor, onNode bool, method, path, body string) (string, error) {
	fill := func(text string) string {
		return os.Expand(text, func(name string) string {
			if name == "CALLER" {
				return who.name
			}
			return s.fixtures[name]
		})
	}
	via, address := who.manager, s.config.Addresses[0]
	if onNode {
		via, address = who.node, s.nodeAddress
	}
	request := must(http.NewRequestWithContext(s.t.Context(), method, address+fill(path), strings.NewReader(fill(body))))
	request.Header.Set("Content-Type", "application/json")
	response, err := via.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	if err := rpc.ResponseError(response); err != nil {
		return "", err
	}
	answer, err := io.ReadAll(response.Body)
	return string(answer), err
}
