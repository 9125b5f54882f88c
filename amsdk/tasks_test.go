package amsdk

import (
	"fmt"
	"math"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestEveryTaskReportArrivesBeforeTheVerdict(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		const tasks = 5*maxBatch + 7
		m := c.register()
		c.with(func() { c.faults = 0.3 })
		for task := range int64(tasks) {
			m.ReportTask(&TaskAttempt{Task: task, Outcome: TaskSucceeded, Input: "\xff", Phases: &TaskPhases{RunSeconds: math.NaN()}})
		}
		if err := m.Finish(t.Context(), nil); err != nil {
			t.Fatal(err)
		}
		m.Close()
		seen := map[int64]bool{}
		for _, a := range slices.Concat(c.tasks, c.verdict.Tasks) {
			seen[a.Task] = true
			if a.Started == nil || a.Ended == nil || a.Phases.RunSeconds != 0 {
				t.Fatalf("the ResourceManager would refuse %v", a)
			}
		}
		if len(seen) != tasks {
			t.Errorf("%d of %d arrived", len(seen), tasks)
		}
	})
}

func TestARunnerReportsEachTry(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		c.script(map[string][]ExitReason{"0": {Preempted, OutOfMemory}})
		c.runGroup(GroupConfig{Retries: 1}, 1)
		time.Sleep(progressInterval)
		synctest.Wait()
		var got string
		for _, a := range c.tasks {
			if a.Outcome != TaskRunning {
				got += fmt.Sprintln(a.Stage, a.Attempt, a.Node, a.Outcome, a.Ended.AsTime().Sub(a.Started.AsTime()))
			}
		}
		if want := "g 1 n1 TASK_OUTCOME_KILLED 1s\ng 2 n1 TASK_OUTCOME_FAILED 1s\ng 3 n1 TASK_OUTCOME_SUCCEEDED 1m0s\n"; got != want {
			t.Errorf("got\n%swant\n%s", got, want)
		}
	})
}
