package rm

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"connectrpc.com/connect"

	"github.com/bobbin-run/bobbin/internal/auth"
	"github.com/bobbin-run/bobbin/internal/rpc"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

func TestYARNsFrontPage(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "")
	must(c.user("ana").fetch(http.MethodGet, "/cluster", nil))
	refused(t, errorOf(c.as("").fetch(http.MethodGet, "/cluster", nil)), connect.CodeUnauthenticated, "")

	browser := rpc.NewTransport(must(auth.Trust(c.authority.PEM())), auth.ManagerName)
	defer browser.CloseIdleConnections()
	request := must(http.NewRequestWithContext(t.Context(), http.MethodGet, c.server.Address()+"/cluster", nil))
	request.Header.Set("Accept", "text/html,*/*;q=0.8")
	response, err := browser.RoundTrip(request)
	check(t, err)
	defer response.Body.Close()
	if to := response.Header.Get("Location"); to != "/ui/" {
		t.Errorf("a browser gets %s, and is sent to %q", response.Status, to)
	}
}

func TestYARNToolsMoveAndPrioritize(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "scheduler: {max_priority: 9, queues: [{name: default}, {name: etl}, {name: shut, acl: {submit: []}}]}")
	n, ana, bob := c.node("n1"), c.user("ana"), c.user("bob")
	id := must(ana.submit(func(s *pb.Submission) { s.ViewAcl = []string{"bob"} }))
	m := c.nextMaster(n)
	put := func(p *party, part, body string) (string, error) {
		return p.fetch(http.MethodPut, "/ws/v1/cluster/apps/"+id+"/"+part, strings.NewReader(body))
	}
	answers := must(put(ana, "queue", `{"queue": "etl"}`)) + must(put(ana, "priority", `{"priority": "3"}`))
	if answers != `{"queue":"root.etl"}`+"\n"+`{"priority":3}`+"\n" {
		t.Errorf("the answers are %s", answers)
	}
	refused(t, errorOf(put(bob, "priority", `{"priority": 1}`)), connect.CodePermissionDenied, "not change")
	refused(t, errorOf(put(ana, "queue", `{"queue": "shut"}`)), connect.CodePermissionDenied, "shut")
	for _, body := range []string{``, `{}`, `{"priority": 1.5, "queue": 1}`, `{"priority": 4294967296, "queue": ""}`} {
		refused(t, errorOf(put(ana, "priority", body)), connect.CodeInvalidArgument, "the body")
		refused(t, errorOf(put(ana, "queue", body)), connect.CodeInvalidArgument, "the body")
	}
	bob.yarn("/apps/"+id+"/queue", "queue=root.etl")
	bob.yarn("/apps/"+id+"/priority", "priority=3")
	m.finish(n)
	refused(t, errorOf(put(ana, "priority", `{"priority": 1}`)), connect.CodeFailedPrecondition, "has ended")

	var updates []string
	for _, e := range must(c.admin.ReadAudit(t.Context(), &pb.ReadAuditRequest{})).Entries {
		if e.Action == "UpdateApplication" && strings.Contains(e.Detail, id) {
			updates = append(updates, fmt.Sprint(e.Caller, " ", e.Refusal == ""))
		}
	}
	slices.Sort(updates)
	if !slices.Equal(updates, []string{"ana false", "ana false", "ana true", "ana true", "bob false"}) {
		t.Errorf("the audit log has %q", updates)
	}
}

