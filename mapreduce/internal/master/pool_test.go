package master

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/mapreduce/internal/data/extsort"
	"github.com/bobbin-run/bobbin/mapreduce/internal/data/input"
	"github.com/bobbin-run/bobbin/mapreduce/internal/master/tracker"
	"github.com/bobbin-run/bobbin/mapreduce/job"
	mapreducev1 "github.com/bobbin-run/bobbin/proto/bobbin/mapreduce/v1"
)

var twoStages = abi.Plan{Stages: []abi.Stage{
	{Name: "Map main.go:1", Source: abi.Source{Format: abi.Lines}},
	{Name: "Reduce main.go:2", Source: abi.Source{From: []int{0}}, Sink: abi.Sink{Format: abi.TSV}},
}}.Encode()

// A scene plays the cluster and the workers around a pool. Each worker is on a
// node of its own name.
type scene struct {
	*testing.T
	*pool
	wake               time.Time
	avoided            []string
	wanted             int
	released, timedOut []string
	calls              map[string]chan *mapreducev1.NextTaskResponse
	tasks              map[string]*mapreducev1.Task
	exited             []string
}

func (s *scene) want(n int)           { s.wanted = n }
func (s *scene) avoid(nodes []string) { s.avoided = nodes }
func (s *scene) launch(string)        {}
func (s *scene) release(id string)    { s.released = append(s.released, id) }
func (s *scene) timeOut(id, _ string) { s.timedOut = append(s.timedOut, id) }

func newScene(t *testing.T, maps, reducers int) *scene {
	spec := job.Spec{Inputs: []string{"/in"}, SplitSize: 100, Reducers: reducers}.WithDefaults()
	w, err := newWork(spec, 1, []input.File{{Path: "/in", Size: int64(100 * maps)}}, 8, nil)
	if err != nil {
		t.Fatal(err)
	}
	s := &scene{T: t, calls: map[string]chan *mapreducev1.NextTaskResponse{}, tasks: map[string]*mapreducev1.Task{}}
	s.pool = newPool(w, s, 8)
	s.setTime(time.Unix(0, 0))
	w.record = func(*mapreducev1.Record) {}
	s.pass(0)
	return s
}

// pass lets time go by, balances the pool and delivers its answers.
func (s *scene) pass(d time.Duration) {
	s.setTime(s.now.Add(d))
	s.wake = s.balance()
	for id, call := range s.calls {
		if len(call) > 0 {
			s.tasks[id] = (<-call).Task
			if s.tasks[id] == nil {
				s.exited = append(s.exited, id)
			}
		}
	}
}

func (s *scene) call(id string, result *mapreducev1.Result) {
	s.calls[id], s.tasks[id] = make(chan *mapreducev1.NextTaskResponse, 1), nil
	s.called(id, result, s.calls[id])
	s.pass(0)
}

func (s *scene) join(ids ...string) {
	for _, id := range ids {
		s.granted(id, id)
		s.call(id, nil)
	}
}

func (s *scene) succeed(ids ...string) {
	for _, id := range ids {
		s.call(id, &mapreducev1.Result{Attempt: s.tasks[id].Attempt, Plan: twoStages, Counters: &mapreducev1.Counters{RecordsRead: 10}})
	}
}

func (s *scene) failWith(id string, kind mapreducev1.FailureKind) {
	s.call(id, &mapreducev1.Result{Attempt: s.tasks[id].Attempt, Failure: &mapreducev1.Failure{Kind: kind, Message: "it broke"}})
}

func (s *scene) expect(ok bool, what string) {
	s.Helper()
	if !ok {
		s.Fatalf("expected %s; wanted %d, tasks %v, exited %v, error %v", what, s.wanted, s.tasks, s.exited, s.work.err)
	}
}

func (s *scene) expectError(parts ...string) {
	s.Helper()
	for _, part := range parts {
		s.expect(s.work.err != nil && strings.Contains(s.work.err.Error(), part), "an error with "+part)
	}
}

func TestATinyJobUsesOneWorker(t *testing.T) {
	s := newScene(t, 1, 0)
	s.expect(s.wanted == 1, "one ask")
	s.join("a")
	for range 3 {
		s.expect(s.wanted == 0, "no further ask")
		s.succeed("a")
	}
	s.expect(s.work.finished() && s.work.err == nil && slices.Equal(s.exited, []string{"a"}), "a finished job")
}

func TestWorkersStartDuringPlanningAndLeaveWhenIdle(t *testing.T) {
	s := newScene(t, 2, 2)
	s.expect(s.wanted == 2, "an ask for each split")
	s.join("a", "b", "surplus")
	s.pass(time.Minute)
	s.expect(slices.Equal(s.released, []string{"surplus"}) && s.tasks["b"] == nil && len(s.workers) == 2, "b to wait for the plan")
	s.succeed("a", "a")
	s.expect(s.tasks["b"] != nil && s.wake.Equal(s.now.Add(linger)), "a to linger")
	s.pass(linger)
	s.expect(slices.Contains(s.exited, "a") && s.wanted == 0, "a to be let go")
	s.succeed("b")
	s.expect(s.wanted == 1, "an ask for the second reducer")
}

