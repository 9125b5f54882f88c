package nodeagent

import (
	"os"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect"

	"github.com/bobbin-run/bobbin/internal/auth"
	"github.com/bobbin-run/bobbin/internal/resource"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/proto/bobbin/v1/bobbinv1connect"
)

func TestStartRefusesTokens(t *testing.T) {
	c := newCluster(t)
	n := c.node("a")
	master := n.grant(1, asMaster, inAttempt(2))
	task := func(adjust ...func(*auth.Token)) string {
		return n.grant(1, append([]func(*auth.Token){inAttempt(2)}, adjust...)...).text()
	}
	start := func(client bobbinv1connect.ContainerServiceClient, token string) error {
		_, err := client.StartContainer(t.Context(), &pb.StartContainerRequest{Token: token, Launch: shell("true")})
		return err
	}
	used := task()
	check(t, start(n.asHolder(master), used))

	small := strings.Split(task(), ".")
	large := strings.Split(task(func(t *auth.Token) { t.Resource.Memory *= 2 }), ".")
	otherNode := must(auth.Trust(c.authority.PEM()))
	check(t, otherNode.Use(must(c.authority.IssueNode("b", time.Hour)), auth.NodeName("b")))
	const unknown, denied = connect.CodeUnauthenticated, connect.CodePermissionDenied
	current := n.asHolder(master)
	foreign := must(auth.NewSigningKey().Signer().Sign(n.grant(1).Token))
	huge := task(func(t *auth.Token) { t.Resource.Memory = resource.TiB })
	withGPU := task(func(t *auth.Token) { t.Resource.Named = map[string]int64{"gpu": 1} })
	for name, test := range map[string]struct {
		client bobbinv1connect.ContainerServiceClient
		token  string
		code   connect.Code
		text   string
	}{
		"missing":               {current, "", unknown, "missing"},
		"altered":               {current, small[0] + "." + large[1] + "." + small[2], unknown, "altered"},
		"another cluster's":     {current, foreign, unknown, "not signed by this cluster"},
		"expired":               {current, task(func(t *auth.Token) { t.Expires = time.Now() }), unknown, "expired"},
		"used":                  {current, used, connect.CodeAlreadyExists, "used before"},
		"another node's":        {current, task(func(t *auth.Token) { t.Node = "b" }), denied, "for node b"},
		"another application's": {current, n.grant(2).text(), denied, "another application"},
		"an earlier attempt's":  {current, task(inAttempt(1)), denied, "another attempt"},
		"a master's":            {current, task(asMaster), denied, "only the ResourceManager"},
		"larger than the node":  {current, huge, connect.CodeResourceExhausted, "all of node a"},
		"with a gpu":            {current, withGPU, connect.CodeResourceExhausted, "gpu"},
		"a superseded master":   {n.asManager(), task(asMaster, inAttempt(1)), denied, "superseded"},

		"from a superseded master": {n.asHolder(n.grant(1, asMaster)), task(inAttempt(1)), denied, "superseded"},
		"from a task":              {n.asHolder(n.grant(1, inAttempt(2))), task(), denied, "only an application's master"},
		"from nobody":              {n.as(c.identity.Anonymous(), ""), task(), unknown, "missing"},
		"from another node":        {n.as(otherNode, ""), task(), unknown, "missing"},
	} {
		t.Run(name, func(t *testing.T) { wantRefusal(t, start(test.client, test.token), test.code, test.text) })
	}

	check(t, n.Detach())
	check(t, n.start())
	wantRefusal(t, start(n.asHolder(master), used), connect.CodeAlreadyExists, "used before")

	c.order(&pb.Orders{Attempts: map[string]int32{master.application(): 3}})
	eventually(t, "the order supersedes the master", func() bool { return connect.CodeOf(start(n.asHolder(master), used)) == denied })
}