func TestYARNsAttemptsAndStatistics(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "")
	n, ana, bob := c.node("n1"), c.user("ana"), c.user("bob")
	id := must(ana.submit(func(s *pb.Submission) { s.Name, s.Type, s.MaxAttempts = "twice", "Spark", 2 }))
	n.says(c.nextMaster(n).container, pb.ContainerState_CONTAINER_STATE_ENDED, pb.ExitReason_EXIT_REASON_FAILED)
	m := c.nextMaster(n)
	must(ana.submit(func(s *pb.Submission) { s.Name, s.Unmanaged, s.Master, s.MasterResource = "outside", true, nil, nil }))

	const first, second = "appAttempts.appAttempt.0.", "appAttempts.appAttempt.1."
	address := strings.TrimPrefix(n.address, "https://")
	ana.yarn("/apps/"+id+"/appattempts", first+"id=1", first+"appAttemptState=FAILED", second+"appAttemptState=RUNNING",
		second+"containerId="+m.container, second+"nodeId=n1", second+"nodeHttpAddress="+address, second+"finishedTime=0",
		second+"appAttemptId="+strings.Replace(id, "application", "appattempt", 1)+"_000002")
	ana.yarn("/apps?name=twice", "apps.app.#=1", "apps.app.0.amHostHttpAddress="+address, "apps.app.0.clusterUsagePercentage=2.5",
		"apps.app.0.unmanagedApplication=false", "apps.app.0.timeouts.timeout.0.expiryTime=UNLIMITED")
	ana.yarn("/apps?name=outside&deSelects=timeouts", "apps.app.0.unmanagedApplication=true", "apps.app.0.timeouts=<nil>")

	const items = "appStatInfo.statItem."
	ana.yarn("/appstatistics", items+"#=8", items+"3.state=ACCEPTED", items+"3.count=1", items+"4.count=1", items+"4.type=*")
	ana.yarn("/appstatistics?states=running,accepted&applicationTypes=SPARK",
		items+"#=2", items+"0.count=0", items+"1.count=1", items+"1.type=spark")
	bob.yarn("/appstatistics?states=running", items+"0.count=0")
	for _, route := range []string{"/appstatistics?states=DONE", "/appstatistics?applicationTypes=a,b", "/apps?deSelects=id"} {
		refused(t, errorOf(ana.fetch(http.MethodGet, "/ws/v1/cluster"+route, nil)), connect.CodeInvalidArgument, "")
	}

	m.finish(n)
	ana.yarn("/apps/"+id+"/appattempts", second+"appAttemptState=FINISHED")
	ana.yarn("/apps/"+id, "app.masterNodeId=n1", "app.reservedMB=-1", "app.amContainerLogs="+c.server.Address()+"/ui/logs/"+m.container)
}

func TestYARNsLimitsAndUsersOfAQueue(t *testing.T) {
	t.Parallel()
	c := newCluster(t, `scheduler:
  kind: capacity
  max_apps: 70
  queues: [{name: default, capacity: 100, max_running_apps: 5, user_limit_factor: 2, max_master_percent: 25}]`)
	n, ana := c.node("n1"), c.user("ana")
	must(ana.submit())
	c.nextMaster(n)
	const q = "scheduler.schedulerInfo.queues.queue.0."
	ana.yarn("/scheduler", q+"maxApplications=70", q+"maxActiveApplications=5", q+"userLimit=100", q+"userLimitFactor=2",
		q+"usedResources=<memory:64, vCores:1>", q+"usedAMResource.memory=64", q+"AMResourceLimit.memory=1024",
		q+"users.user.0.username=ana", q+"users.user.0.resourcesUsed.memory=64", q+"users.user.0.numActiveApplications=1")
	c.user("bob").yarn("/scheduler", q+"users.user.#=0", q+"usedAMResource.memory=64")
}

func TestYARNsReservations(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "scheduler: {kind: fair, reserve_after: 1ms}")
	n := c.node("n1")
	must(c.admin.submit())
	greedy := c.nextMaster(n)
	id := must(c.admin.submit())
	m := c.nextMaster(n)
	c.admin.yarn("/metrics", "clusterMetrics.reservedMB=0", "clusterMetrics.reservedVirtualCores=0", "clusterMetrics.containersReserved=0")

	size := func(gibibytes int64) *pb.Resource {
		return &pb.Resource{MemoryBytes: gibibytes << 30, Millicores: 1000}
	}
	must(greedy.allocate(&pb.AllocateRequest{Asks: []*pb.Ask{{Id: 1, Count: 4, Resource: size(1)}}}))
	greedy.events()
	must(m.allocate(&pb.AllocateRequest{Asks: []*pb.Ask{{Id: 1, Count: 1, Resource: size(2)}}}))
	eventually(t, "room is reserved", func() bool {
		return strings.Contains(must(c.admin.fetch(http.MethodGet, "/ws/v1/cluster/metrics", nil)), `"containersReserved":1`)
	})
	c.admin.yarn("/metrics", "clusterMetrics.reservedMB=2048", "clusterMetrics.reservedVirtualCores=1")
	c.admin.yarn("/apps/"+id, "app.reservedMB=2048")
	const root = "scheduler.schedulerInfo.rootQueue."
	c.admin.yarn("/scheduler", root+"reservedContainers=1", root+"schedulingPolicy=fair",
		root+"childQueues.queue.0.reservedResources.memory=2048", root+"childQueues.queue.0.amUsedResources.memory=128")
}
