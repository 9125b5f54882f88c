package rm

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"testing"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

var noon = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

func at(seconds float64) *timestamppb.Timestamp {
	return timestamppb.New(noon.Add(time.Duration(seconds * float64(time.Second))))
}

// ran is an attempt that succeeded, in the task'th second.
func ran(task int) *pb.TaskAttempt {
	return &pb.TaskAttempt{
		Stage: "map", Task: int64(task), Attempt: 1, Outcome: pb.TaskOutcome_TASK_OUTCOME_SUCCEEDED,
		Node: fmt.Sprint("n", task%50), ContainerId: fmt.Sprintf("container_1_0001_01_%06d", task%400),
		Input: fmt.Sprintf("/data/logs/2026/part-%05d bytes 0 to 67108864", task), InputRecords: int64(task),
		Started: at(float64(task)), Ended: at(float64(task + 300 + task%97)), Phases: &pb.TaskPhases{RunSeconds: 300},
	}
}

// finish ends an application whose master has run for ten seconds, and used three of CPU.
func (m *master) finish(n *node, tasks ...*pb.TaskAttempt) {
	must(m.FinishApplication(m.t.Context(), &pb.FinishApplicationRequest{
		Status: pb.FinalStatus_FINAL_STATUS_SUCCEEDED, Tasks: tasks,
	}))
	check(m.t, n.heartbeat(&pb.NodeStatus{Containers: []*pb.ContainerStatus{{
		Id: m.container, State: pb.ContainerState_CONTAINER_STATE_ENDED, Reason: pb.ExitReason_EXIT_REASON_COMPLETED,
		Started: at(0), Ended: at(10), Usage: &pb.Usage{CpuSeconds: 3},
	}}}))
}

func (p *party) tasks(id string) *pb.ListTasksResponse {
	return must(p.ListTasks(p.t.Context(), &pb.ListTasksRequest{ApplicationId: id}))
}

func TestTasksOutliveRestarts(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "")
	n, id := c.node("n1"), must(c.admin.submit())
	m := c.nextMaster(n)
	unfinished := ran(1)
	unfinished.Outcome, unfinished.Ended = pb.TaskOutcome_TASK_OUTCOME_RUNNING, nil
	must(m.allocate(&pb.AllocateRequest{Tasks: []*pb.TaskAttempt{ran(0), unfinished}}))

	// The application is still running, and goes on reporting to the next ResourceManager.
	c.restart()
	n = c.node("n1", &pb.ContainerStatus{
		Id: m.container, Role: pb.ContainerRole_CONTAINER_ROLE_MASTER, Resource: small,
		State: pb.ContainerState_CONTAINER_STATE_RUNNING,
	})
	m = &master{party: c.as(m.token), container: m.container}
	m.finish(n, ran(2))
	c.restart()
	var got string
	for _, a := range c.admin.tasks(id).Attempts {
		got += fmt.Sprintln(a.Task, a.MasterAttempt, a.Outcome)
	}
	if want := "0 1 TASK_OUTCOME_SUCCEEDED\n1 1 TASK_OUTCOME_KILLED\n2 1 TASK_OUTCOME_SUCCEEDED\n"; got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
	attempts := c.admin.report(id).Attempts
	if len(attempts) != 1 || attempts[0].ContainerId != m.container || attempts[0].Ended == nil {
		t.Errorf("the application's attempts are %v", attempts)
	}
}

func TestSenselessTasksAreRefused(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "")
	n := c.node("n1")
	must(c.admin.submit())
	m := c.nextMaster(n)
	for want, spoil := range map[string]func(*pb.TaskAttempt){
		"outcome":     func(a *pb.TaskAttempt) { a.Outcome = 99 },
		"an end":      func(a *pb.TaskAttempt) { a.Ended = nil },
		"NaN seconds": func(a *pb.TaskAttempt) { a.Phases.WaitSeconds = math.NaN() },
	} {
		a := ran(0)
		spoil(a)
		refused(t, errorOf(m.allocate(&pb.AllocateRequest{Tasks: []*pb.TaskAttempt{a}})),
			connect.CodeInvalidArgument, want)
	}
}