func TestMasterSeesOnlyItsOwnContainers(t *testing.T) {
	n := newCluster(t).node("a")
	p, ctx := n.grant(1).puppet(puppetLaunch()), t.Context()
	stranger, own := n.asHolder(n.grant(2, asMaster)), n.asHolder(n.grant(1, asMaster))

	_, err := stranger.GetContainer(ctx, &pb.GetContainerRequest{ContainerId: p.id})
	wantRefusal(t, err, connect.CodePermissionDenied, "another application")
	_, err = stranger.ReadContainerLog(ctx, &pb.ReadContainerLogRequest{Range: &pb.LogRange{ContainerId: p.id}})
	wantRefusal(t, err, connect.CodePermissionDenied, "another application")
	_, err = stranger.StopContainer(ctx, &pb.StopContainerRequest{ContainerId: p.id})
	wantRefusal(t, err, connect.CodePermissionDenied, "another application")
	_, err = own.GetContainer(ctx, &pb.GetContainerRequest{ContainerId: "../x"})
	wantRefusal(t, err, connect.CodeInvalidArgument, "not a container id")
	_, err = own.StopContainer(ctx, &pb.StopContainerRequest{ContainerId: p.id, Reason: nodeLost})
	wantRefusal(t, err, connect.CodeInvalidArgument, "killed or timeout")

	eventually(t, "its usage is measured", func() bool {
		return must(own.GetContainer(ctx, &pb.GetContainerRequest{ContainerId: p.id})).Status.GetUsage().GetMemoryBytes() > 0
	})
	must(own.StopContainer(ctx, &pb.StopContainerRequest{ContainerId: p.id, Reason: timedOut, Diagnostics: "no progress\x1b[2J"}))
	p.wantEnd(timedOut, "no progress\ufffd[2J")
}

func TestStartHeedsThePolicy(t *testing.T) {
	c := newCluster(t)
	n := c.node("a")
	digest := c.store([]byte("secret"))
	with := func(change func(*pb.Launch)) *pb.Launch {
		launch := puppetLaunch()
		change(launch)
		return launch
	}
	withBlob := with(func(l *pb.Launch) { l.Files = []*pb.File{{Digest: digest, Path: "x"}} })
	n.grant(1).puppet(withBlob) // so that the node has it cached

	c.with(func() { c.policy = &pb.Policy{WasmOnly: true, Data: &pb.DataAccess{Read: []string{"/data"}}} })
	const denied, invalid = connect.CodePermissionDenied, connect.CodeInvalidArgument
	wantRefusal(t, n.grant(2).start(withBlob), denied, "not among those")
	wantRefusal(t, n.grant(2).start(shell("true")), denied, "only wasm")
	wantRefusal(t, n.grant(2).start(with(func(l *pb.Launch) { l.HostNetwork = true })), denied, "host's network")
	wantRefusal(t, n.grant(2).start(puppetLaunch(&pb.PathGrant{Path: "/data/x", Write: true})), denied, `may write "/data/x"`)
	wantRefusal(t, n.grant(2).start(with(func(l *pb.Launch) { l.GetBuiltin().Name = "admin" })), invalid, `no built-in "admin"`)
	wantRefusal(t, n.grant(2).start(with(func(l *pb.Launch) { l.Pids = 1 << 30 })), invalid, "max_pids")
	wantRefusal(t, n.grant(2).start(nil), invalid, "no payload")

	c.with(func() { c.policy.Account = "no-such-account" })
	wantRefusal(t, n.grant(2).start(puppetLaunch(&pb.PathGrant{Path: "/data/x"})), denied, "no-such-account")
}

func TestContainerWaitsForRoom(t *testing.T) {
	n := newCluster(t).node("a", func(c *Config) { c.Resources.CPU = resource.Core / 2 })
	first, second := n.grant(1).puppet(puppetLaunch()), n.grant(1)
	check(t, second.start(shell("true")))
	second.reaches(pb.ContainerState_CONTAINER_STATE_LOCALIZING)
	first.tell("exit 0")
	if ended, started := first.end().Ended.AsTime(), second.wantEnd(completed).Started.AsTime(); started.Before(ended) {
		t.Errorf("the second started at %v, before the first ended at %v", started, ended)
	}
}

func TestEachApplicationHasItsOwnUID(t *testing.T) {
	n := newCluster(t).node("a", func(c *Config) { c.UIDs = UIDRange{First: 50000, Count: 3} })
	a, b := n.grant(1).puppet(puppetLaunch()), n.grant(2).puppet(puppetLaunch())
	check(t, n.Detach())
	check(t, n.start())
	wantRefusal(t, n.grant(3).start(puppetLaunch()), connect.CodeResourceExhausted, "uids.count")
	uidA, uidB, uidA2 := a.ask("uid"), b.ask("uid"), n.grant(1).puppet(puppetLaunch()).ask("uid")
	missing := strings.Join(a.reaches(pb.ContainerState_CONTAINER_STATE_RUNNING).MissingLayers, "\n")
	if os.Geteuid() != 0 || strings.Contains(missing, "uid:") {
		if !strings.Contains(missing, "uid:") {
			t.Errorf("the report does not say that the uid is shared: %q", missing)
		}
	} else if both := min(uidA, uidB) + " " + max(uidA, uidB); both != "50001 50002" || uidA2 != uidA {
		t.Errorf("the uids are %s and %s for one application, and %s for another", uidA, uidA2, uidB)
	}
}