func TestWorkersAreGivenBackBetweenTasks(t *testing.T) {
	s := newScene(t, 20, 1)
	s.join("a", "b", "c")
	s.succeed("a")
	s.share = 2
	s.succeed("a", "b")
	s.expect(slices.Equal(s.exited, []string{"a"}) && s.tasks["b"] != nil, "only the excess to leave")
	s.warned("c", true)
	s.succeed("c")
	s.share = 0
	s.succeed("b")
	s.expect(slices.Equal(s.exited, []string{"a", "c"}) && s.tasks["b"] != nil && s.wanted > 0, "c to leave, and the last worker to stay")
}

func TestARepeatedCallChangesNothing(t *testing.T) {
	s := newScene(t, 3, 1)
	s.join("a")
	s.succeed("a")
	result := &mapreducev1.Result{Attempt: s.tasks["a"].Attempt}
	s.call("a", result)
	next := s.tasks["a"]
	s.call("a", result)
	s.expect(s.tasks["a"] == next && s.work.progress().Stages[0].Done == 1, "the same task again")
}

func TestATaskThatLoopsEndsTheJobAtItsSecondTimeout(t *testing.T) {
	s := newScene(t, 1, 1)
	s.join("a")
	s.succeed("a")
	s.pass(job.DefaultTaskTimeout)
	s.succeed("a") // too late
	s.expect(s.wanted == 1 && s.work.progress().Stages[0].Done == 0, "a retry")
	s.join("b")
	s.pass(time.Minute)
	s.advanced("b", &mapreducev1.ReportProgressRequest{Attempt: s.tasks["b"].Attempt, Place: "/in, byte 7"})
	s.pass(job.DefaultTaskTimeout - 1)
	s.expect(s.work.err == nil, "progress to put off the timeout")
	s.pass(1)
	s.expect(slices.Equal(s.timedOut, []string{"a", "b"}), "both workers to be stopped")
	s.expectError("stage Map main.go:1 failed 2 times", "--task-timeout", "input: /in", "byte 7")
}

func TestWorkersThatNeverCallAreReplacedButNotForEver(t *testing.T) {
	s := newScene(t, 1, 1)
	for _, id := range []string{"a", "b", "c", "d"} {
		s.expect(s.wanted == 1, "an ask")
		s.granted(id, id)
		s.started(id)
		s.pass(callTimeout)
	}
	s.expectError("no worker could start, in 4 tries", "never called")
}

func TestOnlyATasksOwnFaultsCount(t *testing.T) {
	s := newScene(t, 1, 1)
	for _, id := range []string{"a", "b", "c", "d", "e"} {
		s.join(id)
		s.ended(id, tracker.Interrupted, "preempted")
	}
	s.join("f")
	s.succeed("f")
	for range 3 {
		s.failWith("f", mapreducev1.FailureKind_FAILURE_KIND_UNSPECIFIED)
	}
	s.expect(s.work.err == nil, "a fourth attempt")
	s.ended("f", tracker.Failed, "the worker died")
	s.expectError("task #0 of", "failed 4 times: the worker died")

	s = newScene(t, 1, 1)
	s.join("a")
	s.failWith("a", mapreducev1.FailureKind_FAILURE_KIND_JOB)
	s.expectError("planning failed: it broke")
}

func TestAFailedFetchRerunsMapsAndCountsTheirRowsOnce(t *testing.T) {
	for kind, reruns := range map[mapreducev1.FailureKind]int{
		mapreducev1.FailureKind_FAILURE_KIND_BAD_MAP_OUTPUT:   1,
		mapreducev1.FailureKind_FAILURE_KIND_UNREACHABLE_NODE: 3,
	} {
		s := newScene(t, 3, 1)
		s.join("a")
		s.succeed("a", "a", "a", "a")
		lost := s.tasks["a"].MapOutputs[0].Name
		s.failWith("a", kind)
		for range reruns {
			s.expect(s.tasks["a"].Stage == 0, "a map")
			s.succeed("a")
		}
		s.expect(s.tasks["a"].Stage == 1 && s.tasks["a"].MapOutputs[0].Name != lost, "the reducer, with the new output")
	}
}

func TestReadersGetEveryMapOutputThatATaskKept(t *testing.T) {
	s := newScene(t, 2, 1)
	s.join("a", "b")
	s.succeed("a")
	first := s.tasks["a"]
	s.expect(2*(first.Outputs[0].MaxOverflows+1) == extsort.MaxFanIn, "half of a merge for each map")
	s.call("a", &mapreducev1.Result{Attempt: first.Attempt, Overflows: 2})
	s.succeed("b")
	var names []string
	for _, output := range s.tasks["a"].GetMapOutputs() {
		names = append(names, output.Name)
	}
	kept := "a/" + first.Destination
	want := []string{kept, kept + ".1", kept + ".2"}
	s.expect(len(names) == 4 && slices.Equal(names[:3], want), "three outputs of one map and one of the other")
}