func TestOldApplicationsAreForgottenWithTheirHistory(t *testing.T) {
	withFakeClock(t, "", func(t *testing.T, c *cluster) {
		n, id := c.node("n1"), must(c.admin.submit())
		c.nextMaster(n).finish(n, ran(0))
		folder := filepath.Join(c.dir, "data", "blobs", "history", id)
		eventually(t, "its tasks are stored", func() bool {
			return errorOf(os.Stat(filepath.Join(folder, "tasks"))) == nil
		})
		c.configure("history: {max_age: 1s}")
		c.restart()
		eventually(t, "its history is gone", func() bool { return errorOf(os.Stat(folder)) != nil })
		refused(t, errorOf(c.admin.GetApplication(t.Context(), &pb.GetApplicationRequest{ApplicationId: id})),
			connect.CodeNotFound, id)
	})
}

func TestUsageOutlivesReportsAndRestarts(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "limits: {ended_applications: 1}")
	secret := c.user("ana").token
	for range 2 {
		n := c.node("n1")
		for range 2 {
			must(c.as(secret).submit())
			c.nextMaster(n).finish(n)
		}
		c.restart()
	}
	usage := func(request *pb.GetUsageRequest) (text string) {
		for _, a := range must(c.admin.GetUsage(t.Context(), request)).Accounts {
			text += fmt.Sprintln(a.User, a.Queue, a.Applications, a.Consumed.MemoryByteSeconds/(1<<20),
				a.Consumed.CoreSeconds, a.Consumed.CpuSeconds)
		}
		return text
	}
	if got, want := usage(&pb.GetUsageRequest{Since: "2001-01-01"}), "ana root.default 4 2560 4 12\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if got := usage(&pb.GetUsageRequest{Until: "2001-01-01"}); got != "" {
		t.Errorf("long ago there was %q", got)
	}
	refused(t, errorOf(c.admin.GetUsage(t.Context(), &pb.GetUsageRequest{Since: "yesterday"})),
		connect.CodeInvalidArgument, "not a day")
}

func TestRealUseAddsUp(t *testing.T) {
	withFakeClock(t, "", func(t *testing.T, c *cluster) {
		n, ana, bob, ctx := c.node("n1"), c.user("ana"), c.user("bob"), t.Context()
		must(ana.submit())
		m, began := c.nextMaster(n), time.Now()
		var cluster *pb.GetClusterResponse
		eventually(t, "a sample shows the CPU in use", func() bool {
			check(t, n.heartbeat(&pb.NodeStatus{Containers: []*pb.ContainerStatus{{
				Id: m.container, State: pb.ContainerState_CONTAINER_STATE_RUNNING, Started: at(0),
				Usage: &pb.Usage{MemoryBytes: 5 << 20, CpuSeconds: time.Since(began).Seconds() / 2},
			}}}))
			cluster = must(bob.GetCluster(ctx, &pb.GetClusterRequest{Window: durationpb.New(time.Hour)}))
			last := len(cluster.Samples) - 1
			return last >= 0 && math.Abs(float64(cluster.Samples[last].Used.Millicores-500)) < 100
		})
		own, other := must(ana.GetNode(ctx, &pb.GetNodeRequest{Name: "n1"})), must(bob.GetNode(ctx,
			&pb.GetNodeRequest{Name: "n1"}))
		if len(own.Containers) != 1 || len(other.Containers) != 0 {
			t.Fatalf("the owner sees %v, and another user %v", own.Containers, other.Containers)
		}
		queues := must(bob.ListQueues(ctx, &pb.ListQueuesRequest{})).Queues
		for i, used := range []*pb.Use{
			cluster.Now.Used, other.Node.Used, own.Containers[0].Used, queues[0].Used, queues[1].Used,
		} {
			if used.MemoryBytes != 5<<20 || used.Millicores == 0 {
				t.Errorf("figure %d is %v", i, used)
			}
		}
	})
}
