package rm

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect"
	"connectrpc.com/grpcreflect"

	"github.com/bobbin-run/bobbin/internal/auth"
	"github.com/bobbin-run/bobbin/internal/rpc"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	v1 "github.com/bobbin-run/bobbin/proto/bobbin/v1/bobbinv1connect"
	"github.com/bobbin-run/bobbin/rm/internal/service"
)

// yarn checks values in the answer of a REST route, each given as "dotted.path=value". The step # is a list's length.
func (p *party) yarn(route string, wants ...string) {
	p.t.Helper()
	text := must(p.fetch(http.MethodGet, "/ws/v1/cluster"+route, nil))
	for _, want := range wants {
		path, _, _ := strings.Cut(want, "=")
		var value any
		check(p.t, json.Unmarshal([]byte(text), &value))
		for step := range strings.SplitSeq(path, ".") {
			switch v := value.(type) {
			case map[string]any:
				value = v[step]
			case []any:
				value = len(v)
				if i, err := strconv.Atoi(step); err == nil {
					value = v[i]
				}
			}
		}
		if got := fmt.Sprint(path, "=", value); got != want {
			p.t.Errorf("%s: got %s, want %s", route, got, want)
		}
	}
}

func TestYARNToolsWatchAndKill(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "")
	n, ana, bob := c.node("n1"), c.user("ana"), c.user("bob")
	done := must(ana.submit(func(s *pb.Submission) { s.Type = "mapreduce" }))
	c.nextMaster(n).finish(n)
	id := must(ana.submit(func(s *pb.Submission) { s.Name, s.ViewAcl = "<b>", []string{"bob"} }))
	m := c.nextMaster(n)

	bob.yarn("", "clusterInfo.haState=ACTIVE")
	bob.yarn("/metrics", "clusterMetrics.appsSubmitted=2", "clusterMetrics.appsCompleted=1", "clusterMetrics.appsRunning=1",
		"clusterMetrics.totalMB=4096", "clusterMetrics.availableMB=4032",
		"clusterMetrics.allocatedVirtualCores=1", "clusterMetrics.activeNodes=1")
	bob.yarn("/nodes/", "nodes.node.0.id=n1", "nodes.node.0.usedMemoryMB=64", "nodes.node.0.numContainers=1",
		"nodes.node.0.rack=/default-rack")
	bob.yarn("/nodes?states=lost,UNHEALTHY", "nodes.node.#=0")
	bob.yarn("/scheduler", "scheduler.schedulerInfo.type=fairScheduler",
		"scheduler.schedulerInfo.rootQueue.childQueues.queue.0.usedResources.memory=64")
	bob.yarn("/apps", "apps.app.#=1", "apps.app.0.name=<b>", "apps.app.0.finalStatus=UNDEFINED",
		"apps.app.0.runningContainers=1", "apps.app.0.finishedTime=0")
	ana.yarn("/apps/"+done, "app.state=FINISHED", "app.finalStatus=SUCCEEDED", "app.progress=100",
		"app.memorySeconds=640", "app.vcoreSeconds=1")
	for query, count := range map[string]int{
		"": 2, "limit=1": 1, "states=running,accepted": 1, "state=FINISHED": 1, "user=bob": 0,
		"queue=default": 2, "finalStatus=SUCCEEDED": 1,
		"applicationTypes=MAPREDUCE": 1, "applicationTags=mine": 0, "startedTimeEnd=1": 0,
		"finishedTimeBegin=1": 1, "finishedTimeEnd=1": 0,
	} {
		ana.yarn("/apps?"+query, fmt.Sprint("apps.app.#=", count))
	}
	for _, route := range []string{"/apps?states=DONE", "/apps?limit=0", "/apps/7", "/nodes?states=UP"} {
		refused(t, errorOf(ana.fetch(http.MethodGet, "/ws/v1/cluster"+route, nil)), connect.CodeInvalidArgument, "")
	}

	put := func(p *party, body string, want int) {
		t.Helper()
		response, err := p.manager.Do(must(http.NewRequest(http.MethodPut,
			rpc.ManagerURL+"/ws/v1/cluster/apps/"+id+"/state", strings.NewReader(body))))
		check(t, err)
		response.Body.Close()
		if response.StatusCode != want {
			t.Errorf("%.30s: got %s, want %d", body, response.Status, want)
		}
	}
	put(ana, `{"state": "RUNNING"}`, http.StatusBadRequest)
	put(ana, `{"state": "KILLED", "diagnostics": "`+strings.Repeat("x", 20_000)+`"}`, http.StatusBadRequest)
	put(bob, `{"state": "KILLED"}`, http.StatusForbidden)
	put(ana, `{"state": "KILLED", "diagnostics": "too slow"}`, http.StatusAccepted)
	n.says(m.container, pb.ContainerState_CONTAINER_STATE_ENDED, pb.ExitReason_EXIT_REASON_KILLED)
	put(ana, `{"state": "KILLED"}`, http.StatusOK)
	bob.yarn("/apps/"+id+"/state", "state=KILLED")
	bob.yarn("/apps/"+id, "app.diagnostics=killed by ana: too slow")
	var kills []string
	for _, e := range must(c.admin.ReadAudit(t.Context(), &pb.ReadAuditRequest{})).Entries {
		if e.Action == "KillApplication" && strings.Contains(e.Detail, id) {
			kills = append(kills, fmt.Sprint(e.Caller, " refused: ", e.Refusal != ""))
		}
	}
	slices.Sort(kills)
	if !slices.Equal(kills, []string{"ana refused: false", "ana refused: false", "bob refused: true"}) {
		t.Errorf("the audit log has %q", kills)
	}
}

