package tracker

import (
	"maps"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

var epoch = time.Unix(0, 0)

func newJob(tasks ...int) *Tracker {
	t := New(4, time.Minute, 0)
	t.SetTime(epoch)
	for i, n := range tasks {
		storage := OnNode
		if i == len(tasks)-1 {
			storage = Durable
		}
		var parents []int
		if i > 0 {
			parents = []int{i - 1}
		}
		t.AddStage(n, storage, parents...)
	}
	return t
}

func mustStart(t *testing.T, job *Tracker, node string, stage, index int) Attempt {
	t.Helper()
	a, ok := job.Start(node)
	if !ok || a.Stage != stage || a.Index != index {
		t.Fatalf("started %+v (%v), want task %d of stage %d", a, ok, index, stage)
	}
	return a
}

func TestHowManyAttemptsEachCauseGets(t *testing.T) {
	for cause, want := range map[Cause]int{Fatal: 1, Exhausted: 2, Failed: 4, Interrupted: 100} {
		job, attempts := newJob(3), 0
		for giveUp := false; !giveUp && attempts < 100; attempts++ {
			_, giveUp = job.Fail(mustStart(t, job, "n", 0, 0).ID, cause)
		}
		if attempts != want {
			t.Errorf("cause %d got %d attempts, want %d", cause, attempts, want)
		}
	}
}

func TestALostNodesMapsRerunTogetherAndOnlyIfNeeded(t *testing.T) {
	job := newJob(3, 2)
	for i, node := range []string{"lost", "kept", "lost"} {
		job.Succeed(mustStart(t, job, node, 0, i).ID)
	}
	job.Succeed(mustStart(t, job, "lost", 1, 0).ID)
	reducer := mustStart(t, job, "kept", 1, 1)
	job.LoseNode("lost")
	if n := job.Runnable(); n != 0 {
		t.Errorf("%d tasks could start, though the reducer may have all it needs", n)
	}
	job.Fail(reducer.ID, Interrupted)
	first, second := mustStart(t, job, "kept", 0, 2), mustStart(t, job, "kept", 0, 0)
	job.Succeed(first.ID)
	job.Succeed(second.ID)
	job.Succeed(mustStart(t, job, "kept", 1, 1).ID)
	if status := job.Status(); !job.Done() || status[0].Failed+status[1].Failed != 0 {
		t.Errorf("got %+v, want a finished job with nobody blamed", status)
	}
}

func TestAStageWaitsForAllItsParentsAndNoOthers(t *testing.T) {
	job := New(4, time.Minute, 0)
	job.AddStage(1, OnNode)
	job.AddStage(1, OnNode)
	job.AddStage(1, Durable, 0, 1)
	job.AddStage(1, Durable, 0)
	left, right := mustStart(t, job, "n", 0, 0), mustStart(t, job, "n", 1, 0)
	job.Succeed(left.ID)
	job.Succeed(mustStart(t, job, "n", 3, 0).ID)
	if job.Done() || job.Runnable() != 0 {
		t.Error("the join did not wait for its second parent")
	}
	job.Succeed(right.ID)
	job.Succeed(mustStart(t, job, "n", 2, 0).ID)
	if !job.Done() {
		t.Error("both outputs are written, and the job is not done")
	}
}

func TestManyComplaintsOfOneOutputCountOnce(t *testing.T) {
	job := newJob(1, 2)
	for round := 1; round <= 4; round++ {
		a := mustStart(t, job, "n", 0, 0)
		job.Succeed(a.ID)
		failures, giveUp := job.LoseOutput(a)
		if again, _ := job.LoseOutput(a); failures != round || giveUp != (round == 4) || again != 0 {
			t.Errorf("round %d: %d failures, then %d; give up %v", round, failures, again, giveUp)
		}
	}
}

func TestProgressPutsOffTheTimeout(t *testing.T) {
	job := newJob(2)
	stuck, busy := mustStart(t, job, "n", 0, 0), mustStart(t, job, "n", 0, 1)
	job.SetTime(epoch.Add(time.Second))
	job.Advance(busy.ID, 0.5)
	job.SetTime(epoch.Add(time.Minute))
	overdue, next := job.Review(), job.NextReview()
	if !slices.Equal(overdue, []Attempt{stuck}) || next.Sub(epoch) != time.Minute+time.Second || job.Status()[0].Fraction != 0.25 {
		t.Errorf("overdue %v, next at %v, status %+v", overdue, next.Sub(epoch), job.Status())
	}
}

func TestBooksBalanceUnderFaultsAndTheJobEndsWithout(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		job := newJob(rapid.SliceOfN(rapid.IntRange(1, 3), 1, 4).Draw(t, "stages")...)
		node := rapid.SampledFrom([]string{"a", "b"})
		all := []Attempt{{}}
		pick := func(t *rapid.T) Attempt { return all[max(len(all)-1-rapid.IntRange(0, 4).Draw(t, "age"), 0)] }
		start := func(node string) bool {
			a, ok := job.Start(node)
			if ok && a.Stage > 0 && !job.stages[a.Stage-1].complete() {
				t.Fatalf("%+v started without its input", a)
			} else if ok {
				all = append(all, a)
			}
			return ok
		}
		t.Repeat(map[string]func(*rapid.T){
			"start":       func(t *rapid.T) { start(node.Draw(t, "node")) },
			"succeed":     func(t *rapid.T) { job.Succeed(pick(t).ID) },
			"fail":        func(t *rapid.T) { job.Fail(pick(t).ID, Failed) },
			"lose output": func(t *rapid.T) { job.LoseOutput(pick(t)) },
			"lose node":   func(t *rapid.T) { job.LoseNode(node.Draw(t, "node")) },
			"roll back":   func(t *rapid.T) { job.RollBack(pick(t).Stage) },
			"":            func(t *rapid.T) { checkBooks(t, job) },
		})
		for !job.Done() {
			if !start("a") && len(job.running) == 0 {
				t.Fatal("nothing runs and nothing can start")
			}
			for _, id := range slices.Sorted(maps.Keys(job.running)) {
				job.Succeed(id)
			}
		}
	})
}

func checkBooks(t *rapid.T, job *Tracker) {
	for i, s := range job.stages {
		seen := slices.Clone(s.waiting)
		for _, r := range job.running {
			if r.Stage == i {
				seen = append(seen, r.Index)
			}
		}
		unfinished := len(seen)
		for index, task := range s.tasks {
			if task.winner.ID != 0 {
				seen = append(seen, index)
			}
		}
		slices.Sort(seen)
		if len(seen) != len(s.tasks) || len(slices.Compact(seen)) != len(s.tasks) || s.done+unfinished != len(s.tasks) {
			t.Fatalf("stage %d does not have each task in one state: %+v", i, s)
		}
	}
}
