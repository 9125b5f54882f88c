package rm

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

func TestWebSessionOutlastsARestartButNotALogout(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "")
	stays, leaves := c.browserOf(c.user("ana")), c.browserOf(c.user("ben"))
	before := must(url.Parse(stays.base))
	kept, ended := stays.client.Jar.Cookies(before)[0].String(), leaves.client.Jar.Cookies(before)[0].String()
	leaves.post("/ui/logout")
	c.restart() // on another port
	after := must(url.Parse(c.server.Address()))
	onNewPort := func(cookie string) string { return strings.Replace(cookie, before.Port(), after.Port(), 1) }
	c.browser().do(http.MethodGet, "/ui/", "", "Cookie", onNewPort(kept)).is(http.StatusOK, "ana")
	c.browser().do(http.MethodGet, "/ui/", "", "Cookie", onNewPort(ended)).is(http.StatusUnauthorized)
	c.browser().post("/ui/resume", "ticket", "forged", "next", "/ui/apps").is(http.StatusUnauthorized)
}

func TestWebOffersOnlyWhatAUserMayDo(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "")
	c.node("node-1")
	ana := c.user("ana")
	app := "/ui/apps/" + must(ana.submit(func(s *pb.Submission) { s.ViewAcl = []string{"ben"} }))
	owner, viewer := c.browserOf(ana), c.browserOf(c.user("ben"))
	for _, path := range []string{"/ui/", "/ui/apps", app} {
		owner.get(path).is(http.StatusOK, app+"/kill")
		viewer.get(path).is(http.StatusOK, app, "!"+app+"/kill", "!"+app+"/move")
	}
	owner.get("/ui/nodes/node-1").is(http.StatusOK, "!Cordon")
	owner.post("/ui/nodes/node-1/cordon").is(http.StatusForbidden)
	owner.post("/ui/queues/default/stop").is(http.StatusForbidden)
	admin := c.browserOf(c.admin)
	admin.get("/ui/audit?outcome=refused&user=ana").is(http.StatusOK, "CordonNode", "SetQueueState", "!SubmitApplication")
	admin.post("/ui/nodes/node-1/drain", "grace", "soon").is(http.StatusBadRequest, "such as 90s", `value="soon"`)
}

func TestWebCountsAnApplicationThatIsHeldBackAsWaiting(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "")
	n := c.node("node-1")
	id := must(c.admin.submit())
	m, b := c.nextMaster(n), c.browserOf(c.admin)
	b.get("/ui/apps?state=running").is(http.StatusOK, id)
	b.post("/ui/nodes/node-1/cordon").is(http.StatusOK, "cordoned")
	must(m.allocate(&pb.AllocateRequest{Asks: []*pb.Ask{{Id: 1, Count: 1, Resource: small}}}))
	b.get("/ui/apps?state=waiting").is(http.StatusOK, id, "cordoned")
	b.get("/ui/apps?state=running").is(http.StatusOK, "!"+id)
	b.get("/ui/").is(http.StatusOK, "1 waiting", "<strong>0</strong> running", "<strong>100%</strong>")
}

func TestWebShowsTheLatestFailuresAndTheTimeOfRunningTasks(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "")
	n := c.node("node-1")
	id := must(c.admin.submit())
	m, now, request := c.nextMaster(n), timestamppb.Now().Seconds, &pb.AllocateRequest{}
	for task := range int64(21) {
		request.Tasks = append(request.Tasks, &pb.TaskAttempt{
			Stage: "map", Task: task, Attempt: 1, ContainerId: m.container, Outcome: pb.TaskOutcome_TASK_OUTCOME_FAILED,
			Started: &timestamppb.Timestamp{Seconds: now - 100}, Ended: &timestamppb.Timestamp{Seconds: now - 50 + task},
		})
	}
	request.Tasks[19].Diagnostics = "the last straw"
	request.Tasks[20].Outcome, request.Tasks[20].Ended = pb.TaskOutcome_TASK_OUTCOME_RUNNING, nil
	must(m.allocate(request))
	b := c.browserOf(c.admin)
	b.get("/ui/apps/"+id).is(http.StatusOK, "the last straw", "20 failed attempts")
	b.get("/ui/logs/"+m.container).is(http.StatusOK, "Task #19 of stage map failed: the last straw", "20 of 21", "!Peak memory")
	if phases := c.admin.tasks(id).Attempts[20].Phases; phases.RunSeconds < 100 {
		t.Errorf("a task that has run for 100 seconds has the phases %v", phases)
	}
}

func TestWebShowsAMaximumOnceAndWhyANodeIsGone(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "scheduler: {queues: [{name: default, max: {memory: 1100MiB}}]}")
	c.node("node-1")
	c.node("node-2")
	must(c.admin.SetNodeLabel(t.Context(), &pb.SetNodeLabelRequest{Node: "node-2", Label: "fast"}))
	b := c.browserOf(c.admin)
	b.get("/ui/queues?q=DEF").is(http.StatusOK, "1.07 GiB", `!id="queue-root"`)

	must(c.admin.DecommissionNode(t.Context(), &pb.DecommissionNodeRequest{Node: "node-1"}))
	must(c.admin.EditNodeLists(t.Context(), &pb.EditNodeListsRequest{Exclude: &pb.ListEdit{Remove: []string{"node-1"}}}))
	page := b.get("/ui/nodes/node-1").is(http.StatusOK, "may now join again", "!exclude list")
	if !strings.Contains(page.body, "<dt>Last heard</dt><dd><time") {
		t.Error("a node that has left has no time")
	}
}