func TestYARNsCapacityTree(t *testing.T) {
	t.Parallel()
	c := newCluster(t, `scheduler:
  kind: capacity
  queues:
    - {name: a, capacity: 75}
    - {name: b, capacity: 25, max_capacity: 50, queues: [{name: x, capacity: 50}, {name: y, capacity: 50}]}`)
	c.node("n1")
	const b = "scheduler.schedulerInfo.queues.queue.1."
	c.admin.yarn("/scheduler", "scheduler.schedulerInfo.type=capacityScheduler", "scheduler.schedulerInfo.capacity=100",
		"scheduler.schedulerInfo.health.lastRunDetails.0.resources.memory=0", b+"queueName=b", b+"capacity=25",
		b+"maxCapacity=50", b+"queues.queue.0.capacity=50", b+"queues.queue.0.absoluteCapacity=12.5",
		b+"queues.queue.0.type=capacitySchedulerLeafQueueInfo")
}

func TestYARNsFairTree(t *testing.T) {
	t.Parallel()
	c := newCluster(t, `scheduler:
  queues: [{name: default, min: {memory: 1GiB}, max: {memory: 2GiB}}, {name: people, parent: true}]`)
	n := c.node("n1")
	must(c.admin.submit())
	c.nextMaster(n)
	const root = "scheduler.schedulerInfo.rootQueue."
	const leaf, parent = root + "childQueues.queue.0.", root + "childQueues.queue.1."
	c.admin.yarn("/scheduler", root+"queueName=root", root+"clusterResources.vCores=4",
		leaf+"queueName=root.default", leaf+"type=fairSchedulerLeafQueueInfo",
		leaf+"minResources.memory=1024", leaf+"maxResources.memory=2048",
		leaf+"demandResources.memory=64", leaf+"numActiveApps=1", leaf+"numPendingApps=0",
		leaf+"allocatedContainers=1", parent+"queueName=root.people", parent+"type=<nil>", parent+"childQueues=<nil>")
}

func TestYARNsFIFOQueue(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "scheduler: {kind: fifo}")
	n := c.node("n1")
	must(c.admin.submit())
	c.nextMaster(n)
	c.node("n2")
	const info = "scheduler.schedulerInfo."
	c.admin.yarn("/scheduler", info+"type=fifoScheduler", info+"capacity=1", info+"usedCapacity=0.0125", info+"qstate=RUNNING",
		info+"minQueueMemoryCapacity=1", info+"maxQueueMemoryCapacity=4096", info+"numNodes=2", info+"numContainers=1",
		info+"usedNodeCapacity=64", info+"availNodeCapacity=8128", info+"totalNodeCapacity=8192")
}

func TestTheMetricsCredentialOpensNothingElse(t *testing.T) {
	t.Parallel()
	secret := auth.NewSecret(auth.MetricsSecret)
	c := newCluster(t, fmt.Sprintf("metrics_token_hash: %q", auth.Hash(secret)))
	n, scraper := c.node("n1"), c.as(secret)
	must(c.admin.submit())
	c.nextMaster(n).finish(n)
	text := must(scraper.fetch(http.MethodGet, "/metrics", nil))
	for _, want := range []string{
		"bobbin_rm_active 1", `bobbin_nodes{state="running"} 1`,
		"bobbin_cluster_capacity_cpu_cores 4", `bobbin_applications_ended_total{state="finished"} 1`,
		`bobbin_containers_ended_total{reason="completed"} 1`, `bobbin_queue_demand_memory_bytes{queue="root.default"} 0`,
		`bobbin_queue_oldest_wait_seconds{queue="root.default"} 0`, `bobbin_queue_wait_seconds_count{queue="root.default"} 1`,
		`bobbin_rpc_seconds_count{code="ok",method="SubmitApplication"} 1`,
	} {
		if !strings.Contains(text, "\n"+want+"\n") {
			t.Errorf("the metrics lack %s", want)
		}
	}
	for _, route := range []string{"/debug/pprof/heap", "/ws/v1/cluster/apps", "/admin/backup"} {
		refused(t, errorOf(scraper.fetch(http.MethodGet, route, nil)), connect.CodePermissionDenied, "")
	}
	refused(t, errorOf(scraper.submit()), connect.CodePermissionDenied, "")
	refused(t, errorOf(c.as("").fetch(http.MethodGet, "/livez/../metrics", nil)), connect.CodeUnauthenticated, "")
}

func TestReflectionNeedsACredential(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "")
	describe := func(p *party) error {
		stream := grpcreflect.NewClient(p.manager, rpc.ManagerURL, connect.WithGRPC()).NewStream(t.Context())
		defer stream.Close()
		return errorOf(stream.FileContainingSymbol(v1.ClientServiceName))
	}
	check(t, describe(c.user("ana")))
	refused(t, describe(c.as("")), connect.CodeUnauthenticated, "credential")
}

func TestAStandbyIsLiveAndNotReady(t *testing.T) {
	t.Parallel()
	authority := must(auth.NewAuthority())
	identity := must(auth.Trust(authority.PEM()))
	check(t, identity.Use(must(authority.IssueManager(nil, time.Hour)), auth.ManagerName))
	health := func(context.Context) service.Health { return service.Health{StateWritable: true} }
	standby := service.Standby(auth.Hash("secret"), identity, health,
		http.RedirectHandler("/active", http.StatusTemporaryRedirect))
	for request, want := range map[string]string{
		"GET /livez -":                        "200 live",
		"GET /readyz -":                       "503 not ready: it is a standby",
		"POST /grpc.health.v1.Health/Check -": "NOT_SERVING",
		"GET /metrics secret":                 "bobbin_rm_active 0",
		"GET /metrics guess":                  "307 ",
		"GET /metrics/nodes secret":           "200 ",
		"GET /metrics/nodes guess":            "307 ",
		"GET /debug/pprof/heap secret":        "307 ",
		"GET /ws/v1/cluster/apps secret":      "307 ",
		"GET /ws/v1/cluster/info -":           `"haState":"STANDBY"`,
		"GET /ws/v1/cluster/ -":               `"resourceManagerVersion":"Unknown"`,
		"GET /cluster -":                      "503 ",
	} {
		words, w := strings.Fields(request), httptest.NewRecorder()
		r := httptest.NewRequest(words[0], words[1], strings.NewReader("{}"))
		r.Header.Set("Content-Type", "application/json")
		auth.SetBearer(r.Header, words[2])
		standby.ServeHTTP(w, r)
		if !strings.Contains(fmt.Sprint(w.Code, " ", w.Body), want) {
			t.Errorf("%s: got %d %.200s, want %s", request, w.Code, w.Body, want)
		}
	}
}
